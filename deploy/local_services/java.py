"""Finding a Java runtime of a supported version."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from .errors import MissingPrerequisite

_USUAL_PLACES = {
    "/usr/lib/jvm": "*/bin/java",
    "/Library/Java/JavaVirtualMachines": "*/Contents/Home/bin/java",
    "/opt/homebrew/opt": "openjdk*/bin/java",
}


def find_java(versions: Sequence[int], needed_by: str) -> Path:
    """The first suitable `java` in JAVA_HOME, on PATH or in the system's usual places."""
    unsuitable = []
    for java in dict.fromkeys(path.resolve() for path in _candidates()):
        version = _major_version(java)
        if version in versions:
            return java
        if version:
            unsuitable.append(f"Java {version} ({java})")
    found = f"found only {', '.join(unsuitable)}" if unsuitable else "found none"
    raise MissingPrerequisite(
        f"{needed_by} needs Java {' or '.join(map(str, versions))}; {found}. Install it "
        f"(apt install openjdk-{versions[0]}-jre-headless, or brew install openjdk@{versions[0]}) "
        "or point JAVA_HOME at it."
    )


def _candidates() -> Iterator[Path]:
    if home := os.environ.get("JAVA_HOME"):
        yield Path(home, "bin", "java")
    if on_path := shutil.which("java"):
        yield Path(on_path)
    for folder, pattern in _USUAL_PLACES.items():
        yield from sorted(Path(folder).glob(pattern))


def _major_version(java: Path) -> int | None:
    try:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    except OSError:
        return None
    # Up to Java 8, versions read "1.8.0".
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    return int(match[1]) if match else None
