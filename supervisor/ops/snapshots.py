"""Taking, listing, comparing and restoring snapshots."""

from pydantic import BaseModel

from ...base.errors import DshdError, Refused
from ...base.threads import in_thread
from ...harness import lint
from ...harness.home import CREDENTIALS
from ...harness.versions import Dsh
from ...snapshots.paths import some
from ...testbed import truncation
from ...testbed.hometree import HomeTree
from .. import diffs
from ..callers import Caller
from ..chosen import if_still_installed
from ..diffs import FileChange
from ..parts import Parts
from ..site import dsh_of, local_time
from ..writer import Request
from .lifecycle import AsShown
from .table import Arguments, Call, Done, Result, argument, operation, own_side
from .version_changes import announce_version_change


class Label(Arguments):
    message: str | None = argument(None, "-m TEXT", "a label; a labelled snapshot is never pruned", max_length=500)


class Pair(Arguments):
    old: str | None = argument(None, "A", "a snapshot; last known good by default")
    new: str | None = argument(None, "B", "another; the home as it is by default")


class Target(AsShown):
    id: str | None = argument(None, "ID", "a snapshot; last known good by default")


class Taken(Result):
    id: str
    files: int
    data: list[str]
    """The files of plugins that no snapshot holds."""

    def __str__(self) -> str:
        omitted = f"\nLeft out, as data that plugins write: {some(self.data)}." if self.data else ""
        return f"Took snapshot {self.id} ({self.files} files). `dshd ctl rollback {self.id}` goes back to it.{omitted}"


class Listed(BaseModel):
    id: str
    created: float
    reason: str
    label: str | None
    dsh_version: str | None
    files: int
    size: int
    last_known_good: bool


class Listing(Result):
    snapshots: list[Listed]

    def __str__(self) -> str:
        lines = [
            f"{each.id}  {local_time(each.created)}  dsh {each.dsh_version or '?':11} "
            f"{each.files:6} files  {each.reason}"
            + (f": {' '.join(each.label.split())}" if each.label else "")
            + ("  <- last known good" if each.last_known_good else "")
            for each in self.snapshots
        ]
        return "\n".join(lines) or "There are no snapshots yet. `dshd ctl snapshot` takes one."


class Difference(Result):
    old: str
    new: str | None
    changes: list[FileChange]
    expect: str | None = None
    """Stands for the twin's delta as it is shown."""
    state: str | None = None
    """Stands for the home as it was compared, for `rollback --expect`."""

    def __str__(self) -> str:
        return diffs.render(self.changes) or f"Nothing differs between {self.old} and {self.new or 'the home'}."


class Restored(Done):
    id: str
    before: str | None
    changed: list[str]
    ok: bool = True

    @property
    def succeeded(self) -> bool:
        return self.ok


