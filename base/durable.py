"""Files that are whole or absent after a crash, and versioned records kept in them."""

import errno
import fcntl
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from .errors import Damaged, DiskFull, NewerFormat

LEAST_FREE_BYTES = 1 << 20


def is_disk_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < LEAST_FREE_BYTES


@contextmanager
def naming_full_disk(action: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"cannot {action}: the disk is full. Free some space and try again") from error
        raise


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        with suppress(OSError):  # network and some external disks cannot do it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # plain fsync stops at the drive's cache there
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Write beside `path`, sync, then rename over it."""
    with naming_full_disk(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fchmod(descriptor, mode)
                sync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_folder(path.parent)


class Record(BaseModel):
    """State kept as one JSON file that carries its format version."""

    FORMAT: ClassVar[int] = 1

    def save(self, path: Path) -> None:
        replace_file(path, json.dumps({"format": self.FORMAT, **self.model_dump(mode="json")}, indent=1).encode())

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            fields: dict[str, Any] = json.loads(path.read_bytes())
            if fields["format"] > cls.FORMAT:
                raise NewerFormat(
                    f"cannot read {path}: a newer dshd wrote it (format {fields['format']}). Upgrade dshd"
                )
            return cls.model_validate(fields)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"cannot read {path}: it is damaged. Move it aside to go on without it") from error
