"""Commands that dshd runs in a session of their own: reading the end of their output, and ending them."""

import asyncio
import os
import signal
from contextlib import suppress


class Tails(asyncio.SubprocessProtocol):
    """`Process.wait` would also wait for whatever the command has left running with its pipes."""

    def __init__(self, most_bytes: int) -> None:
        self.exited, self.closed = asyncio.Event(), asyncio.Event()
        self.of = {1: b"", 2: b""}
        """The end of each stream, by its descriptor."""
        self._most_bytes = most_bytes

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self.of[fd] = (self.of[fd] + os.fsencode(data))[-self._most_bytes :]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # the latter on macOS, when only zombies are left
        os.killpg(leader, signal.SIGKILL)
