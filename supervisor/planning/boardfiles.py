"""A board's files. dshd is outside the sandbox, and the folder is an agent's to rearrange at any moment.

So every step goes from an open folder to one name in it and follows no link, and no file that exists is ever opened for
writing, because it may have another name elsewhere. Every call blocks.
"""

import errno
import os
import re
import secrets
import stat
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...base.durable import sync
from ...base.errors import Refused
from ...harness.bridge import FULL_ACCESS, WORKSPACE_WRITE, Chat
from ...plans import board, boardtext
from ...plans.boardtext import AGENTS, INJECT, STATUS, Redact
from ...plans.model import Plan

MOST_BYTES = 4 << 20
MOST_KEPT = 100

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_HEAD = re.compile(rb"ref: refs/heads/(.+)")


def real_folder(base: str, given: str | None = None) -> Path:
    """A board goes by this, so that every way to spell its folder finds it."""
    try:
        return Path(os.path.realpath(Path(base, given or "")))
    except (ValueError, OSError) as error:
        raise Refused(f"cannot use the folder {board.tidy(given or base)}: {error}") from error


def refuse_unless_writable(folder: Path, chat: Chat) -> None:
    """The board too, and not only its files: the next chat to write would carry the change into them."""
    if chat.access not in (WORKSPACE_WRITE, FULL_ACCESS):
        raise Refused("cannot change the board: this chat is read-only")
    if chat.access == WORKSPACE_WRITE and not folder.is_relative_to(real_folder(chat.workspace)):
        raise Refused(f"cannot change the board of {folder}: this chat may write only in {chat.workspace}")
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise Refused(f"cannot change the board of {folder}: that is not a folder that can be written to")


def branch_of(folder: Path) -> str | None:
    """Git is not run, because a repository's own configuration can make it run anything."""
    with suppress(OSError, ValueError):
        if git := next((each / ".git" for each in (folder, *folder.parents) if (each / ".git").exists()), None):
            if git.is_file():  # a worktree or a submodule
                git = git.parent / os.fsdecode(_read_path(git).removeprefix(b"gitdir:").strip())
            if head := _HEAD.match(_read_path(git / "HEAD")):
                return head[1].decode(errors="replace")
    return None


def publish(plan: Plan, redact: Redact, *, introduce: bool = False) -> list[str]:
    """Returns what the writer should know. The board is stored by now, so a file that cannot be written is no error."""
    folder, remarks = Path(plan.charter.workspace), list[str]()
    steps: dict[str, Callable[[], None]] = {
        STATUS: lambda: _write_status(folder, boardtext.status_page(plan, redact), remarks),
        INJECT: lambda: _write_inject(folder / INJECT, boardtext.inject_line(plan, redact)),
    }
    for name, step in (steps | ({AGENTS: lambda: _add_section(folder)} if introduce else {})).items():
        try:
            step()
        except OSError as error:
            is_link = error.errno in (errno.ELOOP, errno.ENOTDIR)
            why = "a link or a file is in the way" if is_link else error.strerror or error
            remarks.append(f"{name} was not written: {why}.")
    return remarks


def _write_status(folder: Path, page: bytes, remarks: list[str]) -> None:
    with _opened(folder) as place:
        old = _read(place, STATUS)
        if old and not boardtext.is_generated(old):
            remarks.append(f"{STATUS} had text that dshd did not write. It is now {_move_aside(place)}.")
            old = None
        _replace(place, STATUS, old, page)


def _write_inject(path: Path, line: bytes) -> None:
    with _opened(path.parent.parent) as place, suppress(FileExistsError):
        os.mkdir(path.parent.name, dir_fd=place)
    with _opened(path.parent) as place:
        _replace(place, path.name, _read(place, path.name), line)


def _add_section(folder: Path) -> None:
    path = Path(os.path.realpath(folder / AGENTS))  # it is often a link to another tool's file beside it
    if folder not in path.parents:
        raise OSError("it is a link that leaves the folder")
    with _opened(path.parent) as place:
        old = _read(place, path.name)
        new = boardtext.with_section(old or b"")
        if old is not None and new != old:
            found = os.lstat(path.name, dir_fd=place)
            if found.st_nlink > 1 or not found.st_mode & stat.S_IWUSR:
                raise OSError("it is a hard link" if found.st_nlink > 1 else "it is read-only")
        _replace(place, path.name, old, new)


@contextmanager
def _opened(folder: Path) -> Generator[int]:
    """`folder` had no link in it when it was checked. If it has one now, this fails."""
    place = os.open("/", _FOLDER)
    try:
        for name in folder.parts[1:]:
            outer, place = place, os.open(name, _FOLDER, dir_fd=place)
            os.close(outer)
        yield place
    finally:
        os.close(place)


def _read(place: int | None, name: str) -> bytes | None:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=place)
    except FileNotFoundError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a plain file")
        with open(descriptor, "rb", closefd=False) as file:
            content = file.read(MOST_BYTES + 1)
    finally:
        os.close(descriptor)
    if len(content) > MOST_BYTES:
        raise OSError(f"it is larger than {MOST_BYTES >> 20} MiB")
    return content


def _read_path(path: Path) -> bytes:
    return _read(None, str(path)) or b""


def _replace(place: int, name: str, old: bytes | None, new: bytes) -> None:
    if new == old:
        return
    draft = f".{name}.{secrets.token_hex(4)}"
    descriptor = os.open(draft, _NEW, 0o666, dir_fd=place)
    try:
        with open(descriptor, "wb") as file:
            if old is not None:
                os.fchmod(descriptor, os.lstat(name, dir_fd=place).st_mode & 0o777)
            file.write(new)
            file.flush()
            sync(descriptor)
        if _read(place, name) != old:  # the sync takes long enough for someone to save
            raise OSError("it was edited meanwhile")
        os.rename(draft, name, src_dir_fd=place, dst_dir_fd=place)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=place)


def _move_aside(place: int) -> str:
    for name in (f"STATUS.kept-{number}.md" for number in range(1, MOST_KEPT + 1)):
        with suppress(FileExistsError):
            os.close(os.open(name, _NEW, 0o600, dir_fd=place))  # a rename alone would replace an earlier one
            os.rename(STATUS, name, src_dir_fd=place, dst_dir_fd=place)
            return name
    raise OSError(f"it has been edited, and {MOST_KEPT} earlier versions are kept already")
