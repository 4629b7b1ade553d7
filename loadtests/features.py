"""Time each feature through each interface that offers it, at a usual size and at ten times that.

The server is `stretto dev`. A cell has the milliseconds at both sizes, and their ratio. The exit
status is 1 if a result is wrong.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))

from script import run_folder
from stretto import StrettoError
from ticking.embedded import DevServer
from timing.cases import FEATURES, Feature
from timing.interfaces import INTERFACES, WrongResult
from timing.scenes import Scene

GROWTH = 10
_CELL = 21


def parse_options() -> argparse.Namespace:
    names = ", ".join(feature.name for feature in FEATURES)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The features are {names}.")
    option = parser.add_argument
    option("features", nargs="*", metavar="FEATURE", help="a name, or how names begin (all)")
    option("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES), help="(all)")
    option("--scale", type=float, default=1, help="multiplies every size (1)")
    option("--cpu", action="store_true", help="count CPU time, which a busy machine changes less")
    option("--keep", type=Path, metavar="FOLDER", help="keep the data and logs here")
    options = parser.parse_args()
    for given in options.features:
        if not any(feature.name.startswith(given) for feature in FEATURES):
            parser.error(f"No feature begins with {given!r}. The features are {names}.")
    return options


def cpu_seconds() -> float:
    """Of this process and all below it, but for the indexer, which works behind the calls."""
    own = psutil.Process()
    seconds = time.process_time() + sum(own.cpu_times()[2:4])
    for child in own.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "indexer" not in " ".join(child.cmdline()):
                seconds += sum(child.cpu_times()[:4])
    return seconds


class Bench:
    def __init__(self, server: DevServer, stack: ExitStack, clock: Callable[[], float]) -> None:
        self._server, self._stack, self._clock = server, stack, clock
        self._scene = cache(self._new_scene)

    def seconds(self, feature: Feature, interface: str, size: int) -> float:
        scene, times = self._scene(feature.fill, size), []

        @contextmanager
        def timed() -> Iterator[None]:
            times.append(self._clock())
            yield
            times.append(self._clock())

        with ExitStack() as stack:
            through = INTERFACES[interface](self._server, scene.namespace, stack)
            feature.case(scene, getattr(through, feature.job), timed())
        began, ended = times
        return ended - began

    def _new_scene(self, fill: Callable[[Scene], None], size: int) -> Scene:
        fill(scene := Scene(self._server, size, self._stack))
        return scene


def row(bench: Bench, feature: Feature, options: argparse.Namespace, problems: list[str]) -> str:
    size, cells = max(round(feature.usual_size * options.scale), 1), []
    for interface in options.through:
        if not hasattr(INTERFACES[interface], feature.job):
            cells.append("")
            continue
        try:
            # A first call loads code and templates. Only the command line pays that each time.
            if interface != "cli":
                bench.seconds(feature, interface, 1)
            small, large = map(partial(bench.seconds, feature, interface), (size, GROWTH * size))
            cells.append(f"{1000 * small:.0f} / {1000 * large:.0f} ({large / small:.1f}x)")
        except (WrongResult, StrettoError) as error:
            problems.append(f"{feature.name} through {interface}: {error}")
            cells.append("wrong")
    return line(feature.name, f"{size:,} {feature.unit}", cells)


def line(name: str, size: str, cells: list[str]) -> str:
    return f"| {name:22} | {size:14} | {' | '.join(cell.rjust(_CELL) for cell in cells)} |"


def main() -> int:
    options, problems = parse_options(), list[str]()
    with run_folder(options.keep) as folder, ExitStack() as stack:
        server = stack.enter_context(DevServer(folder))
        bench = Bench(server, stack, cpu_seconds if options.cpu else time.perf_counter)
        print(line("Feature", "Usual size", options.through))
        print(line("---", "---", ["---:"] * len(options.through)))
        for feature in FEATURES:
            if feature.name.startswith(tuple(options.features or [""])):
                print(row(bench, feature, options, problems), flush=True)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
