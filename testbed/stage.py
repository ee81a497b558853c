"""The stage: a real copy of a home, kept between trials and brought up to date by difference."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..base.durable import naming_full_disk
from ..harness.home import DATA, JOB_DATA, PROFILES, Home, is_within
from ..harness.isolation import Isolation, Move
from ..harness.lint import ConfigFile
from . import data, plugin_data
from .hometree import HomeTree


class Stage:
    def __init__(self, folder: Path, aliases: tuple[str, ...]) -> None:
        self.path = folder / "home"
        self.user_home = folder / "user"
        self.workspace = folder / "workspace"
        self.temporary_directory = folder / "tmp"
        self.overlay = folder / "overlay.yml"
        self.event_file = folder / "events" / "events.jsonl"
        self.writable_directories = (
            self.path,
            self.user_home,
            self.workspace,
            self.temporary_directory,
            self.event_file.parent,
        )
        """They are never removed, because a preloaded dsh would lose its write access to them."""
        self._aliases = aliases

    def move(self, home: Home) -> Move:
        return Move(home, home.make_copy_at(self.path), self._aliases)

    def fill(
        self, tree: HomeTree, isolation: Isolation, data_files: Collection[str], data_sources: Mapping[str, Path]
    ) -> None:
        """Stage an isolated `tree`, and of the user's data only `data_files` and `data_sources`. Blocks."""
        move = isolation.move
        with naming_full_disk("stage a copy of the home"):
            self._clear_leftovers(tree)
            with tree.store.batch():
                staged = relocated(tree, move)
                for path, file in tree.config.items():
                    staged = staged.with_file(path, ConfigFile(isolation.config_file(path, file.text), file.mode))
            tree.store.mirror(staged.id, self.path, tree.scope)
            plugin_data.copy_data(move.source, move.target, tree.scope.omit)
            paths = {*data.data_files(tree.home, tree.scope, companions(tree, move)), *data_files}
            data.copy_files(move, (path for path in paths if not JOB_DATA.match(path)))
            for path, source in data_sources.items():
                if not JOB_DATA.match(path):
                    (self.path / path).parent.mkdir(parents=True, exist_ok=True)
                    (self.path / path).unlink(missing_ok=True)
                    with suppress(FileNotFoundError):  # main is running, and has just removed it
                        shutil.copy2(source, self.path / path)

    def installed(self, tree: HomeTree) -> HomeTree:
        """`tree` with the packages that the stage has now, and their paths right for the live home."""
        home = tree.home
        staged = tree.at(tree.store.capture(self.path, tree.scope).tree)
        with tree.store.batch():
            back = relocated(staged, Move(home.make_copy_at(self.path), home))
            return tree.with_paths_of(back, home.modules, home.manifest, *home.install_records, home.workspace_file)

    def _clear_leftovers(self, tree: HomeTree) -> None:
        """Whatever the last trial wrote outside of what the store mirrors."""
        for directory in self.writable_directories:
            if directory.is_symlink() or directory.is_file():
                directory.unlink()
            directory.mkdir(parents=True, exist_ok=True)
        leftovers = [*self.workspace.iterdir(), *self.temporary_directory.iterdir()]
        leftovers += [each for glob in tree.home.generated for each in self.path.glob(glob)]
        for folder in (self.path, self.path / PROFILES):
            for each in folder.iterdir() if folder.is_dir() and not folder.is_symlink() else ():
                path = str(each.relative_to(self.path))
                if not any(is_within(included, path) for included in tree.scope.include):
                    leftovers.append(each)
        for each in leftovers:
            if each.is_dir() and not each.is_symlink():
                shutil.rmtree(each)
            else:
                each.unlink(missing_ok=True)


def relocated(tree: HomeTree, move: Move) -> HomeTree:
    """The same links and installed packages, seen from another folder. Linked code stays where it is."""
    tree = tree.without_linked_sources()
    links = {path: (target, move.link(path, target)) for path, target in tree.store.links(tree.id).items()}
    moved = tree.with_entries({path: tree.store.put_link(new) for path, (old, new) in links.items() if new != old})
    for path in (tree.home.manifest, *tree.home.install_records):
        if (entry := tree.entry(path)) and entry.kind == "file":
            moved = moved.with_text(path, move.install_record(tree.text(path)))
    return moved


def companions(tree: HomeTree, move: Move) -> Iterable[str]:
    """Entries of the home that the configuration refers to though no snapshot holds them, such as a plugin folder."""
    home = tree.home
    reached = [(home.path / path).parent / target for path, target in tree.store.links(tree.id).items()]
    for path in home.patches:
        names = (row.field("name") for row in tree.patch(path).rows.values())
        reached += [module for name in names if name and (module := home.module_path(path, name))]
    texts = [*(file.text for file in tree.config.values()), *(os.path.normpath(each) + "\n" for each in reached)]
    return {name for text in texts for name in move.mentioned_names(text)} - {*DATA, "..", "."}
