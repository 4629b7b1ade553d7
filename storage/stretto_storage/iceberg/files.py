"""Lets pyiceberg use our objects, so that there is one client and one set of credentials."""

from io import BytesIO

from pyiceberg.io import FileIO, InputFile, OutputFile

from stretto_storage.ports.objects import Objects

FOLDER = "archive"


def path_of(location: str) -> str:
    """Whatever comes before the folder is ignored, so a data folder can be moved."""
    return f"{FOLDER}/{location.rpartition(f'/{FOLDER}/')[2]}"


class ObjectIO(FileIO):
    """Files are small, so each is read or written whole."""

    def __init__(self, objects: Objects, known: dict[str, bytes] | None = None) -> None:
        super().__init__()
        self._objects = objects
        self._known = known or {}

    def new_input(self, location: str) -> "_File":
        return _File(self._objects, location, self._known.get(location))

    def new_output(self, location: str) -> "_File":
        return _File(self._objects, location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self._objects.delete(
            [path_of(location if isinstance(location, str) else location.location)]
        )


class _File(InputFile, OutputFile):
    def __init__(self, objects: Objects, location: str, data: bytes | None = None) -> None:
        super().__init__(location)
        self._objects = objects
        self._data = data

    def __len__(self) -> int:
        return len(self.read())

    def exists(self) -> bool:
        return self._objects.exists(path_of(self.location))

    def open(self, seekable: bool = True) -> BytesIO:
        return BytesIO(self.read())

    def to_input_file(self) -> InputFile:
        return self

    def create(self, overwrite: bool = False) -> BytesIO:
        return _Upload(self)

    def read(self) -> bytes:
        if self._data is None:
            self._data = self._objects.get(path_of(self.location))
        if self._data is None:
            raise FileNotFoundError(self.location)
        return self._data

    def write(self, data: bytes) -> None:
        self._objects.put(path_of(self.location), data)
        self._data = data


class _Upload(BytesIO):
    def __init__(self, file: _File) -> None:
        super().__init__()
        self._file = file

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._file.write(data)
