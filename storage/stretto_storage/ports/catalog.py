"""Definitions, and the blueprints that runs start from. All are JSON, stored as given."""

from collections.abc import Sequence
from typing import Protocol


class Catalog(Protocol):
    async def revision(self, namespace: str) -> str:
        """Changes whenever a definition in the namespace does, which lets starts use a cache."""

    async def put_workflow(
        self, namespace: str, name: str, version: int, source: bytes, *, overwrite: bool
    ) -> bool:
        """False if that version exists and `overwrite` is off. Of racing calls, one wins."""

    async def get_workflow(self, namespace: str, name: str, version: int | None) -> bytes | None:
        """The highest version if none is given."""

    async def list_workflows(
        self, namespace: str, after: tuple[str, int], limit: int
    ) -> list[tuple[str, int]]: ...

    async def delete_workflow(self, namespace: str, name: str, version: int) -> bool: ...

    async def put_task_definition(self, namespace: str, name: str, source: bytes) -> None: ...

    async def get_task_definitions(self, namespace: str, names: Sequence[str]) -> dict[str, bytes]:
        """Those that exist."""

    async def list_task_definitions(self, namespace: str, after: str, limit: int) -> list[str]: ...

    async def delete_task_definition(self, namespace: str, name: str) -> bool: ...

    async def put_blueprint(self, namespace: str, digest: str, source: bytes) -> None:
        """A digest always names the same source."""

    async def get_blueprint(self, namespace: str, digest: str) -> bytes | None: ...
