import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads each line of a file with Connect's JsonConverter, and prints the value that it finds. */
public final class Converter {
    public static void main(String[] arguments) throws Exception {
        try (JsonConverter converter = new JsonConverter()) {
            converter.configure(Map.of("schemas.enable", "true"), false);
            for (String line : Files.readAllLines(Path.of(arguments[0]))) {
                System.out.println(converter.toConnectData("topic", line.getBytes("UTF-8")).value());
            }
        }
    }
}
