"""The version stamps in dsh's data, and the oldest dsh that reads each. An older dsh must not run on that data."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from . import session_logs
from .data_locations import DataLocations, find_data_locations
from .home import CREDENTIALS, STORAGE, WORKSPACES, Home
from .versions import Dsh

_NEWEST_KNOWN_DSH = "0.4.1-alpha.2"
_OLDEST_DSH = "0.0.0"

# By format version, the dsh that introduced it. Nothing can detect this without booting dsh on the data.
_FILE_READERS = {
    WORKSPACES: {2: _OLDEST_DSH, 3: "0.4.0-alpha.1"},
    f"{STORAGE}/schedule.json": {1: _OLDEST_DSH, 2: "0.2.2-alpha.3", 3: "0.4.0-alpha.1"},
    CREDENTIALS: {1: "0.1.1-rc.1"},
}
_SESSION_READERS = {0: _OLDEST_DSH, 2: "0.1.3-alpha.1", 3: "0.1.5-alpha.1", 4: "0.1.7-alpha.1"}

VERSIONED_STORAGE = tuple(path for path in _FILE_READERS if path != CREDENTIALS)


@dataclass(frozen=True)
class NewerData:
    """Data that a newer dsh has written."""

    path: str
    version: int
    required_dsh: str
    """In words, such as "dsh 0.4.0-alpha.1 or later"."""

    def __str__(self) -> str:
        return f"{self.path} has version {self.version}, which needs {self.required_dsh}"


def read_version(file: Path) -> int | None:
    """Return the version stamp of a storage or credentials file, or None if it is missing or damaged."""
    try:
        content = file.read_bytes()
        if file.name == CREDENTIALS:
            match = re.search(rb"^version: *(\d+)\s*$", content, re.MULTILINE)
            return int(match[1]) if match else None
        version = json.loads(content)["unit"]["version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return version if isinstance(version, int) else None


def find_newer_files(directory: Path, dsh: Dsh) -> list[NewerData]:
    """Return the files in `directory`, a home or a backup of one, that `dsh` is too old to read."""
    return find_newer_files_at(DataLocations(directory, {}), dsh)


def find_newer_files_at(locations: DataLocations, dsh: Dsh) -> list[NewerData]:
    """Like `find_newer_files`, for a home whose storage may have a custom root."""
    newer_files: list[NewerData] = []
    for path, readers in _FILE_READERS.items():
        version = read_version(locations.get_location(path))
        if version is not None and (required_dsh := _get_required_dsh(readers, version, dsh)):
            newer_files.append(NewerData(path, version, required_dsh))
    return newer_files


def find_newer_data(home: Home, dsh: Dsh) -> list[NewerData]:
    """Like `find_newer_files`, and also check the format of every chat, which takes one stat for each."""
    session_format = max(session_logs.find_current_logs(home).values(), default=0)
    required_dsh = _get_required_dsh(_SESSION_READERS, session_format, dsh)
    newer_sessions = [NewerData("a chat's log", session_format, required_dsh)] if required_dsh else []
    return [*find_newer_files_at(find_data_locations(home), dsh), *newer_sessions]


def _get_required_dsh(readers: dict[int, str], version: int, dsh: Dsh) -> str | None:
    """Return which dsh reads the format `version`, or None if `dsh` does, or is too new for dshd to know."""
    if version > max(readers):
        return None if dsh.is_newer_than(_NEWEST_KNOWN_DSH) else f"a dsh newer than {_NEWEST_KNOWN_DSH}"
    first_reader = readers.get(version, _OLDEST_DSH)
    return None if dsh.is_at_least(first_reader) else f"dsh {first_reader} or later"
