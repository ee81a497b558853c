"""Globs as git reads them: a pattern speaks of an entry itself, and not of what lies below it. Pure.

pathspec lets a pattern for a folder match the files in it too, which gets `!*/` and `build/**` wrong in a walk.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

Segment = Callable[[str], object] | None
"""None is `**`."""


@dataclass(frozen=True)
class Pattern:
    segments: tuple[Segment, ...]
    last: str
    """The regular expression for the entry's own name."""
    only_folders: bool
    is_negated: bool

    def matches(self, parts: list[str]) -> bool:
        reached = {0}  # how many parts the segments so far can have taken
        for segment in self.segments:
            if segment is None:
                reached = set(range(min(reached), len(parts) + 1))
            elif not (reached := {at + 1 for at in reached if at < len(parts) and segment(parts[at])}):
                return False
        return len(parts) in reached


@lru_cache(maxsize=4096)
def parse(line: str) -> Pattern | None:
    text = line.rstrip(" ") + " " * line.rstrip(" ").endswith("\\")
    body = text.removeprefix("!").removesuffix("/")
    if text.startswith("#") or not body.strip("/"):
        return None
    names = body.removeprefix("/").split("/") if "/" in body else ["**", body]
    names += ["*"] * (names[-1] == "**")  # what is in a folder, and not the folder
    spelled = [None if name == "**" else translate(_for_fnmatch(name)) for name in names]
    segments = tuple(re.compile(each).match if each else None for each in spelled)
    return Pattern(segments, spelled[-1] or "", text.endswith("/"), text.startswith("!"))


def _for_fnmatch(name: str) -> str:
    return re.sub(
        r"\\(.)|\[\^", lambda found: "[!" if found[1] is None else re.sub(r"[*?\[]", r"[\g<0>]", found[1]), name
    )


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        self._last_first = [pattern for line in lines if (pattern := parse(line))][::-1]
        self._may_match = re.compile("|".join(each.last for each in self._last_first)).match

    def verdict(self, path: str, *, is_folder: bool) -> bool | None:
        """Whether the last that matches takes it in or out. None if none does."""
        parts = path.split("/")
        if not self._may_match(parts[-1]):  # one test spares most names all the others
            return None
        fitting = (each for each in self._last_first if (is_folder or not each.only_folders) and each.matches(parts))
        return next((not each.is_negated for each in fitting), None)
