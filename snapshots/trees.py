"""Merkle trees: a folder is stored as its sorted listing, which names each child by digest."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import cast

from ..base.errors import Refused
from . import paths
from .model import FOLDER_MODE, Change, Entry, Kind, TreeId, is_folder
from .objects import Objects

Listing = dict[str, Entry]

EMPTY: TreeId = hashlib.sha256(b"").hexdigest()


def encode(listing: Listing) -> bytes:
    rows = (
        os.fsencode(f"{name}/{entry.kind} {entry.mode:o} {entry.digest} {entry.size} {entry.files} {entry.links}\0")
        for name, entry in listing.items()
    )
    return b"".join(sorted(rows))


def decode(encoded: bytes) -> Listing:
    listing: Listing = {}
    for row in os.fsdecode(encoded).split("\0")[:-1]:
        name, fields = row.split("/")
        kind, mode, digest, size, files, links = fields.split(" ")
        listing[name] = Entry(cast(Kind, kind), int(mode, 8), digest, int(size), int(files), int(links))
    return listing


def summarise(listing: Listing, tree: TreeId, mode: int = FOLDER_MODE) -> Entry:
    children = listing.values()
    size = sum(child.size for child in children)
    files = sum(child.files + (child.kind == "file") for child in children)
    links = sum(child.links + (child.kind == "link") for child in children)
    return Entry("dir", mode, tree, size, files, links)


def _is_change(before: Entry | None, after: Entry | None) -> bool:
    """Whether the path itself differs, whatever lies beneath it."""
    sides = [side for side in (before, after) if side]
    if not all(map(is_folder, sides)):
        return before != after
    if any(side.implied for side in sides):
        return False
    return before is None or after is None or before.mode != after.mode


def _subtree(entry: Entry | None) -> TreeId:
    return entry.digest if entry and entry.kind == "dir" else EMPTY


class Trees:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def load(self, tree: TreeId) -> Listing:
        return {} if tree == EMPTY else decode(self._objects.read(tree, f"the folder listing {tree[:12]}"))

    def save(self, listing: Listing, mode: int = FOLDER_MODE) -> Entry:
        return summarise(listing, self._objects.put(encode(listing)), mode)

    def folder(self, tree: TreeId, mode: int = FOLDER_MODE) -> Entry:
        return summarise(self.load(tree), tree, mode)

    def entry(self, tree: TreeId, path: str) -> Entry | None:
        folder, _, name = paths.normal(path).rpartition("/")
        return self.listing(tree, folder).get(name) if name else self.folder(tree)

    def listing(self, tree: TreeId, folder: str) -> Listing:
        for name in paths.split(folder):
            tree = _subtree(self.load(tree).get(name))
        return self.load(tree)

    def links(self, tree: TreeId, folder: str = "") -> Iterator[tuple[str, str]]:
        for name, entry in self.load(tree).items():
            path = paths.join(folder, name)
            if entry.kind == "link":
                yield path, os.fsdecode(self._objects.read(entry.digest, path))
            elif entry.links:
                yield from self.links(entry.digest, path)

    def diff(self, before: TreeId, after: TreeId) -> list[Change]:
        return sorted(self._changes(before, after, ""), key=lambda change: change.path)

    def edit(self, tree: TreeId, edits: Mapping[str, Entry | None]) -> TreeId:
        """Edits beneath a path apply after the edit of that path itself."""
        by_path = {paths.normal(path): entry for path, entry in edits.items()}
        if "" in by_path:
            raise Refused("cannot edit the root of a tree: name a path inside it")
        for path in by_path:
            paths.check_depth(path)
        return self._edit(tree, FOLDER_MODE, "", by_path).digest

    def _changes(self, before: TreeId, after: TreeId, folder: str) -> Iterator[Change]:
        if before == after:
            return
        old_listing, new_listing = self.load(before), self.load(after)
        for name in old_listing.keys() | new_listing.keys():
            old, new, path = old_listing.get(name), new_listing.get(name), paths.join(folder, name)
            if old != new:
                if _is_change(old, new):
                    yield Change(path, old, new)
                yield from self._changes(_subtree(old), _subtree(new), path)

    def _edit(self, tree: TreeId, mode: int, folder: str, edits: Mapping[str, Entry | None]) -> Entry:
        listing = self.load(tree)
        deeper: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                deeper.setdefault(name, {})[rest] = entry
            elif entry is None:
                listing.pop(name, None)
            else:  # a folder's totals are counted again, since callers make such entries themselves
                listing[name] = self.folder(entry.digest, entry.mode) if entry.kind == "dir" else entry
        for name, inner in deeper.items():
            child, path = listing.get(name), paths.join(folder, name)
            if not is_folder(child) and not any(inner.values()):
                continue  # only removals, of paths that are not there
            if child and child.kind != "dir":
                raise Refused(f"cannot put anything beneath {paths.shown(path)}: it is a {child.kind}")
            listing[name] = self._edit(_subtree(child), child.mode if child else FOLDER_MODE, path, inner)
        return self.save(listing, mode)
