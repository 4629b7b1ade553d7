"""Runs one `stretto` command to its end."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from support.processes import STRETTO

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MOVIE = (EXAMPLES / "movie/workflow.json", "--worker", EXAMPLES / "movie/workers.py")
MOVIE_CARD = {"card": "Metropolis (1927)"}


def environment(**settings):
    return {k: v for k, v in os.environ.items() if not k.startswith("STRETTO_")} | settings


def stretto(*arguments, code=0, env=None, program=STRETTO, **options):
    """Checks the exit code, and that the command did not crash."""
    done = subprocess.run(
        [program, *map(str, arguments)],
        env=environment(**env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        **options,
    )
    assert done.returncode == code, done.stderr
    assert "stretto_cli" not in done.stderr
    return done


def printed_json(*arguments, **options):
    return json.loads(stretto(*arguments, **options).stdout)


def on_terminal(*arguments):
    """Gives what went to stdout, a pipe, and the text drawn on stderr, a terminal."""
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [STRETTO, *map(str, arguments)],
        env=environment(TERM="xterm", COLUMNS="100"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        drawn = b""
        try:
            # On Linux the end of a terminal's output is an error.
            with suppress(OSError):
                while chunk := os.read(screen, 65536):
                    drawn += chunk
            output = process.communicate()[0]
        finally:
            process.kill()
            os.close(screen)
    assert process.returncode == 0, drawn
    return output, re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", drawn.decode())


def answering(answer, *arguments, **options):
    """Runs a command whose standard input is a terminal, on which `answer` is typed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{answer}\n".encode())
        return stretto(*arguments, stdin=terminal, **options)
    finally:
        os.close(keyboard)
        os.close(terminal)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path
