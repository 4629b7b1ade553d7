"""Tables that need no catalog server: a commit is the creation of the next vN.metadata.json.

It is the layout of Iceberg's Hadoop tables, so other programs open a table by its folder.
"""

import re

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import (
    RemoveSnapshotsUpdate,
    TableRequirement,
    TableUpdate,
    update_table_metadata,
)
from pyiceberg.transforms import IdentityTransform

from stretto_storage.iceberg.columns import SCHEMAS
from stretto_storage.iceberg.files import FOLDER, ObjectIO
from stretto_storage.ports.objects import Objects

_VERSION = re.compile(r"/v(\d+)\.metadata\.json$")
_PARTITIONED_BY = ("day", "namespace")
_BOUNDED = (*_PARTITIONED_BY, "batch", "workflow_id", "ended_at")
_PROPERTIES = {
    # Its own retry would append again without a look at what the other writer added.
    "commit.retry.num-retries": "0",
    "commit.manifest.target-size-bytes": str(256 * 1024),
    # Bounds would keep bits of payloads in manifests, which a deletion does not rewrite.
    "write.metadata.metrics.default": "counts",
    **{f"write.metadata.metrics.column.{name}": "full" for name in _BOUNDED},
}


class FolderCatalog(NoopCatalog):
    """Of one table."""

    def __init__(self, objects: Objects, name: str) -> None:
        super().__init__(name)
        self.folder = f"{FOLDER}/{name}"
        self.hint = f"{self.folder}/metadata/version-hint.text"
        self._objects = objects
        self._schema = SCHEMAS[name]

    def current(self) -> Table:
        version, metadata = self._newest()
        location = f"{self._objects.url}/{self._path(version)}"
        return Table((FOLDER, self.name), metadata, location, ObjectIO(self._objects), self)

    def commit_table(
        self,
        table: Table,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> CommitTableResponse:
        version, before = self._newest()
        for requirement in requirements:
            requirement.validate(before)
        earlier = [each.snapshot_id for each in before.snapshots]
        # No history is kept, as it would hold on to deleted runs.
        expiry = RemoveSnapshotsUpdate.model_validate({"snapshot-ids": earlier})
        after = update_table_metadata(before, (*updates, expiry))
        if not self._create(version + 1, after):
            raise CommitFailedException("Another writer was first.")
        location = f"{self._objects.url}/{self._path(version + 1)}"
        return CommitTableResponse.model_construct(metadata=after, metadata_location=location)

    def _newest(self) -> tuple[int, TableMetadata]:
        version = hinted = int(self._objects.get(self.hint) or 0)
        if not (stored := self._objects.get(self._path(version))):
            listed = self._objects.under(f"{self.folder}/metadata")
            found = (_VERSION.search(each.path) for each in listed)
            if not (version := max((int(match[1]) - 1 for match in found if match), default=0)):
                self._create(1, self._first())
        # A writer may have died before it wrote the hint, or written it late.
        while newer := self._objects.get(self._path(version + 1)):
            version, stored = version + 1, newer
        if version != hinted:
            self._objects.put(self.hint, b"%d" % version)
        assert stored
        return version, TableMetadataUtil.parse_raw(stored.decode())

    def _create(self, version: int, metadata: TableMetadata) -> bool:
        text = metadata.model_dump_json(exclude_none=True).encode()
        if created := self._objects.create(self._path(version), text):
            self._objects.put(self.hint, b"%d" % version)
        return created

    def _first(self) -> TableMetadata:
        fields = [
            PartitionField(
                self._schema.find_field(name).field_id, number, IdentityTransform(), name
            )
            for number, name in enumerate(_PARTITIONED_BY, 1000)
        ]
        location = f"{self._objects.url}/{self.folder}"
        return new_table_metadata(
            self._schema, PartitionSpec(*fields), UNSORTED_SORT_ORDER, location, dict(_PROPERTIES)
        )

    def _path(self, version: int) -> str:
        return f"{self.folder}/metadata/v{version}.metadata.json"
