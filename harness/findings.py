"""One thing that is wrong with a dsh or its home, whichever check found it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "syntax",  # a file that dsh cannot read
    "bom",  # a valid patch that dsh cannot read, because of its byte order mark
    "config",  # a file that it can read, but not do as it says
    "code",  # a plugin's, that does not parse
    "bundle",
    "shadow",  # a second copy of a core package
    "port",
    "exit",
    "memory",
    "hang",
    "plugin",
    "preset",
    "browser",
    "model",
    "chat",
    "turn",
    "tool",
    "session",  # one stored chat that cannot be continued
    "denied",  # a plugin that a trial cannot test, because its confinement denies a write
]

MISSING_API_KEY = "model:key"
"""The key of the finding that the default model has no API key, which is normal in a new home."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    subject: str
    """A row id, package or file: what stays the same when the fault is seen again."""
    detail: str
    fatal: bool = False
    """dsh does not start, or starts and cannot do its work. Otherwise only an optional part is lost."""
    file: str | None = None
    line: int | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}"

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.detail}" if place else self.detail


def fatal(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.fatal]


def summarise(findings: Iterable[Finding], most: int = 3) -> str:
    """The gravest few, in one line."""
    ordered = sorted(findings, key=lambda finding: not finding.fatal)
    rest = [f"and {len(ordered) - most} more"] if len(ordered) > most else []
    return "; ".join([*map(str, ordered[:most]), *rest])
