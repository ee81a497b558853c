"""Disks that differ from the usual one."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from .programs import lacking
from .waiting import until


@contextmanager
def small_disk(folder, megabytes=8):
    folder.mkdir(parents=True, exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if (mount := subprocess.run(command, capture_output=True, text=True)).returncode:
        lacking(f"cannot mount a small disk: {mount.stderr}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def mounted_file(path):
    """Make the file `path` a mount point, as a container's volume is. Nothing can then be renamed over it."""
    if (mount := subprocess.run(["mount", "--bind", path, path], capture_output=True, text=True)).returncode:
        lacking(f"cannot mount a file: {mount.stderr}")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def folding_disk(directory):
    """Yield the mount point of a disk that ignores letter case and Unicode normal form."""
    backing_directory, mount_point = directory / "backing", directory / "mount"
    for path in (backing_directory, mount_point):
        path.mkdir(parents=True)
    command = [sys.executable, "-P", Path(__file__).with_name("folding_disk.py"), backing_directory, mount_point]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            until(lambda: os.path.ismount(mount_point) or server.poll() is not None, every=0.02)
            if server.poll() is not None:
                lacking(f"cannot mount a FUSE file system: {server.stderr.read()[-300:]}")
            yield mount_point
        finally:
            server.terminate()  # it unmounts as it exits


def fill(disk, leaving=0):
    """Returns the file to delete for the room to come back."""
    with open(disk / "filler", "ab", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))
        filler.truncate(filler.tell() - leaving)
    return disk / "filler"
