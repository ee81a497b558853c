"""A numbered history, one folder per entry: the evolutions and the incidents."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from ..base.durable import Record
from ..base.errors import Damaged, NotFound

MOST_ENTRIES = 1000  # of each history: a year of them, at three a day
RECORD = "record.json"


class Entry(Record):
    id: int

    @property
    def is_needed(self) -> bool:
        """Whether dshd still acts on it, however old it is."""
        return False


E = TypeVar("E", bound=Entry)


class Ledger(Generic[E]):
    def __init__(self, kind: type[E], folder: Path) -> None:
        self.saves = 0
        self.damaged: dict[int, str] = {}
        """By id, the error of each entry that `newest_first` had to skip."""
        self._kind = kind
        self._folder = folder
        self._last_id = max(self._ids(), default=0)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def folder_of(self, entry: E) -> Path:
        return self._folder / str(entry.id)

    def save(self, entry: E) -> None:
        try:
            entry.save(self.folder_of(entry) / RECORD)
        finally:
            self.saves += 1

    def get(self, wanted: int) -> E:
        if entry := self._kind.load(self._folder / str(wanted) / RECORD):
            return entry
        raise NotFound(
            f"cannot find number {wanted} among the {self._folder.name}. `dshd ctl {self._folder.name}` lists them"
        )

    def newest_first(self) -> Iterator[E]:
        entry_ids = sorted(self._ids(), reverse=True)
        self.damaged = {entry_id: error for entry_id, error in self.damaged.items() if entry_id in entry_ids}
        for entry_id in entry_ids:
            self.damaged.pop(entry_id, None)
            try:
                yield self.get(entry_id)
            except Damaged as error:
                self.damaged[entry_id] = str(error)
            except NotFound:
                continue  # its directory is created before its record

    def prune(self) -> None:
        """An entry that is needed, or holds any of the user's files, is never removed."""
        for each in sorted(self._ids())[:-MOST_ENTRIES]:
            if {file.name for file in (self._folder / str(each)).iterdir()} <= {RECORD} and not self._is_needed(each):
                shutil.rmtree(self._folder / str(each))

    def _is_needed(self, wanted: int) -> bool:
        try:
            return self.get(wanted).is_needed
        except (Damaged, NotFound):
            return False

    def _ids(self) -> list[int]:
        return [int(name) for name in os.listdir(self._folder) if name.isdecimal()] if self._folder.is_dir() else []
