import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Admits an unexpired MSK token for one key and region. The signature is not checked. */
public class IamLogin implements AuthenticateCallbackHandler {
    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
        implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback login)) {
                throw new UnsupportedCallbackException(callback);
            }
            Map<String, String> query = new HashMap<>();
            String url = new String(Base64.getUrlDecoder().decode(login.tokenValue()));
            for (String pair : url.split("\\?")[1].split("&")) {
                String[] parts = pair.split("=");
                query.put(parts[0], URLDecoder.decode(parts[1], StandardCharsets.UTF_8));
            }
            var format = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX");
            long start = format.parse(query.get("X-Amz-Date"), Instant::from).toEpochMilli();
            long end = start + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
            if (query.get("X-Amz-Credential").matches("FAKEKEY/\\d+/eu-west-1/kafka-cluster/.*")
                && System.currentTimeMillis() < end) {
                login.token(new Token(login.tokenValue(), Set.of(), end, "driftline", start));
            } else {
                login.error("invalid_token", null, null);
            }
        }
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    public void close() {}
}
