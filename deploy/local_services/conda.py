"""Fetching a program from conda-forge into the download cache."""

import logging
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .errors import MissingPrerequisite, ServiceError
from .folders import download_cache, locked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str

    @property
    def prefix(self) -> Path:
        return download_cache() / f"{self.name}-{self.version}"

    @property
    def _receipt(self) -> Path:
        # An environment records its own path, so it cannot be made elsewhere and moved here.
        return self.prefix / "complete"

    def require_obtainable(self) -> None:
        if not self._receipt.exists() and not shutil.which("micromamba"):
            raise MissingPrerequisite(
                f"Downloading {self.name} {self.version} needs micromamba, which is not on PATH. "
                "Install it (brew install micromamba, or as its manual says)."
            )

    def fetch(self) -> Path:
        """Return the environment's folder, making it the first time."""
        self.require_obtainable()
        with locked(download_cache() / f"{self.name}.lock"):
            if not self._receipt.exists():
                self._download()
        return self.prefix

    def _download(self) -> None:
        log.info("Downloading %s %s into %s", self.name, self.version, self.prefix)
        shutil.rmtree(self.prefix, ignore_errors=True)
        command = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(self.prefix)]
        command += ["--channel", "conda-forge", f"{self.name}={self.version}"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise ServiceError(f"micromamba could not fetch {self.name}:\n{done.stderr[-2000:]}")
        self._receipt.touch()
