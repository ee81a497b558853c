"""A FUSE file system that treats names alike whatever their letter case or Unicode normal form, as APFS does.

Run as a script with the backing directory and the mount point. Names keep the spelling that they were created with.
"""

import os
import sys
import unicodedata

import mfusepy

_STAT_FIELDS = ("st_mode", "st_size", "st_nlink", "st_uid", "st_gid", "st_atime", "st_mtime", "st_ctime", "st_ino")


def fold_name(name):
    return unicodedata.normalize("NFD", name).casefold()


class FoldingFileSystem(mfusepy.Operations):
    use_ns = True

    def __init__(self, backing_directory):
        self._backing_directory = backing_directory

    def _resolve_path(self, path):
        resolved = self._backing_directory
        for name in filter(None, path.split("/")):
            names = os.listdir(resolved) if os.path.isdir(resolved) else []
            resolved = os.path.join(
                resolved, {fold_name(stored): stored for stored in names}.get(fold_name(name), name)
            )
        return resolved

    def getattr(self, path, fh=None):
        status = os.lstat(self._resolve_path(path))
        return {field: getattr(status, f"{field}_ns", getattr(status, field)) for field in _STAT_FIELDS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self._resolve_path(path))]

    def create(self, path, mode, flags):
        return os.open(self._resolve_path(path), flags | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(self._resolve_path(path), flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)

    def truncate(self, path, length, fh=None):
        os.truncate(self._resolve_path(path), length)

    def chmod(self, path, mode):
        os.chmod(self._resolve_path(path), mode)

    def mkdir(self, path, mode):
        os.mkdir(self._resolve_path(path), mode)

    def rmdir(self, path):
        os.rmdir(self._resolve_path(path))

    def unlink(self, path):
        os.unlink(self._resolve_path(path))

    def rename(self, old, new):
        os.rename(self._resolve_path(old), self._resolve_path(new))


if __name__ == "__main__":
    no_caching = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    mfusepy.FUSE(FoldingFileSystem(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True, **no_caching)