class Verified(Result):
    ok: bool
    problems: list[str]
    snapshots: int

    @property
    def succeeded(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(self.problems) or f"All {self.snapshots} snapshots read back whole."


@operation("snapshot", agent="free", offline=True, tool="double_snapshot")
async def snapshot(call: Call, arguments: Label) -> Taken:
    """Take a snapshot of the home's configuration and code."""
    site, dsh = call.parts.site, await call.parts.chosen.last_seen()
    taken = await in_thread(lambda: site.keep(site.capture(), "by hand", dsh, arguments.message or None, anew=True))
    return Taken(id=taken.id, files=taken.files, data=await in_thread(site.live_home.list_data_files))


@operation("snapshots", agent="free", offline=True)
async def snapshots(call: Call, arguments: Arguments) -> Listing:
    """List the snapshots, oldest first."""
    mark = call.parts.known_good.mark
    return Listing(
        snapshots=[
            Listed.model_validate({**vars(each), "last_known_good": bool(mark and mark.snapshot == each.id)})
            for each in await in_thread(call.parts.site.store.snapshots)
        ]
    )


@operation("diff", agent="free", offline=True)
async def diff(call: Call, arguments: Pair) -> Difference:
    """Show what changed between two snapshots, or since one. Secrets are hidden."""
    parts, site = call.parts, call.parts.site

    def compare() -> Difference:
        fallback = [*parts.known_good.snapshots()[:1], *reversed(site.store.snapshots())]
        old = site.store.get(arguments.old) if arguments.old else next(iter(fallback), None)
        if old is None:
            raise Refused("cannot compare: there are no snapshots yet. `dshd ctl snapshot` takes one")
        new = site.store.get(arguments.new) if arguments.new else None
        after = site.tree(new.tree) if new else site.capture()
        before = site.tree(old.tree) if new else site.restored(old, after, restores_linked_code=True)
        for tree in (before, after):
            site.learn_secrets(tree.config)
        changes = diffs.describe(before, after, site.redact)
        return Difference(old=old.id, new=new and new.id, changes=changes, state=None if new else after.id)

    return await in_thread(compare)


@operation("rollback", offline=True, tool="double_rollback", restarts=own_side)
async def rollback(call: Call, arguments: Target) -> Restored:
    """Put the home's configuration and code back as in a snapshot. Chats are not touched."""
    parts, site = call.parts, call.parts.site
    wanted = site.store.get(arguments.id) if arguments.id else next(iter(parts.known_good.snapshots()), None)
    if wanted is None:
        raise Refused("cannot roll back: there is no last known good yet. Name one of `dshd ctl snapshots`")
    present, then = await parts.chosen.get_current(), dsh_of(wanted)
    # Never forward: a newer dsh migrates chats, and that is for `evolve --dsh`.
    dsh = await if_still_installed(then) if present and then and then.is_older_than(present) else None

    def plan() -> tuple[Request, list[str]]:
        now = site.capture()
        arguments.refuse_unless(now.id)
        restored = site.restored(wanted, now, restores_linked_code=call.caller is not Caller.AGENT)
        target = _keeping_newer_keys(restored, now, present, dsh)
        what, baseline = f"rolled back to snapshot {wanted.id}", call.pair.baseline.as_of(wanted.created)
        return Request(what, "rollback", now, target, dsh, baseline=baseline), now.changed_paths(target)

    request, changed = await in_thread(plan)
    restarts = await in_thread(parts.writer.needs_restart, request)
    if request.old == request.new and not restarts:
        return Restored(
            id=wanted.id, before=None, changed=[], message=f"The home already is as in snapshot {wanted.id}."
        )
    warnings = await announce_version_change(call, request)
    if restarts and not arguments.now:
        await parts.drain.wait(call.report)
    async with parts.writer.lock:
        if has_waited := restarts and parts.is_daemon:
            request, changed = await in_thread(plan)
        change = await parts.writer.apply(request, now=request.old if has_waited else None)
    ok, state = await outcome_for_main(parts) if restarts else (True, "")
    message = (
        f"Rolled back {len(changed)} file(s) to snapshot {wanted.id}{f', and to {dsh}' if dsh else ''}. {state}"
        f"The state before is snapshot {change.before}; {site.command('undo')} brings it back."
    )
    if external_paths := await in_thread(site.live_home.find_external_writes, changed):
        warnings.append(f"Written through links: {some(external_paths)}.")
    message = "\n".join([message, *warnings])
    return Restored(id=wanted.id, before=change.before, changed=changed, ok=ok, message=message)


@operation("verify", agent="free", offline=True)
async def verify(call: Call, arguments: Arguments) -> Verified:
    """Read every snapshot back and check it. Exits 1 if any is damaged."""
    problems = await call.parts.upkeep.verify()
    return Verified(ok=not problems, problems=problems, snapshots=call.parts.site.store.stats().count)


async def outcome_for_main(parts: Parts) -> tuple[bool, str]:
    if not parts.is_daemon or parts.site.intent.stopped:
        return True, ""
    try:
        await parts.keeper.confirm()
    except DshdError as error:
        return False, f"But {error}. "
    return True, f"{parts.site.name.capitalize()} is {parts.state}. "


def _keeping_newer_keys(target: HomeTree, now: HomeTree, present: Dsh | None, dsh: Dsh | None) -> HomeTree:
    """Credentials only go back if they are broken or wiped, or with the dsh version."""
    file = now.file(CREDENTIALS)
    if file is None or lint.check_credentials(file) or (dsh and present and dsh.is_older_than(present)):
        return target
    if CREDENTIALS in truncation.find_wiped_entries(now.home, target.config, now.config):
        return target.with_text(CREDENTIALS, truncation.restore_text(CREDENTIALS, target.text(CREDENTIALS), file.text))
    return target.with_paths_of(now, CREDENTIALS)
