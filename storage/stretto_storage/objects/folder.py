"""Objects as files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stretto_storage.objects.base import StoredObjects
from stretto_storage.ports.objects import Listed

if TYPE_CHECKING:
    from obstore.store import LocalStore


class FolderObjects(StoredObjects):
    """Writes are its own: obstore does not sync a file before it gives it its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.url = f"file://{self._folder}"

    def _open(self) -> "LocalStore":
        from obstore.store import LocalStore

        return LocalStore(self._folder, automatic_cleanup=True, mkdir=True)

    def put(self, path: str, data: bytes) -> None:
        self._write(path, data, overwrite=True)

    def create(self, path: str, data: bytes) -> bool:
        return self._write(path, data, overwrite=False)

    def under(self, folder: str) -> Iterator[Listed]:
        # Servers keep asking about folders that may never exist.
        return super().under(folder) if (self._folder / folder).is_dir() else iter(())

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            if (self._folder / path).exists():
                with self._translated(), suppress(FileNotFoundError):
                    self._store.delete(path)

    def _write(self, path: str, data: bytes, *, overwrite: bool) -> bool:
        target = self._folder / path
        # Beside its target, so that whatever cleans that folder also finds what a crash left.
        draft = target.with_name(f"draft-{os.urandom(8).hex()}")
        with self._translated():
            try:
                _write_synced(draft, data)
                (os.replace if overwrite else os.link)(draft, target)
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
            for folder in target.parents[: len(Path(path).parts) + 1]:
                _sync(folder)
        return True


def _write_synced(path: Path, data: bytes) -> None:
    # A deletion removes folders that it leaves empty, which may be one that was just made.
    with suppress(FileNotFoundError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
