package chunkline;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Sends streams as files to a chunkline pipeline, in version 1 of its record format. One instance
 * serves many threads; share it, since it is what keeps a path's generations in order.
 */
public final class ChunklineSender {
  /** Fits the default limits of clients and brokers, with room for the headers. */
  public static final int DEFAULT_CHUNK_SIZE = 960 << 10;

  private static final long USUAL_STRIPE = 16 << 20;
  private static final long MAX_STRIPES = 10_000;
  private static final Duration MAX_CLOCK_AHEAD = Duration.ofHours(1);
  private static final HexFormat HEX = HexFormat.of();

  private final Producer<byte[], byte[]> producer;
  private final Admin admin;
  private final String topic;
  private final int chunkSize;
  private final Clock clock;
  private final Signer signer;
  private Instant latest = Instant.MIN; // guarded by this

  /** Returns a record's headers with those of its signature. ChunklineSigner implements it. */
  public interface Signer {
    Map<String, String> sign(Map<String, String> headers, byte[] value);
  }

  /**
   * What goes with a file to its object and its events.
   *
   * @param source the sender's name, or "" for none
   * @param meta up to 1,024 bytes of names and values; names are made of a-z, 0-9 and -
   */
  public record Details(String source, Map<String, String> meta) {
    public Details {
      meta = Map.copyOf(meta);
      if (!isText(source) || source.getBytes(UTF_8).length > 255) {
        throw new IllegalArgumentException("file.source: has a control character, or is over 255 bytes");
      }
      int size = 0;
      for (var entry : meta.entrySet()) {
        if (!entry.getKey().matches("[a-z0-9-]+") || !UTF_8.newEncoder().canEncode(entry.getValue())) {
          throw new IllegalArgumentException("file.meta: " + entry.getKey() + " is not made of a-z, 0-9 and -, or its value is not valid Unicode");
        }
        size += (entry.getKey() + entry.getValue()).getBytes(UTF_8).length;
      }
      if (size > 1024) {
        throw new IllegalArgumentException("file.meta: names and values take " + size + " bytes; the limit is 1,024");
      }
    }
  }

  /** The caller configures and closes both clients. The topic must exist. */
  public ChunklineSender(Producer<byte[], byte[]> producer, Admin admin, String topic) {
    this(producer, admin, topic, DEFAULT_CHUNK_SIZE, Clock.systemUTC());
  }

  public ChunklineSender(Producer<byte[], byte[]> producer, Admin admin, String topic, int chunkSize, Clock clock) {
    this(producer, admin, topic, chunkSize, clock, (headers, value) -> headers);
  }

  /** Signs every record. */
  public ChunklineSender(Producer<byte[], byte[]> producer, Admin admin, String topic, Signer signer) {
    this(producer, admin, topic, DEFAULT_CHUNK_SIZE, Clock.systemUTC(), signer);
  }

  public ChunklineSender(Producer<byte[], byte[]> producer, Admin admin, String topic, int chunkSize, Clock clock, Signer signer) {
    if (chunkSize < 1 || chunkSize > 64 << 20) {
      throw new IllegalArgumentException("the chunk size is not from 1 byte to 64 MiB: " + chunkSize);
    }
    this.producer = producer;
    this.admin = admin;
    this.topic = topic;
    this.chunkSize = chunkSize;
    this.clock = clock;
    this.signer = signer;
  }

  /** Sends a stream of up to 155 GiB. */
  public String send(String path, InputStream content) throws IOException {
    return send(path, content, 0);
  }

  /** Sends a stream without a source name or metadata. */
  public String send(String path, InputStream content, long sizeHint) throws IOException {
    return send(path, content, sizeHint, new Details("", Map.of()));
  }

