import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.tools.ToolProvider;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Sends records through Apache Kafka's own transforms and predicates.
 *
 * <p>The arguments are this file and a JSON file of trials. It prints a line for each trial: its
 * messages, with "fails" in place of the rest after an error.
 */
public final class Oracle {
    private static final String PACKAGE = "org.apache.kafka.connect.transforms.";

    public record Input(String topic, long millis, Object key, Object value) {}

    public record Trial(List<Map<String, String>> steps, List<Input> records) {}

    private Oracle() {}

    public static void main(String[] arguments) throws Exception {
        lint(arguments[0]);
        var json = new ObjectMapper().enable(DeserializationFeature.USE_LONG_FOR_INTS);
        for (Trial trial : json.readValue(new File(arguments[1]), new TypeReference<List<Trial>>() {})) {
            System.out.writeBytes(json.writeValueAsBytes(run(trial)));
            System.out.println();
        }
    }

    /** The launcher of single files takes no options for the compiler. */
    private static void lint(String source) {
        String[] options = {
            "-Xlint:all", "-Werror", "-proc:none", "-cp", System.getProperty("java.class.path"),
            "-d", System.getProperty("java.io.tmpdir"), source,
        };
        if (ToolProvider.getSystemJavaCompiler().run(null, null, null, options) != 0) {
            System.exit(1);
        }
    }

    private static List<Object> run(Trial trial) throws ReflectiveOperationException {
        var steps = new ArrayList<UnaryOperator<SourceRecord>>();
        for (var settings : trial.steps()) {
            steps.add(step(settings));
        }
        var messages = new ArrayList<Object>();
        for (Input input : trial.records()) {
            var record = new SourceRecord(
                null, null, input.topic(), null, null, input.key(), null, input.value(), input.millis());
            try {
                for (var step : steps) {
                    record = record == null ? null : step.apply(record);
                }
            } catch (RuntimeException failure) {
                System.err.println(trial.steps() + ": " + failure);
                messages.add("fails");
                break;
            }
            if (record != null) {
                messages.add(message(record));
            }
        }
        return messages;
    }

    private static UnaryOperator<SourceRecord> step(Map<String, String> settings) throws ReflectiveOperationException {
        UnaryOperator<SourceRecord> action = switch (settings.get("type")) {
            case "partitioner" -> record -> partition(record, settings);
            case "hmac" -> record -> hmac(record, settings);
            default -> {
                Transformation<SourceRecord> transformation = make(settings.get("type"));
                transformation.configure(settings);
                yield transformation::apply;
            }
        };
        if (!settings.containsKey("predicate")) {
            return action;
        }
        Predicate<SourceRecord> predicate = make("predicates." + settings.get("predicate"));
        predicate.configure(settings);
        boolean negate = Boolean.parseBoolean(settings.get("negate"));
        return record -> predicate.test(record) != negate ? action.apply(record) : record;
    }

    // A class that is loaded by name has no type arguments to check.
    @SuppressWarnings("unchecked")
    private static <T> T make(String name) throws ReflectiveOperationException {
        return (T) Class.forName(PACKAGE + name).getConstructor().newInstance();
    }

    private static byte[] field(SourceRecord record, Map<String, String> settings) {
        return ((Map<?, ?>) record.value()).get(settings.get("field")).toString().getBytes(StandardCharsets.UTF_8);
    }

    /** Where the producer would put a record whose key is a field's text. */
    private static SourceRecord partition(SourceRecord record, Map<String, String> settings) {
        int count = Integer.parseInt(settings.get("partitions"));
        int partition = BuiltInPartitioner.partitionForKey(field(record, settings), count);
        return record.newRecord(
            record.topic(), partition, null, record.key(), null, record.value(), record.timestamp());
    }

    private static SourceRecord hmac(SourceRecord record, Map<String, String> settings) {
        var value = new LinkedHashMap<Object, Object>((Map<?, ?>) record.value());
        try {
            var mac = Mac.getInstance("HmacSHA256");
            mac.init(new SecretKeySpec(settings.get("key").getBytes(StandardCharsets.UTF_8), mac.getAlgorithm()));
            value.put(settings.get("field"), HexFormat.of().formatHex(mac.doFinal(field(record, settings))));
        } catch (GeneralSecurityException failure) {
            throw new AssertionError(failure);
        }
        return record.newRecord(record.topic(), null, null, record.key(), null, value, record.timestamp());
    }

    /** A header that is there twice shows as a list. */
    private static Map<String, Object> message(SourceRecord record) {
        var headers = new LinkedHashMap<String, Object>();
        var converter = new SimpleHeaderConverter();
        for (Header header : record.headers()) {
            byte[] bytes = converter.fromConnectHeader(record.topic(), header.key(), header.schema(), header.value());
            String text = bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
            String name = header.key();
            headers.put(name, headers.containsKey(name) ? List.of(headers.get(name), text) : text);
        }
        var message = new LinkedHashMap<String, Object>();
        message.put("topic", record.topic());
        message.put("partition", record.kafkaPartition());
        message.put("key", record.key());
        message.put("headers", headers);
        message.put("value", record.value());
        return message;
    }
}
