"""Finds a table's files by its metadata alone, which needs no pyarrow. Its calls block."""

from collections.abc import Collection, Iterable

from pyiceberg.expressions import And, BooleanExpression, GreaterThanOrEqual, In, LessThanOrEqual
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from stretto_storage.iceberg.catalog import FolderCatalog
from stretto_storage.iceberg.columns import SCHEMAS, day_of
from stretto_storage.iceberg.files import path_of
from stretto_storage.ports.archive import Copy
from stretto_storage.ports.objects import Objects


def among(column: str, values: Iterable[object]) -> BooleanExpression:
    # pyiceberg's type hints describe its fields, and not its constructors.
    return In(column, set(values))  # type: ignore[call-arg, arg-type]


def within(column: str, least: int, most: int) -> BooleanExpression:
    return And(GreaterThanOrEqual(column, least), LessThanOrEqual(column, most))  # type: ignore[call-arg, arg-type]


def files_where(table: Table, where: BooleanExpression) -> list[DataFile]:
    return [task.file for task in table.scan(where).plan_files()]


def files_of(table: Table, copies: Collection[Copy]) -> list[DataFile]:
    """Those that may hold rows of the copies."""
    days = {day_of(copy.ended_at).isoformat() for copy in copies}
    where = And(
        among("day", days),
        among("namespace", (copy.run.namespace for copy in copies)),
        among("batch", (copy.batch for copy in copies)),
        among("workflow_id", (copy.run.id for copy in copies)),
    )
    return files_where(table, where)


def tables_without(objects: Objects, copies: Collection[Copy]) -> set[str]:
    """Those that list no file for the copies. It raises FileNotFoundError if one listed is gone."""
    names = set()
    for name in SCHEMAS:
        if not (files := files_of(FolderCatalog(objects, name).current(), copies)):
            names.add(name)
        for file in files:
            if not objects.exists(path_of(file.file_path)):
                raise FileNotFoundError(file.file_path)
    return names
