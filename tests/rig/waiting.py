"""Waiting on conditions, and ports that nothing else is using."""

import fcntl
import os
import random
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil


def until(holds, seconds=90, every=0.1):
    """The first true value of `holds()`."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(every)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@contextmanager
def reserved_ports():
    """The first of eight in a row, below the ephemeral range. A lock keeps parallel tests apart."""
    folder = Path(tempfile.gettempdir(), f"dshd-test-ports-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    for first in random.sample(range(20_000, 28_000, 8), 1000):
        with (folder / str(first)).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if all(map(is_free, range(first, first + 8))):
                yield first
                return
    raise AssertionError("no free ports")


def tells_of_threads():
    """Whether this kernel gives the early sign of an exit."""
    try:
        os.close(os.pidfd_open(os.getpid(), os.O_EXCL))
    except (AttributeError, OSError):
        return False
    return True
