"""Why a dsh gives no answer: it is suspended, frozen or busy. Only the last is worth a long wait."""

import time
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

import psutil

from ..base import processes

# The helper threads of a deadlocked Node still tick now and then.
WORKING_CPU_SHARE = 0.03
WORKING_BYTES = 4096


class Cause(StrEnum):
    SUSPENDED = "suspended"
    FROZEN = "frozen"
    BUSY = "busy"


@dataclass(frozen=True)
class Vitals:
    suspended: bool = False
    cpu_seconds: float | None = 0.0
    """None when the system does not say."""
    io_bytes: int = 0
    waits_for_others: bool = False
    """On the disk, or on a child that it started since it last answered."""


class Silence:
    """One stretch without an answer. It holds no clock and reads no process."""

    def __init__(self, began: float) -> None:
        self.began = began
        self._progress_at = began
        self._mark: Vitals | None = None

    def observe(self, now: float, vitals: Vitals) -> Cause:
        is_first = self._mark is None  # one look cannot show that nothing moves
        if self._mark is None:
            self._mark = vitals
        elif vitals.suspended or _progressed(self._mark, vitals, now - self._progress_at):
            self._progress_at, self._mark = now, vitals
        if vitals.suspended:
            return Cause.SUSPENDED
        return Cause.BUSY if is_first or self._progress_at == now else Cause.FROZEN

    def is_over_limit(self, now: float, cause: Cause, *, frozen_after: float, busy_after: float) -> bool:
        if cause is Cause.FROZEN and now - self._progress_at >= frozen_after:
            return True
        return cause is not Cause.SUSPENDED and now - self.began >= busy_after


def _progressed(before: Vitals, now: Vitals, seconds: float) -> bool:
    if now.waits_for_others or now.cpu_seconds is None or before.cpu_seconds is None:
        return True
    used = now.cpu_seconds - before.cpu_seconds
    return used > WORKING_CPU_SHARE * max(seconds, 1.0) or now.io_bytes - before.io_bytes > WORKING_BYTES


def is_suspended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def read_vitals(server: psutil.Process, silent_for: float) -> Vitals:
    try:
        state, cpu = server.status(), server.cpu_times()
    except psutil.Error:
        return Vitals(cpu_seconds=None)
    io_bytes = 0
    with suppress(psutil.Error, AttributeError):  # macOS has no I/O counters
        counters = server.io_counters()
        io_bytes = counters.read_bytes + counters.write_bytes
    # A debugger's stop counts as waiting too: a person is at work.
    waits = state in (psutil.STATUS_DISK_SLEEP, psutil.STATUS_TRACING_STOP) or _has_new_child(server, silent_for)
    return Vitals(state == psutil.STATUS_STOPPED, cpu.user + cpu.system, io_bytes, waits)


def _has_new_child(server: psutil.Process, silent_for: float) -> bool:
    since = time.time() - silent_for - 1.0  # start times are only exact to a second
    for child in processes.family(server)[1:]:
        with suppress(psutil.Error):
            if child.create_time() >= since and processes.is_alive(child):
                return True
    return False
