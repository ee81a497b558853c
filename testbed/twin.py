"""Between main's home and the twin's: the same files with other paths in them, and merging what each has changed.

Trees are merged as the twin would hold them. The baseline is such a tree too.
"""

import filecmp
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ..base.errors import Refused
from ..harness import envfile, lint, twin_secrets
from ..harness.home import CREDENTIALS, ENV, EXTERNAL, Home, is_within
from ..harness.isolation import Move
from ..harness.twin_secrets import MainSecrets
from . import data, plugin_data, token_files
from .hometree import HomeTree, carried_over, carry_over
from .stage import companions, relocated
from .token_files import TokenFile

BOTH_CHANGED = "changed both on main and in the twin. Make them agree, or start afresh with `dshd ctl testbed reset`"


class Crossing:
    """Its methods block."""

    def __init__(self, main: Home, twin: Home, aliases: tuple[str, ...], pass_secrets: Collection[str] = ()) -> None:
        self._pass_secrets = pass_secrets
        self._out, self._back = Move(main, twin, aliases), Move(twin, main)

    def to_twin(self, main: HomeTree) -> HomeTree:
        copy = _moved(main, self._out)
        secrets = self._find_secrets(copy)
        return _rewrite_files(copy, secrets.paths, secrets.mask)

    def mask_secrets(self, twin: HomeTree, main: HomeTree) -> HomeTree:
        """Return `twin` with placeholders for exactly those secrets of `main` that the twin may not have now."""
        secrets = self._find_secrets(_moved(main, self._out))
        return _rewrite_files(twin, secrets.paths, secrets.mask)

    def mask_companions(self, main: HomeTree) -> None:
        """Like `mask_secrets`, for the twin's token files that no snapshot holds. It writes them in place."""
        target, secrets = self._out.target.path, self._find_companion_secrets(main)
        for path in secrets.paths:
            if (file := lint.read_file(target / path)) and (text := secrets.mask(path, file.text)) != file.text:
                token_files.write_copy(target, path, replace(file, text=text))

    def find_unmasked_paths(self, twin: HomeTree, main: HomeTree) -> list[str]:
        """Return the twin's files that have a secret of `main` which the twin may not have."""
        return [
            path
            for secrets in (self._find_secrets(_moved(main, self._out)), self._find_companion_secrets(main))
            for path in secrets.paths
            if (file := twin.file_at(twin.home.path / path)) and secrets.has_withheld_secret(path, file.text)
        ]

    def onto_main(self, baseline: HomeTree, twin: HomeTree, main: HomeTree, /) -> HomeTree:
        """Main with the twin's delta. A file that the delta does not touch keeps every byte."""
        copy = _moved(main, self._out)
        secrets = self._find_secrets(copy)
        baseline, twin = (_rewrite_files(tree, secrets.paths, secrets.restore) for tree in (baseline, twin))
        merged = merge(baseline, twin, copy)
        _check_secrets(copy, merged, secrets)
        before, after = _moved(copy, self._back), _moved(merged, self._back)
        result, respelled = carry_over(before, after, main, by_row=False)
        return result.with_paths_of(after, *respelled)

    def copy_companions(self, main: HomeTree, state: Path, *, keep_newer: bool) -> Path | None:
        """The files of the home that a patch names and no snapshot holds. Returns where any old ones went."""
        source, target = self._out.source.path, self._out.target.path
        aside = make_set_aside_path(state)
        wanted: list[str] = []
        paths = data.data_files(main.home, main.scope, companions(main, self._out))
        masked = self._read_token_files(main, paths)
        for path in dict.fromkeys([*paths, *masked]):
            theirs, ours = source / path, target / path
            if not ours.parent.resolve().is_relative_to(target.resolve()):
                continue  # a symlinked parent leads to a file that is not the twin's
            if ours.is_symlink():
                ours.unlink()
            if ours.is_file() and theirs.is_file():
                is_copy = filecmp.cmp(theirs, ours)
                is_current = ours.read_bytes() == lint.encode(masked[path].text) if path in masked else is_copy
                if is_current or (keep_newer and not is_copy and _is_own_edit(ours, theirs)):
                    continue
            if ours.exists():
                os.renames(ours, aside / path)
            wanted.append(path)
        data.copy_files(self._out, [path for path in wanted if path not in masked])
        for path in masked.keys() & wanted:
            token_files.write_copy(target, path, masked[path])
        missing_data = [path for path in main.scope.omit if not os.path.lexists(target / path)]
        plugin_data.copy_data(self._out.source, self._out.target, missing_data)
        return aside if aside.exists() else None

    def _find_secrets(self, copy: HomeTree) -> MainSecrets:
        return self._make_secrets(copy, copy.config, token_files.read_stored_files(copy))

    def _find_companion_secrets(self, main: HomeTree) -> MainSecrets:
        paths = data.data_files(main.home, main.scope, companions(main, self._out))
        return self._make_secrets(main, {}, token_files.read_files(main, _find_companion_token_files(main, paths)))

    def _make_secrets(
        self, tree: HomeTree, config: lint.Config, contents: Mapping[TokenFile, lint.ConfigFile]
    ) -> MainSecrets:
        return MainSecrets(
            tree.home,
            {**config, **{file.path: content for file, content in contents.items()}},
            self._find_passed_names(tree, contents),
            {file.path: file.mask for file in contents},
        )

    def _find_passed_names(self, tree: HomeTree, files: Iterable[TokenFile]) -> set[str]:
        names = twin_secrets.find_passed_names(tree.home, tree.file, self._pass_secrets)
        return names | {file.path for file in files if file.is_for_model or file.field_name in names}

    def _read_token_files(self, main: HomeTree, companion_paths: list[str]) -> dict[str, lint.ConfigFile]:
        files = _find_companion_token_files(main, companion_paths)
        passed_names = self._find_passed_names(main, files)

        def mask_value(name: str, value: str) -> str:
            return value if name in passed_names else twin_secrets.make_placeholder(name, value)

        return token_files.read_masked(main, files, mask_value, passed_names)


