import static java.nio.charset.StandardCharsets.UTF_8;

import chunkline.ChunklineReceipts;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.MockConsumer;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;

/** Runs the jobs of judgesReceipts in deploy/testing/system, which describes its arguments and output. */
public final class JudgeReceipts {
  public static void main(String[] args) throws IOException, TimeoutException {
    var consumer = new MockConsumer<byte[], byte[]>("none");
    consumer.updatePartitions("events", List.of(new PartitionInfo("events", 0, null, null, null)));
    consumer.updateEndOffsets(Map.of(new TopicPartition("events", 0), 0L));
    var receipts = new ChunklineReceipts(consumer, "events", args[1]);
    long offset = 0;
    for (String line : Files.readAllLines(Path.of(args[0]))) {
      consumer.addRecord(new ConsumerRecord<>("events", 0, offset++, null, line.getBytes(UTF_8)));
    }
    receipts.await("end", Duration.ofSeconds(60));
    for (int i = 2; i < args.length; i++) {
      String[] job = args[i].split(" ");
      try {
        var receipt = receipts.await(job[0], Duration.ZERO, Arrays.copyOfRange(job, 1, job.length));
        System.out.println("arrived " + receipt.outcome() + " " + receipt.kept());
      } catch (ChunklineReceipts.NotPublishedException e) {
        System.out.println("failed " + e.getMessage());
      } catch (TimeoutException e) {
        System.out.println("undecided");
      }
    }
  }
}
