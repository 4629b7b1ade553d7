"""Each user runs a number of workflows that fan out and join."""

import time

from locust import events, task

from locustfiles.common import StrettoUser, counts, milliseconds, problems, request
from systems.stretto_driver import outputs_in_order
from workloads import TEXT, check_fan_out


@events.init_command_line_parser.add_listener
def _add_options(parser) -> None:
    parser.add_argument("--width", type=int, default=30_000, help="tasks in a workflow")
    parser.add_argument("--rounds", type=int, default=3, help="workflows for each user")


@events.test_stop.add_listener
def _count_results(environment, **_) -> None:
    options = environment.parsed_options
    if missing := options.num_users * options.rounds - counts["workflows"]:
        problems.append(f"{missing} workflows did not finish well.")


class Wide(StrettoUser):
    @task
    def fan_outs(self) -> None:
        for _ in range(self.options.rounds):
            with request("fan-out"):
                self._fan_out(self.options.width)
        self.retire()

    def _fan_out(self, width: int) -> None:
        items = [{"i": index, "text": TEXT} for index in range(width)]
        began = time.monotonic()
        run = self.client.start("fan_out", {"items": items})
        joined = run.result()
        ended = time.monotonic()
        check_fan_out(list(outputs_in_order(joined)), width, began, ended)
        milliseconds["end_to_end"].append(1000 * (ended - began))
        last_result = 0
        for each in run.tasks():
            if each.task_type == "noop":
                milliseconds["dispatch"].append(each.started_at_ms - each.scheduled_at_ms)
                last_result = max(last_result, each.ended_at_ms)
        # Only the last result leads to a step that shows.
        milliseconds["evaluation"].append(run.info().ended_at_ms - last_result)
        counts.update(workflows=1, tasks=width)