  /**
   * Reads content to its end, and leaves it open. On any failure the generation is cancelled, so
   * that what is published at the path stays, unless Kafka already had every chunk.
   *
   * @param path relative, with / between its segments
   * @param sizeHint the most bytes to expect; needed only above 155 GiB
   * @return the generation's id, once Kafka has all its chunks
   */
  public String send(String path, InputStream content, long sizeHint, Details details) throws IOException {
    checkPath(path);
    long usual = Math.max(1, (USUAL_STRIPE + chunkSize / 2) / chunkSize);
    long stripe = Math.max(usual, divideUp(divideUp(sizeHint, MAX_STRIPES), chunkSize));
    Generation generation = new Generation(path, stripe, countPartitions());
    try {
      generation.transfer(content, details);
      return generation.id;
    } catch (Throwable failure) {
      generation.cancel(failure);
      throw failure;
    }
  }

  /** Does not ask the producer, whose every request for a missing topic may create it. */
  private int countPartitions() throws IOException {
    var description = admin.describeTopics(List.of(topic)).topicNameValues().get(topic);
    return await(description, "cannot describe the topic " + topic).partitions().size();
  }

  /** Rises when the clock steps back, except from a time so far ahead that the pipeline refused it. */
  private synchronized Instant nextCreated() {
    Instant now = clock.instant();
    latest = now.isAfter(latest) || latest.isAfter(now.plus(MAX_CLOCK_AHEAD)) ? now : latest.plusNanos(1);
    return latest;
  }

  private final class Generation {
    private final String id = UUID.randomUUID().toString();
    private final Instant created = nextCreated();
    private final Deque<Future<RecordMetadata>> unacknowledged = new ArrayDeque<>();
    private final String path;
    private final long stripe;
    private final int partitions;
    private final int firstPartition;
    private boolean begun;

    Generation(String path, long stripe, int partitions) {
      this.path = path;
      this.stripe = stripe;
      this.partitions = partitions;
      this.firstPartition = ThreadLocalRandom.current().nextInt(partitions);
    }

    void transfer(InputStream content, Details details) throws IOException {
      MessageDigest sha256 = newSha256();
      long size = 0;
      long crc = 0;
      byte[] chunk = read(content);
      for (long index = 0; ; index++) {
        if (index / stripe == MAX_STRIPES) {
          throw new IOException("the stream is longer than " + size + " bytes; give a larger size hint");
        }
        // Only reading on tells whether a full chunk is the last.
        byte[] next = chunk.length == chunkSize ? read(content) : new byte[0];
        boolean last = next.length == 0;
        size += chunk.length;
        crc = Crc64.update(crc, chunk);
        sha256.update(chunk);

        Map<String, String> headers = new LinkedHashMap<>();
        if (!details.source().isEmpty()) {
          headers.put("file.source", details.source());
        }
        details.meta().forEach((name, value) -> headers.put("file.meta." + name, value));
        headers.put("file.chunk-size", Integer.toString(chunkSize));
        headers.put("file.stripe", Long.toString(stripe));
        headers.put("chunk.index", Long.toString(index));
        headers.put("chunk.crc64", HEX.toHexDigits(Crc64.update(0, chunk)));
        if (last) {
          headers.put("file.size", Long.toString(size));
          headers.put("file.crc64", HEX.toHexDigits(crc));
          headers.put("file.sha256", HEX.formatHex(sha256.digest()));
        }
        unacknowledged.add(produce(index / stripe, Long.toString(index), chunk, headers));
        begun = true;
        while (!unacknowledged.isEmpty() && (last || unacknowledged.peek().isDone())) {
          await(unacknowledged.remove(), "Kafka did not take a chunk");
        }
        if (last) {
          return;
        }
        chunk = next;
      }
    }

    void cancel(Throwable failure) {
      if (!begun) {
        return; // to announce this generation would discard an earlier one that is still on its way
      }
      String reason = failure.toString();
      boolean interrupted = Thread.interrupted();
      try {
        Map<String, String> headers = Map.of("file.cancel", reason.substring(0, Math.min(reason.length(), 512)));
        produce(0, "cancel", new byte[0], headers).get(30, TimeUnit.SECONDS);
      } catch (InterruptedException | ExecutionException | TimeoutException | RuntimeException e) {
        interrupted |= e instanceof InterruptedException;
        failure.addSuppressed(new IOException("the cancellation was not acknowledged", e));
      }
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }

