"""The values that the store takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .scope import Scope

TreeId = str
Locations = Mapping[str, str]
"""By path in a tree, the absolute path on disk that stands in for it, such as the target of a link."""
Kind = Literal["file", "link", "dir"]

FOLDER_MODE = 0o755
LINK_MODE = 0o777  # a link's own mode means nothing, and differs between systems
IMPLIED_MODE = 0o40000 | FOLDER_MODE  # the extra bit is no permission, so no real folder is recorded with it


@dataclass(frozen=True, slots=True)
class Entry:
    """A file, link or folder. A link's content is its target; a folder's digest is a TreeId."""

    kind: Kind
    mode: int
    digest: str
    size: int
    # What a folder holds at any depth. The store fills these in.
    files: int = field(default=0, compare=False, repr=False)
    links: int = field(default=0, compare=False, repr=False)

    @property
    def implied(self) -> bool:
        """Whether this folder only leads to an included path. The tree says nothing of its mode or existence."""
        return self.mode == IMPLIED_MODE


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "dir"


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    before: Entry | None
    after: Entry | None

    @property
    def is_regular_file(self) -> bool:
        """Whether neither side is a link or a directory."""
        return all(entry.kind == "file" for entry in (self.before, self.after) if entry)


@dataclass(frozen=True)
class Capture:
    tree: TreeId
    touched: tuple[str, ...]
    torn: tuple[str, ...]
    """Files whose content in `tree` may never have been on disk as a whole, because they were being written."""
    previous: TreeId | None
    """The tree of the preceding capture of the same root."""


@dataclass(frozen=True)
class Snapshot:
    id: str
    tree: TreeId
    created: float
    reason: str
    label: str | None
    dsh_version: str | None
    dsh_command: tuple[str, ...]
    scope: Scope
    files: int
    size: int


@dataclass(frozen=True)
class Stats:
    count: int
    newest: float | None
    disk_bytes: int
