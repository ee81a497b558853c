"""Tell systemd how dshd is doing, by the protocol of sd_notify(3)."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress

# These describe dshd's own place under the manager. A child that inherited them would take itself for the service.
MANAGER_VARIABLES: tuple[str, ...] = (
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "MANAGERPID",
    "SYSTEMD_EXEC_PID",
    "XPC_SERVICE_NAME",
)

MOST_STATUS_CHARACTERS = 1000  # systemd drops a message of more than 4096 bytes


class Notifier:
    """Does nothing outside systemd. Never raises or blocks: a message that cannot be sent at once is dropped."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        address = environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self.watchdog_interval: float | None = _seconds_between_feeds(environ) if address else None

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        one_line = " ".join(text.replace("\0", " ").split())  # a second line would be read as a command
        self._send(f"STATUS={one_line[:MOST_STATUS_CHARACTERS]}")

    def feed(self) -> None:
        if self.watchdog_interval is not None:
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if not self._address:
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(message.encode(errors="replace"), self._address)


def _seconds_between_feeds(environ: Mapping[str, str]) -> float | None:
    try:
        limit_seconds = int(environ.get("WATCHDOG_USEC", 0)) / 1_000_000
        watched_pid = int(environ.get("WATCHDOG_PID", os.getpid()))
    except (ValueError, OverflowError):
        return None
    return limit_seconds / 2 if limit_seconds > 0 and watched_pid == os.getpid() else None
