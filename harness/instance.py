"""One running dsh, whether dshd started it or found it."""

import asyncio
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from ..base import processes
from ..base.errors import DshdError
from ..base.races import first_of
from . import output
from .api.client import DshClient
from .api.gateway import Gateway
from .findings import Finding
from .launch import Launch
from .logfile import LogFile

STOP_GRACE_SECONDS = 10.0
UNREAPED_SECONDS = 1.0
LAST_THREAD_SECONDS = 5.0
LAST_WORDS_SECONDS = 0.2
LOG_POLL_SECONDS = 0.01  # only until the boot ends


def start(launch: Launch, log: LogFile) -> "subprocess.Popen[bytes]":
    try:
        with open(log.open_for_new_run(), "wb") as output:
            return launch.start(output.fileno())
    except OSError as error:
        raise DshdError(f"cannot start dsh: {error.filename}: {error.strerror}") from error


class Instance:
    def __init__(
        self, process: psutil.Process, origin: str, log: LogFile | None, wait: Callable[[], int | None] | None = None
    ) -> None:
        self.process = process
        self.log = log
        """None for a dsh that was started by hand."""
        self.gateway = Gateway(origin)
        self.client = DshClient(self.gateway)
        self.started = time.monotonic()
        self.announced = asyncio.Event()
        """Set once dsh has told its address. TCP and HTTP come up earlier, also in a boot that then fails."""
        self.exited = asyncio.Event()
        self.exit_code: int | None = None
        self.was_preloaded = False
        self._has_given_up = False
        self._log_reader = asyncio.create_task(self._read_announcement(log)) if log else None
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._await_exit, args=(loop, wait or self._await_end), daemon=True).start()

    @classmethod
    def spawn(cls, launch: Launch, log: LogFile) -> "Instance":
        launch.write_overlay()
        return cls.from_child(start(launch, log), launch, log)

    @classmethod
    def from_child(cls, child: "subprocess.Popen[bytes]", launch: Launch, log: LogFile) -> "Instance":
        """Return the instance that `child` runs. Its pid is dsh's own, also under a confinement that forks."""
        confinement = launch.confinement
        process = confinement.find_command_process(child.pid)
        return cls(process, launch.origin, log, lambda: confinement.translate_exit_code(child.wait()))

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def port(self) -> int:
        return self.gateway.port

    @property
    def was_killed(self) -> bool:
        """From outside. An adopted dsh is not dshd's child, so its status is not known."""
        return self.exit_code in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGKILL)

    @property
    def log_start(self) -> int:
        return self.log.start if self.log else 0

    @property
    def output(self) -> str:
        return self.log.read() if self.log else ""

    def server(self) -> psutil.Process | None:
        """The process that listens. Behind a launcher such as npx it is a descendant."""
        own = processes.listener_among([self.process], self.port)
        return own or processes.listener_among(processes.family(self.process), self.port)

    def is_served_by(self, pid: int, url: str) -> bool:
        listener = processes.listener_among(processes.family(self.process), urlsplit(url).port or 0)
        return listener is not None and listener.pid == pid

    def announce(self, login_url: str, advertised_url: str | None = None) -> None:
        self.gateway.set_login_url(login_url)
        self.gateway.advertised_url = advertised_url or self.gateway.advertised_url
        self.announced.set()
        if self.log:
            self.log.blank_tokens()

    def explain_exit(self) -> Finding:
        seconds = time.monotonic() - self.started
        return output.explain_exit(self.exit_code, self.output, was_ready=self.announced.is_set(), seconds=seconds)

    async def wait(self, seconds: float, *, or_for: asyncio.Event | None = None) -> None:
        """Until dsh exits, the event is set, or the time is up."""
        await first_of(*(event.wait() for event in (self.exited, or_for) if event), seconds=seconds)

    def resume(self) -> None:
        self._signal(self._group(), signal.SIGCONT)

    async def stop(self, grace: float = STOP_GRACE_SECONDS) -> None:
        group = self._group()
        if grace:
            self._signal(group, signal.SIGTERM)
            self._signal(group, signal.SIGCONT)
            await first_of(self._until_gone(group), seconds=grace)
        self._signal(group, signal.SIGKILL)
        await self._until_gone(group)

    async def close(self) -> None:
        if self._log_reader:
            self._log_reader.cancel()
        if self.log:
            self.log.blank_tokens()
        await self.gateway.close()

    def _group(self) -> list[psutil.Process]:
        """dsh and any launcher around it. The agent's commands have groups of their own, and dsh ends those itself."""
        members = [self.process]
        with suppress(OSError):
            group = os.getpgid(self.pid)
            for child in processes.family(self.process)[1:]:
                with suppress(OSError):
                    members += [child] if os.getpgid(child.pid) == group else []
        return members

    @staticmethod
    def _signal(group: list[psutil.Process], number: signal.Signals) -> None:
        for member in group:
            with suppress(psutil.NoSuchProcess):  # psutil also raises this for a pid that was reused
                member.send_signal(number)

    async def _until_gone(self, group: list[psutil.Process]) -> None:
        while any(map(processes.is_alive, group)):
            await (asyncio.sleep(LOG_POLL_SECONDS) if self.exited.is_set() else self.wait(0.1))
        await self.wait(0.5)  # a zombie's leader thread goes before the others have let go of the port
        self.exited.set()

    def _await_end(self) -> None:
        """Of a dsh that is not dshd's child. psutil would go on waiting until its parent has reaped it."""
        while processes.is_alive(self.process):
            with suppress(psutil.TimeoutExpired):
                self.process.wait(UNREAPED_SECONDS)
        # It shows as a zombie once its first thread has gone, while the others still hold the port.
        deadline = time.monotonic() + LAST_THREAD_SECONDS
        with suppress(psutil.Error):
            while self.process.is_running() and self.process.num_threads() > 1 and time.monotonic() < deadline:
                time.sleep(0.002)

    def _await_exit(self, loop: asyncio.AbstractEventLoop, wait: Callable[[], int | None]) -> None:
        code = wait()
        self.exit_code = None if code is None or self._has_given_up else int(code)
        with suppress(RuntimeError):  # dshd is on its way out
            loop.call_soon_threadsafe(self.exited.set)

    async def _read_announcement(self, log: LogFile) -> None:
        read_up_to = -1
        while not self.exited.is_set():
            if (size := log.size()) != read_up_to:
                read_up_to = size
                if url := output.announced_url(printed := log.read()):
                    return self._take_printed(url)
                if output.has_given_up(printed) and not self.announced.is_set():
                    return await self._cut_short()
            # The bridge may announce first, or alone when the line is switched off. A late line is still blanked.
            await asyncio.sleep(1.0 if self.announced.is_set() else LOG_POLL_SECONDS)
        return None

    async def _cut_short(self) -> None:
        """After a fatal error, dsh waits seconds for a boot that will never end. It has no chat to save yet."""
        await self.wait(LAST_WORDS_SECONDS)
        self._has_given_up = True
        self._signal(self._group(), signal.SIGKILL)

    def _take_printed(self, url: str) -> None:
        """Take the login from the link that dsh printed, which is on its own address or on its public URL."""
        printed = urlsplit(url)
        if self.announced.is_set() or "*" in printed.query:  # blanked by an earlier dshd: the bridge brings a login
            self.announced.set()
            if self.log:
                self.log.blank_tokens()
        elif printed.path in ("", "/") and self._listens_at(printed.hostname, printed.port):
            self.announce(url)
        else:
            self.announce(f"{self.gateway.origin}?{printed.query}", printed._replace(query="").geturl())

    def _listens_at(self, host: str | None, port: int | None) -> bool:
        if (host, port) == (self.gateway.origin.host, self.port):
            return True
        for process in processes.family(self.process):  # a patch can move the server
            with suppress(psutil.Error):
                if port and processes.listening_addresses(process).get(port) == host:
                    return True
        return False
