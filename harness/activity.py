"""What a stop of dsh would cut: running turns, their subagents and background jobs, and queued prompts."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import session_logs, turns
from .api.adapters import LIST_TIMEOUT_SECONDS
from .api.client import DshClient
from .api.errors import CallFailedError, UnavailableError
from .api.types import PLAN_REQUEST_PREFIX, Content
from .home import Home

Listed = dict[str, Any]


@dataclass(frozen=True)
class Activity:
    """Of one chat."""

    chat: str
    title: str
    is_working: bool
    """Else it waits for a person."""
    queued: list[Content] | None
    """None if the queue cannot be read."""

    def __str__(self) -> str:
        return f'"{self.title}" ({self.chat})' if self.title else self.chat


async def activities(client: DshClient) -> list[Activity]:
    """A subagent takes no prompt, so its work counts as that of the chat which began it."""
    jobs: list[dict[str, str]] = []
    with suppress(UnavailableError):
        jobs = [job for job in await client.query_bridge("jobs") if job["status"] == "running" and job.get("owner")]
    listed: dict[str, Listed] = defaultdict(
        dict, {each["sessionId"]: each for each in await _list_loaded_sessions(client)}
    )

    def root_of(chat: str) -> str:
        return root_of(listed[chat]["parentSessionId"]) if listed[chat].get("origin") == "subagent" else chat

    running = [chat for chat, each in listed.items() if each["running"]]
    helped = {root_of(job["owner"]) for job in jobs} | {root_of(chat) for chat in running if root_of(chat) != chat}
    busy = sorted({*map(root_of, running), *helped})
    return [await _get_activity(client, chat, has_helpers=chat in helped) for chat in busy]


def read_logged_activities(home: Home, working_directory: Path, started_ns: int) -> list[Activity]:
    """Like `activities`, from the session logs of a dsh whose API cannot be used. It sees no jobs or queues. Blocks."""
    open_turns = session_logs.read_open_turns(home, working_directory, started_ns)
    return [Activity(session, "", not turns.waits_for_person(events), None) for session, events in open_turns.items()]


async def _list_loaded_sessions(client: DshClient) -> list[Listed]:
    """Prefer the bridge, whose response time does not depend on the number of stored sessions."""
    with suppress(UnavailableError):
        return await client.query_bridge("loaded")
    return await client.list_sessions(LIST_TIMEOUT_SECONDS)


async def _get_activity(client: DshClient, chat: str, *, has_helpers: bool) -> Activity:
    values: dict[str, Any] = {}
    is_working = True
    with suppress(CallFailedError, UnavailableError):  # one chat that cannot be read is waited for, and hides no other
        if state := await client.get_session_state(chat):
            values = state.projections
            is_working = has_helpers or not turns.waits_for_person(await client.read_events(chat, state))
    queue = (message for waiting in values.get("inbox", {}).values() for message in waiting)
    typed = (message for message in queue if message["source"]["kind"] == "user")
    prompts = [each["content"] for each in typed if not each["source"].get("rpcId", "").startswith(PLAN_REQUEST_PREFIX)]
    return Activity(chat, values.get("title") or "", is_working, prompts)
