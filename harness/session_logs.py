"""The logs of the chats in a home, read and moved without a running dsh."""

import io
import json
import re
import shutil
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard

from ..base.durable import replace_file
from .data_locations import find_data_locations
from .home import CHATS, WORKSPACES, Home

MAX_HEAD_BYTES = 1 << 20  # the header, the choice of preset and the first prompt come first

_LOG_NAME = re.compile(r"session(?:\.v(\d+))?\.jsonl(?:\.zstd)?")


@dataclass(frozen=True)
class StoredSession:
    id: str
    format: int
    preset: str | None
    title: str
    workspace: str
    directory: str
    """Of its logs, relative to a home with the default root."""
    modified_ns: int

    def __str__(self) -> str:
        return f'"{self.title}" ({self.id})' if self.title else self.id


def find_current_logs(home: Home, working_directory: Path | None = None) -> dict[Path, int]:
    """Return the log of each session, with its format. A migration leaves the log of the older format beside it."""
    newest_logs: dict[Path, tuple[int, Path]] = {}
    for path in find_data_locations(home, working_directory).get_location(CHATS).glob("*/*/session*.jsonl*"):
        if match := _LOG_NAME.fullmatch(path.name):
            log = int(match[1] or 0), path  # the first format had no number
            newest_logs[path.parent] = max(newest_logs.get(path.parent, log), log)
    return {path: log_format for log_format, path in newest_logs.values()}


def read_sessions(home: Home, working_directory: Path | None = None) -> tuple[StoredSession, ...]:
    """Return the sessions in which a person has had a turn, newest first. A log that cannot be parsed is skipped."""
    sessions: list[StoredSession] = []
    for path, log_format in find_current_logs(home, working_directory).items():
        try:
            if session := _read_session(path, log_format):
                sessions.append(session)
        except (OSError, ValueError, KeyError, TypeError, StopIteration, zstandard.ZstdError):
            continue
    return tuple(sorted(sessions, key=lambda session: session.modified_ns, reverse=True))


def read_open_turns(home: Home, working_directory: Path, since_ns: int) -> dict[str, list[dict[str, Any]]]:
    """Return, by session id, the events of the unfinished turn in each log that was written after `since_ns`."""
    open_turns: dict[str, list[dict[str, Any]]] = {}
    for path in find_current_logs(home, working_directory):
        session_id: str | None = None
        events: list[dict[str, Any]] = []
        # The last record may be half written. Those before it still count.
        with suppress(OSError, ValueError, KeyError, TypeError, zstandard.ZstdError), _open_log(path) as lines:
            if path.stat().st_mtime_ns < since_ns:
                continue
            session_id = json.loads(lines.readline())["id"]
            for record in map(json.loads, lines):
                if record["type"] == "turn/end":
                    events = []
                elif events or record["type"] == "turn/start":
                    events.append(record)
        if session_id and events:
            open_turns[session_id] = events
    return open_turns


def _read_session(path: Path, log_format: int) -> StoredSession | None:
    records = _read_records(path)
    header = next(records)
    if header.get("origin") == "subagent":
        return None
    preset, title, has_turn = header.get("agentPreset"), "", False
    for record in records:
        match record:
            case {"type": "agent-preset/selected", "data": {"agentPreset": str(preset)}}:
                pass
            case {"type": "session/title", "data": {"title": str(title)}}:
                pass
            case {"type": "turn/start"}:
                has_turn = True
            case {"type": "assistant/message" | "turn/end"}:
                break
            case _:
                pass
    if not has_turn:
        return None
    directory, modified_ns = str(CHATS / path.parent.relative_to(path.parents[2])), path.stat().st_mtime_ns
    return StoredSession(header["id"], log_format, preset, title, header.get("cwd", ""), directory, modified_ns)


def _read_records(path: Path) -> Iterator[dict[str, Any]]:
    with _open_log(path) as lines:
        remaining_bytes = MAX_HEAD_BYTES
        while (line := lines.readline(remaining_bytes)).endswith(b"\n"):
            remaining_bytes -= len(line)
            yield json.loads(line)


@contextmanager
def _open_log(path: Path) -> Generator[io.BufferedReader]:
    with path.open("rb") as file:
        if path.suffix == ".zstd":
            stream: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield io.BufferedReader(stream)
        else:
            yield file


def move_session(home: Home, session: StoredSession, workspace: Path) -> bool:
    """Make `workspace` the working directory of `session` in `home`, which must be a copy.

    Returns False if the logs are not stored as expected, or lie behind a link that leaves `home`.
    """
    assert home.is_copy
    source = home.path / session.directory
    if source.parent.name != _get_project_key(session.workspace) or source.resolve() != source:
        return False
    target = source.parent.with_name(_get_project_key(str(workspace))) / source.name
    old_path, new_path = (json.dumps(path, ensure_ascii=False).encode() for path in (session.workspace, str(workspace)))
    try:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("session*.jsonl*"))
        for log in source.glob("session*.jsonl*"):
            _copy_log(log, target / log.name, old_path, new_path)
    except (OSError, zstandard.ZstdError):
        shutil.rmtree(target, ignore_errors=True)
        return False
    shutil.rmtree(source)
    registry = home.path / WORKSPACES
    if registry.is_file():
        replace_file(registry, registry.read_bytes().replace(old_path, new_path))
    return True


def _copy_log(source: Path, target: Path, old: bytes, new: bytes) -> None:
    """Copy a log with `old` replaced by `new`. Each line gets a frame, because dsh needs the header in its own."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with _open_log(source) as lines, target.open("wb") as output:
        for line in lines:
            content = line.replace(old, new)
            output.write(compressor.compress(content) if target.suffix == ".zstd" else content)


def _get_project_key(workspace: str) -> str:
    """Return the name of the directory in which dsh keeps the sessions of `workspace`."""

    def escape_characters(match: re.Match[str]) -> str:
        return "~" + match[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()

    slug = re.sub(r"[^A-Za-z0-9._-]+", escape_characters, re.sub(r"[/\\:]+", "-", workspace)).lstrip("-") or "root"
    return f"--{slug[:251]}--"
