"""A child's life: confine itself, then answer jobs until its pool goes away."""

import os
import socket
import sys
import time

from stretto_sandbox import jq_programs, schemas, wire
from stretto_sandbox.confinement import MIB, confine, end_process_in
from stretto_sandbox.javascript import Realm
from stretto_sandbox.scripts import ScriptFailed, ScriptResult
from stretto_sandbox.values import check_value

MAX_ERROR_LENGTH = 1_000
UNWIND_SECONDS = 0.25


class Child:
    def __init__(self, channel: socket.socket, seconds: float, memory_mib: int) -> None:
        self._channel = channel
        self._seconds = seconds
        self._memory_mib = memory_mib
        self._started = 0.0

    def serve(self) -> None:
        jobs = self._channel.makefile("rb")
        confine(self._memory_mib)
        self._channel.sendall(wire.frame(ScriptResult()))
        realm = None
        while True:
            # Built between jobs, when nobody is waiting for it.
            realm = realm or Realm(self._memory_mib * MIB, self._report_missing)
            if not (header := jobs.read(wire.LENGTH.size)):
                return
            job = wire.decode_job(jobs.read(*wire.LENGTH.unpack(header)))
            self._send(self._answer(job, realm))
            if job.script.language == "javascript":
                realm = None
            del job

    def _answer(self, job: wire.Job, realm: Realm) -> ScriptResult:
        engine = {"jq": jq_programs, "schema": schemas}.get(job.script.language, realm)
        self._started = time.monotonic()
        end_process_in(self._seconds)
        try:
            if job.parse_only:
                engine.parse(job.script.source)
                return ScriptResult()
            return ScriptResult(check_value(engine.run(job.script)))
        except ScriptFailed as failure:
            return ScriptResult(error=str(failure)[:MAX_ERROR_LENGTH])
        finally:
            end_process_in(0)

    def _report_missing(self, path: list[str], whole: bool) -> None:
        self._send(ScriptResult(missing=path, missing_all=whole))
        end_process_in(UNWIND_SECONDS)

    def _send(self, result: ScriptResult) -> None:
        result.elapsed_ms = int((time.monotonic() - self._started) * 1000)
        self._channel.sendall(wire.frame(result))


def main() -> None:
    descriptor, seconds, memory_mib = sys.argv[1:4]
    try:
        Child(socket.socket(fileno=int(descriptor)), float(seconds), int(memory_mib)).serve()
    except MemoryError:
        # The next script gets a new process, not what is left of this one.
        os._exit(wire.EXIT_OUT_OF_MEMORY)
