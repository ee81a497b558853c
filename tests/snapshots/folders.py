"""Folders as plain dictionaries, built and read without the code under test.

A value is bytes (an ordinary file), a File, a Link or a Folder. Parents that are not named are ordinary folders.
"""

import os
import sqlite3
import stat
import time
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from dshd.snapshots import Entry, Scope

EVERYTHING = Scope((".",))


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int = 0o644


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


def spelled_out(layout):
    parents = {str(parent): Folder() for path in layout for parent in Path(path).parents[:-1]}
    return parents | {path: File(item) if isinstance(item, bytes) else item for path, item in layout.items()}


def build(root, layout):
    root.mkdir(parents=True, exist_ok=True)
    items = sorted(spelled_out(layout).items())
    for path, item in items:
        if isinstance(item, Folder):
            (root / path).mkdir(exist_ok=True)
        elif isinstance(item, Link):
            (root / path).symlink_to(item.target)
        else:
            (root / path).write_bytes(item.content)
    for path, item in reversed(items):
        if not isinstance(item, Link):
            (root / path).chmod(item.mode)
    return root


def read(root):
    layout = {}
    for path in root.iterdir():
        mode = stat.S_IMODE(path.lstat().st_mode)
        if path.is_symlink():
            layout[path.name] = Link(os.readlink(path))
        elif path.is_dir():
            layout[path.name] = Folder(mode)
            layout |= {f"{path.name}/{inner}": item for inner, item in read(path).items()}
        else:
            layout[path.name] = File(path.read_bytes(), mode)
    return layout


def tree_of(store, layout):
    def entry(item):
        if isinstance(item, Folder):
            return Entry("dir", item.mode, store.empty, 0)
        return store.put_link(item.target) if isinstance(item, Link) else store.put_file(item.content, item.mode)

    with store.batch():
        return store.edit(store.empty, {path: entry(item) for path, item in spelled_out(layout).items()})


def snapshot(store, root, **notes):
    return store.record(store.capture(root, EVERYTHING).tree, EVERYTHING, reason="test", **notes)


def settle():
    """Let the files grow old enough for the stat cache to trust them."""
    time.sleep(0.04)


def tamper(store_folder, sql, *values):
    with closing(sqlite3.connect(store_folder / "store.db")) as database, database:
        database.execute(sql, values)


def in_child(work):
    """Run `work` in a forked process. Returns its exit code, or minus the signal that ended it."""
    pid = os.fork()
    if pid == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
