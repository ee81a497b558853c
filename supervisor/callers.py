"""Who is calling. The kernel is asked, because dsh's sandbox lets its agent read any token and reach any socket."""

import os
import socket
import struct
import sys
from collections.abc import Collection
from enum import StrEnum

import psutil

from ..base import processes
from ..harness import census
from ..harness.command_line import parse_command_line

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS, <sys/un.h>


class Caller(StrEnum):
    OPERATOR = "operator"
    USER = "user"
    """Whoever has dsh's login, on one of dshd's routes there."""
    AGENT = "agent"
    STRANGER = "stranger"
    """Another user."""


def peer_pid(connection: socket.socket) -> int:
    if sys.platform == "darwin":
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    return struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))[0]


def classify(pid: int, supervised: Collection[int]) -> Caller:
    """A descendant of dshd or of any dsh is an agent, and so is one whose ancestry cannot be read."""
    try:
        caller = psutil.Process(pid)
        if caller.uids().effective not in (os.getuid(), 0):
            return Caller.STRANGER
        if census.marker_of(caller):  # it has left its family, but still has its environment
            return Caller.AGENT
        while pid > 1:
            if pid in supervised or _is_dsh(pid):
                return Caller.AGENT
            pid = psutil.Process(pid).ppid()
    except (psutil.Error, ValueError):
        return Caller.AGENT
    return Caller.OPERATOR


def _is_dsh(pid: int) -> bool:
    try:
        return parse_command_line(processes.command_line(pid)) is not None
    except (psutil.AccessDenied, OSError):
        return False  # another user's, such as `login` on macOS
