"""The SQLite file: one writer at a time, and readers that never wait for it."""

import fcntl
import os
import shutil
import sqlite3
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..base.errors import Damaged, DiskFull, DshdError, NewerFormat
from .paths import shown

PAGE_BYTES = 8192
CACHE_BYTES = 2 << 20  # how much of a transaction SQLite holds back from the log until the commit
SHRINK_PAGES = 4096  # the most that one step gives back

_FIRST_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chunks (digest TEXT, part INTEGER, data BLOB, UNIQUE (digest, part));
CREATE TABLE IF NOT EXISTS damaged (digest TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS snapshots (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE, shelf TEXT, created REAL, record TEXT
);
CREATE TABLE IF NOT EXISTS roots (root BLOB PRIMARY KEY, tree TEXT);
CREATE TABLE IF NOT EXISTS folders (
    root BLOB, path BLOB, fingerprint BLOB, tree TEXT, size INTEGER, files INTEGER, links INTEGER, stamps TEXT,
    UNIQUE (root, path)
);
PRAGMA user_version = 1;
COMMIT;
"""
# The script that leads on from each format. A new store has format 0, and takes them all.
UPGRADES = (
    _FIRST_SCHEMA,
    "BEGIN IMMEDIATE; ALTER TABLE chunks ADD COLUMN is_packed INTEGER DEFAULT 0; PRAGMA user_version = 2; COMMIT;",
    "PRAGMA user_version = 3;",  # from here on, a part can be a reference
)
FORMAT = len(UPGRADES)

# Zeroing deleted content, as some builds do by default, would need as much free space as it frees.
WRITER_SETTINGS = f"""
PRAGMA cache_size = {CACHE_BYTES // PAGE_BYTES};
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = FAST;
PRAGMA temp_store = MEMORY;
"""


class Database:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "store.db"
        self._log = folder / "store.db-wal"
        self._write_lock = threading.RLock()
        self._read_lock = threading.Lock()
        self._holder: int | None = None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)  # it will hold secrets
        with ExitStack() as opened, self._translating():
            self._folder = os.open(folder, os.O_RDONLY)
            opened.callback(os.close, self._folder)
            # The reader closes last and cannot delete SQLite's side files, so a full disk can still be opened.
            self._reader = self._connect("ro")
            opened.callback(self._reader.close)
            self._writer = self._connect("rw")
            opened.callback(self._writer.close)
            self._writer.executescript(WRITER_SETTINGS)
            self._upgrade()
            self.run("SELECT count(*) FROM snapshots")
            self._opened = opened.pop_all()

    def run(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Inside `transaction` this may write, and sees its own writes. Outside, it reads the last commit."""
        try:
            if self._holder == threading.get_ident():
                return self._writer.execute(sql, values).fetchall()
            with self._read_lock:
                return self._reader.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._translate(error) from error

    @contextmanager
    def exclusive(self) -> Generator[None]:
        """Keep out other writers, in this process and in others. May be nested."""
        with self._write_lock:
            if self._holder is not None:
                yield
                return
            fcntl.flock(self._folder, fcntl.LOCK_EX)
            self._holder = threading.get_ident()
            try:
                yield
            finally:
                self._holder = None
                fcntl.flock(self._folder, fcntl.LOCK_UN)

    @contextmanager
    def transaction(self) -> Generator[None]:
        """All or nothing. A nested one is part of the outer one."""
        with self.exclusive(), self._translating():
            if self._writer.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            try:
                yield
                self._check_room()
                self._writer.commit()
            finally:
                self._writer.rollback()
                self._empty_log()

    def shrink(self) -> None:
        """Give free pages back. Moving them takes space, so steps start small and grow with what has been freed."""
        with self.exclusive(), self._translating():
            freed, unused = 0, self.run("PRAGMA freelist_count")[0][0]
            while freed < unused:
                step = min(freed + 1, SHRINK_PAGES)
                self._writer.executescript(f"PRAGMA incremental_vacuum({step})")
                self._empty_log()
                freed += step

    def problems(self) -> list[str]:
        try:
            findings = [finding for (finding,) in self.run("PRAGMA integrity_check(3)") if finding != "ok"]
        except Damaged as error:
            return [str(error)]
        return [f"{shown(self._path)} is damaged: {finding}" for finding in findings]

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self._path, self._log) if path.exists())

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._opened.close()
            self._folder = -1  # a late caller must not lock whatever reuses the descriptor

    def _connect(self, access: str) -> sqlite3.Connection:
        address = f"{self._path.absolute().as_uri()}?mode={access}"
        return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)

    def _upgrade(self) -> None:
        if (found := self._format()) > FORMAT:
            raise NewerFormat(f"cannot read {shown(self._path)}: a newer dshd wrote it (format {found}). Upgrade dshd")
        if found < FORMAT:
            with self.exclusive():
                for script in UPGRADES[self._format() :]:  # another process may have been quicker
                    self._writer.executescript(script)
                self._empty_log()

    def _format(self) -> int:
        return self._writer.execute("PRAGMA user_version").fetchone()[0]

    def _check_room(self) -> None:
        """A commit that fits in the log but not in the database would fill the disk, and leave no room to prune."""
        growth = self.run("PRAGMA page_count")[0][0] * PAGE_BYTES - self._path.stat().st_size
        if growth > 0 and self._free_bytes() < growth + min(growth, CACHE_BYTES):
            raise self._disk_full()

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def _empty_log(self) -> None:
        with suppress(sqlite3.OperationalError):  # no room: what is committed stays safe in the log
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextmanager
    def _translating(self) -> Generator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._translate(error) from error

    def _disk_full(self) -> DiskFull:
        return DiskFull(f"cannot write {shown(self._path)}: the disk is full. Free some space and try again")

    def _translate(self, error: sqlite3.Error) -> DshdError:
        code: int = getattr(error, "sqlite_errorcode", 0)
        failure = f"cannot use {shown(self._path)}"
        cause_unsaid = code & 0xFF in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        if code == sqlite3.SQLITE_FULL or (cause_unsaid and self._free_bytes() < CACHE_BYTES):
            return self._disk_full()
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return Damaged(f"{failure}: it is damaged ({error}). Move its folder aside to start a new store")
        return DshdError(f"{failure}: {error}")
