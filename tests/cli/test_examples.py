import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager

import psutil

from support.commands import (
    EXAMPLES,
    MOVIE,
    MOVIE_CARD,
    ROOT,
    environment,
    on_terminal,
    printed_json,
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


def test_a_built_wheel_runs_a_workflow_outside_the_checkout(tmp_path):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)

    offline = ("--no-deps", "--no-index", "--disable-pip-version-check")
    pip("wheel", *offline, "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    fresh = tmp_path / "venv"
    venv.create(fresh, symlinks=True)
    pip("--python", fresh / "bin/python", "install", *offline, *tmp_path.glob("*.whl"))
    # Dependencies are borrowed, to need no network. Python does not follow the .pth files of a
    # folder that is added this way, so the checkout stays out of reach.
    [packages] = fresh.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": ""}}
    listing = stretto("-c", "import sys; print(*sys.path)", program=fresh / "bin/python", **outside)
    assert os.fspath(ROOT / "workers") not in listing.stdout.split()
    arguments = ("run", *MOVIE, "--input", '{"movieId": 7}')
    assert printed_json(*arguments, program=fresh / "bin/stretto", **outside) == MOVIE_CARD
