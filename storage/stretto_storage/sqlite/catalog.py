"""The catalog on SQLite."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from stretto_storage.sqlite.database import Database


class SqliteCatalog:
    def __init__(self, database: Database) -> None:
        self._database = database
        # One process owns the file, so the count need not outlive the caches that it guards.
        self._revisions = Counter[str]()

    async def revision(self, namespace: str) -> str:
        return str(self._revisions[namespace])

    async def put_workflow(
        self, namespace: str, name: str, version: int, source: bytes, *, overwrite: bool
    ) -> bool:
        verb = "REPLACE" if overwrite else "INSERT OR IGNORE"
        statement = f"{verb} INTO workflow_definitions VALUES (?, ?, ?, ?)"
        return await self._change(statement, namespace, name, version, source)

    async def get_workflow(self, namespace: str, name: str, version: int | None) -> bytes | None:
        source: bytes | None = self._one(
            "SELECT source FROM workflow_definitions WHERE namespace = ? AND name = ?"
            " AND version = coalesce(?, version) ORDER BY version DESC LIMIT 1",
            *(namespace, name, version),
        )
        return source

    async def list_workflows(
        self, namespace: str, after: tuple[str, int], limit: int
    ) -> list[tuple[str, int]]:
        return self._database.read(
            "SELECT name, version FROM workflow_definitions"
            " WHERE namespace = ? AND (name, version) > (?, ?) ORDER BY name, version LIMIT ?",
            (namespace, *after, limit),
        )

    async def delete_workflow(self, namespace: str, name: str, version: int) -> bool:
        return await self._change(
            "DELETE FROM workflow_definitions WHERE namespace = ? AND name = ? AND version = ?",
            *(namespace, name, version),
        )

    async def put_task_definition(self, namespace: str, name: str, source: bytes) -> None:
        await self._change(
            "REPLACE INTO task_definitions VALUES (?, ?, ?)", namespace, name, source
        )

    async def get_task_definitions(self, namespace: str, names: Sequence[str]) -> dict[str, bytes]:
        rows = self._database.read_each(
            "SELECT name, source FROM task_definitions WHERE namespace = ? AND name = ?",
            ((namespace, name) for name in names),
        )
        return dict(filter(None, rows))

    async def list_task_definitions(self, namespace: str, after: str, limit: int) -> list[str]:
        rows = self._database.read(
            "SELECT name FROM task_definitions WHERE namespace = ? AND name > ?"
            " ORDER BY name LIMIT ?",
            (namespace, after, limit),
        )
        return [name for (name,) in rows]

    async def delete_task_definition(self, namespace: str, name: str) -> bool:
        return await self._change(
            "DELETE FROM task_definitions WHERE namespace = ? AND name = ?", namespace, name
        )

    async def put_blueprint(self, namespace: str, digest: str, source: bytes) -> None:
        await self._database.write(
            lambda connection: (
                connection.execute(
                    "INSERT OR IGNORE INTO blueprints VALUES (?, ?, ?)", (namespace, digest, source)
                ).rowcount
            )
        )

    async def get_blueprint(self, namespace: str, digest: str) -> bytes | None:
        source: bytes | None = self._one(
            "SELECT source FROM blueprints WHERE namespace = ? AND digest = ?", namespace, digest
        )
        return source

    def _one(self, query: str, *parameters: Any) -> Any:
        rows = self._database.read(query, parameters)
        return rows[0][0] if rows else None

    async def _change(self, statement: str, namespace: str, *parameters: Any) -> bool:
        changed = await self._database.write(
            lambda connection: connection.execute(statement, (namespace, *parameters)).rowcount,
            on_commit=lambda: self._revisions.update([namespace]),
        )
        return changed > 0
