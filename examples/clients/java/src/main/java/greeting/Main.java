package greeting;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import io.grpc.ManagedChannel;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import stretto.v1.DefinitionServiceGrpc;
import stretto.v1.Definitions.RegisterWorkflowDefinitionRequest;
import stretto.v1.Records.WorkflowStatus;
import stretto.v1.WorkflowServiceGrpc;
import stretto.v1.Workflows.GetWorkflowRequest;
import stretto.v1.Workflows.StartWorkflowRequest;

/** Registers a workflow, serves its task, runs it once and prints its output. */
public final class Main {
  private static final Gson JSON = new Gson();

  private record Input(String name, Integer pauseMs) {}

  public static void main(String[] arguments) {
    var channel = Connection.open();
    try {
      run(channel, arguments.length > 0 ? arguments[0] : "{\"name\": \"world\"}");
    } catch (Exception error) {
      fail(error);
    } finally {
      channel.shutdownNow();
    }
  }

  private static void run(ManagedChannel channel, String input) throws Exception {
    var definition = Files.readString(Path.of("../greeting.json"));
    var register = RegisterWorkflowDefinitionRequest.newBuilder().setDefinitionJson(definition);
    // Tried once, so that a wrong address is reported at once.
    var registered =
        DefinitionServiceGrpc.newBlockingStub(channel).registerWorkflowDefinition(register.build());

    var worker = new Worker(channel, "greet", Main::greet);
    worker.ended.exceptionally(Main::fail);
    try {
      new PrintStream(System.out, true, UTF_8).println(execute(channel, registered.getName(), input));
    } finally {
      worker.stop();
    }
  }

  private static String execute(ManagedChannel channel, String name, String input)
      throws InterruptedException {
    var workflows = WorkflowServiceGrpc.newBlockingStub(channel);
    // Every try carries the same request id, so the workflow starts once.
    var start = StartWorkflowRequest.newBuilder().setName(name).setInputJson(input);
    start.setRequestId(UUID.randomUUID().toString());
    var id = Connection.retry(() -> workflows.startWorkflow(start.build())).getWorkflowId();
    System.err.println("Started " + id);

    var get = GetWorkflowRequest.newBuilder().setWorkflowId(id).setWait(true).setIncludeOutput(true);
    var ended = Connection.retry(() -> workflows.getWorkflow(get.build())).getWorkflow();
    if (ended.getStatus() != WorkflowStatus.WORKFLOW_STATUS_COMPLETED) {
      throw new IllegalStateException("the workflow did not complete: " + ended.getReason());
    }
    return ended.getOutputJson();
  }

  private static String greet(String inputJson) throws InterruptedException {
    var input = JSON.fromJson(inputJson, Input.class);
    if (input.name() == null || input.name().isEmpty()) {
      throw new IllegalArgumentException("the input needs a name");
    }
    Thread.sleep(input.pauseMs() == null ? 0 : input.pauseMs());
    return JSON.toJson(Map.of("greeting", "Hello, " + input.name() + ", from Java!"));
  }

  private static Void fail(Throwable error) {
    System.err.println(error);
    System.exit(1);
    return null;
  }
}
