package chunkline;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** An example of {@link ChunklineSender}: sends one file, and prints its generation's id. */
public final class SendFile {
  public static void main(String[] args) throws IOException {
    if (args.length != 4) {
      System.err.println("usage: SendFile BROKERS TOPIC PATH FILE");
      System.exit(2);
    }
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    Path file = Path.of(args[3]);
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        var admin = Admin.create(settings);
        var content = Files.newInputStream(file)) {
      System.out.println(new ChunklineSender(producer, admin, args[1]).send(args[2], content, Files.size(file)));
    }
  }
}
