"""What a person is told, and the form in which it leaves dshd. Pure."""

import re
import shlex
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ...harness.secrets import Redactor
from ..terminal import harmless

MOST_CHARACTERS = 600  # of a field, so that the whole fits in a chat message and in a variable

Event = Literal[
    "down",
    "recovered",
    "rolled_back",
    "next_boot_will_fail",
    "approval_needed",
    "plan_stopped",
    "plan_finished",
    "test",
]


@dataclass(frozen=True)
class Notice:
    event: Event
    title: str
    cause: str
    action: str
    """What dshd has done or is doing, or what the person must do."""
    undo: str | None = None


@dataclass(frozen=True)
class Origin:
    host: str
    home: str
    is_usual_home: bool


class Letter(BaseModel):
    """The JSON that a sink gets."""

    id: str
    """The same on each try, so that a receiver can drop a repeat."""
    time: float
    host: str
    home: str
    event: Event
    title: str
    cause: str
    action: str
    undo: str | None
    text: str

    @classmethod
    def of(cls, notice: Notice, origin: Origin, redact: Redactor, number: str, now: float) -> "Letter":
        def clean(text: str) -> str:
            # Hidden first, as half a secret is not recognised. On one line, so that it cannot pass for another field.
            line = harmless(" ".join(redact.foreign_text(text).split()))
            return line if len(line) <= MOST_CHARACTERS else f"{line[: MOST_CHARACTERS - 3]}..."

        title, cause, action = map(clean, (notice.title, notice.cause, notice.action))
        # Typed without it, the command would change another home.
        where = "" if origin.is_usual_home else f" --home {shlex.quote(origin.home)}"
        action = re.sub(r"`dshd ctl [^`]*(?=`)", lambda command: command[0] + harmless(where), action)
        undo = notice.undo and harmless(redact(notice.undo + where))
        way_back = f"`{undo}`" if undo else "nothing to undo"
        return cls(
            id=number,
            time=now,
            host=harmless(origin.host),
            home=harmless(origin.home),
            event=notice.event,
            title=title,
            cause=cause,
            action=action,
            undo=undo,
            text=f"[{harmless(origin.host)}] {title}\nCause: {cause}\nAction: {action}\nUndo: {way_back}",
        )
