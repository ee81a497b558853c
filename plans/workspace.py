"""Scanning a workspace: its fingerprint, and what has changed between two scans. Every call blocks."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISLNK

from ..base.errors import DshdError, Refused
from ..snapshots import Scope, Store, disk
from ..snapshots.scope import Statuses
from .boardtext import INJECT, STATUS
from .globs import Patterns
from .model import Changes

MOST_FILES = 500_000
MOST_IGNORE_BYTES = 1 << 20
IGNORE_FILE = ".gitignore"

_NEVER_SCANNED = Patterns((".git", "node_modules/", ".npm-cache/", "__pycache__/", f"/{STATUS}", f"/{INJECT}"))


@dataclass(frozen=True, eq=False)
class _Rules:
    """One ignore file, and those above it."""

    folder: str
    text: str
    outer: "_Rules | None"
    patterns: Patterns

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        verdict = self.patterns.verdict(path[len(self.folder) :].lstrip("/"), is_folder=is_folder)
        return bool(self.outer and self.outer.ignores(path, is_folder=is_folder)) if verdict is None else verdict


@dataclass(frozen=True)
class _Folder:
    rules: _Rules
    names: list[str]
    left_out: dict[str, bool]
    """Whether each was a folder."""

    def still_holds(self, rules: _Rules, children: Statuses) -> bool:
        is_same = self.rules is rules and self.names == list(children)
        return is_same and all(S_ISDIR(children[name].st_mode) == was for name, was in self.left_out.items())


@dataclass(frozen=True)
class _Unignored(Scope):
    """Matching every name costs more than the walk, so a folder's verdicts are kept while its names and rules stay."""

    root: str = ""
    folders: dict[str, _Folder] = field(default_factory=dict[str, _Folder])
    seen: list[int] = field(default_factory=lambda: [0])

    def kept(self, folder: str, children: Statuses) -> Statuses:
        known = self.folders.get(folder)
        outer = self.folders[folder.rpartition("/")[0]].rules if folder else None
        rules = outer if outer and IGNORE_FILE not in children else self._rules_of(folder, outer, known and known.rules)
        if not (known and known.still_holds(rules, children)):
            left_out = {
                name: S_ISDIR(status.st_mode)
                for name, status in children.items()
                if self._leaves_out(rules, f"{folder}/{name}".lstrip("/"), status.st_mode)
            }
            self.folders[folder] = known = _Folder(rules, list(children), left_out)
        for name in known.left_out:
            del children[name]
        self.seen[0] = len(children) + (self.seen[0] if folder else 0)
        if self.seen[0] > MOST_FILES:
            raise Refused(f"cannot scan {self.root}: it has over {MOST_FILES:,} files that no {IGNORE_FILE} leaves out")
        return children

    def _leaves_out(self, rules: _Rules, path: str, mode: int) -> bool:
        """Also what cannot be read, such as a container's data folder."""
        is_folder = S_ISDIR(mode)
        if _NEVER_SCANNED.verdict(path, is_folder=is_folder) or rules.ignores(path, is_folder=is_folder):
            return True
        return not (S_ISLNK(mode) or os.access(f"{self.root}/{path}", os.R_OK | os.X_OK * is_folder))

    def _rules_of(self, folder: str, outer: _Rules | None, known: _Rules | None) -> _Rules:
        names = [f"{folder}/{IGNORE_FILE}"] if folder else [".git/info/exclude", IGNORE_FILE]
        text = "\n".join(_text_of(f"{self.root}/{name}") for name in names)
        if known and (known.folder, known.text, known.outer) == (folder, text, outer):
            return known
        return _Rules(folder, text, outer, Patterns(text.splitlines()))


def _text_of(path: str) -> str:
    with suppress(OSError):
        if file := disk.open_file(path):
            with file:
                return file.read(MOST_IGNORE_BYTES).decode("utf-8-sig", "surrogateescape")
    return ""


class Scanner:
    """It has a store of its own, which keeps digests and no content, so a scan never holds up a snapshot."""

    def __init__(self, folder: Path) -> None:
        self._store = Store(folder, keeps_content=False)
        self._scopes: dict[str, _Unignored] = {}

    def fingerprint(self, workspace: str) -> str:
        """Of names, kinds, modes and content."""
        if not os.path.isdir(workspace):
            raise Refused(f"cannot scan {workspace}: there is no such folder")
        scope = self._scopes.setdefault(workspace, _Unignored((".",), root=workspace))
        with suppress(DshdError):
            return self._store.capture(Path(workspace), scope).tree
        scope.folders.clear()  # something may have become unreadable since
        return self._store.capture(Path(workspace), scope).tree

    def changes(self, before: str, after: str) -> Changes:
        found = [
            (change.path, bool(change.before and change.before.kind != "dir"))
            for change in self._store.diff(before, after)
            if any(entry and entry.kind != "dir" for entry in (change.before, change.after))
        ]
        return Changes(after, [path for path, _ in found], [path for path, was_there in found if was_there])

    def tidy(self) -> None:
        """Only while no lease has a baseline."""
        self._scopes.clear()
        self._store.prune(spare=(), keep_last=1, keep_days=0, now=time.time())
