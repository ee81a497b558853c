"""A home, or what has changed in it, as the smallest parts that can each be taken back alone."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..harness import envfile, output, yamltext
from ..harness.findings import Finding
from ..harness.home import CREDENTIALS, ENV, GUIDANCE, LINK_RECORDS, SETTINGS, STOCK_BUNDLES, is_within
from ..harness.lint import CORE_SCOPE, check_core_copies
from ..harness.manifest import Manifest, is_package_name, package_of
from ..harness.patches import Key, Piece, same_row
from ..snapshots.paths import some
from .hometree import HomeTree
from .plugin_data import is_plugin_resource


@dataclass(frozen=True)
class Suspect:
    name: str
    file: str
    take_back: Callable[[HomeTree], HomeTree]
    remedy: str
    """What `take_back` does, in the past tense."""
    subjects: frozenset[str] = frozenset()
    """Findings about these are about it."""
    clues: frozenset[str] = frozenset()
    """Pieces of path by which an error message would name it."""
    is_new_plugin: bool = False
    disables: str | None = None

    def concerns(self, finding: Finding) -> bool:
        return finding.subject in self.subjects or any(
            clue in f"{finding.file} {finding.detail}" for clue in self.clues
        )

    def is_named(self, findings: Iterable[Finding], printed: str) -> bool:
        printed = output.without_warnings(printed)
        named = self.subjects & output.row_failures(printed).keys() or any(clue in printed for clue in self.clues)
        return bool(named) or any(map(self.concerns, findings))


def without(tree: HomeTree, suspects: Iterable[Suspect]) -> HomeTree:
    with tree.store.batch():
        for suspect in reversed(list(suspects)):  # removing a row renumbers the later ones of its name
            tree = suspect.take_back(tree)
    return tree


def changes(good: HomeTree, now: HomeTree) -> list[Suspect]:
    """What differs. A file that is only new is left out: it does nothing until a row or a bundle names it."""
    home = now.home
    paths = [path for path in good.changed_paths(now) if not is_within(path, *GUIDANCE, LINK_RECORDS)]
    by_part = {*home.patches, ENV, *home.install_records, *([home.manifest] if good.manifest else [])}
    units = dict.fromkeys(
        home.unit_of(path) for path in paths if path not in by_part and not is_within(path, home.modules)
    )
    return [
        *(
            suspect
            for unit in units
            if good.entry(unit) or not is_within(unit, home.folder)
            for suspect in _split_by_resources(good, now, _changed_file(good, now, unit))
        ),
        *([_mended_manifest(good, now)] if good.manifest and not now.manifest else []),
        *_changed_packages(good, now, paths),
        *_reordered_bundles(good, now),
        *(_variable(name, good.text(ENV)) for name in _changed_variables(good.text(ENV), now.text(ENV))),
        *(suspect for path in home.patches if path in paths for suspect in _changed_rows(good, now, path)),
    ]


def additions(now: HomeTree, clashing: Collection[str] = ()) -> list[Suspect]:
    """All that makes this home differ from a new one. `clashing` rows cannot be told from another by their id."""
    home, manifest = now.home, now.manifest
    suspects = [_removed_file(path) for path in (SETTINGS, CREDENTIALS, home.exemptions) if now.entry(path)]
    if now.entry(home.manifest) and not (manifest and set(STOCK_BUNDLES) <= set(manifest.bundles)):
        suspects.append(_stock_manifest(now))
    suspects += [_removed_file(copy.file) for copy in check_core_copies(home, now.is_folder) if copy.file]
    suspects += [_bundle(now, name) for name in (manifest.bundles if manifest else ()) if name not in STOCK_BUNDLES]
    suspects += [_variable(name, "") for name in envfile.assignments(now.text(ENV))]
    for path in home.patches:
        disabled = now.patch(path).disabled_by_dshd()
        for key, row in now.patch(path).rows.items():
            if row.label not in disabled:
                suspect, row_id = _row(now, path, key, None, row), row.field("id")
                can_disable = suspect.is_new_plugin and row_id and row_id not in clashing and not _is_broken(row)
                suspects.append(_disabling(suspect, path, row_id) if row_id and can_disable else suspect)
    return suspects


def edited_elsewhere(now: HomeTree, since_ns: int) -> list[Suspect]:
    """Plugins whose code no tree holds, such as linked ones, and has been edited since then."""

    def is_edited(place: Path) -> bool:
        files = [place] if place.is_file() else []
        for folder, folders, names in os.walk(place):
            folders[:] = [name for name in folders if name not in ("node_modules", ".git")]
            files += [Path(folder, name) for name in names]
        return any(now.home.can_change_a_boot(file.name) and file.lstat().st_ctime_ns > since_ns for file in files)

    def places(plugin: Suspect) -> list[Path]:
        return [now.home.path / clue for clue in plugin.clues if os.path.isabs(clue) or not now.scope.holds(clue)]

    return [each for each in additions(now) if each.is_new_plugin and any(map(is_edited, places(each)))]


# Rows


def _changed_rows(good: HomeTree, now: HomeTree, path: str) -> Iterator[Suspect]:
    was, present = good.patch(path).rows, now.patch(path).rows
    for key in [*(key for key in reversed(was) if key not in present), *present]:
        if not same_row(was.get(key), present.get(key)):
            yield _row(now, path, key, was.get(key), present.get(key))


def _row(now: HomeTree, path: str, key: Key, was: Piece | None, present: Piece | None) -> Suspect:
    row = present or was
    assert row
    module = row.field("name") if row.kind == "inserted" else None
    what = f"plugin {row.label} ({module})" if module else f"{'text' if row.kind == 'stray' else 'row'} {row.label}"
    happened, remedy = (
        ("changed", "restored") if was and present else ("added", "removed") if present else ("removed", "restored")
    )
    subjects = {row.label, *([path] if present and _is_broken(present) else [])}
    return Suspect(
        f"{what}, {happened} in {path}",
        path,
        lambda tree: tree.with_text(path, str(tree.patch(path).with_row(key, was))),
        f"{remedy} {what} in {path}",
        frozenset(subjects),
        frozenset([_module_clue(now, path, module)] if module else []),
        is_new_plugin=bool(module) and was is None,
    )


def _disabling(suspect: Suspect, path: str, row_id: str) -> Suspect:
    def disable(tree: HomeTree) -> HomeTree:
        return tree.with_text(path, str(tree.patch(path).disabling(row_id)))

    return replace(suspect, take_back=disable, remedy=suspect.remedy.replace("removed", "disabled", 1), disables=row_id)


def _is_broken(row: Piece) -> bool:
    return row.kind == "stray" or yamltext.load_or_none(row.text) is None


def _module_clue(tree: HomeTree, patch: str, name: str) -> str:
    module = tree.home.module_path(patch, name)
    if module is None:
        return output.path_in_package(package_of(name))
    path = os.path.relpath(module, tree.home.path)
    return os.path.normpath(module) if path.startswith("..") else tree.home.unit_of(path)


# Files and packages


def _changed_file(good: HomeTree, now: HomeTree, path: str) -> Suspect:
    rows = ((patch, row) for patch in now.home.patches for row in now.patch(patch).rows.values())
    users = {row.label for patch, row in rows if (name := row.field("name")) and _module_clue(now, patch, name) == path}
    if not good.entry(path):
        return _removed_file(path)
    return Suspect(
        f"{path}, {'changed' if now.entry(path) else 'removed'}",
        path,
        lambda tree: tree.with_paths_of(good, path),
        f"restored {path}",
        frozenset({path, *users}),
        frozenset([path]),
    )


def _split_by_resources(good: HomeTree, now: HomeTree, whole: Suspect) -> Iterator[Suspect]:
    """Yield the code of the directory `whole.file` and its changed resources as separate suspects.

    A resource may be data that dshd has not recognised, so it goes back only if it is the fault, and a new one stays.
    """
    resources = _list_written_resources(good, now, whole.file)
    if not resources:
        yield whole
        return
    changed_paths = [path for path in resources if good.entry(path)]

    def restore_code(tree: HomeTree) -> HomeTree:
        return whole.take_back(tree).with_paths_of(tree, *resources)

    def restore_resources(tree: HomeTree) -> HomeTree:
        return tree.with_paths_of(good, *changed_paths)

    if now.changed_paths(restore_code(now)):
        yield replace(whole, take_back=restore_code)
    if changed_paths:
        names = some(changed_paths)
        yield replace(whole, name=f"{names}, changed", take_back=restore_resources, remedy=f"restored {names}")


def _list_written_resources(good: HomeTree, now: HomeTree, directory: str) -> list[str]:
    """Return the files in `directory` that are not code, and that `now` has added or changed."""
    before, after = good.entry(directory), now.entry(directory)
    if not (before and after and before.kind == after.kind == "dir"):
        return []
    paths = (
        f"{directory}/{change.path}"
        for change in now.store.diff(before.digest, after.digest)
        if change.after and change.is_regular_file
    )
    return [path for path in paths if is_plugin_resource(now.home, path)]


def _removed_file(path: str) -> Suspect:
    named = frozenset([path])
    return Suspect(path, path, lambda tree: tree.with_entries({path: None}), f"set aside {path}", named, named)


def _changed_packages(good: HomeTree, now: HomeTree, paths: list[str]) -> Iterator[Suspect]:
    home, was, present = now.home, good.manifest, now.manifest
    names = {package_of(path.removeprefix(f"{home.modules}/")) for path in paths if is_within(path, home.modules)}
    names = {name for name in names if name.startswith(CORE_SCOPE) or good.entry(f"{home.modules}/{name}")}
    if was and present:
        names |= {*was.bundles} ^ {*present.bundles}
    changed = sorted(filter(is_package_name, names))

    def take_back(name: str, tree: HomeTree) -> HomeTree:
        directory = f"{home.modules}/{name}"
        is_same_version = good.entry(f"{directory}/package.json") == now.entry(f"{directory}/package.json")
        resources = _list_written_resources(good, now, directory) if is_same_version else []
        tree = tree.with_paths_of(good, directory).with_paths_of(tree, *resources)
        if was and (manifest := tree.manifest):
            manifest = manifest.with_package_as_in(was, name)
            if manifest == was:  # the last change to the packages is gone, and pnpm's records must agree
                return tree.with_paths_of(good, home.manifest, *home.install_records)
            tree = tree.with_text(home.manifest, str(manifest))
        return tree

    for name in changed:
        is_new = not good.entry(f"{home.modules}/{name}") and not (was and name in was.bundles)
        yield Suspect(
            f"package {name}, {'added' if is_new else 'changed'} in {home.manifest}",
            home.manifest,
            lambda tree, name=name: take_back(name, tree),
            f"{'removed' if is_new else 'restored'} package {name}",
            frozenset([name]),
            _package_clues(now, name),
            is_new_plugin=is_new and bool(present and name in present.bundles),
        )


def _mended_manifest(good: HomeTree, now: HomeTree) -> Suspect:
    """The last good one, with the packages that the broken text has added and that are installed."""
    home, was = now.home, good.manifest
    assert was
    written = Manifest.salvaged(home.profile, now.text(home.manifest))

    def take_back(tree: HomeTree) -> HomeTree:
        mended = was
        for name in {**was.dependencies, **written.dependencies}:
            is_installed = is_package_name(name) and tree.entry(f"{home.modules}/{name}") is not None
            is_changed = was.dependencies.get(name) != written.dependencies.get(name)
            if is_changed and is_installed == (name in written.dependencies):  # the text and the folder agree
                mended = mended.with_package_as_in(written, name)
        return tree.with_paths_of(good, home.manifest) if mended == was else tree.with_text(home.manifest, str(mended))

    named = frozenset([home.manifest])
    remedy = f"restored {home.manifest}, with the packages that are installed now"
    return Suspect(f"{home.manifest}, changed", home.manifest, take_back, remedy, named, named)


def _reordered_bundles(good: HomeTree, now: HomeTree) -> Iterator[Suspect]:
    path, was = now.home.manifest, good.manifest.bundles if good.manifest else []

    def in_old_order(bundles: list[str]) -> list[str]:
        return [*(name for name in was if name in bundles), *(name for name in bundles if name not in was)]

    def take_back(tree: HomeTree) -> HomeTree:
        manifest = tree.manifest
        return tree.with_text(path, str(manifest.with_bundles(in_old_order(manifest.bundles)))) if manifest else tree

    kept = [name for name in (now.manifest.bundles if now.manifest else ()) if name in was]
    if kept != in_old_order(kept):
        yield Suspect(
            f"the order of the bundles in {path}", path, take_back, f"restored the order of bundles in {path}"
        )


def _bundle(now: HomeTree, name: str) -> Suspect:
    path = now.home.manifest

    def take_back(tree: HomeTree) -> HomeTree:
        return tree.with_text(path, str(manifest.without_bundle(name))) if (manifest := tree.manifest) else tree

    remedy = f"disabled bundle {name} in {path}; it stays installed"
    return Suspect(f"bundle {name}", path, take_back, remedy, frozenset([name]), _package_clues(now, name), True, name)


def _package_clues(tree: HomeTree, name: str) -> frozenset[str]:
    installed = tree.home.path / tree.home.modules / name
    linked = [f"{os.path.realpath(installed)}/"] if installed.is_symlink() else []
    return frozenset([*output.mentions_of(name), *linked])


def _stock_manifest(now: HomeTree) -> Suspect:
    home = now.home
    if manifest := now.manifest:
        mended = manifest.with_bundles(list(dict.fromkeys([*STOCK_BUNDLES, *manifest.bundles])))
    else:
        mended = Manifest.salvaged(home.profile, now.text(home.manifest))
    named = frozenset([home.manifest, *STOCK_BUNDLES])
    remedy = f"wrote {home.manifest} anew, with the stock bundles and yours"
    return Suspect(home.manifest, home.manifest, lambda tree: tree.with_text(home.manifest, str(mended)), remedy, named)


# .env


def _changed_variables(was: str, present: str) -> list[str]:
    old, new = (
        {name: envfile.value_of(line) for name, line in envfile.assignments(text).items()} for text in (was, present)
    )
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _variable(name: str, good_text: str) -> Suspect:
    was = envfile.assignments(good_text).get(name)
    return Suspect(
        f"{name} in {ENV}",
        ENV,
        lambda tree: tree.with_text(ENV, envfile.with_assignment(tree.text(ENV), name, was[0] if was else None)),
        f"{'restored' if was else 'removed'} {name} in {ENV}",
        frozenset([name]),
    )
