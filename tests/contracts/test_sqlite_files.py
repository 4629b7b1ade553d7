"""What only the embedded store has: a folder and a file."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from stretto_model.errors import StoreRefused, Unavailable
from stretto_storage.ports import DefinitionKind
from stretto_storage.sqlite import SqliteCatalog, SqliteLog, open_database


async def open_and_close(folder):
    async with open_database(folder):
        pass


def change(folder, statement):
    with closing(sqlite3.connect(folder / "stretto.db")) as connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda folder: change(folder, "PRAGMA user_version = 999"), "format 999.*Upgrade Stretto"),
        (lambda folder: change(folder, "PRAGMA application_id = 1"), "another program's"),
        (lambda folder: (folder / "stretto.db").write_text("notes" * 100), "cannot be opened"),
    ],
)
async def test_a_file_that_is_not_ours_to_read_is_refused_and_left_alone(tmp_path, prepare, cause):
    await open_and_close(tmp_path)
    prepare(tmp_path)
    before = (tmp_path / "stretto.db").read_bytes()
    with pytest.raises(StoreRefused, match=cause):
        await open_and_close(tmp_path)
    assert (tmp_path / "stretto.db").read_bytes() == before


async def test_a_folder_has_one_server_at_a_time(tmp_path):
    async with open_database(tmp_path):
        with pytest.raises(StoreRefused, match="Another server"):
            await open_and_close(tmp_path)
    await open_and_close(tmp_path)


async def test_commits_wait_for_the_disk(tmp_path):
    async with open_database(tmp_path) as database:
        settings = await database.write(
            lambda connection: [
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("journal_mode", "synchronous")
            ]
        )
    assert settings == ["wal", 2]


async def test_an_appended_entry_outlives_a_crash(tmp_path):
    async with open_database(tmp_path / "live") as database:
        log, _ = await SqliteLog(database).claim(0, 1)
        await log.append(b"filed")
        await log.save_checkpoint(log.position)
        await log.append(b"unfiled")
        crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    async with open_database(crashed) as database:
        log, tail = await SqliteLog(database).claim(0, 1)
        assert tail == [b"unfiled"]
        assert await log.read(log.trimmed, log.checkpoint) == (log.checkpoint, [b"filed"])


async def test_a_write_that_fails_does_not_take_its_group_with_it(tmp_path):
    async with open_database(tmp_path) as database:
        catalog = SqliteCatalog(database)
        bad, good = await asyncio.gather(
            database.write(lambda connection: connection.execute("INSERT INTO nowhere VALUES (1)")),
            catalog.put("default", DefinitionKind.WORKFLOWS, "flow", 1, b"{}", overwrite=False),
            return_exceptions=True,
        )
        assert isinstance(bad, Unavailable)
        assert good is True
        assert await catalog.get("default", DefinitionKind.WORKFLOWS, "flow", 1) == b"{}"


async def test_a_commit_that_precedes_a_copy_of_the_write_ahead_log_adds_to_it(tmp_path):
    """Otherwise the next commit could restart the log under the copy."""
    async with open_database(tmp_path) as database:
        # A copy is due after this long.
        await asyncio.sleep(0.21)
        before = (tmp_path / "stretto.db-wal").stat().st_size
        await database.write(lambda _: None)
        assert (tmp_path / "stretto.db-wal").stat().st_size == before
        await database.write(lambda db: db.execute("UPDATE log_marks SET trimmed = 1").rowcount)
        assert (tmp_path / "stretto.db-wal").stat().st_size > before


async def test_the_write_ahead_log_starts_over_under_writes_that_never_pause(tmp_path, monkeypatch):
    monkeypatch.setattr("stretto_storage.sqlite.wal._SECONDS_BETWEEN_COPIES", 0)
    monkeypatch.setattr("stretto_storage.sqlite.wal._LONGEST_PAGES", 10)
    async with open_database(tmp_path) as database:
        log, _ = await SqliteLog(database).claim(0, 1)
        while (tmp_path / "stretto.db-wal").stat().st_size >= log.position * 10_000 / 2:
            await log.append(bytes(10_000))
            assert log.position < 20_000
        assert await SqliteLog(database).tail(0) == [bytes(10_000)] * (
            log.position - log.checkpoint
        )
