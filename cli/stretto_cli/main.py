"""How the `stretto` command begins and ends."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# gRPC reads this as it loads. Its own log repeats, less clearly, what the commands report.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@contextmanager
def _loading() -> Iterator[None]:
    """Modules last as long as the process, so the collector is kept from searching them.

    Its searches, while they load and again at the exit, took a quarter of a short command's time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    with _loading():
        from typer.main import get_command

        from stretto._worker.worker import THREAD_NAME
        from stretto_cli.command_list import app_for
        from stretto_cli.output.streams import say
        from stretto_cli.running import Exit

        command = get_command(app_for(*sys.argv[1:2]))
    try:
        command(prog_name="stretto")
    except UnicodeEncodeError as error:
        # Bytes that are not UTF-8 reach Python as half characters, which cannot be sent.
        say(f"error: {error.object[:100]!a} cannot be written as {error.encoding} text.")
        sys.exit(Exit.REFUSED)
    except SystemExit as end:
        # Python would wait for a plain task function that was given up on, perhaps for ever.
        for thread in threading.enumerate():
            if thread.name.startswith(THREAD_NAME):
                thread.join(0.1)
                if thread.is_alive():
                    sys.stdout.flush()
                    os._exit(int(end.code or 0))
        raise
