import chunkline.ChunklineReceipts;
import chunkline.ChunklineSender;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Runs the jobs of awaitsReceipts in deploy/testing/system, which describes its arguments and output. */
public final class AwaitReceipts {
  public static void main(String[] args) throws IOException {
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        var admin = Admin.create(settings)) {
      var sender = new ChunklineSender(producer, admin, args[1]);
      var receipts = new ChunklineReceipts(consumer, args[1] + ".events");
      String[] ids = new String[args.length];
      for (int i = 3; i < args.length; i++) {
        String[] job = args[i].split(" ");
        try {
          var details = new ChunklineSender.Details(args[2], Map.of(job[1], "a \"\u00e9\", {b}"));
          ids[i] = sender.send(job[0], new ByteArrayInputStream(new byte[7]), 0, details);
        } catch (IllegalArgumentException e) {
          System.out.println("refused " + e.getMessage());
        }
      }
      for (int i = args.length - 1; i >= 3; i--) {
        String[] job = args[i].split(" ");
        try {
          if (ids[i] != null) {
            Duration timeout = Duration.ofSeconds(Long.parseLong(job[2]));
            System.out.println("arrived " + receipts.await(ids[i], timeout, Arrays.copyOfRange(job, 3, job.length)).url());
          }
        } catch (ChunklineReceipts.NotPublishedException | TimeoutException e) {
          System.out.println("failed " + e.getMessage());
        }
      }
    }
  }
}
