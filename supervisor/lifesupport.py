"""The decisions of life support. No clock, process or file is read here."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from ..base.errors import Refused
from ..harness.findings import Finding, fatal, summarise
from ..probes.fitness import Fitness

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
ENDINGS_BEFORE_RECOVERY = 3
SLEEP_GAP_SECONDS = 5.0
MOST_PATIENCE = 16  # times `busy_after`: half an hour by default

State = Literal["starting", "healthy", "degraded", "recovering", "down", "stopped"]
STATES: tuple[State, ...] = get_args(State)
WORKING: tuple[State, ...] = ("healthy", "degraded")

Reason = Literal["exit", "killed", "memory", "frozen", "stalled"]


@dataclass(frozen=True)
class Ending:
    """A run of main that ended without being asked to."""

    reason: Reason
    finding: Finding
    worked_for: float | None
    """From ready to its last answer. None if it never got ready."""
    waited: float = 0.0
    """How long it was silent, or booting, before dshd ended it."""
    output: str = ""


@dataclass(frozen=True)
class Fault:
    """Restarting alone is not bringing main back."""

    findings: tuple[Finding, ...]
    output: str = ""
    shows_after: float = 0.0
    """How long main works before it shows."""
    waited: float = 0.0
    while_running: bool = False
    is_environment: bool = False

    @classmethod
    def of_environment(cls, detail: str) -> "Fault":
        return cls((Finding("config", "environment", detail, fatal=True),), is_environment=True)

    def __str__(self) -> str:
        return summarise(self.findings)

    def is_outlived(self, uptime: float) -> bool:
        return uptime >= 2 * self.shows_after


class StartRefusedError(Refused):
    """dsh must not start on the home. `fault` is for recovery, unless it is one of the environment."""

    def __init__(self, fault: Fault, context: str | None = None) -> None:
        super().__init__(f"{context}: {fault}" if context else str(fault))
        self.fault = fault


@dataclass
class CrashRecord:
    """The endings since main was last stable."""

    count: int = 0
    recent: list[Ending] = field(default_factory=list[Ending])

    def add(self, ending: Ending) -> None:
        self.count += 1
        self.recent = [*self.recent, ending][-ENDINGS_BEFORE_RECOVERY:]

    @property
    def backoff(self) -> float:
        if self.count <= 1:
            return 0.0
        return min(FIRST_BACKOFF_SECONDS * 2 ** min(self.count - 2, 16), LONGEST_BACKOFF_SECONDS)

    def patience(self, busy_after: float) -> float:
        """A restart that meets the same stall gets twice as long: the work may simply take that long."""
        last = self.recent[-1] if self.recent else None
        doubled = 2 * last.waited if last and last.reason == "stalled" else 0.0
        return min(max(busy_after, doubled), MOST_PATIENCE * busy_after)

    @property
    def fault(self) -> Fault | None:
        if not self.recent:
            return None
        last = self.recent[-1]
        boot_failed = last.worked_for is None and last.reason != "killed"  # a kill says nothing about the boot
        if not boot_failed and self.count < ENDINGS_BEFORE_RECOVERY:
            return None
        alike = [last] if boot_failed else [each for each in self.recent if each.reason == last.reason]
        shows_after = max(each.worked_for or 0.0 for each in alike)
        return Fault((last.finding,), last.output, shows_after, min(each.waited for each in alike))


@dataclass(frozen=True)
class Facts:
    wanted: bool
    alive: bool
    fitness: Fitness | None = None
    """None until this run of main is ready and has been examined."""
    silent: bool = False
    has_fault: bool = False
    recovery_at_work: bool = False
    safe_mode: bool = False


def state_of(facts: Facts) -> State:
    if not facts.wanted and not facts.alive:
        return "stopped"
    fitness = facts.fitness if facts.alive else None
    if facts.has_fault and (facts.recovery_at_work or fitness is None or fatal(fitness.findings)):
        return "recovering" if facts.recovery_at_work else "down"
    if fitness is None:
        return "starting"
    if facts.silent or fatal(fitness.findings):
        return "down"
    return "degraded" if fitness.findings or facts.safe_mode or facts.has_fault else "healthy"


def machine_slept(expected: float, monotonic_gap: float, wall_gap: float) -> bool:
    """The monotonic clock stands still during a suspend, and jumps when a virtual machine was paused."""
    return max(monotonic_gap, wall_gap) > expected + SLEEP_GAP_SECONDS
