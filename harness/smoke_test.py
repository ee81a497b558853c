"""Scripted turns in a trial: the proof that the agent works, and not only the web server.

A turn needs two of dsh's calls, to create a session and to prompt it. The scripted model records the rest in a file.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import turns
from .api.client import DshClient
from .api.errors import CallFailedError
from .api.types import Event, make_text_content
from .findings import Finding
from .launch import Row, own_row

PROOF = "dshd-smoke-test-proof"
POLL_SECONDS = 0.01

_TOOL_PROMPT = "This is the smoke test of dshd."
_CONTINUATION_PROMPT = "dshd checks that this copy of the chat can be continued."
_PROOF_FILE = "smoke-test.txt"
_SPARE_TOOL = "dshd_smoke_test"
# From dsh 0.2.2 on, a program shows its output with `inspect`. The proof is computed, so that an error message
# that quotes the program does not contain it.
_PROOF_PROGRAM = f"(typeof inspect === 'function' ? inspect : console.log)({PROOF.split('-')}.join('-'))"
_TOOL_CALLS = {  # the model makes the first one whose tool the default preset offers
    "read": {"file_path": _PROOF_FILE},
    "run_code": {"code": _PROOF_PROGRAM, "description": "smoke test"},
    _SPARE_TOOL: {},
}
_RECORDED_TYPES = ("turn/start", "turn/end", "tool/call", "tool/result", "approval/asked", "approval/decided")
_MODEL_GOT_RESULT = "model/tool-result"
_EXTENSION_FAILED = "model/extension-error"


def make_scripted_model_row(event_file: Path) -> Row:
    config = {
        "trigger": _TOOL_PROMPT,
        "calls": [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in _TOOL_CALLS.items()],
        "reply": "Done.",
        "spareTool": _SPARE_TOOL,
        "spareResult": PROOF,
        "eventFile": str(event_file),
        "eventTypes": _RECORDED_TYPES,
    }
    return own_row("dshd-scripted-model", "scripted-model.mjs", config)


@dataclass(frozen=True)
class SmokeTest:
    """Runs turns on a dsh that has loaded `make_scripted_model_row(event_file)`."""

    FAILED_TURN_KEYS: ClassVar = ("chat:chats", "turn:turn")
    """The keys of the findings that mean that the turn did not run to its end."""

    client: DshClient
    event_file: Path
    timeout_seconds: float

    async def run_tool_turn(self, workspace: Path) -> list[Finding]:
        """Run one turn with a tool call in a new session in `workspace`, and return what is wrong."""
        (workspace / _PROOF_FILE).write_text(PROOF)
        try:
            session_id = await self.client.create_session(str(workspace))
        except CallFailedError as error:
            return [Finding("chat", "chats", f"a chat cannot be opened: {error}", fatal=True)]
        findings = await self._run_turn(session_id, _TOOL_PROMPT, evaluate_tool_turn)
        for event in self._read_events(session_id):
            if event["type"] == _EXTENSION_FAILED:
                detail = f"a turn does not complete: a request to DeepSeek cannot be prepared: {event['data']}"
                return [*findings, Finding("turn", "request extensions", detail, fatal=True)]
        return findings

    async def continue_session(self, session_id: str) -> list[Finding]:
        """Run one turn without a tool call in a stored session, and return what is wrong."""
        return await self._run_turn(session_id, _CONTINUATION_PROMPT, evaluate_turn)

    async def _run_turn(
        self, session_id: str, prompt: str, evaluate: Callable[[list[Event]], list[Finding] | None]
    ) -> list[Finding]:
        self.event_file.write_bytes(b"")
        with suppress(TimeoutError):
            async with asyncio.timeout(self.timeout_seconds):
                try:
                    await self.client.send_prompt(session_id, make_text_content(prompt), "dshd-smoke-test")
                except CallFailedError as error:
                    return [_make_turn_finding(f"a prompt is refused: {error}")]
                while (findings := evaluate(self._read_events(session_id))) is None:
                    await asyncio.sleep(POLL_SECONDS)
                return findings
        return [_make_turn_finding(f"a turn does not end within {self.timeout_seconds:.0f} s")]

    def _read_events(self, session_id: str) -> list[Event]:
        complete_lines = self.event_file.read_bytes().split(b"\n")[:-1]
        return [event for event in map(json.loads, complete_lines) if event.get("session", session_id) == session_id]


def evaluate_turn(events: list[Event]) -> list[Finding] | None:
    """Return what is wrong with the turn that recorded `events`, or None while it is running."""
    types = [event["type"] for event in events]
    if "turn/start" not in types:
        # A dsh that emits no session events has only the model to show that its turn works.
        return [] if _MODEL_GOT_RESULT in types else None
    # Loading a session that a crash interrupted first ends that turn.
    turn_events = events[types.index("turn/start") :]
    if turns.waits_for_person(turn_events):
        return []  # a plugin of the user's asks before each call, and the turn got that far
    for event in turn_events:
        if event["type"] == "turn/end":
            failure = turns.failure_of(event["data"]["reason"])
            return [_make_turn_finding(f"a turn does not complete: {failure}")] if failure else []
    return None


def evaluate_tool_turn(events: list[Event]) -> list[Finding] | None:
    """Like `evaluate_turn`, and also check that the tool call returned `PROOF`."""
    findings = evaluate_turn(events)
    if findings != [] or turns.waits_for_person(events):
        return findings
    results = [event["data"]["message"]["content"] for event in events if event["type"] == "tool/result"]
    results += [event["data"] for event in events if event["type"] == _MODEL_GOT_RESULT]
    if PROOF in json.dumps(results):
        return []
    result = json.dumps(results[0], ensure_ascii=False)[:300] if results else "no tool was called"
    return [Finding("tool", "tools", f"the agent's tool call does not work: {result}")]


def _make_turn_finding(detail: str) -> Finding:
    return Finding("turn", "turn", detail, fatal=True)
