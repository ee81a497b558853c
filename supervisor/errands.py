"""Errands: operations whose caller does not stay for the end, because they await approval or restart a dsh."""

import time
import uuid
from typing import Any, Literal

from pydantic import Field

from ..base.errors import Refused
from ..base.threads import in_thread
from ..harness.bridge import Chat
from ..testbed.hometree import HomeTree
from .callers import Caller
from .ledger import Entry, Ledger
from .pulse import Pulse
from .site import Side, Site

MOST_WAITING = 20

State = Literal["waiting", "running", "done", "rejected"]
Proposal = tuple[HomeTree, HomeTree]
"""A change, as the state before it and the state after."""


class Errand(Entry):
    created: float = Field(default_factory=time.time)
    state: State
    who: str
    what: str
    details: str = ""
    """What a person needs to see before approving it."""
    outcome: str = ""
    succeeded: bool = False
    side: Side
    caller: Caller
    chat: Chat | None
    operation: str
    arguments: dict[str, Any]
    folder: str
    proposal: list[str] = []
    """Snapshots of the bytes as they were when it was asked for."""
    owed: str | None = Field(default_factory=lambda: f"dshd-errand-{uuid.uuid4()}")
    """The id under which its chat is to be told the outcome, until it has been."""

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "rejected")

    @property
    def is_settled(self) -> bool:
        return self.is_over and not (self.owed and self.chat)

    @property
    def is_needed(self) -> bool:
        return not self.is_over


class Errands:
    def __init__(self, site: Site, pulse: Pulse) -> None:
        self.history = Ledger(Errand, site.state / "approvals")
        self.unsettled: dict[int, Errand] = {}
        self.cut_short: set[int] = set()
        self._site = site
        self._pulse = pulse

    @property
    def waiting(self) -> list[Errand]:
        return [each for each in self.unsettled.values() if each.state == "waiting"]

    def take_up(self) -> None:
        """What the last dshd left. Blocks."""
        found = [each for each in self.history.newest_first() if not each.is_settled]
        self.unsettled = {each.id: each for each in reversed(found)}
        self.cut_short = {each.id for each in self.unsettled.values() if each.state == "running"}

    def get(self, wanted: int) -> Errand:
        return self.unsettled.get(wanted) or self.history.get(wanted)

    def refuse_if_full(self) -> None:
        if len(self.waiting) >= MOST_WAITING:
            raise Refused(f"cannot ask for approval: {MOST_WAITING} requests are waiting. See `dshd ctl approvals`")

    async def add(self, errand: Errand, proposal: Proposal | None) -> None:
        def write() -> None:
            shelf = self._site.store.shelf("proposals")
            errand.proposal = [shelf.record(tree.id, tree.scope, reason="proposed").id for tree in proposal or ()]
            self.history.save(errand)
            self.history.prune()

        await in_thread(write)
        self.unsettled[errand.id] = errand

    def proposal_of(self, errand: Errand) -> Proposal | None:
        shelf = self._site.store.shelf("proposals")
        trees = [self._site.tree(shelf.get(name).tree) for name in errand.proposal]
        return (trees[0], trees[1]) if trees else None

    async def save(self, errand: Errand) -> None:
        """Its new state holds even if it cannot be written."""
        spent = errand.proposal if errand.is_over else []
        errand.proposal = [] if spent else errand.proposal
        errand.arguments = {} if errand.is_over else errand.arguments
        if errand.is_settled:
            self.unsettled.pop(errand.id, None)
        self._pulse.beat()
        await in_thread(self.history.save, errand)
        if spent:
            await in_thread(self._site.store.forget, spent)
