"""The shared transcript: one line of JSON for each thing that was done to, by or between the twins."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..base.durable import naming_full_disk
from ..base.errors import NewerFormat

FORMAT = 1
MOST_BYTES = 16 << 20  # then the file is rotated
OLDER_FILES = 4
MOST_CHARACTERS = 8000  # of one field; the whole of a message is in the receiver's chat
BLOCK_BYTES = 64 << 10


class Versioned(BaseModel):
    format: int = FORMAT


class Line(Versioned):
    time: float
    who: str
    what: str
    outcome: str
    ok: bool = True


class Transcript:
    def __init__(self, path: Path) -> None:
        self.appends = 0
        self._files = [path, *(path.with_name(f"{path.name}.{age}") for age in range(1, OLDER_FILES + 1))]

    def append(self, who: str, what: str, outcome: str, *, ok: bool = True) -> None:
        path = self._files[0]
        line = Line(time=time.time(), who=who, what=_cut(what), outcome=_cut(outcome), ok=ok)
        with naming_full_disk(f"write {path}"):
            path.parent.mkdir(exist_ok=True)
            with path.open("a+b") as file:
                is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
                file.write((b"\n" if is_torn else b"") + line.model_dump_json().encode() + b"\n")
                is_full = file.tell() > MOST_BYTES
            self.appends += 1
            if is_full:
                self._rotate()

    def tail(self, count: int) -> list[Line]:
        """Oldest first. It reads from the end, so the length of the files does not matter."""
        lines = (line for path in self._files for text in _backwards(path) if (line := _parse(text, path)))
        return list(islice(lines, count))[::-1]

    def _rotate(self) -> None:
        for newer, older in reversed(list(zip(self._files, self._files[1:], strict=False))):
            with suppress(FileNotFoundError):
                newer.replace(older)


def _cut(text: str) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}... ({len(text)} characters)"


def _parse(text: bytes, path: Path) -> Line | None:
    """None for a line that a crash has torn."""
    try:
        if Versioned.model_validate_json(text).format > FORMAT:
            raise NewerFormat(f"cannot read {path}: a newer dshd wrote to it. Upgrade dshd")
        return Line.model_validate_json(text)
    except ValidationError:
        return None


def _backwards(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        end, rest = file.seek(0, os.SEEK_END), b""
        while end:
            start = max(0, end - BLOCK_BYTES)
            rest, *whole = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from reversed(whole)
            end = start
        yield rest
