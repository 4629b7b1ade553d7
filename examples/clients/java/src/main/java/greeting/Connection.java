package greeting;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.util.Set;
import java.util.function.Supplier;

final class Connection {
  private static final String LOOPBACK = "(localhost|127\\.0\\.0\\.1|\\[::1\\]):\\d+";
  private static final int MAX_MESSAGE_BYTES = 97 << 20;
  private static final Set<Code> TRANSIENT =
      Set.of(Code.UNAVAILABLE, Code.CANCELLED, Code.INTERNAL, Code.UNKNOWN, Code.RESOURCE_EXHAUSTED);

  /** Uses TLS, with the system's authorities, unless the server is on this machine. */
  static ManagedChannel open() {
    var server = System.getenv().getOrDefault("STRETTO_SERVER", "127.0.0.1:7400");
    var credentials =
        server.matches(LOOPBACK) ? InsecureChannelCredentials.create() : TlsChannelCredentials.create();
    var identity = new Metadata();
    putIfSet(identity, "x-stretto-namespace", "", "STRETTO_NAMESPACE");
    putIfSet(identity, "authorization", "Bearer ", "STRETTO_TOKEN");
    return Grpc.newChannelBuilder(server, credentials)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(identity))
        .keepAliveTime(10, SECONDS)
        .keepAliveTimeout(10, SECONDS)
        .maxInboundMessageSize(MAX_MESSAGE_BYTES)
        .build();
  }

  private static void putIfSet(Metadata headers, String key, String prefix, String variable) {
    var value = System.getenv().getOrDefault(variable, "");
    if (!value.isEmpty()) {
      headers.put(Metadata.Key.of(key, Metadata.ASCII_STRING_MARSHALLER), prefix + value);
    }
  }

  /** Repeats a call while the server is away or the namespace is over its quota. */
  static <T> T retry(Supplier<T> call) throws InterruptedException {
    while (true) {
      try {
        return call.get();
      } catch (StatusRuntimeException error) {
        if (!isTransient(error)) {
          throw error;
        }
        System.err.println("Trying again: " + error.getMessage());
        SECONDS.sleep(1);
      }
    }
  }

  static boolean isTransient(Throwable error) {
    return TRANSIENT.contains(Status.fromThrowable(error).getCode());
  }
}
