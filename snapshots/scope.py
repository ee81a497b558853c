"""Which paths under a root belong to a tree."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from stat import S_ISDIR

from pathspec import GitIgnoreSpec

from . import paths

Statuses = dict[str, os.stat_result]


@dataclass(frozen=True)
class Scope:
    """`include` lists literal paths ("." is everything); `exclude` lists gitignore patterns."""

    include: tuple[str, ...]
    exclude: tuple[str, ...] = ()
    omit: frozenset[str] = field(default=frozenset(), compare=False)
    """Literal paths that are left out, with all beneath them. They change often, so a snapshot does not record them."""

    def holds(self, path: str, *, is_folder: bool = False) -> bool:
        """`is_folder` matters only to patterns that end in a slash."""
        path = paths.normal(path)
        if self.omits(path):
            return False
        return self.includes(path) and not any(
            self.excludes(step, is_folder=is_folder or step != path)
            for step in paths.lineage(path)
            if self.may_exclude_in(paths.parent(step))
        )

    def omits(self, path: str) -> bool:
        return bool(self.omit) and not self.omit.isdisjoint(paths.lineage(path))

    def includes(self, path: str) -> bool:
        return any(paths.within(path, included) for included in self._included)

    def excludes(self, path: str, *, is_folder: bool) -> bool:
        return self._patterns.match_file(path + "/" if is_folder else path)

    def kept(self, folder: str, children: Statuses) -> Statuses:
        """Those of a folder's children that are not excluded. A walk asks this of a folder before any below it."""
        if folder in self._omitted_parents:
            children = {name: status for name, status in children.items() if paths.join(folder, name) not in self.omit}
        if not self.may_exclude_in(folder):
            return children
        return {
            name: status
            for name, status in children.items()
            if not self.excludes(paths.join(folder, name), is_folder=S_ISDIR(status.st_mode))
        }

    def leads_on(self, folder: str) -> set[str]:
        """The names in `folder` that are included, or on the way to something that is."""
        below = (path for path in self._included if path != folder and paths.within(path, folder))
        return {path.split("/")[paths.depth(folder)] for path in below}

    def may_exclude_in(self, folder: str) -> bool:
        """Whether any pattern can match a child of `folder`. Asked once a folder, so that most files cost nothing."""
        depth = paths.depth(folder)
        return depth < self._deepest and any(
            depth < limit and paths.within(folder, start) for start, limit in self._reaches
        )

    @cached_property
    def _included(self) -> list[str]:
        return [paths.normal(path) for path in self.include]

    @cached_property
    def _omitted_parents(self) -> set[str]:
        return set(map(paths.parent, self.omit))

    @cached_property
    def _patterns(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.exclude)

    @cached_property
    def _reaches(self) -> list[tuple[str, float]]:
        return [_reach(pattern) for pattern in self.exclude]

    @cached_property
    def _deepest(self) -> float:
        return max((limit for _, limit in self._reaches), default=0)


def _reach(pattern: str) -> tuple[str, float]:
    """The folder under which a pattern matches, and the greatest depth of a match."""
    pattern = pattern.removeprefix("!").rstrip("/ ")
    unbounded = "**" in pattern or "/" not in pattern
    pattern = pattern.removeprefix("/")
    literal = re.split(r"[*?\[\\]", pattern)[0]
    return paths.parent(literal), float("inf") if unbounded else paths.depth(pattern)
