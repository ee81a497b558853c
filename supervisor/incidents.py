"""The record of one incident, and its telling in plain words."""

from typing import Literal

from pydantic import BaseModel

from .ledger import Entry
from .site import local_time
from .writer import Change

Kind = Literal["environment", "data", "config", "unknown"]

_KINDS: dict[Kind, str] = {
    "environment": "a fault of the machine, which no change to the home can mend",
    "data": "a damaged data file",
    "config": "configuration, a plugin or the dsh version",
    "unknown": "not known",
}


class Attempt(BaseModel):
    remedy: str
    worked: bool
    result: str
    state: str
    """Stands for what was tried, so that a remedy that failed is not repeated."""
    is_on_main: bool = False


class Repair(BaseModel):
    steps: list[str]
    change: Change
    disabled_bundles: list[str] = []
    linked_code: dict[str, str] = {}
    """By the real path of a linked plugin that had been edited, the snapshot with its code as it last worked."""
    is_tentative: bool = False
    """Neither a trial nor main has proved it yet, so it is reverted if main fails."""
    previous_change: Change | None = None
    """What `undo` applies to again, once a tentative repair is reverted."""


class Incident(Entry):
    opened: float
    closed: float | None = None
    kind: Kind = "unknown"
    cause: str
    evidence: str = ""
    attempts: list[Attempt] = []
    repairs: list[Repair] = []
    outcome: str = ""

    @property
    def headline(self) -> str:
        done = "; ".join(step for repair in self.repairs for step in repair.steps)
        return f"{self.cause} -> {done or self.outcome or 'being looked into'}"

    def undo_command(self, last: Change | None) -> str | None:
        if not self.repairs:
            return None
        is_last = [repair.change for repair in self.repairs] == [last]
        edits = [repair.change for repair in self.repairs if repair.change.before != repair.change.after]
        return "dshd ctl undo" if is_last else f"dshd ctl rollback {edits[0].before}" if edits else None

    def story(self, last: Change | None) -> str:
        ended = f"to {local_time(self.closed)}" if self.closed else "and still open"
        lines = [f"Incident {self.id}, from {local_time(self.opened)} {ended}", "", f"What broke: {self.cause}"]
        lines.append(f"Kind of fault: {_KINDS[self.kind]}")
        if self.evidence:
            lines += ["", "dsh's last output:", *(f"  | {line}" for line in self.evidence.splitlines())]
        for heading, is_on_main in (("What was tried, each on a copy:", False), ("What was tried on main:", True)):
            if attempts := [attempt for attempt in self.attempts if attempt.is_on_main == is_on_main]:
                lines += ["", heading, *(f"  {attempt.remedy}: {attempt.result}" for attempt in attempts)]
        for repair in self.repairs:
            change = repair.change
            lines += ["", "What was done:", *(f"  {step}" for step in repair.steps), "What was set aside:"]
            lines += [f"  {source} is now {to}, in the home" for source, to in change.moved.items()]
            diff = f"dshd ctl diff {change.before} {change.after}"
            lines.append(f"  your files as they were are snapshot {change.before}; see `{diff}`")
            lines += [
                f"{path} is behind a link, so dshd has not changed it. Snapshot {snapshot} holds its code as it last "
                f"worked: see `dshd ctl diff {snapshot}`, or go back with `dshd ctl rollback {snapshot}`"
                for path, snapshot in repair.linked_code.items()
            ]
        lines += ["", f"Outcome: {self.outcome}"] if self.outcome else []
        return "\n".join([*lines, *self._way_back(self.undo_command(last))])

    def _way_back(self, command: str | None) -> list[str]:
        if command == "dshd ctl undo":
            return [f"To get it back: `{command}`"]
        ways = [f"To get it back: `{command}`, which also takes back every later edit"] if command else []
        if any(repair.change.moved for repair in self.repairs):
            ways.append("To get a data file back, stop main and move the file to where it was.")
        if not self.repairs and any(attempt.is_on_main for attempt in self.attempts):
            return ["Every change that was tried on main has been taken back."]
        return ways or ["No file was changed."]
