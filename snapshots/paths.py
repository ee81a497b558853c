"""Paths inside a tree: relative, joined by "/", and "" for the root."""

import os
from collections.abc import Mapping, Sequence

from ..base.errors import Refused

MAX_DEPTH = 128  # names in one path; far above any node_modules, and safely below Python's recursion limit


def split(path: str) -> list[str]:
    """The names in a path as people type it. Refuses one that could leave the root."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if path.startswith("/") or ".." in names or "\0" in path:
        raise Refused(f'cannot use the path {shown(path)}: it must be relative, without ".."')
    return names


def normal(path: str) -> str:
    return "/".join(split(path))


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def depth(path: str) -> int:
    return path.count("/") + 1 if path else 0


def lineage(path: str) -> list[str]:
    """From the top down: "a/b" gives "a" and "a/b"."""
    return [*lineage(parent(path)), path] if path else []


def within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def locate(path: str, root: str, locations: Mapping[str, str]) -> str:
    """Return where `path` is on disk: under its nearest ancestor in `locations`, or else under `root`."""
    ancestor = path if locations else ""
    while ancestor and ancestor not in locations:
        ancestor = parent(ancestor)
    return locations[ancestor] + path.removeprefix(ancestor) if ancestor else f"{root}/{path}"


def check_depth(path: str) -> None:
    if depth(path) > MAX_DEPTH:
        raise Refused(f"cannot store {shown(path[:80])}...: it is nested more than {MAX_DEPTH} levels deep")


def shown(path: str | os.PathLike[str]) -> str:
    """Printable, even when the name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def some(items: Sequence[str], limit: int = 10, separator: str = ", ") -> str:
    rest = [f"and {len(items) - limit} more"] if len(items) > limit else []
    return separator.join([*map(shown, items[:limit]), *rest])
