"""Between a home on disk and its trees: capturing and writing, through links and around plugins' data."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import Conflict, Damaged, DshdError
from ..harness.home import LINKED, Home
from ..snapshots import Capture, Entry, Scope, Store, TreeId, disk
from ..snapshots.model import IMPLIED_MODE
from ..snapshots.paths import lineage, locate
from . import linked_config, links, plugin_data
from .hometree import HomeTree
from .plugin_data import DataMarkers

_REPOSITORY_GLOBS = (
    "{profile}/.git",
    "{profile}/plugins/.git",
    "{profile}/plugins/*/.git",
    "skills/.git",
    "skills/*/.git",
)


@dataclass(frozen=True)
class HomeCapture:
    tree: HomeTree
    touched_paths: list[str]
    """The code and configuration that was written after `since_ns`."""
    oversized_links: list[str]


class LiveHome:
    """Its methods block."""

    def __init__(self, store: Store, home: Home, scope: Scope, state_directories: Sequence[Path]) -> None:
        """`state_directories` starts with that of `home`. What is data in any of them is data in `home`."""
        self._store = store
        self._home = home
        self._base_scope = scope
        self._markers = [DataMarkers(directory) for directory in state_directories]

    def get_tree(self, tree_id: TreeId) -> HomeTree:
        """Return a stored tree without the paths that have turned out to be data since."""
        return HomeTree(tree_id, self._store, self._home, self.get_scope()).without_omitted()

    def get_scope(self) -> Scope:
        home = self._home
        globs = (glob.format(profile=home.folder) for glob in _REPOSITORY_GLOBS)
        repositories = (str(path.relative_to(home.path)) for glob in globs for path in home.path.glob(glob))
        omitted_paths = {*plugin_data.add_sqlite_journals(self._list_data_paths()), *repositories}
        return replace(self._base_scope, omit=frozenset(omitted_paths))

    def list_data_files(self) -> list[str]:
        return sorted(path for path in self._list_data_paths() if os.path.lexists(self._home.path / path))

    def capture(self, since_ns: int | None = None) -> HomeCapture:
        self._update_markers()
        capture, sources = self._capture(since_ns)
        for path in self._find_new_data(capture):
            self._markers[0].add(path)
        tree = linked_config.record_links(self.get_tree(capture.tree))
        if torn_paths := [path for path in capture.torn if tree.entry(path)]:
            if code_paths := [
                path for path in torn_paths if plugin_data.is_code(path) or path in self._home.config_files
            ]:
                raise DshdError(f"cannot take a snapshot: {code_paths[0]} changes each time it is read. Try again")
            tree = tree.with_entries(dict.fromkeys(torn_paths))
        touched_paths = [
            path
            for path in capture.touched
            if not (tree.scope.omits(path) or plugin_data.is_plugin_resource(self._home, path))
        ]
        return HomeCapture(tree, touched_paths, sources.oversized_links)

    def write(self, before: HomeTree, after: HomeTree) -> list[str]:
        """Apply the difference between `before`, which was just captured, and `after`, as `Store.write` does.

        Returns the links that had to be replaced by copies.
        A plugin's file that is not code and has changed in that short time is taken as data, not as a conflict.
        """
        try:
            return self._write(before, after)
        except Conflict:
            paths = [path for path in before.changed_paths(after) if plugin_data.is_plugin_resource(self._home, path)]
            for path in paths:
                if disk.observe(str(self._home.path / path)) not in (before.entry(path), after.entry(path)):
                    self._markers[0].add(path)
            return self._write(before, after)

    def find_external_writes(self, paths: Iterable[str]) -> list[str]:
        """Return the real paths of those of `paths` that a write would change through a link, or outside the home."""
        root = str(self._home.path)
        locations = {**links.find_config_locations(self._home, self._base_scope), LINKED: ""}
        return [real for path in paths if (real := locate(path, root, locations)) != f"{root}/{path}"]

    def _write(self, before: HomeTree, after: HomeTree) -> list[str]:
        before, after = self.get_tree(before.id), self.get_tree(with_linked_sources(after, before, after).id)
        write = linked_config.plan_write(before, after)
        self._store.write(self._home.path, write.before.id, write.after.id, {**write.locations, LINKED: ""})
        if any(plugin_data.has_data_format(self._home, path) for path in before.changed_paths(after)):
            self._capture(None)  # updates `Capture.previous`, so that this write is not attributed to a plugin
        return write.replaced_links

    def _capture(self, since_ns: int | None) -> tuple[Capture, links.LinkedSources]:
        scope = self.get_scope()
        sources = links.find_linked_sources(self._home, scope)
        locations = {**links.find_config_locations(self._home, scope), **sources.locations}
        scope = Scope((*scope.include, *sources.locations), scope.exclude, scope.omit | sources.omitted_paths)
        return self._store.capture(self._home.path, scope, locations=locations, since_ns=since_ns), sources

    def _list_data_paths(self) -> set[str]:
        marked_paths = (path for markers in self._markers for path in markers.list_paths())
        return {path for path in marked_paths if plugin_data.can_be_data(self._home, path)}

    def _find_new_data(self, capture: Capture) -> list[str]:
        """Return the data that no running dsh has reported, such as what a native module or a subprocess writes."""
        written_paths: list[str] = []
        if capture.previous:
            with suppress(Damaged):
                written_paths = _find_written_data(self._store, self._home, capture.previous, capture.tree)
        torn_paths = [
            path
            for path in capture.torn
            if plugin_data.is_plugin_resource(self._home, path) or plugin_data.is_sqlite(self._home.path / path)
        ]
        return [path for path in (*written_paths, *torn_paths) if os.path.lexists(self._home.path / path)]

    def _update_markers(self) -> None:
        """Drop the markers of files that are gone, and take over those of other homes for files that exist here."""
        own_paths = set(self._markers[0].list_paths())
        for path in own_paths.union(*(markers.list_paths() for markers in self._markers[1:])):
            if not os.path.lexists(f"{self._home.path}/{path}"):
                self._markers[0].discard_if_stale(path)
            elif path not in own_paths:
                self._markers[0].add(path)


def _find_written_data(store: Store, home: Home, before: TreeId, after: TreeId) -> list[str]:
    """Return the logs and databases that differ. New packages have none, and comparing their files would be slow."""
    new_packages = store.listing(after, home.modules).keys() - store.listing(before, home.modules).keys()
    if new_packages:
        after = store.edit(after, {f"{home.modules}/{name}": None for name in new_packages})
    return plugin_data.find_data_changes(home, store.diff(before, after))


def preserve_data_files(target: HomeTree, now: HomeTree) -> HomeTree:
    """Return `target` with the logs and databases of `now`. A snapshot can predate the discovery that they are data."""
    data_paths = _find_written_data(now.store, now.home, target.id, now.id)
    return target.with_paths_of(now, *plugin_data.add_sqlite_journals(data_paths))


def with_linked_sources(tree: HomeTree, now: HomeTree, source: HomeTree) -> HomeTree:
    """Return `tree` with the linked code of `now`, in the version of `source` wherever that has one.

    Code that only `source` has is restored if it was deleted. If it exists, nothing links to it, and it is left alone.
    """
    edits: dict[str, Entry | None] = {LINKED: now.entry(LINKED)}
    linked_paths = set(list_linked_sources(now))
    for path in list_linked_sources(source):
        location = Path(path.removeprefix(LINKED))
        if path in linked_paths or (location.parent.is_dir() and not os.path.lexists(location)):
            for ancestor in lineage(os.path.dirname(path)):
                edits[ancestor] = now.entry(ancestor) or Entry("dir", IMPLIED_MODE, now.store.empty, 0)
            edits[path] = source.entry(path)
    return tree.with_entries(edits)


def list_linked_sources(tree: HomeTree, directory: str = LINKED) -> Iterator[str]:
    """Yield the path of each linked file or directory that `tree` holds."""
    for name, entry in tree.listing(directory).items():
        if entry.implied:
            yield from list_linked_sources(tree, f"{directory}/{name}")
        else:
            yield f"{directory}/{name}"
