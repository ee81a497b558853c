"""One dshd per home, and no offline command beside it. The kernel lets go of these when their holder dies."""

import fcntl
import os
from pathlib import Path

from ..base.errors import Refused
from ..harness.places import STATE

DAEMON = "dshd.lock"
STATE_OWNER = "state.lock"


def take(home: str, name: str, *, wait: bool = False) -> int | None:
    """The lock's descriptor, or None if another process has it."""
    state = Path(home, STATE)
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        state.chmod(0o700)
        descriptor = os.open(state / name, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise Refused(f"cannot use {state}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
