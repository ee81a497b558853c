"""What each folder looked like at its last capture, so that unchanged files are not read again."""

import json
import os

from .database import Database
from .model import Entry, TreeId

# A file written twice within one tick of the file system's clock keeps its timestamps.
FINE_TICK_NS = 25_000_000
COARSE_TICK_NS = 2_000_000_000  # where timestamps are whole seconds

Stamps = dict[str, tuple[str, str]]  # name -> the stamp of a file or link, and the digest of its content


def is_settled(ctime_ns: int, now_ns: int) -> bool:
    """Whether any further edit is sure to change the ctime."""
    tick = FINE_TICK_NS if ctime_ns % 1_000_000_000 else COARSE_TICK_NS
    return ctime_ns < now_ns - tick


class StatCache:
    """One root's cache, for the length of one capture and inside its transaction."""

    def __init__(self, database: Database, root: str) -> None:
        self._database = database
        self._root = os.fsencode(root)
        rows = database.run(
            "SELECT path, fingerprint, tree, size, files, links FROM folders WHERE root = ?", (self._root,)
        )
        self._unvisited = {row[0]: row for row in rows}
        roots = database.run("SELECT tree FROM roots WHERE root = ?", (self._root,))
        self.previous_tree: TreeId | None = roots[0][0] if roots else None

    def visit(self, folder: str, fingerprint: bytes, mode: int) -> Entry | None:
        """The folder's entry, if nothing in it has changed."""
        row = self._unvisited.pop(os.fsencode(folder), None)
        return Entry("dir", mode, *row[2:]) if row and row[1] == fingerprint else None

    def stamps(self, folder: str) -> Stamps:
        rows = self._database.run(
            "SELECT stamps FROM folders WHERE root = ? AND path = ?", (self._root, os.fsencode(folder))
        )
        try:
            return json.loads(rows[0][0]) if rows else {}
        except ValueError:
            return {}  # only a cache: the files are read again

    def remember(self, folder: str, fingerprint: bytes | None, entry: Entry, stamps: Stamps) -> None:
        totals = entry.size, entry.files, entry.links
        self._database.run(
            "INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (self._root, os.fsencode(folder), fingerprint, entry.digest, *totals, json.dumps(stamps)),
        )

    def finish(self, tree: TreeId) -> None:
        """Leaves the cache pointing only into `tree`, which pruning spares."""
        for path in self._unvisited:
            self._database.run("DELETE FROM folders WHERE root = ? AND path = ?", (self._root, path))
        if self.previous_tree != tree:
            self._database.run("INSERT OR REPLACE INTO roots VALUES (?, ?)", (self._root, tree))


def latest_captures(database: Database) -> list[TreeId]:
    return [tree for (tree,) in database.run("SELECT tree FROM roots")]


def forget_vanished_roots(database: Database) -> None:
    for (root,) in database.run("SELECT root FROM roots"):
        if not os.path.exists(root):
            database.run("DELETE FROM folders WHERE root = ?", (root,))
            database.run("DELETE FROM roots WHERE root = ?", (root,))


def forget_stamps(database: Database) -> None:
    database.run("DELETE FROM folders")
