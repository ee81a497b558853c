"""Write scopes: globs, relative to the workspace. One that names a folder holds all that is in it. Pure."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product, takewhile
from pathlib import PurePosixPath

from .globs import Patterns

MOST_CHARACTERS = 500

_TEST = re.compile(r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|([._-](test|spec)s?|Tests?|Spec)\.\w+$")


def is_test(path: str) -> bool:
    return _TEST.search(path) is not None


def problem_of(scope: str) -> str | None:
    path = PurePosixPath(scope)
    if not scope.strip() or path.is_absolute() or ".." in path.parts or scope.startswith(("~", "!")):
        return f"the write scope {scope!r} must be a path or a glob inside the workspace, written relative to it"
    if "\\" in scope or len(scope) > MOST_CHARACTERS or scope.count("*") > 8:
        return f"the write scope {scope[:80]!r} must have no backslash, up to 8 stars and {MOST_CHARACTERS} characters"
    if re.search(r"\{.*,.*\}", scope):
        return f"the write scope {scope!r} has braces, which are not expanded: give each choice as a scope of its own"
    return None


def outside(scopes: Iterable[str], paths: Iterable[str]) -> list[str]:
    # Brackets are literal, because web frameworks put them in file names.
    spelled = (re.sub(r"[\[\]]", r"\\\g<0>", "/".join(PurePosixPath(scope).parts)) or "**" for scope in scopes)
    held = Patterns(line for glob in spelled for line in (f"/{glob}", f"/{glob}/**"))
    return [path for path in paths if not held.verdict(path, is_folder=False)]


def overlap(first: Sequence[str], second: Sequence[str]) -> str | None:
    """Two may overlap when they agree up to the first wildcard of either."""
    for (one, start), (other, others_start) in product(
        *([(each, _literal(each)) for each in side] for side in (first, second))
    ):
        if start.startswith(others_start) or others_start.startswith(start):
            return f"{one} and {other}"
    return None


@lru_cache(maxsize=4096)
def _literal(scope: str) -> str:
    return "".join(
        f"{part}/" for part in takewhile(lambda part: not {"*", "?"} & set(part), PurePosixPath(scope).parts)
    )
