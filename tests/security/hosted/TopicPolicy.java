import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses settings as hosted clusters do. The start of a topic's name says which kind. */
public class TopicPolicy implements CreateTopicPolicy {
    private static final Set<String> SERVERLESS =
        Set.of("cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms");

    public void validate(RequestMetadata request) {
        String topic = request.topic();
        request.configs().forEach((name, value) -> {
            if (topic.startsWith("serverless") && !SERVERLESS.contains(name)
                || topic.startsWith("fixed-segments") && name.equals("segment.bytes")
                || topic.startsWith("finite") && name.equals("retention.ms") && value.equals("-1")) {
                throw new PolicyViolationException("Not allowed here");
            }
        });
        if (topic.startsWith("narrow") && request.numPartitions() > 2) {
            throw new PolicyViolationException("Too many partitions");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
