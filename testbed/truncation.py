"""Configuration files that a crash or a failed save has emptied or cut short. Making them parse would lose the rest."""

from collections.abc import Collection

from ..harness import credentials, envfile
from ..harness.home import CREDENTIALS, ENV, Home
from ..harness.lint import BOM, Config
from ..harness.patches import Patch

NULL_BYTE = "\0"  # after a power cut, unwritten blocks read as zeros


def find_truncated_files(good: Config, present: Config, unparsable_paths: Collection[str]) -> list[str]:
    """Return the paths in `present` that have lost text of their version in `good`, and not by a valid edit."""
    truncated_paths: list[str] = []
    for path, file in present.items():
        if path not in good or good[path].text == file.text:
            continue
        if _is_blank_or_zeroed(file.text) or (path in unparsable_paths and is_prefix(file.text, good[path].text)):
            truncated_paths.append(path)
    return truncated_paths


def find_wiped_entries(home: Home, good: Config, present: Config) -> dict[str, list[str]]:
    """Return, by path, the variables, keys and rows of `good` that `present` has lost to truncation.

    dsh may boot without them, so no fault reveals the loss. A file that is deleted or left with a comment was edited.
    """
    wiped_entries: dict[str, list[str]] = {}
    for path in (ENV, CREDENTIALS, *home.patches):
        if path not in good or path not in present or not _is_wiped(path, good[path].text, present[path].text):
            continue
        present_names = _list_entry_names(path, present[path].text)
        lost_names = [name for name in _list_entry_names(path, good[path].text) if name not in present_names]
        if lost_names:
            wiped_entries[path] = lost_names
    return wiped_entries


def restore_text(path: str, good_text: str, wiped_text: str) -> str:
    """Return `good_text`, with the variables or keys that were added to `wiped_text` after it was wiped."""
    if path == CREDENTIALS:
        return credentials.merge_entries(good_text, wiped_text)
    restored_text = good_text
    if path == ENV and NULL_BYTE in wiped_text:
        for name, assignment in envfile.assignments(wiped_text.rpartition(NULL_BYTE)[2]).items():
            restored_text = envfile.with_assignment(restored_text, name, assignment[0])
    return restored_text


def is_prefix(text: str, good_text: str) -> bool:
    """Return True if `text` is a proper prefix of `good_text`."""
    return text != good_text and good_text.startswith(text)


def _is_blank_or_zeroed(text: str) -> bool:
    return NULL_BYTE in text or not text.removeprefix(BOM).strip()


def _is_wiped(path: str, good_text: str, text: str) -> bool:
    ends_inside_line = is_prefix(text, good_text) and not text.endswith("\n") and good_text[len(text)] not in "\r\n"
    if _is_blank_or_zeroed(text) or ends_inside_line:
        return True
    has_comment = any(line.lstrip().startswith("#") for line in text.splitlines())
    return path == CREDENTIALS and not has_comment and credentials.was_recreated(good_text, text)


def _list_entry_names(path: str, text: str) -> list[str]:
    if path == CREDENTIALS:
        return credentials.list_key_names(text)
    if path == ENV:
        return list(envfile.assignments(text))
    return [row.label for row in Patch.unfolded(text).rows.values() if row.kind != "stray"]
