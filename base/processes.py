"""Telling one process from any other, across restarts of dshd, and what can be read about it."""

import errno
import functools
import os
import socket
import subprocess
import sys
from collections.abc import Collection, Generator, Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": LOOPBACK, "::": "::1"}


@dataclass(frozen=True)
class Identity:
    """A pid is reused; a pid with its start time and the machine's boot is not."""

    pid: int
    started: str
    boot: str

    @classmethod
    def of(cls, pid: int) -> "Identity":
        return cls(pid, _start_mark(pid), _boot_id())

    def find(self) -> psutil.Process | None:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(self.pid)
            if Identity.of(self.pid) == self and is_alive(process):
                return process
        return None


@functools.cache
def _boot_id() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _start_mark(pid: int) -> str:
    if sys.platform == "darwin":
        # Private, but what psutil tells processes apart by. The public one moves when the clock is set.
        return str(psutil.Process(pid)._ident[1])  # pyright: ignore
    # Ticks since boot: psutil's create_time() moves whenever the wall clock is set.
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()


def arguments_of(process: psutil.Process) -> list[str]:
    with _as_denied(process):
        return process.cmdline()


def environment_of(process: psutil.Process) -> dict[str, str]:
    """On macOS it is empty for the system's own programs."""
    with _as_denied(process):
        return process.environ()


@contextmanager
def _as_denied(process: psutil.Process) -> Generator[None]:
    try:
        yield
    except (SystemError, RuntimeError, OSError) as error:  # on macOS, psutil passes these on from a failed system call
        raise psutil.AccessDenied(process.pid) from error


def command_line(pid: int) -> list[str]:
    """Its first 4 KiB. Every restart reads that of every process, and through psutil that takes ten times as long."""
    if sys.platform == "darwin":
        return arguments_of(psutil.Process(pid))
    descriptor = os.open(f"/proc/{pid}/cmdline", os.O_RDONLY)
    try:
        return os.fsdecode(os.read(descriptor, 4096)).split("\0")[:-1]
    finally:
        os.close(descriptor)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family(process: psutil.Process) -> list[psutil.Process]:
    """The process, then its descendants, parents before their children."""
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return [process]


def listening_addresses(process: psutil.Process) -> dict[int, str]:
    """Return by port an address at which `process` listens. Raises `psutil.Error` if the system denies it."""
    with _as_denied(process):
        connections = process.net_connections("tcp")
    addresses = [connection.laddr for connection in connections if connection.status == "LISTEN"]
    return {address.port: _LOOPBACK_BY_WILDCARD.get(address.ip, address.ip) for address in addresses if address}


def open_paths(process: psutil.Process) -> list[str]:
    """Its working directory, and the files that it has open."""
    with _as_denied(process):
        return [process.cwd(), *(each.path for each in process.open_files())]


def listener_among(processes: Iterable[psutil.Process], port: int) -> psutil.Process | None:
    for process in processes:
        with suppress(psutil.Error):
            if port in listening_addresses(process):
                return process
    return None


def describe(process: psutil.Process) -> str:
    """Name and pid only: a command line may hold a secret."""
    try:
        return f"{process.name()} (pid {process.pid})"
    except psutil.Error:
        return f"pid {process.pid}"


def port_is_taken(port: int, host: str = LOOPBACK) -> bool:
    # BSD lets a listener on one address in beside one on every address, whose traffic it would then take.
    hosts = (host, "") if sys.platform == "darwin" else (host,)
    return any(_try_bind(host, port) == errno.EADDRINUSE for host in hosts)


def is_local_address(host: str) -> bool:
    return _try_bind(host, 0) is None


def _try_bind(host: str, port: int) -> int | None:
    """Return the errno of binding to `host` and `port`, or None if that succeeds."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as Node does, so TIME_WAIT does not count
            probe.bind((host, port))
    except OSError as error:
        return error.errno
    return None


def describe_listener(port: int) -> str:
    # Asked process by process: the system-wide table needs root on macOS.
    listener = listener_among(psutil.process_iter(), port)
    return describe(listener) if listener else "a process of another user"


def free_port(preferred: int, reserved_ports: Collection[int] = ()) -> int:
    """Return `preferred`, or any free port if it is taken or in `reserved_ports`."""
    if preferred not in reserved_ports and not port_is_taken(preferred):
        return preferred
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
