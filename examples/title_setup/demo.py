"""Runs the title-setup pipeline, kills its encoder mid-task, and finishes on another."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from stretto import BlockingClient, BlockingRun, WaitReason, WorkItem, WorkState

T = TypeVar("T")

HERE = Path(__file__).parent
STRETTO = [sys.executable, "-m", "stretto_cli"]
PATIENCE_SECONDS = 60

INPUT = {"title": "The General", "languages": ["en", "fr", "ja"]}
EXPECTED = {
    "title": "The General",
    "manifest": "the-general/manifest.json",
    "files": 30,
    "streams": ["1080p.mp4", "720p.mp4", "480p.mp4"],
    "encodedOnAttempt": 2,
}


def main() -> None:
    with Studio() as studio:
        heading("1. Start a server and two workers, and register the pipeline")
        address = studio.serve()
        light = studio.worker("workers.py", "light")
        # Its encode would take an hour, so the kill is sure to come in the middle of it.
        encoder = studio.worker("encoder.py", "encoder-1", ENCODE_SECONDS="3600")
        studio.command("register", "tasks.json", "workflow.json")
        light.wait_for_line("Serving")

        heading("2. Start a title. Everything but the encode finishes")
        run_id = studio.command("start", "title_setup", "--input", json.dumps(INPUT))
        with BlockingClient(address) as client:
            run = client.run(run_id)
            encoder.wait_for_line("Encoding")
            studio.wait_for("the light tasks", lambda: are_done(run, "subtitles", "gallery"))
            studio.command("remaining", run_id)

            heading("3. Kill the encoder with SIGKILL. The run knows what it lacks")
            print(f"$ kill -9 {encoder.process.pid}")
            encoder.kill()
            studio.wait_for("the retry", lambda: lacks_a_worker(item(run, "encode")))
            studio.command("remaining", run_id)

            heading("4. Start another encoder. Only the encode runs again")
            studio.worker("encoder.py", "encoder-2", ENCODE_SECONDS="0.5")
            studio.wait_for("the end of the run", lambda: run.info().ended_at_ms)
            studio.command("remaining", run_id)
            output = run.result()

    heading("5. The output")
    print(json.dumps(output, indent=2))
    if output != EXPECTED:
        sys.exit(f"That is wrong. It should be:\n{json.dumps(EXPECTED, indent=2)}")
    print("\nThe output is right: the title was published although its encoder died.")


def item(run: BlockingRun, ref: str) -> WorkItem:
    return next(each for each in run.remaining().items if each.ref == ref)


def are_done(run: BlockingRun, *refs: str) -> bool:
    return all(item(run, ref).state is WorkState.DONE for ref in refs)


def lacks_a_worker(task: WorkItem) -> bool:
    return task.state is WorkState.RETRYING and task.waiting_for is WaitReason.NO_WORKER


def heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m{text}\033[0m" if bold else f"\n{text}", flush=True)


def echo(arguments: tuple[str, ...], suffix: str = "") -> None:
    words = [f"'{word}'" if " " in word else word for word in arguments]
    print(f"$ stretto {' '.join(words)}{suffix}", flush=True)


class Studio:
    """The demo's processes and their temporary folder. Leaving it removes them all."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._env = os.environ | {"STRETTO_NAMESPACE": "default"}
        self._services: list[Service] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def serve(self) -> str:
        """Starts a server on free ports, and gives its address."""
        data = str(self._folder / "data")
        options = ("--data", data, "--grpc-port", "0", "--http-port", "0", "--worker-grace", "1")
        # It is killed in the end, so it cannot remove its own temporary files.
        server = self._spawn("server", ("dev", *options), {"TMPDIR": str(self._folder)})
        ready = server.wait_for_line(r"gRPC at ([\d.:]+)")
        self._env["STRETTO_SERVER"] = address = ready[1]
        return address

    def worker(self, file: str, name: str, **env: str) -> "Service":
        return self._spawn(name, ("worker", file, "--worker-id", name), env)

    def command(self, *arguments: str) -> str:
        """Runs a command to its end, and shows and returns what it printed."""
        echo(arguments)
        done = subprocess.run(
            [*STRETTO, *arguments], cwd=HERE, env=self._env, stdout=subprocess.PIPE, text=True
        )
        print(textwrap.indent(done.stdout, "  "), end="", flush=True)
        if done.returncode:
            sys.exit(f"That command failed with the exit code {done.returncode}.")
        return done.stdout.strip()

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := probe()):
            if time.monotonic() > deadline or any(each.has_crashed for each in self._services):
                logs = [f"--- {each.log.stem}\n{each.log.read_text()}" for each in self._services]
                sys.exit("\n".join([f"Gave up waiting for {what}. The logs:", *logs]))
            time.sleep(0.05)
        return found

    def _spawn(self, name: str, arguments: tuple[str, ...], env: dict[str, str]) -> "Service":
        echo(arguments, " &")
        service = Service(self, self._folder / f"{name}.log", arguments, self._env | env)
        self._cleanup.callback(service.kill)
        self._services.append(service)
        return service


class Service:
    """A server or a worker in the background."""

    def __init__(
        self, studio: Studio, log: Path, arguments: tuple[str, ...], env: dict[str, str]
    ) -> None:
        self.log = log
        self._studio = studio
        self._killed = False
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [*STRETTO, *arguments], cwd=HERE, env=env, stdout=file, stderr=file
            )

    @property
    def has_crashed(self) -> bool:
        return not self._killed and self.process.poll() is not None

    def wait_for_line(self, pattern: str) -> re.Match[str]:
        return self._studio.wait_for(
            f"the {self.log.stem} process", lambda: re.search(pattern, self.log.read_text())
        )

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()


if __name__ == "__main__":
    # Exiting by an exception lets the clean-up run.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    main()
