"""The links that lead out of a home, and which of their targets a snapshot holds.

A linked configuration file or profile is held as if it were in the home. A linked plugin stays a link, because Node
resolves its imports from its real directory, and its code is held under `LINKED`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..harness import lint
from ..harness.home import GUIDANCE, LINKED, PRESETS, PROFILES, Home, is_within
from ..snapshots import Scope
from ..snapshots.paths import lineage
from .plugin_data import is_code

MAX_SOURCE_ENTRIES = 20_000  # files and directories behind one link
_SKIPPED_DIRECTORIES = ("node_modules", ".git")


@dataclass
class LinkedSources:
    locations: dict[str, str] = field(default_factory=dict[str, str])
    """By path under `LINKED`, the real path."""
    omitted_paths: set[str] = field(default_factory=set[str])
    """All in them that is not code."""
    oversized_links: list[str] = field(default_factory=list[str])


def find_config_locations(home: Home, scope: Scope) -> dict[str, str]:
    """Return, by path in `home`, the real path of each configuration file or profile that is elsewhere on disk."""
    if home.is_copy:  # nothing done in the twin may reach main's files
        return {}
    locations = {path: os.path.realpath(home.get_location(path)) for path in home.external_patches}
    for path in (PROFILES, home.folder, *home.config_files, *GUIDANCE, PRESETS):
        if not (home.path / path).is_symlink():
            continue
        target = os.path.realpath(home.path / path)
        if _can_follow(home, Path(target)) and (
            path in (PROFILES, home.folder) or not _is_in_scope(home, scope, target)
        ):
            locations[path] = target
    return locations


def find_linked_sources(home: Home, scope: Scope) -> LinkedSources:
    """Return the code that the links in the profile of `home` point to, outside `scope`."""
    sources = LinkedSources()
    for link in () if home.is_copy else _list_profile_links(home):
        path, target = os.path.relpath(link, home.path), os.path.realpath(link)
        is_installed_package = "node_modules" in Path(target).parts
        if path in home.config_files or not scope.holds(path) or is_installed_package:
            continue
        if _is_in_scope(home, scope, target) or home.path.is_relative_to(target):
            continue
        if os.path.isdir(target) and _is_plugin_directory(home, path):
            omitted_paths = _list_other_than_code(target)
        elif os.path.isfile(target) and is_code(target):
            omitted_paths = list[str]()
        else:
            continue
        if omitted_paths is None:
            sources.oversized_links.append(path)
        else:
            sources.locations[LINKED + target] = target
            sources.omitted_paths.update(f"{LINKED}{target}/{omitted}" for omitted in omitted_paths)
    return sources


def _can_follow(home: Home, target: Path) -> bool:
    """Return True if `target` is a file, a directory without `home` in it, or missing from a directory that exists."""
    if not os.path.lexists(target):
        return os.path.isdir(target.parent)
    return os.path.isfile(target) or (os.path.isdir(target) and not home.path.is_relative_to(target))


def _is_in_scope(home: Home, scope: Scope, real_path: str) -> bool:
    path = os.path.relpath(real_path, home.path)
    is_in_profile = is_within(real_path, str(home.real_profile_directory))
    return is_in_profile or (not is_within(path, "..") and scope.holds(path))


def _is_plugin_directory(home: Home, path: str) -> bool:
    """Return False for a link to another kind of directory, such as a plugin's workspace."""
    plugins = f"{home.folder}/plugins"
    if is_within(path, home.modules) or plugins in (path, os.path.dirname(path)):
        return True
    patches = (lint.read_file(home.get_location(patch)) for patch in home.patches)
    return any(patch and f"/{os.path.relpath(path, home.folder)}/" in patch.text for patch in patches)


def _list_profile_links(home: Home) -> Iterator[str]:
    """Yield the links in the profile. Of `node_modules`, only the packages themselves are looked at."""
    modules = str(home.path / home.modules)
    directories = [str(home.path / home.folder)]
    while directories:
        directory = directories.pop()
        for entry in _scan_directory(directory):
            if entry.is_symlink():
                yield entry.path
            elif not entry.is_dir():
                continue
            elif is_within(directory, modules):
                if directory == modules and entry.name.startswith("@"):
                    directories.append(entry.path)
            elif entry.path == modules or entry.name not in _SKIPPED_DIRECTORIES:
                directories.append(entry.path)


def _list_other_than_code(root: str) -> list[str] | None:
    """Return the paths under `root` that neither are code nor lead to any, or None past `MAX_SOURCE_ENTRIES`."""
    all_paths: list[str] = []
    code_paths: set[str] = set()
    directories = [root]
    while directories:
        for entry in _scan_directory(directories.pop()):
            path = entry.path.removeprefix(f"{root}/")
            all_paths.append(path)
            if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED_DIRECTORIES:
                directories.append(entry.path)
            elif entry.is_file(follow_symlinks=False) and is_code(path) and os.access(entry.path, os.R_OK):
                code_paths.update(lineage(path))
        if len(all_paths) > MAX_SOURCE_ENTRIES:
            return None
    return [path for path in all_paths if path not in code_paths]


def _scan_directory(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except OSError:
        return []