    private Future<RecordMetadata> produce(long stripeNumber, String name, byte[] value, Map<String, String> headers) {
      int partition = (int) ((firstPartition + stripeNumber) % partitions);
      var record = new ProducerRecord<>(topic, partition, (id + "/" + name).getBytes(UTF_8), value);
      Map<String, String> all = new LinkedHashMap<>();
      all.put("chunkline", "1");
      all.put("file.path", path);
      all.put("file.created", created.toString());
      all.put("file.id", id);
      all.putAll(headers);
      signer.sign(all, value).forEach((key, text) -> record.headers().add(key, text.getBytes(UTF_8)));
      return producer.send(record);
    }
  }

  private byte[] read(InputStream content) throws IOException {
    byte[] chunk = new byte[chunkSize];
    int length = content.readNBytes(chunk, 0, chunkSize);
    return length == chunkSize ? chunk : Arrays.copyOf(chunk, length);
  }

  private static <T> T await(Future<T> answer, String failure) throws IOException {
    try {
      return answer.get();
    } catch (ExecutionException e) {
      throw new IOException(failure + ": " + e.getCause(), e.getCause());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("interrupted while waiting for Kafka");
    }
  }

  private static boolean isText(String text) {
    return UTF_8.newEncoder().canEncode(text) && text.chars().noneMatch(Character::isISOControl);
  }

  /** Refuses what a worker would make a dead letter of. */
  private static void checkPath(String path) {
    if (!isText(path)) {
      throw new IllegalArgumentException("file.path: has a control character or is not valid Unicode");
    }
    if (path.getBytes(UTF_8).length > 1024 || (path + "/").startsWith(".chunkline/")) {
      throw new IllegalArgumentException("file.path: is over 1,024 bytes or under .chunkline: " + path);
    }
    for (String segment : path.split("/", -1)) {
      if (segment.matches("\\.{0,2}") || segment.getBytes(UTF_8).length > 255) {
        throw new IllegalArgumentException("file.path: has a segment that is empty, . or .., or over 255 bytes: " + path);
      }
    }
    // Windows and some stores take a backslash for a slash, and Windows disregards spaces and a :stream.
    String slashed = path.replace('\\', '/');
    if (slashed.matches("(?s)(\\.chunkline)?/.*|(.*/)? *\\.\\.? *([:/].*)?")) {
      throw new IllegalArgumentException("file.path: would lead to another folder on Windows or in a store: " + path);
    }
  }

  private static long divideUp(long a, long b) {
    return -Math.floorDiv(-a, b);
  }

  private static MessageDigest newSha256() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("every Java platform has SHA-256", e);
    }
  }

  /** CRC-64/NVME, eight bytes at a step. TABLES[k][b] is the remainder of byte b followed by k zero bytes. */
  private static final class Crc64 {
    private static final long REFLECTED_POLYNOMIAL = 0x9a6c9329ac4bc9b5L;
    private static final long[][] TABLES = new long[8][256];

    static {
      for (int b = 0; b < 256; b++) {
        long remainder = b;
        for (long[] table : TABLES) {
          for (int bit = 0; bit < 8; bit++) {
            remainder = (remainder >>> 1) ^ (REFLECTED_POLYNOMIAL & -(remainder & 1));
          }
          table[b] = remainder;
        }
      }
    }

    /** Returns the CRC of what had the given CRC, followed by data. That of nothing is 0. */
    static long update(long crc, byte[] data) {
      ByteBuffer bytes = ByteBuffer.wrap(data).order(ByteOrder.LITTLE_ENDIAN);
      long state = ~crc;
      while (bytes.remaining() >= 8) {
        long word = state ^ bytes.getLong();
        state = 0;
        for (int k = 0; k < 8; k++) {
          state ^= TABLES[7 - k][(int) (word >>> (8 * k)) & 0xff];
        }
      }
      while (bytes.hasRemaining()) {
        state = (state >>> 8) ^ TABLES[0][(int) (state ^ bytes.get()) & 0xff];
      }
      return ~state;
    }
  }
}
