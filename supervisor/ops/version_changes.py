"""What a rollback or an undo reports first, when it also changes dsh's version."""

from ...base.errors import Refused
from ...base.threads import in_thread
from ...harness.findings import summarise
from ...testbed.trial import Limits
from .. import upgrade
from ..chosen import if_still_installed
from ..writer import Request
from .table import Call


async def announce_version_change(call: Call, request: Request) -> list[str]:
    """Report the consequences of moving to `request.dsh` and return them."""
    parts, site, dsh = call.parts, call.parts.site, request.dsh
    previous = await parts.chosen.get_current()
    if dsh is None or previous is None or dsh.version == previous.version:
        return []
    if not await if_still_installed(dsh):
        raise Refused(f"cannot go back to {dsh}: {dsh.command[-1]} is no longer that version. Install it there again")
    sentences = [f"This also changes dsh from {previous.version} to {dsh.version}."]
    call.report(sentences[0])
    if previous.is_older_than(dsh):
        return sentences
    candidate = await in_thread(upgrade.make_candidate, site, request.new, previous, dsh)
    inaccessible_sessions = []
    if candidate.session_checks.sessions:
        timeout_seconds = site.settings.health.busy_after
        trial = await parts.gate.try_out(candidate, Limits(timeout_seconds, timeout_seconds, soak=0))
        inaccessible_sessions = trial.inaccessible_sessions
        if not trial.works:
            sentences.append(site.redact(f"It fails a trial, so its chats are unchecked: {summarise(trial.findings)}."))
    sentences += await in_thread(upgrade.describe_downgrade, site, dsh, inaccessible_sessions)
    for sentence in sentences[1:]:
        call.report(sentence)
    return sentences
