"""A board as its files show it. Pure.

They leave out turns, liveness and dshd's own holds. Those change without a chat on whose behalf dshd could write.
"""

import codecs
import hashlib
import re
from collections.abc import Callable

from . import board
from .board import Notes
from .model import Plan, Task

STATUS, INJECT, AGENTS = "STATUS.md", ".dsh/task-status-inject.md", "AGENTS.md"
MOST_INJECT_CHARACTERS = 220
MOST_PART_CHARACTERS = 80  # so that one long item leaves room in that line for the next

SECTION = f"""\
## Long horizon

dshd keeps a status board for this folder. `{INJECT}` has its state in one line: read it when you
start, and after your context was compacted. Record what you do with the `status_*` tools, and say how you checked what
you mark as done. `{STATUS}` is generated from the board, so do not edit it.
"""

_OFF = "DISABLED: the status board is turned off."
_SEAL = "<!-- dshd generates this file. If it is edited, it is moved to STATUS.kept-N.md. {} -->\n"
_MARKUP = re.compile(r"[\\<]|^[-#>+*=_`~\[|]|(?<=\d)[.)](?= #)")
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

Redact = Callable[[str], str]


def inject_line(plan: Plan, redact: Redact) -> bytes:
    """What matters most comes first, because the end may be cut."""
    notes = Notes.of(plan)
    parts = {
        "BLOCKED until a person answers": [notes.gate.reason] if notes.gate else [],
        "BLOCKED": [notes.blocked.reason] if notes.blocked else [],
        "In flight": [task.order.title for task in board.in_flight_of(plan)],
        "Next": [task.order.title for task in board.next_of(plan)],
        "Goal": [plan.charter.brief],
        "Phase": [notes.phase],
    }
    line = " | ".join(
        f"{label}: " + "; ".join(board.cut(redact(text).replace("|", "¦"), MOST_PART_CHARACTERS) for text in texts)
        for label, texts in parts.items()
        if any(texts)
    )
    return f"{board.cut(line or 'The board is empty.', MOST_INJECT_CHARACTERS) if notes.enabled else _OFF}\n".encode()


def status_page(plan: Plan, redact: Redact) -> bytes:
    """It has no time of writing, so that it shows up in `git status` only when the board has changed."""
    notes = Notes.of(plan)

    def inert(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", redact(text))

    def item(task: Task) -> str:
        checked = task.report and (task.report.validation or "no")
        return inert(task.order.title) + (f" (verified: {inert(checked)})" if checked else "")

    facts = {"Goal": plan.charter.brief, "Phase": notes.phase, "Verify with": notes.verify_hint}
    obstacles = {"Until a person runs `dshd ctl board resume`: ": notes.gate, "": notes.blocked}
    sections = {
        "": [f"{label}: {inert(text)}" for label, text in facts.items() if text],
        "## Blocked\n\n": [label + inert(each.reason) for label, each in obstacles.items() if each],
        "## In flight\n\n": [*map(item, board.in_flight_of(plan))],
        "## Next\n\n": [*map(item, board.next_of(plan))],
        "## Done\n\n": [*map(item, board.done_of(plan)[::-1][: board.SHOWN_DONE])],
    }
    blocks = [heading + "\n".join(f"- {line}" for line in lines) for heading, lines in sections.items() if lines]
    heading = f"# Status: {inert(plan.charter.title)}"
    return _sealed("\n\n".join([heading, *[_OFF] * (not notes.enabled), *blocks, ""]).encode())


def is_generated(page: bytes) -> bool:
    """Whether nobody has edited it. Git may have changed its line ends."""
    page = page.replace(b"\r\n", b"\n")
    return page == _sealed(page.rpartition(b"<!--")[0])


def with_section(instructions: bytes) -> bytes:
    """Every byte that an AGENTS.md has, then the section in the same encoding and line ends, unless it is there."""
    encoding = next((name for mark, name in _WIDE_ENCODINGS.items() if instructions.startswith(mark)), "utf-8")
    text = instructions.decode(encoding, errors="replace").removeprefix("\ufeff")
    if INJECT in text:
        return instructions
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return instructions + (gap + SECTION).replace("\n", "\r\n" if "\r\n" in text else "\n").encode(encoding)


def _sealed(body: bytes) -> bytes:
    return body + _SEAL.format(hashlib.sha256(body).hexdigest()[:12]).encode()
