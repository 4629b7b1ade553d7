"""A quiet tenant runs small workflows, first alone and then while another tenant floods the router.

The flooders ignore the advised delay, and try again 100 ms after each answer.
"""

import time

import gevent
from gevent.event import Event
from locust import events, task

from locustfiles.common import StrettoUser, counts, numbers, problems, request
from strain.tenants import FLOODING
from stretto import BlockingClient, BlockingRun, Exhausted
from workloads import CHAIN_LENGTH, TEXT, check_sequence

_QUIET_PAUSE_SECONDS = 0.05
_FLOOD_PAUSE_SECONDS = 0.1


@events.init_command_line_parser.add_listener
def _add_options(parser) -> None:
    parser.add_argument("--flooders", type=int, default=50, help="how many flood at once")
    parser.add_argument("--seconds", type=int, default=30, help="of each half")


class Tenants(StrettoUser):
    @task
    def alone_then_flooded(self) -> None:
        self._be_quiet("alone_")
        over, began = Event(), time.monotonic()
        accepted: dict[int, BlockingRun] = {}
        with BlockingClient(self.host, namespace=FLOODING, patience=0) as flooding:
            flooders = [
                gevent.spawn(self._flood, flooding, number, over, accepted)
                for number in range(self.options.flooders)
            ]
            self._be_quiet("flooded_")
            over.set()
            gevent.joinall(flooders, raise_error=True)
            for number, run in accepted.items():
                with request("the result of a flooder's run"):
                    check_sequence(run.result(), CHAIN_LENGTH, number, began, time.monotonic())
        if not counts["flood_refused"]:
            problems.append("The flood stayed within its quota. Give it more flooders.")
        self.retire()

    def _be_quiet(self, label: str) -> None:
        deadline = time.monotonic() + self.options.seconds
        while time.monotonic() < deadline:
            self.run_sequence(label)
            time.sleep(_QUIET_PAUSE_SECONDS)

    def _flood(
        self, client: BlockingClient, rank: int, over: Event, accepted: dict[int, BlockingRun]
    ) -> None:
        # Spread over one pause, or the flood would come in waves.
        time.sleep(_FLOOD_PAUSE_SECONDS * rank / self.options.flooders)
        while not over.is_set():
            number = next(numbers)
            try:
                first = {"i": number, "text": TEXT}
                accepted[number] = client.start(f"sequence_{CHAIN_LENGTH}", first)
                counts["flood_accepted"] += 1
            except Exhausted:
                counts["flood_refused"] += 1
            over.wait(_FLOOD_PAUSE_SECONDS)
