package greeting;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.stream.Stream;
import stretto.v1.TaskServiceGrpc;
import stretto.v1.Tasks.*;

/** Serves one task type. Only the thread of `events` touches its state. */
final class Worker implements StreamObserver<StreamTasksResponse> {
  private static final int SLOTS = 4;
  private static final int GOODBYE_SECONDS = 5;

  /** Completes after `stop`, or fails if the server turns this worker away. */
  final CompletableFuture<Void> ended = new CompletableFuture<>();

  private final ScheduledExecutorService events = Executors.newSingleThreadScheduledExecutor();
  private final ExecutorService handlers = Executors.newCachedThreadPool();
  private final String sessionId = UUID.randomUUID().toString();
  private final Map<String, Attempt> running = new HashMap<>();
  private final Map<List<String>, TaskResult> unacknowledged = new HashMap<>();
  private final ManagedChannel channel;
  private final String taskType;
  private final Attempt.Handler handler;
  private StreamObserver<StreamTasksRequest> requests;
  private boolean leaving;

  Worker(ManagedChannel channel, String taskType, Attempt.Handler handler) {
    this.channel = channel;
    this.taskType = taskType;
    this.handler = handler;
    events.execute(this::connect);
  }

  void stop() {
    events.execute(this::sayGoodbye);
    ended.completeOnTimeout(null, GOODBYE_SECONDS, SECONDS).exceptionally(error -> null).join();
    handlers.shutdownNow();
    events.shutdownNow();
  }

  /** The hello names every task that this worker holds, so that none is handed out again. */
  private void connect() {
    // The channel backs off to two minutes, far past a worker's grace period.
    channel.resetConnectBackoff();
    requests = TaskServiceGrpc.newStub(channel).withExecutor(events).streamTasks(this);
    var hello = Hello.newBuilder().setSessionId(sessionId);
    hello.setWorkerId("java:" + ProcessHandle.current().pid());
    var reported = unacknowledged.values().stream().map(TaskResult::getTaskId);
    Stream.concat(running.keySet().stream(), reported)
        .forEach(taskId -> hello.addHeldBuilder().setTaskId(taskId).setTaskType(taskType));
    var credit = Credit.newBuilder().putSlots(taskType, SLOTS).setTotalSlots(SLOTS);
    send(request().setHello(hello).setCredit(credit));
    unacknowledged.values().forEach(result -> send(request().addResults(result)));
    if (leaving) {
      sayGoodbye();
    }
  }

  private void sayGoodbye() {
    leaving = true;
    send(request().setGoodbye(Goodbye.newBuilder().addAllAbandonedTaskIds(running.keySet())));
    running.values().forEach(Attempt::cancel);
    running.clear();
  }

  @Override
  public void onNext(StreamTasksResponse response) {
    for (var ack : response.getAcknowledgementsList()) {
      unacknowledged.remove(List.of(ack.getTaskId(), ack.getToken()));
      if (ack.getVerdict() != Verdict.VERDICT_ACCEPTED) {
        System.err.printf(
            "The result of %s did not count: %s %s%n", ack.getTaskId(), ack.getVerdict(), ack.getDetail());
      }
    }
    if (leaving) {
      return; // The goodbye hands back what arrives now.
    }
    response.getDeliveriesList().forEach(this::begin);
    response.getCanceledTaskIdsList().forEach(this::cancel);
  }

  @Override
  public void onError(Throwable error) {
    requests = null;
    if (Connection.isTransient(error)) {
      System.err.println("Trying again: " + error.getMessage());
      events.schedule(this::connect, 1, SECONDS);
    } else {
      ended.completeExceptionally(error);
    }
  }

  @Override
  public void onCompleted() {
    if (leaving) {
      ended.complete(null);
    } else {
      onError(Status.UNAVAILABLE.withDescription("The server closed the stream.").asException());
    }
  }

  private void begin(Delivery delivery) {
    var attempt = new Attempt(delivery);
    cancel(delivery.getTaskId());
    running.put(delivery.getTaskId(), attempt);
    var work = CompletableFuture.supplyAsync(() -> attempt.work(handler), handlers);
    work.thenAcceptAsync(result -> report(delivery.getTaskId(), attempt, result), events);
    long beatMs = delivery.getResponseTimeoutSeconds() * 1000L / 3;
    if (beatMs > 0) {
      Runnable beat = () -> send(request().addHeartbeats(attempt.heartbeat()));
      var beating = events.scheduleAtFixedRate(beat, beatMs, beatMs, MILLISECONDS);
      work.whenComplete((result, error) -> beating.cancel(false));
    }
  }

  private void cancel(String taskId) {
    if (running.containsKey(taskId)) {
      running.get(taskId).cancel();
    }
  }

  /** Frees an attempt's slot, with its result or else a release. */
  private void report(String taskId, Attempt attempt, TaskResult result) {
    if (!running.remove(taskId, attempt)) {
      return; // Abandoned, or replaced by a later delivery.
    }
    if (result == null) {
      send(request().addReleasedTaskIds(taskId));
    } else {
      unacknowledged.put(List.of(taskId, result.getToken()), result);
      send(request().addResults(result));
    }
  }

  /** What is sent between two streams is dropped: the next hello makes up for it. */
  private void send(StreamTasksRequest.Builder request) {
    if (requests != null) {
      requests.onNext(request.build());
    }
  }

  private static StreamTasksRequest.Builder request() {
    return StreamTasksRequest.newBuilder();
  }
}
