"""Registering, reading and deleting definitions, and freezing one for a start."""

from hashlib import sha256

from async_lru import alru_cache
from msgspec import Struct

from stretto_evaluator.blueprint.compiler import outline_start, snapshot
from stretto_evaluator.blueprints import aside
from stretto_model import payloads
from stretto_model.arguments import check_text, page_number, page_size
from stretto_model.errors import AlreadyExists, NotFound
from stretto_model.validation import Checked, check_task_definition, check_workflow
from stretto_storage.ports import Catalog, Shelf


class Frozen(Struct, frozen=True):
    """A definition and its task definitions as they are now, stored as a blueprint."""

    version: int
    digest: str


class Definitions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._frozen = alru_cache(maxsize=4096)(self._freeze)

    async def register_workflow(self, namespace: str, data: bytes, *, overwrite: bool) -> Checked:
        checked = await aside(check_workflow, data)
        key = (namespace, Shelf.WORKFLOWS, checked.name, checked.version)
        if not await self._catalog.put(*key, checked.source, overwrite=overwrite):
            stored = await self._catalog.get(*key)
            if stored is None or _canonical(stored) != _canonical(checked.source):
                raise AlreadyExists(
                    f"A different version {checked.version} of {checked.name!r} is registered. "
                    "Raise the version, or overwrite it."
                )
        return checked

    async def workflow(self, namespace: str, name: str, version: int | None) -> bytes:
        check_text("The workflow's name", name, required=True)
        if source := await self._catalog.get(namespace, Shelf.WORKFLOWS, name, version):
            return source
        raise _no_workflow(namespace, name, version)

    async def list_workflows(
        self, namespace: str, size: int, token: str
    ) -> tuple[list[tuple[str, int]], str]:
        version, _, name = token.partition("/")
        after = (name, page_number(version)) if token else ("", 0)
        page = await self._catalog.page(namespace, Shelf.WORKFLOWS, after, page_size(size))
        return page, f"{page[-1][1]}/{page[-1][0]}" if len(page) == page_size(size) else ""

    async def delete_workflow(self, namespace: str, name: str, version: int) -> None:
        check_text("The workflow's name", name, required=True)
        if not await self._catalog.delete(namespace, Shelf.WORKFLOWS, name, version):
            raise _no_workflow(namespace, name, version)

    async def register_task(self, namespace: str, data: bytes) -> Checked:
        checked = await aside(check_task_definition, data)
        await self._catalog.put(
            namespace, Shelf.TASKS, checked.name, 0, checked.source, overwrite=True
        )
        return checked

    async def task(self, namespace: str, name: str) -> bytes:
        check_text("The task's name", name, required=True)
        if found := await self._catalog.get_each(namespace, Shelf.TASKS, [name]):
            return found[name]
        raise _no_task(namespace, name)

    async def list_tasks(self, namespace: str, size: int, token: str) -> tuple[list[str], str]:
        after = check_text("The page token", token)
        page = [
            name
            for name, _ in await self._catalog.page(
                namespace, Shelf.TASKS, (after, 0), page_size(size)
            )
        ]
        return page, page[-1] if len(page) == page_size(size) else ""

    async def delete_task(self, namespace: str, name: str) -> None:
        check_text("The task's name", name, required=True)
        if not await self._catalog.delete(namespace, Shelf.TASKS, name, 0):
            raise _no_task(namespace, name)

    async def freeze(self, namespace: str, name: str, version: int | None) -> Frozen:
        return await self._frozen(namespace, name, version, await self._catalog.revision(namespace))

    async def _freeze(
        self, namespace: str, name: str, version: int | None, _revision: str
    ) -> Frozen:
        definition = await self.workflow(namespace, name, version)
        version, task_names = await aside(outline_start, definition)
        source = snapshot(
            definition, await self._catalog.get_each(namespace, Shelf.TASKS, task_names)
        )
        digest = sha256(source).hexdigest()[:32]
        await self._catalog.put_blueprint(namespace, digest, source)
        return Frozen(version, digest)


def _canonical(source: bytes) -> bytes:
    return payloads.encode_sorted(payloads.decode(source))


def _no_workflow(namespace: str, name: str, version: int | None) -> NotFound:
    which = repr(name) if version is None else f"version {version} of {name!r}"
    return NotFound(f"The namespace {namespace!r} has no workflow {which}. Register it first.")


def _no_task(namespace: str, name: str) -> NotFound:
    return NotFound(f"The namespace {namespace!r} has no task definition {name!r}.")
