"""Each user runs workflows of 10 tasks, one after another."""

import time

from locust import events, task

from locustfiles.common import StrettoUser


@events.init_command_line_parser.add_listener
def _add_options(parser) -> None:
    parser.add_argument("--seconds", type=int, default=30, help="for which users start runs")


class Small(StrettoUser):
    @task
    def sequences(self) -> None:
        deadline = time.monotonic() + self.options.seconds
        while time.monotonic() < deadline:
            self.run_sequence(every=10)
        self.retire()
