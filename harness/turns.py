"""Reading a chat's events: how the turn of one prompt ends, and what was said. Pure."""

from dataclasses import dataclass
from typing import Any, Literal

from .api.types import Event
from .findings import Finding
from .output import one_line


@dataclass(frozen=True)
class Ending:
    reply: str = ""
    failure: str | None = None


@dataclass(frozen=True)
class Saying:
    time: float
    kind: Literal["message", "reply", "tool call", "tool result", "failure"]
    text: str


class BrokenTurns:
    """The turns since the last that completed which an error inside dsh has ended: not the model's, nor a person."""

    def __init__(self) -> None:
        self._by_chat: dict[str, str] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        """One chat may be at fault itself. In two, it is dsh."""
        errors = list(self._by_chat.values())
        return tuple(
            Finding("turn", "turn", f"a turn does not complete: {each}", len(errors) > 1) for each in errors[-1:]
        )

    def note(self, chat: str, event: Event) -> None:
        match event:
            case {"type": "turn/end", "data": {"reason": {"kind": "completed"}}}:
                self._by_chat.clear()
            case {
                "type": "turn/end",
                "data": {"reason": {"error": {"code": "UNKNOWN" | "REQUEST_EXTENSION", "message": str(message)}}},
            }:
                self._by_chat = dict([*self._by_chat.items(), (chat, one_line(message))][-3:])
            case _:
                pass


def waits_for_person(events: list[Event], waiting: bool = False) -> bool:
    """Return whether `events` end in an open question or approval. `waiting` is the state before them.

    dsh reports such a session as running, so only its log shows this.
    """
    for event in events:
        if event["type"] in ("approval/decided", "tool/result", "turn/end"):
            waiting = False
        elif event["type"] == "approval/asked" or (
            event["type"] == "tool/call" and event["data"]["name"] in ("ask_user_question", "exit_plan_mode")
        ):
            waiting = True
    return waiting


def ending_of(request_id: str, events: list[Event]) -> Ending | None:
    """None until it is known. `events` are all that came after the prompt was sent."""
    is_queued = is_running = is_anothers = False
    reply = ""
    for event in events:
        kind, data = event["type"], event["data"]
        if kind == "agent/inbox/spliced":
            is_queued |= any(each["source"].get("rpcId") == request_id for each in data.get("inserted", ()))
        elif kind == "turn/start":
            is_anothers = not is_queued
        elif kind == "user/message" and data["source"]["kind"] == "user":
            is_running |= data["source"].get("rpcId") == request_id
            is_anothers = not is_running
        elif kind == "assistant/message" and is_running:
            reply = text_of(data["message"]["content"]) or reply
        elif kind == "turn/end" and (is_running or (is_queued and not is_anothers and "error" in data["reason"])):
            return Ending(reply, failure_of(data["reason"]))  # a turn can also fail before its prompt is logged
    return Ending(reply, "it waits for a person to answer in its chat") if waits_for_person(events) else None


def may_settle(event: Event) -> bool:
    """Whether `ending_of` could have an answer after this one that it had not before."""
    return event["type"] in ("turn/end", "tool/call", "approval/asked")


def is_under_way(recent: list[Event]) -> bool:
    """Whether the newest of a chat's events belong to a turn that has not ended."""
    signs = ("turn/start", "turn/end", "user/message", "assistant/message")
    return [event["type"] for event in recent if event["type"] in signs][-1:] not in ([], ["turn/end"])


def failure_of(reason: dict[str, Any]) -> str | None:
    match reason:
        case {"kind": "completed"}:
            return None
        case {"error": {"message": message, "code": code}}:
            return f"{message} ({code})"
        case {"kind": "aborted", "reason": {"kind": "user"}}:
            return "a person stopped it"
        case _:
            return f"it ended as {reason['kind']}"


def replay(events: list[Event]) -> list[Saying]:
    said: list[Saying] = []
    for event in events:
        time = event["time"] / 1000
        match event["type"], event["data"]:
            case "user/message", {"source": {"kind": "user"}, "content": content}:
                said.append(Saying(time, "message", text_of(content)))
            case "assistant/message", {"message": {"content": content}} if text_of(content):
                said.append(Saying(time, "reply", text_of(content)))
            case "tool/call", {"name": name, "arguments": arguments}:
                said.append(Saying(time, "tool call", f"{name} {arguments}"))
            case "tool/result", {"message": {"content": content}}:
                said.append(Saying(time, "tool result", text_of(content)))
            case "turn/end", {"reason": reason} if failure := failure_of(reason):
                said.append(Saying(time, "failure", failure))
            case _:
                pass
    return said


def text_of(content: list[dict[str, Any]]) -> str:
    return "".join(block["text"] for block in content if block["type"] == "text")
