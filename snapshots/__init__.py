"""Folders as immutable, content-addressed trees: capture, edit, diff and write them back."""

from .changeset import lay_over
from .model import Capture, Change, Entry, Snapshot, Stats, TreeId
from .scope import Scope
from .store import Store

__all__ = ["Capture", "Change", "Entry", "Scope", "Snapshot", "Stats", "Store", "TreeId", "lay_over"]
