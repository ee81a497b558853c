"""The record of one evolve. It is saved at each phase, so it is both the journal and the history."""

from typing import Literal

from ..harness.versions import Dsh
from .ledger import Entry
from .writer import Change

Phase = Literal["gate", "drain", "apply", "confirm", "probation", "roll-back", "done"]
Outcome = Literal["applied", "refused", "rolled-back", "unfinished"]


class Evolution(Entry):
    source: str
    started: float
    phase: Phase = "gate"
    outcome: Outcome | None = None
    detail: str = ""
    problems: list[str] = []
    notes: list[str] = []
    change: Change | None = None
    dsh: Dsh | None = None
    """The dsh that it moves to, if another."""
    snapshot_before: str | None = None
    """For an upgrade that has no `change`, because it was not an evolve: the home as the older dsh left it."""
    tolerated: list[str] = []
    """Keys of the findings that main may have afterwards, because they are not this change's doing."""

    @property
    def is_needed(self) -> bool:
        """A downgrade finds the old dsh's settings through the evolve that left it."""
        return self.phase != "done" or bool(self.dsh and (self.change or self.snapshot_before))

    def __str__(self) -> str:
        lines = [f"Evolve {self.id} ({self.source}): {self.outcome or 'in phase ' + self.phase}. {self.detail}".strip()]
        lines += [f"  - {problem}" for problem in self.problems]
        return "\n".join([*lines, *self.notes])
