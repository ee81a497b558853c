"""The bridge as dshd sees it: the row that loads it, what it offers inside dsh, and what it tells of a caller."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from .launch import BRIDGE_ROW, PANEL_ROW, Row, own_row
from .sight import NOTED_FIELDS, NOTED_TYPES

SILENCE_SECONDS = 5
MOST_BODY_BYTES = 8 << 20
MOST_LINE_BYTES = 8 * MOST_BODY_BYTES  # a body is escaped once more on its way to dshd

THREAD = "dshd-twin"
"""The ids of the chats that dshd opens for twin messages start with this."""

READ_ONLY, WORKSPACE_WRITE, FULL_ACCESS = ACCESS = ("read-only", "workspace-write", "danger-full-access")
"""From the least to the most."""

BASE_PRESET = "standard"
"""dshd's presets are this one, as the user has it, with a seat's tools on top. Without it, the default one."""

_BASIC_ROWS = [{"id": name, "name": f"@deepseek-ai/dsh-{name}"} for name in ("tool-bash", "tool-fs")]

Feature = Literal["tools", "routes", "guidance", "skills", "presets", "plans", "verification commands", "twin messages"]

_REQUIREMENTS: dict[Feature, list[str]] = {
    "tools": ["login", "tools.register"],
    "routes": ["login", "webServer.register"],
    "guidance": ["login", "systemPrompt.section"],
    "skills": ["login", "skills.register"],
    "presets": ["login", "agentPresets.register", "agentPresets.definitions"],
    "plans": ["login", "tools.register", "agents.list", "sessionController.resolveAgent", "sessions.flush"],
    "verification commands": ["login", "shell.resolve", "shell.execute", "sandboxPolicy.resolve"],
    "twin messages": ["login"],
}
"""The members of dsh's services that each feature needs. The bridge starts only the features that have them all."""

# A dsh without a login cannot protect routes, and is also too old to ignore a repeated prompt.
_ALTERNATIVES = {"login": ["connection.requestRejection", "connection.admit"]}
"""The requirements that any one of several members meets."""

_FOLLOWED = {
    "everywhere": ["turn/end"],
    "prefix": THREAD,
    "types": [
        *("agent/inbox/spliced", "turn/start", "turn/end", "user/message", "assistant/message"),
        *("tool/call", "tool/result", "approval/asked", "approval/decided"),
    ],
    "bare": ["tool/result"],
    "seats": {"types": NOTED_TYPES, "fields": NOTED_FIELDS, "notActivity": ["agent/inbox/spliced"]},
}


class Greeting(BaseModel):
    """The first message on each connection from the bridge."""

    url: str = Field(repr=False)
    """The login link on dsh's own address."""
    advertised_url: str | None = Field(default=None, alias="advertisedUrl")
    skipped: list[str] = []
    """The names of tools, routes and presets that another plugin holds."""
    unsupported: dict[str, str] = {}
    """Why a `Feature` is off."""
    running: list[str] = []
    """The ids of the sessions that are in a turn, without subagents."""
    seats: bool = False
    """Whether the bridge takes the commands that plans need."""


class Chat(BaseModel):
    """The one that a tool is called from."""

    id: str
    root: str | None = None
    """The chat that a subagent works for. Only that one can be prompted."""
    workspace: str = "/"
    """Where it was opened, and so where its sandbox lets it write."""
    folder: str = "/"
    """Where it is now."""
    access: str = READ_ONLY
    prompts: str = "never"
    route: dict[str, Any] = {}
    """The model that has made the call."""

    @property
    def principal(self) -> str:
        """Its own id, or if it is a subagent's, its root's."""
        return self.root or self.id

    @property
    def is_thread(self) -> bool:
        return self.principal.startswith(THREAD)

    @property
    def has_a_person(self) -> bool:
        """dsh shows no prompt in a subagent's chat, and nobody is watching one that dshd has opened."""
        return self.prompts == "ask" and not self.is_thread


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    content: str


@dataclass(frozen=True)
class Preset:
    id: str
    name: str
    description: str
    text: str
    tools: list[Tool]


@dataclass(frozen=True)
class SeatChats:
    """What the chats get whose ids start with `chats`. They need no preset of their own."""

    chats: str
    text: str
    tools: list[Tool]
    veto: str | None = None
    """The operation that is asked before any of the `guarded` tools runs."""
    guarded: tuple[str, ...] = ()


@dataclass(frozen=True)
class Offer:
    tools: list[Tool]
    routes: list[str]
    guidance: str
    thread_guidance: str
    skills: list[Skill]
    presets: list[Preset]
    seats: list[SeatChats]


def row(socket: Path | None, offer: Offer | None = None) -> Row:
    config = {
        "socket": str(socket) if socket else None,
        "follow": _FOLLOWED,
        "requirements": _REQUIREMENTS,
        "alternatives": _ALTERNATIVES,
        "offer": offer and _spelled_out(offer),
    }
    return own_row(BRIDGE_ROW, "bridge.mjs", config)


def panel_rows(files: Path) -> list[Row]:
    """None from a damaged install: dsh does not boot with a package whose browser file is missing."""
    panel = own_row(PANEL_ROW, "panel/host.mjs", {"files": str(files)})
    required_files = ("host.mjs", "client.js", "package.json", "../login.mjs")
    return [panel] if all((Path(panel["name"]).parent / name).is_file() for name in required_files) else []


def _spelled_out(offer: Offer) -> dict[str, Any]:
    sections = {"dshd": ("", offer.guidance), "dshd-thread": (THREAD, offer.thread_guidance)}
    return {
        "tools": [vars(tool) for tool in offer.tools],
        "routes": offer.routes,
        "sections": [
            {"name": name, "order": 500, "chats": chats, "text": text}
            for name, (chats, text) in sections.items()
            if text
        ],
        "skills": [vars(skill) | {"source": "runtime"} for skill in offer.skills],
        "basePreset": BASE_PRESET,
        "basicRows": _BASIC_ROWS,
        "presets": [asdict(preset) | {"order": order} for order, preset in enumerate(offer.presets, 50)],
        "seats": [asdict(seat) for seat in offer.seats],
        "limits": {"silenceMs": SILENCE_SECONDS * 1000, "bodyBytes": MOST_BODY_BYTES, "answerBytes": MOST_LINE_BYTES},
    }


def is_deliberate(hanging_up: dict[str, Any]) -> bool:
    """Whether a tool call was cancelled by a Stop, and not by dsh going down."""
    return hanging_up.get("by") in ("user", "parent", "hook")


def allows(answer: str | None) -> bool | None:
    """What came of dsh's approval prompt. None if no person has decided."""
    return {"allowed-once": True, "rejected": False, "cancelled": False}.get(answer or "")


def rows_that_keep(presets: list[Preset]) -> str:
    """For a patch file. A chat cannot be opened once its preset is gone; these give it the basic tools instead."""
    plugins = "".join(f"\n          - {json.dumps(each)}" for each in _BASIC_ROWS)
    return "- insert:" + "".join(
        f"\n    - id: preset-{each.id}\n      name: '@deepseek-ai/dsh-agent-preset'\n      config:"
        f"\n        id: {each.id}\n        plugins:{plugins}"
        for each in presets
    )
