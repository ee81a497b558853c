"""The values that `DshClient` takes and returns, whichever dsh it talks to."""

from dataclasses import dataclass
from typing import Any

JsonObject = dict[str, Any]
Event = dict[str, Any]
"""One entry of a session's log: `type`, `time` and `data`."""
Content = list[dict[str, Any]]
"""The blocks of a message."""

PLAN_REQUEST_PREFIX = "dshd-plan-"
"""Starts the request id of every prompt of a plan. The plan resends those itself, so nothing else may."""


@dataclass(frozen=True)
class SessionState:
    cursor: int
    """The sequence number of the newest event, or -1 if dsh does not tell."""
    projections: JsonObject
    """dsh's derived values, such as `title`, `inbox` and `permissions`."""

    @property
    def access(self) -> str | None:
        return self.projections.get("permissions", {}).get("currentValue")


@dataclass(frozen=True)
class DefaultProvider:
    name: str
    has_adapter: bool
    has_api_key: bool


def make_text_content(text: str) -> Content:
    return [{"type": "text", "text": text}]
