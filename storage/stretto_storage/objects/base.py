"""What a folder and a bucket share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from stretto_storage.ports.objects import Listed, ObjectsUnavailable

if TYPE_CHECKING:
    from obstore.store import LocalStore, S3Store


class StoredObjects(ABC):
    url: str

    @abstractmethod
    def _open(self) -> "LocalStore | S3Store":
        """Imports obstore, which a server that meets no large value is spared."""

    @cached_property
    def _store(self) -> "LocalStore | S3Store":
        return self._open()

    def put(self, path: str, data: bytes) -> None:
        with self._translated():
            self._store.put(path, data, use_multipart=False)

    def create(self, path: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with self._translated(), suppress(AlreadyExistsError):
            self._store.put(path, data, mode="create")
            return True
        return False

    def get(self, path: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return self._store.get(path).bytes().to_bytes()
        return None

    def exists(self, path: str) -> bool:
        with self._translated(), suppress(FileNotFoundError):
            return bool(self._store.head(path))
        return False

    def under(self, folder: str) -> Iterator[Listed]:
        with self._translated():
            for page in self._store.list(folder, chunk_size=1_000):
                for each in page:
                    yield Listed(each["path"], int(each["last_modified"].timestamp() * 1000))

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            with self._translated():
                self._store.delete(list(paths))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            # The rest is a dump of Rust's structures.
            cause = str(error).partition("\n\nDebug source")[0]
            raise ObjectsUnavailable(f"{self.url} cannot be used: {cause}") from error
