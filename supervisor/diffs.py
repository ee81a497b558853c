"""What differs between two states of a home, in a form that may be shown to anyone."""

import difflib
import hashlib
import os
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import BaseModel

from ..harness import envfile, secrets
from ..harness.home import CREDENTIALS, ENV, is_within
from ..snapshots import Change, Entry
from ..testbed.hometree import HomeTree

MOST_TEXT_BYTES = 256 << 10
MOST_TEXT_LINES = 5000  # comparing takes up to the square of this
MOST_TEXT_DIFFS = 200
MOST_LISTED = 300

_LINE_END = re.compile(r"\r\n|[\n\r\u2028\u2029]")  # as for JavaScript: a form feed does not end a comment
_FILLER = re.compile(r"[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\U000e0000-\U000e0fff]")
_SALT = os.urandom(16)

Hide = Callable[[str, str], list[str]]
"""From a path and its text to the lines that may be shown."""


class FileChange(BaseModel):
    path: str
    change: Literal["added", "removed", "changed"]
    detail: str = ""
    diff: str = ""


def describe(
    before: HomeTree, after: HomeTree, redact: secrets.Redactor, *, for_review: bool = False
) -> list[FileChange]:
    changes = [each for each in before.store.diff(before.id, after.id) if _is_worth_a_line(each)]
    own = [each.path for each in changes if not is_within(each.path, before.home.modules)]
    with_text = set(own[:MOST_TEXT_DIFFS])
    hide = partial(_for_review if for_review else _for_anyone, redact)
    described = [_describe(each, before, hide, with_text=each.path in with_text) for each in changes]
    for change, shown in zip(changes, described, strict=True) if for_review else ():
        if change.after and change.after.kind == "file" and not shown.diff:
            shown.detail = f"{shown.detail} CONTENT NOT SHOWN".strip()
    return described


def render(changes: list[FileChange]) -> str:
    shown = sorted(changes, key=lambda each: "/node_modules/" in each.path)[:MOST_LISTED]
    lines = [f"{each.change:8}{each.path}{each.detail and f' ({each.detail})'}\n{each.diff}" for each in shown]
    rest = f"and {len(changes) - len(shown)} more; --json lists them all" if len(changes) > len(shown) else ""
    return ("".join(lines) + rest).rstrip("\n")


def _is_worth_a_line(change: Change) -> bool:
    """A folder that comes or goes with its files is not."""
    sides = [side for side in (change.before, change.after) if side]
    return len(sides) == 2 or sides[0].kind != "dir" or not (sides[0].files or sides[0].links)


def _describe(change: Change, tree: HomeTree, hide: Hide, *, with_text: bool) -> FileChange:
    old, new = change.before, change.after
    path = os.fsencode(change.path).decode(errors="replace")
    described = FileChange(path=path, change="changed" if old and new else "added" if new else "removed")
    if old and new and old.kind == new.kind and old.mode != new.mode:
        described.detail = f"mode {old.mode:o} to {new.mode:o}"
    if new and new.kind == "link":
        described.detail = f"link to {tree.store.content(new).decode(errors='replace')}"
    if with_text and (old and old.digest) != (new and new.digest):
        was, now = (_lines(tree, change.path, side, hide) for side in (old, new))
        if was is not None and now is not None:
            described.diff = "".join(f"    {line.rstrip()}\n" for line in list(difflib.unified_diff(was, now, n=2))[2:])
    return described


def _lines(tree: HomeTree, path: str, entry: Entry | None, hide: Hide) -> list[str] | None:
    if entry is None or entry.kind != "file":
        return []
    content = tree.store.content(entry) if entry.size <= MOST_TEXT_BYTES else b"\0"
    if b"\0" in content or content.count(b"\n") > MOST_TEXT_LINES:
        return None
    return hide(path, content.decode(errors="replace"))


def _for_review(redact: secrets.Redactor, path: str, text: str) -> list[str]:
    """Nothing that could run may hide behind a file's name or a field's."""
    shown = redact.for_review(secrets.replace_secrets(ENV, text, _fingerprint) if path == ENV else text)
    return [spelled_out(line) for line in _LINE_END.split(shown.removesuffix("\n").removesuffix("\r"))] if shown else []


def spelled_out(text: str) -> str:
    """Characters that hide or reorder text must not do so in what a person approves."""

    def is_unseen(each: str) -> bool:
        return unicodedata.category(each) in ("Cc", "Cf", "Zl", "Zp") or _FILLER.match(each) is not None

    return re.sub(r"[^\n\t -~]", lambda found: f"\\u{ord(found[0]):04x}" if is_unseen(found[0]) else found[0], text)


def _for_anyone(redact: secrets.Redactor, path: str, text: str) -> list[str]:
    file = os.path.basename(path)
    if file.startswith(CREDENTIALS):
        return secrets.replace_secrets(CREDENTIALS, text, _fingerprint).splitlines()
    if file.startswith(ENV) or file.endswith(ENV):
        return [f"{name}={_fingerprint(name, line['value'])}" for name, line in envfile.assignments(text).items()]
    return redact.foreign_text(text).splitlines()


def _fingerprint(_name: str, value: str) -> str:
    """Shows that a secret changed, and no more: the salt is never stored."""
    return f"[secret {hashlib.sha256(_SALT + value.encode(errors='replace')).hexdigest()[:4]}]"
