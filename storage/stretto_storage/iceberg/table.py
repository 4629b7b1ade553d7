"""One table of the archive. Its calls block. A file holds rows of one day, namespace and batch."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import parquet_file_to_data_file, schema_to_pyarrow
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from stretto_model.keys import RunKey
from stretto_storage.iceberg.catalog import FolderCatalog
from stretto_storage.iceberg.columns import SCHEMAS, Row
from stretto_storage.iceberg.files import ObjectIO, path_of
from stretto_storage.iceberg.scans import files_of
from stretto_storage.ports.archive import Copy
from stretto_storage.ports.objects import Objects

_Name = tuple[RunKey, str]
_NAMING = ("namespace", "workflow_id", "batch")


class ArchiveTable:
    """A method that reads raises FileNotFoundError if a deletion has replaced a file meanwhile."""

    def __init__(self, objects: Objects, name: str) -> None:
        self._objects = objects
        self._catalog = FolderCatalog(objects, name)
        self._arrow_schema = schema_to_pyarrow(SCHEMAS[name])

    def current(self) -> Table:
        return self._catalog.current()

    def read(self, location: str, columns: Sequence[str] | None = None) -> pa.Table:
        data = ObjectIO(self._objects).new_input(location).read()
        return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)

    def present(self, table: Table, copies: Collection[Copy]) -> set[Copy]:
        names: set[_Name] = set()
        for file in files_of(table, copies):
            names.update(_names(self.read(file.file_path, _NAMING)))
        return {copy for copy in copies if (copy.run, copy.batch) in names}

    def write(self, table: Table, rows: Sequence[Row]) -> list[DataFile]:
        """They are no part of the table until they are committed."""
        groups = defaultdict[object, list[Row]](list)
        for row in rows:
            groups[row["day"], row["namespace"], row["batch"]].append(row)
        arrays = (pa.Table.from_pylist(each, self._arrow_schema) for each in groups.values())
        return [self._write_file(table, each) for each in arrays]

    def append(self, table: Table, files: Sequence[DataFile]) -> bool:
        """False if the table has changed since it was loaded."""
        try:
            with table.transaction() as change, change.update_snapshot().merge_append() as snapshot:
                for file in files:
                    snapshot.append_data_file(file)
        except CommitFailedException:
            return False
        return True

    def remove(self, copies: Collection[Copy]) -> None:
        doomed = {(copy.run, copy.batch) for copy in copies}
        while True:
            table, old, new = self.current(), [], []
            for file in files_of(table, copies):
                rows = self.read(file.file_path)
                kept = rows.filter(pa.array([name not in doomed for name in _names(rows)]))
                if len(kept) < len(rows):
                    old.append(file)
                    new += [self._write_file(table, kept)] if len(kept) else []
            if not old or self._replace(table, old, new):
                self.discard(old)
                return

    def discard(self, files: Iterable[DataFile]) -> None:
        self._objects.delete([path_of(file.file_path) for file in files])

    def tidy(self, older_than: int) -> None:
        # Listed first, so that whatever is committed meanwhile is not among them.
        listed = self._objects.under(self._catalog.folder)
        unused = {each.path for each in listed if each.modified_at < older_than}
        table = self.current()
        unused -= {self._catalog.hint, *map(path_of, _locations(table))}
        self._objects.delete(sorted(unused))

    def _replace(self, table: Table, old: list[DataFile], new: list[DataFile]) -> bool:
        try:
            with table.transaction() as change, change.update_snapshot().overwrite() as snapshot:
                for file in old:
                    snapshot.delete_data_file(file)
                for file in new:
                    snapshot.append_data_file(file)
        except CommitFailedException:
            return False
        return True

    def _write_file(self, table: Table, rows: pa.Table) -> DataFile:
        folder = (
            f"{self._catalog.folder}/data/day={rows['day'][0]}/namespace={rows['namespace'][0]}"
        )
        path, sink = f"{folder}/{os.urandom(16).hex()}.parquet", pa.BufferOutputStream()
        pq.write_table(rows, sink, compression="zstd")
        self._objects.put(path, data := sink.getvalue().to_pybytes())
        location = f"{self._objects.url}/{path}"
        written = ObjectIO(self._objects, {location: data})
        return parquet_file_to_data_file(written, table.metadata, location)


def _names(rows: pa.Table) -> Iterator[_Name]:
    for namespace, run_id, batch in zip(*(rows[name].to_pylist() for name in _NAMING), strict=True):
        yield RunKey(namespace, run_id), batch


def _locations(table: Table) -> Iterator[str]:
    yield table.metadata_location
    for snapshot in table.snapshots():
        yield snapshot.manifest_list
        for manifest in snapshot.manifests(table.io):
            yield manifest.manifest_path
            for entry in manifest.fetch_manifest_entry(table.io):
                yield entry.data_file.file_path
