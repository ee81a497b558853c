"""Freeing the start of a file that another process appends to. Unlike truncation, this cannot race with a write."""

import ctypes
import fcntl
import os
import struct
import sys

_FALLOC_FL_KEEP_SIZE, _FALLOC_FL_PUNCH_HOLE, _FALLOC_FL_COLLAPSE_RANGE = 0x01, 0x02, 0x08  # linux/falloc.h
_F_PUNCHHOLE = 99  # sys/fcntl.h of macOS


def collapse_prefix(descriptor: int, length: int) -> bool:
    """Remove the first `length` bytes, so that the rest moves to offset 0. Return False if that is not supported.

    `length` must be a multiple of the block size, and less than the file's size. ext4 and XFS support it.
    """
    return _call_fallocate(descriptor, _FALLOC_FL_COLLAPSE_RANGE, length)


def punch_prefix(descriptor: int, length: int) -> bool:
    """Turn the first `length` bytes into a hole, which takes no space. Return False if that is not supported."""
    if sys.platform != "darwin":
        return _call_fallocate(descriptor, _FALLOC_FL_PUNCH_HOLE | _FALLOC_FL_KEEP_SIZE, length)
    try:
        fcntl.fcntl(descriptor, _F_PUNCHHOLE, struct.pack("IIqq", 0, 0, 0, length))
    except OSError:
        return False
    return True


def find_data_offset(path: os.PathLike[str]) -> int:
    """Return the offset at which the hole at the start of `path` ends, or 0 if it has none."""
    try:
        with open(path, "rb") as file:
            return os.lseek(file.fileno(), 0, os.SEEK_DATA)
    except OSError:
        return 0


def _call_fallocate(descriptor: int, mode: int, length: int) -> bool:
    libc = ctypes.CDLL(None)
    fallocate = getattr(libc, "fallocate64", None) or getattr(libc, "fallocate", None)
    return fallocate is not None and fallocate(descriptor, mode, ctypes.c_int64(0), ctypes.c_int64(length)) == 0
