"""Configuration behind a link: a tree holds its content in place, and records the link under `LINK_RECORDS`."""

import os
from dataclasses import dataclass
from urllib.parse import quote, unquote

from ..harness.home import LINK_RECORDS, is_within
from ..harness.lint import ConfigFile
from ..snapshots import disk
from .hometree import HomeTree
from .links import find_config_locations


@dataclass
class LinkedWrite:
    """The arguments for `Store.write`."""

    before: HomeTree
    after: HomeTree
    locations: dict[str, str]
    replaced_links: list[str]
    """The links that a copy of the content replaces."""


def record_links(tree: HomeTree) -> HomeTree:
    """Return `tree`, which was just captured, with the text of each link that the capture followed."""
    home = tree.home
    for path in find_config_locations(home, tree.scope):
        if text := disk.read_link(str(home.path / path)):
            tree = tree.with_file(_get_record_path(path), ConfigFile(os.fsdecode(text), 0o600))
    return tree


def preserve_links(target: HomeTree, now: HomeTree) -> HomeTree:
    """Return `target`, a snapshot, with those links of `now` that it has no record of."""
    for path in _read_records(now).keys() - _read_records(target).keys():
        if entry := target.entry(path):
            lacks_content = entry.kind == "link"  # as in a snapshot of the first release
            target = target.with_paths_of(now, _get_record_path(path), *([path] if lacks_content else []))
    return target


def plan_write(before: HomeTree, after: HomeTree) -> LinkedWrite:
    """Decide for each link whether to write through it, to restore it, or to replace it.

    Content is written through a link only if `after` records no other link for it. A target is never removed.
    """
    home, store = before.home, before.store
    write = LinkedWrite(before, after, find_config_locations(home, before.scope), [])
    old_links, new_links = _read_records(before), _read_records(after)
    for path in home.external_patches:
        if after.entry(path) is None:  # dsh does not start without it
            write.after = write.after.with_paths_of(before, path)
    settled_paths: list[str] = []
    for path in sorted(old_links.keys() | new_links.keys()):
        if is_within(path, *settled_paths):
            continue
        old, new = before.entry(path), after.entry(path)
        is_other_link = path in new_links and new_links[path] != old_links.get(path)
        if is_other_link and _can_restore_link(before, after, path, new_links[path]):
            write.after = write.after.with_entries({path: store.put_link(new_links[path])})
        elif path not in old_links:
            continue
        elif is_other_link or (new and new.kind == "file" and new != old and _is_read_only(write.locations.get(path))):
            write.replaced_links.append(path)
        elif old is None or (new and new.kind == old.kind):
            continue
        settled_paths.append(path)
        if path in old_links:
            write.before = write.before.with_entries({path: store.put_link(old_links[path])})
    write.before, write.after = (tree.with_entries({LINK_RECORDS: None}) for tree in (write.before, write.after))
    write.locations = {path: real for path, real in write.locations.items() if not is_within(path, *settled_paths)}
    return write


def _can_restore_link(before: HomeTree, after: HomeTree, path: str, link_text: str) -> bool:
    """Return True if a link at `path` with `link_text` would lead to what `after` has there."""
    location = before.home.path / path
    target = (location.parent / link_text).resolve()
    if after.is_folder(path):
        return target.is_dir() and (location.is_symlink() or not location.exists())
    return disk.observe(str(target)) == after.entry(path)


def _is_read_only(real_path: str | None) -> bool:
    return real_path is not None and not os.access(os.path.dirname(real_path), os.W_OK)


def _get_record_path(path: str) -> str:
    return f"{LINK_RECORDS}/{quote(path, safe='')}"


def _read_records(tree: HomeTree) -> dict[str, str]:
    """Return the text of each recorded link, by path."""
    return {unquote(name): tree.text(f"{LINK_RECORDS}/{name}") for name in tree.listing(LINK_RECORDS)}
