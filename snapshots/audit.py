"""Following trees down to their content: what is still needed, and what of that is damaged."""

from collections.abc import Callable, Iterable

from ..base.errors import Damaged
from . import paths
from .model import TreeId
from .trees import Trees


class Audit:
    """Visits each listing and each content once, however many trees share it."""

    def __init__(self, trees: Trees, is_sound: Callable[[str], bool]) -> None:
        self._trees = trees
        self._is_sound = is_sound
        self._faults: dict[TreeId, list[str]] = {}
        self.reached: set[str] = set()
        self.damaged: set[str] = set()

    def visit(self, trees: Iterable[TreeId]) -> None:
        for tree in trees:
            self.faults(tree)

    def faults(self, tree: TreeId) -> list[str]:
        """The paths that cannot be read back; "" is the tree's own listing."""
        if tree not in self._faults:
            self._faults[tree] = self._find_faults(tree)
        return self._faults[tree]

    def _find_faults(self, tree: TreeId) -> list[str]:
        self.reached.add(tree)
        try:
            listing = self._trees.load(tree)
        except Damaged:
            self.damaged.add(tree)
            return [""]
        faults: list[str] = []
        for name, entry in listing.items():
            if entry.kind == "dir":
                faults += [f"{name}/{path}" for path in self.faults(entry.digest)]
                continue
            if entry.digest not in self.reached and not self._is_sound(entry.digest):
                self.damaged.add(entry.digest)
            self.reached.add(entry.digest)
            if entry.digest in self.damaged:
                faults.append(name)
        return faults


def describe(path: str, snapshot_ids: list[str]) -> str:
    subject = paths.shown(path) or "the top folder"
    noun = "snapshot" if len(snapshot_ids) == 1 else "snapshots"
    return f"{subject} is damaged or missing in {noun} {', '.join(snapshot_ids)}"
