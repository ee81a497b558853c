"""Judging a trial against a control. Pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ..harness.findings import Finding
from ..harness.session_logs import StoredSession
from .suspects import Suspect

_OVERRIDE_HINT = "`evolve --now` accepts an untested change."


@dataclass
class Verdict:
    blocking: list[Finding] = field(default_factory=list[Finding])
    excused: list[Finding] = field(default_factory=list[Finding])
    """Broken in the control too, and not part of the change."""
    untested: list[Finding] = field(default_factory=list[Finding])
    """Broken in the control too, and changed, so that the trial says nothing about the change.

    Also a plugin that fails only for a denied write, unless it is excused.
    """
    suspects: list[str] = field(default_factory=list[str])
    """What the change does, for when no finding says where the fault is."""
    unchecked: list[Finding] = field(default_factory=list[Finding])
    """Found on a pristine home of the same dsh too."""
    inaccessible_sessions: list[StoredSession] = field(default_factory=list[StoredSession])
    """The chats that an older dsh does not list, or cannot read."""

    @property
    def passed(self) -> bool:
        return not self.blocking and not self.untested

    @property
    def headline(self) -> str:
        if self.blocking:
            return "It does not work in a trial."
        if any(finding.kind == "session" for finding in self.untested):
            return f"It is untested on your chats. {_OVERRIDE_HINT}"
        if any(finding.kind == "denied" for finding in self.untested):
            return f"It is untested: a plugin writes outside the trial's directories. {_OVERRIDE_HINT}"
        if self.untested:
            return f"It is untested: it changes a plugin that fails in any trial. {_OVERRIDE_HINT}"
        return "It works in a trial."

    @property
    def problems(self) -> list[str]:
        found = sorted([*self.blocking, *self.untested], key=lambda finding: (not finding.fatal, not finding.file))
        return [*map(str, found), *(f"suspect: {name}" for name in self.suspects)]


def weigh(findings: Iterable[Finding], in_control: Collection[str], change: Sequence[Suspect]) -> Verdict:
    """Failing to boot, to open a chat or to finish the turn is never excused."""
    verdict = Verdict()
    for finding in findings:
        is_new = finding.key not in in_control
        if finding.fatal or (is_new and finding.kind != "denied"):
            verdict.blocking.append(finding)
        elif is_new or any(suspect.concerns(finding) for suspect in change):
            verdict.untested.append(finding)
        else:
            verdict.excused.append(finding)
    gravest = [finding for finding in verdict.blocking if finding.fatal] or verdict.blocking
    if any(finding.file is None for finding in gravest):
        verdict.suspects = [suspect.name for suspect in change[:10]] + ["and more"] * (len(change) > 10)
    return verdict
