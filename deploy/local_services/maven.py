"""Fetching a Java program and its dependencies into the download cache."""

import logging
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .errors import MissingPrerequisite, ServiceError
from .folders import download_cache, locked

_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Artifact:
    group: str
    name: str
    version: str

    @property
    def jars(self) -> Path:
        return download_cache() / f"{self.name}-{self.version}"

    def require_obtainable(self) -> None:
        if not self.jars.is_dir() and not shutil.which("mvn"):
            raise MissingPrerequisite(
                f"Downloading {self.name} {self.version} needs Maven, and mvn is not on PATH. "
                "Install it (apt install maven, or brew install maven)."
            )

    def fetch(self, java: Path) -> Path:
        """Return the folder of jars, downloading it the first time."""
        self.require_obtainable()
        if not self.jars.is_dir():
            with locked(download_cache() / f"{self.name}.lock"):
                if not self.jars.is_dir():
                    self._download(java)
        return self.jars

    def _download(self, java: Path) -> None:
        log.info("Downloading %s %s into %s", self.name, self.version, self.jars)
        with tempfile.TemporaryDirectory(dir=download_cache()) as scratch:
            Path(scratch, "pom.xml").write_text(self._project())
            maven = subprocess.run(
                ["mvn", "-B", "-q", _COPY_GOAL, "-DincludeScope=runtime", "-DoutputDirectory=jars"],
                cwd=scratch,
                env={**os.environ, "JAVA_HOME": str(java.parents[1])},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            if maven.returncode:
                raise ServiceError(
                    f"Maven could not download {self.name} {self.version}. Check the network and "
                    f"the mirrors in ~/.m2/settings.xml. It said:\n{maven.stdout[-2000:]}"
                )
            # Renamed last, so that an interrupted download never looks complete.
            Path(scratch, "jars").rename(self.jars)

    def _project(self) -> str:
        return f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stretto</groupId><artifactId>download</artifactId><version>0</version>
  <dependencies><dependency>
    <groupId>{self.group}</groupId>
    <artifactId>{self.name}</artifactId>
    <version>{self.version}</version>
  </dependency></dependencies>
</project>
"""
