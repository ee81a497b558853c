"""The event log, in SQLite. One command is one transaction, with its outgoing messages. Every call blocks."""

import json
import sqlite3
import threading
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..base.errors import Damaged, DiskFull, DshdError, NewerFormat, NotFound
from .decide import Decision
from .events import Event, SeatBound, apply
from .model import Kind, Outcome, Plan

FORMAT = 1
MOST_ENDED = 10_000  # plans: years of them, at ten a day
KEPT_SECONDS = 30 * 86400  # after a plan's last event, however many follow it: time to read it, or to retry
MOST_PRUNED = 1000  # plans at a time, because commands wait meanwhile

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    plan INTEGER, seq INTEGER, at REAL, actor TEXT, data TEXT, PRIMARY KEY (plan, seq)
) WITHOUT ROWID;
-- The rest only finds plans without replaying them.
CREATE TABLE IF NOT EXISTS plans (
    id INTEGER PRIMARY KEY, kind TEXT, title TEXT, workspace TEXT, created REAL, outcome TEXT, is_live INTEGER
);
CREATE INDEX IF NOT EXISTS live_plans ON plans (id) WHERE is_live;
CREATE INDEX IF NOT EXISTS plans_by_workspace ON plans (workspace, kind);
CREATE TABLE IF NOT EXISTS seats (session TEXT, plan INTEGER, PRIMARY KEY (session, plan)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""

_EXPIRED = """
SELECT id FROM (SELECT id FROM plans WHERE kind != 'board' AND NOT is_live ORDER BY id DESC LIMIT -1 OFFSET ?)
WHERE (SELECT at FROM events WHERE plan = id ORDER BY seq DESC LIMIT 1) < ? ORDER BY id LIMIT ?
"""

_EVENT = TypeAdapter[Event](Event)
_CREATION_LOCK = threading.Lock()


@dataclass(frozen=True)
class Heading:
    id: int
    kind: Kind
    title: str
    workspace: str
    created: float
    outcome: Outcome | None


class Log:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._damage: str | None = None
        with self._using():
            _create_if_missing(path)
            _check_database(path)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")

    def append(self, decision: Decision, *, is_live: bool) -> None:
        plan, charter = decision.plan, decision.plan.charter
        first = plan.seq - len(decision.events) + 1
        # `json`, because pydantic refuses half a surrogate pair, which a model or a file name may well hold.
        events = [
            (plan.id, seq, decision.now, str(decision.actor), json.dumps(event.model_dump()))
            for seq, event in enumerate(decision.events, first)
        ]
        bound = (each.seat.session or "" for each in decision.events if isinstance(each, SeatBound))
        row = plan.id, charter.kind, _text(charter.title), _text(charter.workspace), plan.created, plan.outcome, is_live
        with self._writing():
            if first > 1 and not self._db.execute("SELECT 1 FROM plans WHERE id = ?", (plan.id,)).fetchall():
                raise _not_found(plan.id)  # it was pruned after it was loaded
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", events)
            self._db.execute("INSERT OR REPLACE INTO plans VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._db.executemany("INSERT OR IGNORE INTO seats VALUES (?, ?)", [(each, plan.id) for each in bound])

    def prune(self, now: float) -> int:
        """Drop the oldest ended plans, and say how many. The newest stays, so no number is given out twice."""
        with self._writing():
            expired = self._db.execute(_EXPIRED, (MOST_ENDED, now - KEPT_SECONDS, MOST_PRUNED)).fetchall()
            if expired:
                self._db.executemany("DELETE FROM events WHERE plan = ?", expired)
                self._db.executemany("DELETE FROM plans WHERE id = ?", expired)
                self._db.execute("DELETE FROM seats WHERE plan NOT IN (SELECT id FROM plans)")
        return len(expired)

    def load(self, number: int) -> Plan:
        plan = None
        for at, data in self._rows("SELECT at, data FROM events WHERE plan = ? ORDER BY seq", number):
            try:
                plan = apply(plan, _EVENT.validate_python(json.loads(data)), at)
            except (ValueError, KeyError, AssertionError) as error:
                raise Damaged(f"cannot read plan {number} in {self._path}: it is damaged") from error
        if plan is None:
            raise _not_found(number)
        return plan

    def next_number(self) -> int:
        return self._rows("SELECT coalesce(max(id), 0) + 1 FROM plans")[0][0]

    def live(self) -> list[int]:
        return [number for (number,) in self._rows("SELECT id FROM plans WHERE is_live")]

    def newest(self, count: int, *, boards: bool = False) -> list[Heading]:
        """Those, and all that are live. Oldest first."""
        chosen = "SELECT id, kind, title, workspace, created, outcome FROM plans WHERE (kind = 'board') = ?1"
        query = f"SELECT * FROM ({chosen} ORDER BY id DESC LIMIT ?2) UNION {chosen} AND is_live ORDER BY id"
        return [Heading(*row) for row in self._rows(query, boards, count)]

    def last_with(self, session: str | None, kind: Kind, workspace: str | None = None) -> int | None:
        """The open plan, or else the newest, in which a chat, or the operator, has had a seat."""
        query = "SELECT id FROM seats JOIN plans ON id = plan WHERE session = ? AND kind = ?"
        place = "coalesce(? = workspace, true)"
        rows = self._rows(
            f"{query} AND {place} ORDER BY outcome IS NULL DESC, plan DESC LIMIT 1",
            session or "",
            kind,
            workspace and _text(workspace),
        )
        return rows[0][0] if rows else None

    def last_in(self, workspace: str, kind: Kind) -> int | None:
        return self._rows("SELECT max(id) FROM plans WHERE workspace = ? AND kind = ?", _text(workspace), kind)[0][0]

    def close(self) -> None:
        self._db.close()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._using():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Generator[None]:
        with self._using():
            try:
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._db.commit()
            finally:
                with suppress(sqlite3.Error):
                    self._db.rollback()

    @contextmanager
    def _using(self) -> Generator[None]:
        try:
            with self._lock:
                if self._damage:  # a write to a damaged database can destroy what is left of it
                    raise _make_damaged_error(self._path, self._damage)
                yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_FULL:
                raise DiskFull(f"cannot write {self._path}: the disk is full. Free some space and try again") from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._damage = str(error)
                raise _make_damaged_error(self._path, self._damage) from error
            raise DshdError(f"cannot use {self._path}: {error}") from error


def _create_if_missing(path: Path) -> None:
    """Create the database under another name first, so that a file at `path` without a schema is always damage."""
    with _CREATION_LOCK:
        if path.exists():
            return
        wal_path = Path(f"{path}-wal")
        if wal_path.exists() and wal_path.stat().st_size:  # SQLite would delete it
            raise _make_damaged_error(path, f"only {wal_path.name} is left")
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = Path(f"{path}.new")
        with closing(sqlite3.connect(temporary_path, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
        temporary_path.rename(path)


def _check_database(path: Path) -> None:
    """Raise `Damaged` or `NewerFormat` if `path` cannot be used. Opens it read-only, so that no checkpoint runs."""
    if path.stat().st_size == 0:  # SQLite would take it for a new database, and delete its WAL
        raise _make_damaged_error(path, "the file is empty")
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        (stored_format,) = connection.execute("PRAGMA user_version").fetchone()
        if stored_format > FORMAT:
            raise NewerFormat(f"cannot read {path}: a newer dshd wrote it (format {stored_format}). Upgrade dshd")
        if stored_format < 1:
            raise _make_damaged_error(path, "it has no schema")
        (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if result != "ok":
            raise _make_damaged_error(path, result.splitlines()[-1])


def _make_damaged_error(path: Path, detail: str) -> Damaged:
    return Damaged(
        f"cannot use {path}: it is damaged ({detail}). Restore it from a backup, or move {path.name}* aside to start "
        "with no plans, and then reload dshd"
    )


def _not_found(number: int) -> NotFound:
    return NotFound(f"cannot find plan {number}. `dshd ctl plan list` lists them")


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
