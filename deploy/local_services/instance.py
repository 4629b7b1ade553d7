"""A named service in a state folder, which remembers the options it was started with."""

import json
from collections.abc import Sequence
from pathlib import Path

from .catalog import Choices, Service
from .errors import ServiceError
from .folders import locked, write_private
from .server import Server


class Instance:
    def __init__(self, service: Service, state: Path) -> None:
        self.service = service
        self._folder = state.resolve() / service.name
        self._record = self._folder / "options.json"
        self._lock_file = self._folder / "options.lock"

    @property
    def servers(self) -> Sequence[Server]:
        return self.service.deployment(self._folder, self._choices()).servers

    def up(self, requested: Choices) -> None:
        with locked(self._lock_file):
            self._refuse_conflicts(requested)
            previous = self._choices() if self._record.exists() else None
            choices = {**self._choices(), **requested}
            deployment = self.service.deployment(self._folder, choices)
            # Recorded first, so that `down` finds every server even if this process is killed.
            write_private(self._record, json.dumps(choices))
            try:
                deployment.start()
            except BaseException:
                if previous:
                    write_private(self._record, json.dumps(previous))
                elif not any(server.log_path.exists() for server in deployment.servers):
                    self._record.unlink()
                raise

    def down(self) -> None:
        if self._record.exists():
            with locked(self._lock_file):
                for server in self.servers:
                    server.stop()

    def _choices(self) -> Choices:
        defaults = {option.name: option.default for option in self.service.options}
        try:
            return {**defaults, **json.loads(self._record.read_text())}
        except FileNotFoundError:
            return defaults
        except (ValueError, TypeError) as error:
            raise ServiceError(f"{self._record} is damaged. Mend or delete it.") from error

    def _refuse_conflicts(self, requested: Choices) -> None:
        if not self._record.exists():
            return
        name, choices = self.service.name, self._choices()
        for option in self.service.options:
            current = choices[option.name]
            if requested.get(option.name, current) == current:
                continue
            flag = f"--{name}-{option.name} {current}"
            if option.shapes_data:
                raise ServiceError(
                    f"The data in {self._folder} was made with {flag}. "
                    "Use another --state, or run `down` and delete that folder."
                )
            if any(server.running for server in self.servers):
                raise ServiceError(
                    f"{name} is running with {flag}. Run `down` first, or use another --state."
                )
