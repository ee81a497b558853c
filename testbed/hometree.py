"""A home's configuration and code as a value. Editing one gives another, and touches no live file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.errors import Conflict
from ..harness import envfile, lint
from ..harness.home import ENV, LINK_RECORDS, LINKED, Home
from ..harness.lint import Config, ConfigFile
from ..harness.manifest import Manifest
from ..harness.patches import Patch, same_row
from ..snapshots import Entry, Scope, Store, TreeId
from ..snapshots.changeset import MAX_LINK_HOPS
from ..snapshots.paths import lineage

MOST_NAMED = 10
EDITED_MEANWHILE = "changed meanwhile, and that edit is kept. Try again"


@dataclass(frozen=True)
class HomeTree:
    id: TreeId
    store: Store = field(compare=False)
    home: Home
    scope: Scope = field(compare=False)

    def at(self, tree: TreeId) -> "HomeTree":
        return replace(self, id=tree)

    def entry(self, path: str) -> Entry | None:
        return self.store.entry(self.id, path)

    def listing(self, folder: str) -> dict[str, Entry]:
        return self.store.listing(self.id, folder)

    def is_folder(self, path: str) -> bool:
        return (entry := self.entry(path)) is not None and entry.kind == "dir"

    def file(self, path: str) -> ConfigFile | None:
        """As dsh would read it: through a link, if it is one."""
        target = self._follow_links(path)
        if isinstance(target, Path):
            return lint.read_file(target)
        entry = self.entry(target)
        if entry is None or entry.kind != "file":
            return None
        return ConfigFile(lint.decode(self.store.content(entry)), entry.mode)

    def file_at(self, location: Path) -> ConfigFile | None:
        inside = self._held(location)
        return self.file(inside) if inside else lint.read_file(location)

    def text(self, path: str) -> str:
        return file.text if (file := self.file(path)) else ""

    def patch(self, path: str) -> Patch:
        return Patch.unfolded(self.text(path))

    @property
    def manifest(self) -> Manifest | None:
        return Manifest.parse(self.text(self.home.manifest))

    @property
    def config(self) -> Config:
        return {path: file for path in self.home.config_files if (file := self.file(path))}

    def exists(self, location: Path) -> bool:
        inside = self._held(location)
        if inside is None or self.entry(inside):
            return bool(inside) or location.exists()
        parents = (self.entry(str(parent)) for parent in Path(inside).parents[:-1])
        return any(parent and parent.kind == "link" for parent in parents)  # the trial will tell

    def changed_paths(self, other: "HomeTree") -> list[str]:
        """Files and links, not the folders around them."""
        changes = [change for change in self.store.diff(self.id, other.id) if not self.scope.omits(change.path)]
        return [each.path for each in changes if any(side and side.kind != "dir" for side in (each.before, each.after))]

    def with_entries(self, edits: Mapping[str, Entry | None]) -> "HomeTree":
        return self.at(self.store.edit(self.id, edits))

    def with_file(self, path: str, file: ConfigFile) -> "HomeTree":
        """Write through a link that stays inside the tree, and replace one that leads out of it."""
        target = self._follow_links(path)
        entry = self.store.put_file(lint.encode(file.text), file.mode)
        return self.with_entries({target if isinstance(target, str) and not self.is_folder(target) else path: entry})

    def with_text(self, path: str, text: str) -> "HomeTree":
        present = self.file(path)
        if present and present.text == text:
            return self
        return self.with_file(path, ConfigFile(text, present.mode if present else 0o600))

    def with_paths_of(self, other: "HomeTree", *paths: str) -> "HomeTree":
        return self.with_entries({path: other.entry(path) for path in paths})

    def without_omitted(self) -> "HomeTree":
        """Return this tree without the paths that its scope omits, and without the directories that hold only those."""
        if not self.scope.omit:
            return self
        parents = {parent for path in self.scope.omit for parent in lineage(os.path.dirname(path))}
        with self.store.batch():
            tree = self.with_entries(dict.fromkeys(self.scope.omit))
            for directory in sorted(parents - set(self.scope.include), reverse=True):
                if self.scope.includes(directory) and tree.is_folder(directory) and not tree.listing(directory):
                    tree = tree.with_entries({directory: None})
        return tree

    def without_linked_sources(self) -> "HomeTree":
        """Return this tree without what it holds about the outside: linked code, and the records of links."""
        paths = [path for path in (LINKED, LINK_RECORDS) if self.entry(path)]
        return self.with_entries(dict.fromkeys(paths)) if paths else self

    def pristine(self) -> "HomeTree":
        """The stock bundles and nothing else."""
        bare = self.with_entries(dict.fromkeys(self.scope.include))
        for path in self.home.extra_patches:  # dsh does not start if one is missing
            bare = bare.with_text(path, "[]\n")
        return bare.with_text(self.home.manifest, str(Manifest.stock(self.home.profile)))

    def _follow_links(self, path: str) -> str | Path:
        """Return the path in this tree that `path` leads to, or its location on disk if the tree does not hold it."""
        for _ in range(MAX_LINK_HOPS):
            entry = self.entry(path)
            if entry is None or entry.kind != "link":
                break
            reached = (self.home.path / path).parent / os.fsdecode(self.store.content(entry))
            inside = self._held(reached)
            if not inside or reached.is_symlink():
                return reached
            path = inside
        return path

    def _held(self, location: Path) -> str | None:
        path = os.path.relpath(location, self.home.path)
        return path if not path.startswith("..") and self.scope.holds(path) else None


def carry_over(old: HomeTree, new: HomeTree, onto: HomeTree, *, by_row: bool) -> tuple[HomeTree, list[str]]:
    """Make in `onto` the change that leads from `old` to `new`.

    What `onto` has changed in its own way stays as it is, and is returned as the conflicts.
    """
    edits: dict[str, Entry | None] = {}
    conflicts: list[str] = []

    def merge(path: str, was: Entry | None, becomes: Entry | None, present: Entry | None) -> None:
        if becomes in (was, present):
            return
        if present == was:
            edits[path] = becomes
        elif all(side is None or side.kind == "dir" for side in (was, becomes, present)):
            descend(path)
        else:
            conflicts.append(path)

    def descend(folder: str) -> None:
        was, becomes, present = (tree.listing(folder) for tree in (old, new, onto))
        for name in sorted(was.keys() | becomes.keys()):
            merge(f"{folder}/{name}".lstrip("/"), was.get(name), becomes.get(name), present.get(name))

    descend("")
    merged = onto.with_entries(edits)
    for path in (*onto.home.patches, ENV) if by_row else ():
        if path not in conflicts:
            continue
        text, clashing = _merge_parts(path, old, new, onto)
        if not clashing:
            merged = merged.with_text(path, text)
            conflicts.remove(path)
    return merged, conflicts


def carried_over(
    old: HomeTree, new: HomeTree, onto: HomeTree, *, by_row: bool, meanwhile: str = EDITED_MEANWHILE
) -> HomeTree:
    """Like `carry_over`, but a conflict refuses it. `meanwhile` finishes the sentence that names the conflicts."""
    merged, conflicts = carry_over(old, new, onto, by_row=by_row)
    if conflicts:
        parts = {path: ", ".join(clashes(path, old, new, onto)) if by_row else "" for path in conflicts[:MOST_NAMED]}
        named = [f"{path} ({inside})" if inside else path for path, inside in parts.items()]
        raise Conflict(f"cannot go on: {', '.join(named + ['more'] * (len(conflicts) > MOST_NAMED))} {meanwhile}")
    return merged


def clashes(path: str, old: HomeTree, new: HomeTree, onto: HomeTree) -> list[str]:
    """The rows or variables of one file that the two sides have each changed in their own way."""
    return _merge_parts(path, old, new, onto)[1] if path in (*onto.home.patches, ENV) else []


def _merge_parts(path: str, *trees: HomeTree) -> tuple[str, list[str]]:
    if path == ENV:
        return _merge_variables(*(tree.text(path) for tree in trees))
    return _merge_rows(*(tree.patch(path) for tree in trees))


def _merge_variables(old: str, new: str, onto: str) -> tuple[str, list[str]]:
    was, becomes, present = (
        {name: line[0].strip() for name, line in envfile.assignments(text).items()} for text in (old, new, onto)
    )
    changed = [name for name in {**was, **becomes} if becomes.get(name) not in (was.get(name), present.get(name))]
    for name in changed:
        onto = envfile.with_assignment(onto, name, becomes.get(name))
    return onto, [name for name in changed if present.get(name) != was.get(name)]


def _merge_rows(old: Patch, new: Patch, onto: Patch) -> tuple[str, list[str]]:
    was, becomes, present = old.rows, new.rows, onto.rows
    clashing: list[str] = []
    # Last first: removing a row renumbers the later ones of its name.
    for key in [*reversed(was), *(key for key in becomes if key not in was)]:
        if not (same_row(was.get(key), becomes.get(key)) or same_row(present.get(key), becomes.get(key))):
            clashing += [] if same_row(present.get(key), was.get(key)) else [f"row {key[1]}"]
            onto = onto.with_row(key, becomes.get(key))
    return str(onto), clashing
