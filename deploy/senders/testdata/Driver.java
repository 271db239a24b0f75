import chunkline.ChunklineSender;
import chunkline.ChunklineSigner;
import java.io.FileInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.InstantSource;
import java.time.ZoneOffset;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Runs the jobs of deploy/testing/system/foreign_test.go, which describes its arguments and output. */
public final class Driver {
  private static Duration skew = Duration.ZERO;

  public static void main(String[] args) throws IOException {
    InstantSource clock = () -> Instant.now().plus(skew);
    String pair = System.getenv("SIGN_KEY");
    ChunklineSigner signer = pair == null ? null
        : ChunklineSigner.read(Path.of(pair + ".key"), Path.of(pair + ".pub"), System.getenv("SIGN_AUDIENCE"));
    Map<Integer, ChunklineSender> senders = new HashMap<>();
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        var admin = Admin.create(settings)) {
      for (int i = 2; i < args.length; i++) {
        String[] job = args[i].split(" ", -1);
        skew = Duration.ofSeconds(Long.parseLong(job[4]));
        ChunklineSender sender = senders.computeIfAbsent(Integer.valueOf(job[2]),
            size -> signer == null
                ? new ChunklineSender(producer, admin, args[1], size, clock.withZone(ZoneOffset.UTC))
                : new ChunklineSender(producer, admin, args[1], size, clock.withZone(ZoneOffset.UTC), signer));
        try (InputStream content = trickle(job[1], Boolean.parseBoolean(job[3]))) {
          System.out.println("sent " + sender.send(URLDecoder.decode(job[0], StandardCharsets.UTF_8), content, Long.parseLong(job[5])));
        } catch (IOException | IllegalArgumentException e) {
          System.out.println("failed " + e);
        }
      }
    }
  }

  /** Gives less than it is asked for, as a socket does. */
  private static InputStream trickle(String file, boolean breaks) throws IOException {
    return new FilterInputStream(new FileInputStream(file)) {
      @Override
      public int read(byte[] buffer, int offset, int length) throws IOException {
        int n = in.read(buffer, offset, (length + 1) / 2);
        if (n < 0 && breaks) {
          throw new IOException("the stream broke");
        }
        return n;
      }
    };
  }
}
