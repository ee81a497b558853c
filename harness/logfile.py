"""The file that takes dsh's output. A pipe would tie dsh's life to dshd's."""

import os
from contextlib import suppress
from pathlib import Path

from ..base import file_ranges
from . import output

MOST_BYTES = 8 << 20  # then it moves to `.1`, so a log takes twice this at most
WINDOW_BYTES = 256 << 10  # of a run's start and of its end: where the boot report and the last words are
LONGEST_LINK_BYTES = 256  # a token is only known by the text before it
BLOCK_BYTES = 64 << 10  # a multiple of every common file system block size


class LogFile:
    """The output of one run of dsh: everything in `path` from `start` on."""

    def __init__(self, path: Path, start: int = 0) -> None:
        self.path = path
        self.start = start
        self._rotated_path = path.with_name(f"{path.name}.1")
        self._moved = b""
        """Both ends of what the run had printed when the file was last moved."""

    def open_for_new_run(self) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.start, self._moved = os.fstat(descriptor).st_size, b""
        return descriptor

    def clear(self) -> None:
        """It is not removed, because a dsh that is held has it open already."""
        with suppress(FileNotFoundError):
            os.truncate(self.path, 0)

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def read(self) -> str:
        size = self.size()
        return self._both_ends(min(self._start_in(size), size), size).decode(errors="replace")

    def whole_lines_after(self, offset: int | None) -> tuple[str, int]:
        """The newest of them, and where to go on. Half a line could be half a secret, which no one would recognise.

        With an `offset` of None, or from before a rotation, the lines begin in the rotated file.
        """
        size, rotated_size = self.size(), LogFile(self._rotated_path).size()
        if offset is not None and offset > size:
            offset = offset - rotated_size if rotated_size and offset - rotated_size <= size else 0
        content = self._read_newest_lines(offset, size, rotated_size)
        lines, newline, unfinished = content.rpartition(b"\n")
        return (lines + newline).decode(errors="replace"), size - len(unfinished)

    def blank_tokens(self) -> None:
        """Overwrite each login token where it stands. dsh only appends, so the two writers never meet."""
        self._moved = _without_tokens(self._moved)
        with suppress(OSError), self.path.open("r+b", buffering=0) as file:
            size = self.size()
            for offset in range(self._start_in(size), size, WINDOW_BYTES):
                block = os.pread(file.fileno(), WINDOW_BYTES + LONGEST_LINK_BYTES, offset)
                for token in output.TOKEN.finditer(block.decode("latin-1")):
                    if (
                        token.start() <= WINDOW_BYTES
                    ):  # a later one may be split_offset short, and is whole in the next block
                        os.pwrite(file.fileno(), b"*" * len(token[1]), offset + token.start(1))

    def keep_bounded(self) -> None:
        """Move the oldest `MOST_BYTES` to the rotated file. dsh holds this one open, and may append at any moment."""
        size = self.size()
        data_offset = file_ranges.find_data_offset(self.path) if size > MOST_BYTES else 0
        if size - data_offset <= MOST_BYTES:
            return
        with suppress(OSError), self.path.open("r+b", buffering=0) as file:
            is_over_both_files = size - data_offset > 2 * MOST_BYTES
            split_offset = self._find_split_offset(
                size - 1 if is_over_both_files else data_offset + MOST_BYTES, data_offset
            )
            begin = max(data_offset, split_offset - MOST_BYTES - LONGEST_LINK_BYTES)
            self._write_rotated(_without_tokens(self._read(begin, split_offset - begin))[-MOST_BYTES:])
            start = self._start_in(size)
            self._moved = self._both_ends(start, max(split_offset, start))
            if file_ranges.collapse_prefix(file.fileno(), split_offset):
                self.start = max(0, start - split_offset)
            elif not file_ranges.punch_prefix(file.fileno(), split_offset):
                self._truncate_after_copying(max(split_offset, start), split_offset)

    def _find_split_offset(self, limit: int, data_offset: int) -> int:
        """Return the last block boundary up to `limit` that splits no token, since half of one cannot be blanked."""
        split_offset = limit - limit % BLOCK_BYTES
        for candidate in range(split_offset, max(data_offset, split_offset - WINDOW_BYTES), -BLOCK_BYTES):
            text = self._read(candidate - LONGEST_LINK_BYTES, 2 * LONGEST_LINK_BYTES).decode("latin-1")
            if not any(token.start() <= LONGEST_LINK_BYTES <= token.end() for token in output.TOKEN.finditer(text)):
                return candidate
        return split_offset

    def _write_rotated(self, content: bytes, mode: str = "wb") -> None:
        with suppress(OSError):  # on a full disk, the log must still give up its space
            self._rotated_path.touch(0o600)
            with self._rotated_path.open(mode) as file:
                file.write(content)

    def _truncate_after_copying(self, run_offset: int, split_offset: int) -> None:
        """Fallback for a file system without holes. A write between the last read and the truncation is lost."""
        remainder = self._read(split_offset, 2 * MOST_BYTES)
        os.truncate(self.path, 0)
        self.start, self._moved = 0, self._moved + remainder[run_offset - split_offset :]
        self._write_rotated(_without_tokens(remainder), "ab")

    def _start_in(self, size: int) -> int:
        start = 0 if self.start > size else self.start  # someone has emptied the file
        return max(start, file_ranges.find_data_offset(self.path))

    def _both_ends(self, start: int, size: int) -> bytes:
        tail = max(start + WINDOW_BYTES, size - WINDOW_BYTES - 1)
        text = self._moved + self._read(start, min(size - start, WINDOW_BYTES)) + self._read(tail, max(0, size - tail))
        if len(text) <= 2 * WINDOW_BYTES:
            return text
        return text[: text.rfind(b"\n", 0, WINDOW_BYTES) + 1] + text[-WINDOW_BYTES - 1 :].partition(b"\n")[2]

    def _read_newest_lines(self, offset: int | None, size: int, rotated_size: int) -> bytes:
        """Return up to `WINDOW_BYTES` from the start of a line. Offsets before the data are in the rotated file."""
        data_offset = file_ranges.find_data_offset(self.path)
        oldest_offset = data_offset - rotated_size
        begin = max(oldest_offset if offset is None else offset, oldest_offset, size - WINDOW_BYTES)
        first = max(begin - 1, oldest_offset)  # one byte earlier, to see whether `begin` starts a line
        content = LogFile(self._rotated_path)._read(first - oldest_offset, max(0, data_offset - first))
        content += self._read(max(first, data_offset), max(0, size - max(first, data_offset)))
        return content if first == begin else content.partition(b"\n")[2]

    def _read(self, offset: int, count: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                return os.pread(file.fileno(), count, offset)
        except FileNotFoundError:
            return b""


def _without_tokens(content: bytes) -> bytes:
    return output.TOKEN.sub(lambda token: "token=" + "*" * len(token[1]), content.decode("latin-1")).encode("latin-1")
