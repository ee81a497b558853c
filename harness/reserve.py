"""The next dsh, started ahead and held once it has imported its own code, which is over half of a boot.

A held one has no port, has written nothing and has loaded no plugin of the user's. It exits when dshd does.
"""

import asyncio
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace

import psutil

from ..base.children import kill_group
from ..base.errors import DshdError
from . import census, instance
from .home import ENV
from .instance import Instance
from .launch import Launch
from .logfile import LogFile

LOAD_SECONDS = 30


def _premises(launch: Launch) -> object:
    """All that a dsh has taken in by the time that it is held. If any of it differs later, it is of no use."""
    files: list[bytes | None] = []
    for path in (launch.home.path / ENV, launch.workdir / ENV):
        try:
            files.append(path.read_bytes() if path.is_file() else None)
        except OSError:
            files.append(b"\0")
    return launch.arguments, launch.environment, os.path.realpath(launch.workdir), files


class _Held:
    def __init__(self, launch: Launch, log: LogFile) -> None:
        self.premises = _premises(launch)
        self.seconds = 0.0
        self.line, theirs = socket.socketpair()
        with theirs:
            self.child = instance.start(replace(launch, held_on=theirs.fileno()), log)
        census.HELD.add(self.child.pid)
        self.line.setblocking(False)
        self.loaded = asyncio.create_task(self._load(launch))

    async def _load(self, launch: Launch) -> bool:
        began = time.monotonic()
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(LOAD_SECONDS):
                word = await asyncio.get_running_loop().sock_recv(self.line, 1)
            self.seconds = time.monotonic() - began
            return bool(word) and _premises(launch) == self.premises
        return False

    def end(self) -> None:
        def reap() -> None:
            self.child.wait()
            census.HELD.discard(self.child.pid)

        self.loaded.cancel()
        self.loaded.add_done_callback(lambda _: self.line.close())
        if self.child.poll() is None:
            kill_group(self.child.pid)
        threading.Thread(target=reap, daemon=True).start()


class Reserve:
    def __init__(self, log: LogFile) -> None:
        self._log = log
        self._held: _Held | None = None
        self._failed_on: object = None
        """Not tried again before the next boot."""

    @property
    def pid(self) -> int | None:
        return self._held.child.pid if self._held and self._held.child.poll() is None else None

    def load(self, launch: Launch) -> None:
        """Returns at once. Nothing comes of it if anything goes wrong."""
        if self._held and not self._fits(launch):
            self.discard()
        if launch.head_start and not self._held and _premises(launch) != self._failed_on:
            with suppress(DshdError, OSError):
                self._held = held = _Held(launch, LogFile(self._log.path))
                held.loaded.add_done_callback(lambda _: self._note(held))

    async def is_loaded(self) -> bool:
        """It only waits if one is still loading."""
        if (held := self._held) and not held.loaded.done():
            await asyncio.wait([held.loaded])
        return bool(held and held is self._held and held.loaded.result())

    async def release(self, launch: Launch) -> Instance | None:
        """None on any doubt, and then nothing has been started."""
        held, self._failed_on = self._held, None
        if held and self._fits(launch) and await self.is_loaded() and self._fits(launch):
            launch.write_overlay()
            log = LogFile(self._log.path, self._log.size())
            with suppress(OSError, psutil.Error):
                held.line.send(b"g")
                held.line.close()
                self._held = None
                census.HELD.discard(held.child.pid)
                released = Instance.from_child(held.child, launch, log)
                released.was_preloaded = True
                released.started -= held.seconds  # how long a boot takes is what plain ones are judged by
                return released
        self.discard()
        return None

    def discard(self) -> None:
        if held := self._held:
            self._held = None
            held.end()

    def _note(self, held: _Held) -> None:
        if held is self._held and not held.loaded.cancelled() and not held.loaded.result():
            self._failed_on = held.premises
            self.discard()

    def _fits(self, launch: Launch) -> bool:
        return bool(self._held and self.pid and self._held.premises == _premises(launch))
