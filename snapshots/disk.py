"""Reading and making single paths, without following links."""

import errno
import hashlib
import io
import os
import shutil
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ..base.durable import naming_full_disk, sync
from ..base.errors import DshdError
from .model import LINK_MODE, Entry
from .paths import shown

CHUNK_BYTES = 1 << 20  # the most of one file that is in memory at a time
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)  # removed, or replaced by something of another kind
SPECIAL = Entry("file", 0, "a socket, pipe or device", 0)  # equal to nothing in a tree


@contextmanager
def explaining(action: str) -> Generator[None]:
    try:
        with naming_full_disk(shown(action)):
            yield
    except OSError as error:
        culprit = error.filename2 or error.filename
        where = f"{shown(culprit)}: " if culprit else ""
        raise DshdError(f"cannot {shown(action)}: {where}{error.strerror}") from error


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def folder_mode(path: str) -> int | None:
    """None unless a real folder is there."""
    status = status_of(path)
    return stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else None


def _open_unless_gone(path: str, flags: int) -> int | None:
    try:
        return os.open(path, flags | os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in GONE:
            return None
        raise


def scan(folder: str) -> dict[str, os.stat_result] | None:
    """The status of each child, or None if the folder is gone."""
    descriptor = _open_unless_gone(folder, os.O_DIRECTORY)
    if descriptor is None:
        return None
    children: dict[str, os.stat_result] = {}
    try:
        for name in os.listdir(descriptor):
            try:
                children[name] = os.lstat(name, dir_fd=descriptor)  # spares the kernel the whole path each time
            except FileNotFoundError:
                continue
    except OSError as error:
        raise OSError(error.errno, error.strerror, folder) from error
    finally:
        os.close(descriptor)
    return children


def _open_regular(path: str) -> int | None:
    descriptor = _open_unless_gone(path, 0)
    if descriptor is None or stat.S_ISREG(os.fstat(descriptor).st_mode):
        return descriptor
    os.close(descriptor)
    return None


def open_file(path: str) -> BinaryIO | None:
    """None if no regular file is there any more."""
    descriptor = _open_regular(path)
    return None if descriptor is None else io.FileIO(descriptor)


def read_small(path: str, size: int) -> bytes | None:
    """In one read, and without a file object, which costs as much. None unless it is a small file of that size."""
    if size >= CHUNK_BYTES or (descriptor := _open_regular(path)) is None:
        return None
    try:
        content = os.read(descriptor, size + 1)
    finally:
        os.close(descriptor)
    return content if len(content) == size else None


def read_link(path: str) -> bytes | None:
    try:
        return os.readlink(os.fsencode(path))
    except OSError as error:
        if error.errno in (*GONE, errno.EINVAL):
            return None
        raise


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    step = min(os.fstat(file.fileno()).st_size + 1, CHUNK_BYTES)  # a large buffer costs more than a small file's read
    while chunk := file.read(step):
        yield chunk


def digest_of(chunks: Iterable[bytes]) -> tuple[str, int]:
    """The digest and the size."""
    hasher, size = hashlib.sha256(), 0
    for chunk in chunks:
        hasher.update(chunk)
        size += len(chunk)
    return hasher.hexdigest(), size


def observe(path: str) -> Entry | None:
    """What is at `path` now. A folder's children are not looked at."""
    status = status_of(path)
    if status is None:
        return None
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISDIR(status.st_mode):
        return Entry("dir", mode, "", 0)
    if stat.S_ISLNK(status.st_mode) and (target := read_link(path)):
        return Entry("link", LINK_MODE, *digest_of([target]))
    if stat.S_ISREG(status.st_mode) and (file := open_file(path)):
        with file:
            return Entry("file", mode, *digest_of(chunks_of(file)))
    return SPECIAL


def unlocked(mode: int) -> int:
    """The mode that a folder has while its owner works in it."""
    return stat.S_IMODE(mode) | stat.S_IRWXU


def create(path: str, entry: Entry, content: Iterable[bytes], *, durable: bool = False) -> None:
    """Make a new file, link or unlocked folder. Never opens one that exists."""
    if entry.kind == "dir":
        os.mkdir(path, 0o700)
        os.chmod(path, unlocked(entry.mode))
    elif entry.kind == "link":
        os.symlink(os.fsdecode(b"".join(content)), path)
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(content)
            file.flush()
            os.fchmod(file.fileno(), entry.mode)
            if durable:
                sync(file.fileno())


def remove(path: str) -> None:
    """Remove whatever is there, read-only folders too."""
    if folder_mode(path) is not None:
        _unlock_all(path)
        shutil.rmtree(path)
    elif status_of(path):
        os.unlink(path)


def _unlock_all(folder: str) -> None:
    os.chmod(folder, stat.S_IRWXU)
    for child in list(os.scandir(folder)):
        if child.is_dir(follow_symlinks=False):
            _unlock_all(child.path)
