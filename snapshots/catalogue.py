"""The list of snapshots: names and notes for trees that are worth keeping."""

import json
import secrets

from ..base.errors import Damaged, NotFound
from .database import Database
from .model import Snapshot
from .paths import shown, some
from .scope import Scope


class Catalogue:
    """One shelf of it."""

    def __init__(self, database: Database, shelf: str = "") -> None:
        self._database = database
        self._shelf = shelf

    def new_id(self) -> str:
        taken = {id for (id,) in self._database.run("SELECT id FROM snapshots")}
        while (candidate := secrets.token_hex(4)) in taken:
            pass
        return candidate

    def add(self, snapshot: Snapshot) -> None:
        scope = {"include": snapshot.scope.include, "exclude": snapshot.scope.exclude}
        self._database.run(
            "INSERT INTO snapshots (id, shelf, created, record) VALUES (?, ?, ?, ?)",
            (snapshot.id, self._shelf, snapshot.created, json.dumps({**vars(snapshot), "scope": scope})),
        )

    def remove(self, id: str) -> None:
        self._database.run("DELETE FROM snapshots WHERE id = ?", (id,))

    def all(self) -> list[Snapshot]:
        """In the order of recording, even if the clock has been set back."""
        rows = self._database.run("SELECT id, record FROM snapshots WHERE shelf = ? ORDER BY position", (self._shelf,))
        return [_decode(*row) for row in rows]

    def of_every_shelf(self) -> list[Snapshot]:
        return [_decode(*row) for row in self._database.run("SELECT id, record FROM snapshots ORDER BY position")]

    def find(self, typed: str) -> Snapshot:
        prefix, ids = typed.strip().lower(), self._ids()
        found = [id for id in ids if prefix and id.startswith(prefix)]
        if len(found) > 1:
            raise NotFound(f'cannot tell which snapshot "{shown(typed)}" means: {some(found)}. Type more of its id')
        if found and (rows := self._database.run("SELECT id, record FROM snapshots WHERE id = ?", found)):
            return _decode(*rows[0])
        hint = f"The newest are {some(ids, limit=3)}" if ids else "There are none yet"
        raise NotFound(f'cannot find the snapshot "{shown(typed)}". {hint}')

    def count_and_newest(self) -> tuple[int, float | None]:
        return self._database.run("SELECT count(*), max(created) FROM snapshots WHERE shelf = ?", (self._shelf,))[0]

    def _ids(self) -> list[str]:
        rows = self._database.run("SELECT id FROM snapshots WHERE shelf = ? ORDER BY position DESC", (self._shelf,))
        return [id for (id,) in rows]


def _decode(id: str, record: str) -> Snapshot:
    try:
        fields = json.loads(record)
        fields["scope"] = Scope(tuple(fields["scope"]["include"]), tuple(fields["scope"]["exclude"]))
        fields["dsh_command"] = tuple(fields["dsh_command"])
        return Snapshot(**fields)
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"cannot read the snapshot {id}: its record is damaged") from error
