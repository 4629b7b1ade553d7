package greeting;

import stretto.v1.Records.TaskStatus;
import stretto.v1.Tasks.Delivery;
import stretto.v1.Tasks.Heartbeat;
import stretto.v1.Tasks.TaskResult;

/** One delivery of a task. */
final class Attempt {
  /** Turns a task's input into its output, both JSON. A canceled task's thread is interrupted. */
  interface Handler {
    String handle(String inputJson) throws Exception;
  }

  private final Delivery delivery;
  private Thread thread;
  private boolean canceled;

  Attempt(Delivery delivery) {
    this.delivery = delivery;
  }

  /** Gives null if the attempt was canceled. */
  TaskResult work(Handler handler) {
    var result = TaskResult.newBuilder().setTaskId(delivery.getTaskId()).setToken(delivery.getToken());
    System.err.println("Working on " + delivery.getTaskId());
    try {
      if (moveTo(Thread.currentThread())) {
        result.setOutputJson(handler.handle(delivery.getInputJson()));
        result.setStatus(TaskStatus.TASK_STATUS_COMPLETED);
      }
    } catch (Exception error) {
      result.setStatus(TaskStatus.TASK_STATUS_FAILED).setReason(error.toString());
    }
    var wanted = moveTo(null);
    System.err.println((wanted ? "Finished " : "Stopped ") + delivery.getTaskId());
    return wanted ? result.build() : null;
  }

  synchronized void cancel() {
    canceled = true;
    if (thread != null) {
      thread.interrupt();
    }
  }

  Heartbeat heartbeat() {
    return Heartbeat.newBuilder().setTaskId(delivery.getTaskId()).setToken(delivery.getToken()).build();
  }

  /** Says whether the attempt is still wanted. */
  private synchronized boolean moveTo(Thread current) {
    thread = current;
    return !canceled;
  }
}
