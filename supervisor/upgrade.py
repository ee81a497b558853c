"""What is particular to evolving dsh itself: a newer dsh migrates settings, credentials and data one way."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base.threads import in_thread
from ..harness import session_logs
from ..harness.data_locations import find_data_locations
from ..harness.home import CREDENTIALS, SETTINGS
from ..harness.session_logs import StoredSession
from ..harness.versions import Dsh
from ..snapshots import Snapshot
from ..testbed import data
from ..testbed.gate import Candidate
from ..testbed.hometree import HomeTree, carry_over
from ..testbed.session_checks import SessionChecks
from . import data_backups
from .evolutions import Evolution
from .ledger import Ledger
from .site import Site
from .writer import Change

QUIET_SECONDS = 0.5  # settings are imported section by section, just after the boot
LONGEST_MIGRATION_SECONDS = 5.0
MAX_NAMED_SESSIONS = 50


def propose(site: Site, base: Candidate, dsh: Dsh, history: Iterable[Evolution]) -> Candidate:
    """Blocks. Another dsh is tried with a copy of the chats; an older one also with its own settings back."""
    tree = base.tree
    if dsh.is_older_than(base.dsh):
        for evolution in history:
            before, after = _get_snapshots_around(site, evolution)
            if before and before.dsh_version and dsh.is_at_least(before.dsh_version):
                tree = unmigrated(tree.at(before.tree), tree.at(after.tree) if after else None, tree)
                break
    return make_candidate(site, tree, base.dsh, dsh)


def make_candidate(site: Site, tree: HomeTree, previous: Dsh, dsh: Dsh) -> Candidate:
    """Return `tree` on `dsh`, with the data as `dsh` would find it after the move from `previous`. Blocks."""
    is_downgrade = dsh.is_older_than(previous)
    restore = data_backups.plan_restore(site, dsh) if is_downgrade else None
    locations = find_data_locations(tree.home, site.workdir)
    sources: dict[str, Path | None] = {
        f"{name}/{path}": root / path  # a trial keeps its data under the default roots
        for name, root in locations.custom_roots.items()
        for path in locations.list_custom_files(name)
    }
    sources.update(restore.sources if restore else {})
    home_files = data.data_files(tree.home, tree.scope)
    return Candidate(
        tree,
        dsh,
        tuple(path for path in home_files if path not in sources and not locations.is_relocated(path)),
        tuple((path, source) for path, source in sources.items() if source),
        SessionChecks(session_logs.read_sessions(tree.home, site.workdir), is_downgrade),
    )


def back_up_data(site: Site, evolutions: Ledger[Evolution], evolution: Evolution, previous: Dsh) -> None:
    """Copy the data if `evolution` moves to a newer dsh than `previous`, and say where in its notes. Blocks."""
    if not (evolution.dsh and previous.is_older_than(evolution.dsh)):
        return
    if backup := data_backups.create_backup(site, evolutions.folder_of(evolution), previous):
        evolution.notes.append(f"A newer dsh migrates chats one way. A copy of them from before is in {backup}.")
    for row in find_data_locations(site.home, site.workdir).unresolved_rows:
        evolution.notes.append(f"The data of row {row} was not copied: only dsh can evaluate its `root` expression.")


def describe_downgrade(site: Site, dsh: Dsh, inaccessible_sessions: Sequence[StoredSession]) -> list[str]:
    """Return in sentences what a person will miss on the older `dsh`. Blocks."""
    restore = data_backups.plan_restore(site, dsh)
    sentences: list[str] = []
    if restore:
        sentences.append(
            f"{dsh} cannot read {', '.join(restore.sources)}, so that goes back to its state before the upgrade. "
            f"The newer version is kept under {restore.set_aside_directory.parent}."
        )
    if inaccessible_sessions:
        names = ", ".join(map(str, inaccessible_sessions[:MAX_NAMED_SESSIONS]))
        if len(inaccessible_sessions) > MAX_NAMED_SESSIONS:
            names += f" and {len(inaccessible_sessions) - MAX_NAMED_SESSIONS} more"
        sentences.append(f"These chats will not be listed or will not open on {dsh}, and stay on disk: {names}.")
    return [site.redact.foreign_text(sentence) for sentence in sentences]


def unmigrated(before: HomeTree, after: HomeTree | None, now: HomeTree) -> HomeTree:
    """Return `now` without what the upgrade from `before` to `after` migrated.

    If `after` is not known, the rows that it added to the patch stay.
    """
    if after is None:
        return now.with_paths_of(before, SETTINGS, CREDENTIALS)
    return carry_over(after, before, now, by_row=True)[0].with_paths_of(before, CREDENTIALS)


def _get_snapshots_around(site: Site, evolution: Evolution) -> tuple[Snapshot | None, Snapshot | None]:
    """Return the snapshots from before and after `evolution`, if it changed the dsh."""
    if evolution.dsh is None or evolution.outcome != "applied":
        return None, None
    if evolution.change:
        return site.store.get(evolution.change.before), site.store.get(evolution.change.after)
    return site.store.get(evolution.snapshot_before) if evolution.snapshot_before else None, None


async def with_migrations(site: Site, change: Change, dsh: Dsh) -> Change:
    """The change, widened to what the new dsh has made of the home, so that undoing it undoes that too."""
    deadline = time.monotonic() + LONGEST_MIGRATION_SECONDS
    seen, now = None, await in_thread(site.capture)
    while now != seen and time.monotonic() < deadline:
        await asyncio.sleep(QUIET_SECONDS)
        seen, now = now, await in_thread(site.capture)

    def widen() -> Change:
        after = site.tree(site.store.get(change.after).tree).with_paths_of(now, site.home.patch, SETTINGS, CREDENTIALS)
        return change.model_copy(update={"after": site.keep(after, "migrated", dsh).id})

    return await in_thread(widen)
