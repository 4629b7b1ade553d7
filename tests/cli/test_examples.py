import json
import re
import subprocess
import sys
from contextlib import contextmanager

import psutil

from support.commands import (
    EXAMPLES,
    MOVIE,
    MOVIE_CARD,
    environment,
    on_terminal,
    stretto,
)


@contextmanager
def demo(scratch):
    with subprocess.Popen(
        [sys.executable, EXAMPLES / "title_setup/demo.py"],
        env=environment(TMPDIR=str(scratch)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_movie_example_prints_its_card_and_nothing_else():
    done = stretto("run", *MOVIE, "--input", '{"movieId": 7}')
    assert (json.loads(done.stdout), done.stderr) == (MOVIE_CARD, "")


def test_the_fan_out_example_runs_30000_tasks_behind_a_progress_bar():
    folder = EXAMPLES / "fan_out"
    output, drawn = on_terminal(
        "run", folder / "workflow.json", "--worker", folder / "workers.py", "--concurrency", 500
    )
    squares = sum(number * number for number in range(1, 30_001))
    assert json.loads(output) == {"items": 30_000, "sumOfSquares": squares}
    assert "30,001/30,001 tasks" in drawn


def test_the_demo_shows_what_remains_and_finishes_on_another_worker(tmp_path):
    with demo(tmp_path) as process:
        printed = process.communicate()[0]
    assert process.returncode == 0, printed
    story = r"running +encode +on encoder-1.*kill -9.*retrying +encode +no worker.*28 of 28 done"
    assert re.search(story, printed, re.DOTALL)
    assert '"encodedOnAttempt": 2' in printed
    assert "warning" not in printed
    assert list(tmp_path.iterdir()) == []


def test_a_demo_that_is_stopped_halfway_leaves_nothing_behind(tmp_path):
    with demo(tmp_path) as process:
        assert any(line.startswith("2.") for line in process.stdout)
        children = psutil.Process(process.pid).children()
    assert len(children) >= 3
    assert psutil.wait_procs(children, timeout=20)[1] == []
    assert list(tmp_path.iterdir()) == []
