package chunkline;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.common.TopicPartition;

/**
 * Waits for the receipts of files that {@link ChunklineSender} has sent. One instance serves one
 * thread. Make it before the files are sent, since it reads only the events that follow.
 */
public final class ChunklineReceipts {
  /** How many generations' receipts are kept for later calls. */
  private static final int REMEMBERED = 100_000;

  private static final Set<String> ENDINGS = Set.of("published", "restored", "superseded", "failed", "rejected", "skipped");

  private final Consumer<byte[], byte[]> consumer;
  private final String keyId;
  private final Map<String, Map<String, Receipt>> receipts = new LinkedHashMap<>(); // by id, and then by group

  /**
   * How a generation has ended at the site of one consumer group.
   *
   * @param kept the name under which a superseded generation has arrived all the same, or ""
   */
  public record Receipt(String group, String outcome, String url, String reason, String kept) {
    public boolean arrived() {
      return outcome.equals("published") || outcome.equals("restored") || !kept.isEmpty();
    }
  }

  /** A site has answered that it does not have the file. */
  public static final class NotPublishedException extends IOException {
    private static final long serialVersionUID = 1;
    public final transient Receipt receipt;

    NotPublishedException(Receipt receipt) {
      super(receipt.outcome() + " at group " + receipt.group() + ": " + receipt.reason());
      this.receipt = receipt;
    }
  }

  /** The consumer needs no group. It is given the events topic's partitions, and the caller closes it. */
  public ChunklineReceipts(Consumer<byte[], byte[]> consumer, String topic) throws IOException {
    this(consumer, topic, "");
  }

  /** Takes the key id of the sender's signer too, so that a rejection of that key counts. */
  public ChunklineReceipts(Consumer<byte[], byte[]> consumer, String topic, String keyId) throws IOException {
    this.consumer = consumer;
    this.keyId = keyId;
    var described = consumer.listTopics().get(topic); // asking for a missing topic by name may create it
    if (described == null) {
      throw new IOException("the topic " + topic + " does not exist, or this client may not describe it");
    }
    List<TopicPartition> partitions = described.stream().map(p -> new TopicPartition(topic, p.partition())).toList();
    consumer.assign(partitions);
    consumer.endOffsets(partitions).forEach(consumer::seek);
  }

  /**
   * Returns a receipt once the file has arrived. Without groups, the first site that does not leave
   * the file out decides. Otherwise each of them must have the file or leave it out, and one at
   * least must have it.
   */
  public Receipt await(String id, Duration timeout, String... groups) throws NotPublishedException, TimeoutException {
    long began = System.nanoTime();
    while (true) {
      Map<String, Receipt> answers = receipts.getOrDefault(id, Map.of());
      List<String> missing = new ArrayList<>(List.of(groups));
      missing.removeAll(answers.keySet());
      Optional<Receipt> decisive = decide(answers, List.of(groups), missing.isEmpty());
      if (decisive.isPresent()) {
        return decisive.filter(Receipt::arrived).orElseThrow(() -> new NotPublishedException(decisive.get()));
      }
      Duration left = timeout.minusNanos(System.nanoTime() - began);
      if (left.isNegative()) {
        throw new TimeoutException("no receipt for " + id + " from "
            + (missing.isEmpty() ? "any site that takes it" : "group " + String.join(", group ", missing)));
      }
      consumer.poll(left).forEach(record -> take(record.value()));
    }
  }

  private static Optional<Receipt> decide(Map<String, Receipt> answers, List<String> groups, boolean allAnswered) {
    List<Receipt> counted = answers.values().stream().filter(r -> groups.isEmpty() || groups.contains(r.group())).toList();
    List<Receipt> taken = counted.stream().filter(r -> !r.outcome().equals("skipped")).toList();
    if (groups.isEmpty()) {
      return taken.stream().findFirst();
    }
    Optional<Receipt> failure = taken.stream().filter(r -> !r.arrived()).findFirst();
    return failure.isPresent() || !allAnswered ? failure : (taken.isEmpty() ? counted : taken).stream().findFirst();
  }

  private void take(byte[] value) {
    Map<String, String> event;
    try {
      event = new Strings(value == null ? "" : new String(value, UTF_8)).read();
    } catch (IllegalArgumentException | IndexOutOfBoundsException e) {
      return; // whoever may write to the topic can put anything there
    }
    String outcome = event.getOrDefault("/type", "").replaceFirst("^chunkline\\.file\\.", "");
    String group = event.getOrDefault("/source", "").replaceFirst("^chunkline/", "");
    String key = event.getOrDefault("/data/key", "");
    // Anyone can have a record refused that names this generation, by signing it with another key.
    if (!ENDINGS.contains(outcome) || (key.isEmpty() ? outcome.equals("rejected") : !key.equals(keyId))) {
      return;
    }
    Receipt receipt = new Receipt(group, outcome,
        event.getOrDefault("/data/url", ""), event.getOrDefault("/data/reason", ""), event.getOrDefault("/data/kept", ""));
    receipts.computeIfAbsent(event.getOrDefault("/data/id", ""), id -> new LinkedHashMap<>())
        .merge(group, receipt, (earlier, later) -> earlier.arrived() ? earlier : later);
    if (receipts.size() > REMEMBERED) {
      receipts.remove(receipts.keySet().iterator().next());
    }
  }

  /** Picks the strings out of JSON's objects, by paths such as /data/id, since the JDK has no parser. */
  private static final class Strings {
    private static final int MAX_DEPTH = 32;
    private final String text;
    private int at;

    Strings(String text) {
      this.text = text;
    }

    Map<String, String> read() {
      Map<String, String> found = new HashMap<>();
      List<String> path = new ArrayList<>(); // the current member's name in each open object, or "[" in an array
      boolean isName = false;
      while (at < text.length() && path.size() < MAX_DEPTH) {
        char c = text.charAt(at++);
        if (c == '{' || c == '[') {
          path.add(String.valueOf(c));
          isName = c == '{';
        } else if (c == '}' || c == ']') {
          path.remove(path.size() - 1);
        } else if (c == ',') {
          isName = !path.get(path.size() - 1).equals("[");
        } else if (c == '"' && isName) {
          path.set(path.size() - 1, "/" + string().replace("/", "~1"));
          isName = false;
        } else if (c == '"') {
          found.put(String.join("", path), string());
        }
      }
      if (!path.isEmpty()) {
        throw new IllegalArgumentException("the JSON is cut short, or nested too deeply");
      }
      return found;
    }

    private String string() {
      StringBuilder s = new StringBuilder();
      for (char c = text.charAt(at++); c != '"'; c = text.charAt(at++)) {
        if (c != '\\') {
          s.append(c);
        } else if ((c = text.charAt(at++)) == 'u') {
          s.append((char) Integer.parseInt(text, at, at += 4, 16));
        } else {
          s.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(c)));
        }
      }
      return s.toString();
    }
  }
}