def _find_companion_token_files(main: HomeTree, companion_paths: list[str]) -> list[TokenFile]:
    return [file for file in token_files.find_token_files(main, companion_paths) if not main.scope.holds(file.path)]


def _is_own_edit(twin_file: Path, main_file: Path) -> bool:
    is_newer = twin_file.stat().st_mtime > main_file.stat().st_mtime
    return is_newer and not ((file := lint.read_file(twin_file)) and twin_secrets.has_placeholder(file.text))


def make_set_aside_path(state_directory: Path) -> Path:
    """Return a new directory name for the twin's files that are about to be replaced and that no snapshot holds."""
    return state_directory / "set-aside" / str(time.time_ns())


def merge(baseline: HomeTree, sender: HomeTree, receiver: HomeTree, /) -> HomeTree:
    """The receiver with the sender's delta."""
    return carried_over(baseline, delta(baseline, sender), receiver, by_row=True, meanwhile=BOTH_CHANGED)


def delta(baseline: HomeTree, now: HomeTree) -> HomeTree:
    """`now`, but for the credentials and the files outside main's home, which are never part of a change."""
    return now.with_paths_of(baseline, CREDENTIALS, EXTERNAL)


def get_twin_delta(baseline: HomeTree, twin: HomeTree) -> HomeTree:
    """Like `delta`, and without changes to the variables of `.env` for which the twin got placeholders."""
    text = twin.text(ENV)
    assignments = envfile.assignments(text)
    for name, original in envfile.assignments(baseline.text(ENV)).items():
        is_changed = name not in assignments or assignments[name][0].strip() != original[0].strip()
        if is_changed and twin_secrets.has_placeholder(original["value"]):
            text = envfile.with_assignment(text, name, original[0])
    return delta(baseline, twin if text == twin.text(ENV) else twin.with_text(ENV, text))


def _rewrite_files(tree: HomeTree, paths: Iterable[str], rewrite: Callable[[str, str], str]) -> HomeTree:
    with tree.store.batch():
        for path in paths:
            if file := tree.file(path):
                tree = tree.with_text(path, rewrite(path, file.text))
    return tree


def _check_secrets(main: HomeTree, merged: HomeTree, secrets: MainSecrets) -> None:
    """Raise `Refused` if `merged` has a placeholder, or lacks a secret of `main` that the twin never had."""
    token_file_names = {os.path.basename(path) for path in secrets.token_files}
    for path in main.changed_paths(merged):
        # The install of a local package copies its token file.
        if is_within(path, main.home.modules) and os.path.basename(path) not in token_file_names:
            continue
        text = merged.text(path)
        if twin_secrets.has_placeholder(text) and not twin_secrets.has_placeholder(main.text(path)):
            raise Refused(
                f"cannot evolve main: {path} in the twin has a placeholder that is not in the position of one of "
                "main's secrets. Remove it, or refer to the secret by its variable"
            )
        if names := secrets.find_missing_names(path, text):
            raise Refused(
                f"cannot evolve main: it would lose the secret {', '.join(names)} in {path}, which the twin never had. "
                "Make that change on main, or list the name in twin.pass_secrets"
            )


def _moved(tree: HomeTree, move: Move) -> HomeTree:
    with tree.store.batch():
        moved = relocated(tree, move)
        for path, file in tree.config.items():  # one that is a link becomes a file, so that no edit goes through it
            moved = moved.with_file(path, replace(file, text=move.config_text(path, file.text)))
        for token_file, content in token_files.read_stored_files(tree).items():
            moved = moved.with_file(token_file.path, content)
    return replace(moved, home=move.target)
