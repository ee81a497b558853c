"""What recovery did, taking it back, and the standby."""

from itertools import islice

from ...base.errors import Conflict, Refused
from ...base.threads import in_thread
from ..callers import Caller
from ..incidents import Incident
from ..site import local_time
from ..writer import Change, Request
from .lifecycle import AsShown
from .snapshots import outcome_for_main
from .table import Arguments, Call, Done, Result, argument, operation, own_side
from .version_changes import announce_version_change

MOST_LISTED = 50


class Which(Arguments):
    id: int | None = argument(None, "ID", "an incident to tell in full")


class Told(Incident, Result):
    undo: str | None
    text: str

    def __str__(self) -> str:
        return self.text


class Incidents(Result):
    incidents: list[Told]

    def __str__(self) -> str:
        lines = [
            f"{each.id:4}  {local_time(each.opened)}  {'' if each.closed else 'OPEN  '}{each.headline}"
            for each in self.incidents
        ]
        hint = "`dshd ctl incidents ID` tells what was tried and set aside, and how to get it back."
        return "\n".join([*lines, hint]) if lines else "There have been no incidents."


class Undone(Done):
    before: str
    ok: bool

    @property
    def succeeded(self) -> bool:
        return self.ok


class StandbyNow(Result):
    url: str | None = None
    pid: int | None = None
    port: int | None = None
    chat: str | None = None

    def __str__(self) -> str:
        if self.pid is None:
            return "The standby is dormant. Its chats are kept."
        link = self.url or "`dshd ctl url` prints its link."
        return f"The standby is awake, with a chat ready: {link}\n`dshd ctl standby stop` puts it to sleep."


@operation("incidents", agent="free")
async def incidents(call: Call, arguments: Which) -> Result:
    """List the last 50 incidents, or tell one: what broke, what was tried and set aside, and how to get it back."""
    recovery, last = call.parts.recovery, call.parts.writer.last
    latest = recovery.latest  # on a full disk it exists only in memory

    def told(incident: Incident) -> Told:
        return Told.model_validate(
            {**incident.model_dump(), "undo": incident.undo_command(last), "text": incident.story(last)}
        )

    if arguments.id is not None:
        return told(latest if latest and latest.id == arguments.id else recovery.history.get(arguments.id))
    stored = await in_thread(lambda: list(islice(recovery.history.newest_first(), MOST_LISTED)))
    by_id = {each.id: each for each in [*reversed(stored), *([latest] if latest else [])]}
    return Incidents(incidents=[told(each) for each in by_id.values()])


@operation("undo", restarts=own_side)
async def undo(call: Call, arguments: AsShown) -> Undone:
    """Take back dshd's last change to the home. Later edits stay, and a second undo redoes the change.

    Exits 1 if main then does not come up.
    """
    parts, site = call.parts, call.parts.site
    if parts.writer.last is None:
        raise Refused("cannot undo: dshd has not changed this home")

    async def plan_undo(change: Change) -> Request:
        arguments.refuse_unless(change.after)
        now = await in_thread(site.capture)
        return await in_thread(parts.writer.inverse, change, now, f'took back "{change.what}"', "undo")

    announced = parts.writer.last
    warnings = await announce_version_change(call, await plan_undo(announced)) if announced.dsh_before else []
    if not arguments.now:
        await parts.drain.wait(call.report)
    async with parts.writer.lock:
        last = parts.writer.last
        if last != announced and (last.dsh_before or announced.dsh_before):
            raise Conflict(f'cannot undo: dshd has made another change meanwhile ("{last.what}"). Try again')
        request = await plan_undo(last)
        tree = await in_thread(request.new.without_linked_sources)
        await in_thread(site.intend, hands_off=tree.id if last.reason == "recovery" else None)
        async with parts.admission.recording_upgrade(request.dsh, f"undo to {request.dsh}"):
            change = await parts.writer.apply(request, now=request.old)
    ok, state = await outcome_for_main(parts)
    message = f'Took back "{last.what}". {state}Another `dshd ctl undo` redoes it.'
    return Undone(before=change.before, ok=ok, message="\n".join([message, *warnings]))


@operation("standby wake", shows_login=True, tool="double_wake", main_only=True)
async def wake(call: Call, arguments: Arguments) -> StandbyNow:
    """Start the standby: a stock dsh with your model settings, and a chat that holds the latest incident."""
    spare = call.pair.main.spare
    instance = await spare.wake(call.pair.main.recovery.latest)
    url = None if call.caller is Caller.AGENT else instance.gateway.login_url
    return StandbyNow(url=url, pid=instance.pid, port=instance.port, chat=spare.chat)


@operation("standby stop", tool="double_stop", main_only=True)
async def sleep(call: Call, arguments: Arguments) -> StandbyNow:
    """Stop the standby. Its chats are kept."""
    await call.pair.main.spare.stop()
    return StandbyNow()
