"""The twin's baseline: the newest state that it and main are known to have had in common.

It moves with the write that merges one side into the other, and back with whatever takes that write back. Were it left
ahead of a side, that side would seem to have deleted the other's work.
"""

import time

from ..base.durable import Record
from ..snapshots import Snapshot
from ..testbed.hometree import HomeTree
from .site import Site

FILE = "baseline.json"
MOST_KEPT = 50


class History(Record):
    moves: list[tuple[float, str]] = []
    """When, and to which snapshot."""


class Baseline:
    """Its methods block."""

    def __init__(self, twin: Site) -> None:
        self.beginnings = 0
        """How often this dshd has made the twin."""
        self._site = twin
        self._moves = (twin.load(History, FILE) or History()).moves

    @property
    def is_set(self) -> bool:
        """No longer, once someone has deleted the twin's folder."""
        return bool(self._moves) and (self._site.state / FILE).exists()

    def get(self) -> Snapshot:
        return self._site.store.shelf("baselines").get(self._moves[-1][1])

    def as_of(self, when: float) -> str | None:
        earlier = [snapshot for since, snapshot in self._moves if since <= when]
        return (earlier or [self._moves[0][1]])[-1] if self.is_set else None

    def propose(self, tree: HomeTree, reason: str) -> str:
        shelf = self._site.store.shelf("baselines")
        shelf.forget({each.id for each in shelf.snapshots()[:-MOST_KEPT]} - {name for _, name in self._moves})
        return shelf.record(tree.id, tree.scope, reason=reason).id

    def begin(self, tree: HomeTree) -> None:
        self._save([(time.time(), self.propose(tree, "init"))])
        self.beginnings += 1

    def move_to(self, snapshot: str, since: float) -> None:
        if self.is_set and snapshot != self._moves[-1][1]:
            kept = {each.id for each in self._site.store.shelf("baselines").snapshots()}
            self._save([*self._moves, (since, snapshot if snapshot in kept else self._moves[0][1])][-MOST_KEPT:])

    def _save(self, moves: list[tuple[float, str]]) -> None:
        History(moves=moves).save(self._site.state / FILE)
        self._moves = moves
