"""The calendar jobs: periodic snapshots, pruning and verifying."""

import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from ..base.threads import in_thread
from .chosen import ChosenDsh
from .evolve import Evolver
from .keeper import Keeper
from .knowngood import KnownGood
from .planning.registry import prune_plans
from .recovery import Recovery
from .site import Site
from .writer import HomeWriter

VERIFY_EVERY = timedelta(days=7)
FIRST_VERIFY = timedelta(hours=1)  # a laptop's dshd may never run for a week
RECENT_INCIDENTS = 20


class Upkeep:
    def __init__(
        self,
        site: Site,
        keeper: Keeper,
        chosen: ChosenDsh,
        known_good: KnownGood,
        writer: HomeWriter,
        evolver: Evolver,
        recovery: Recovery,
    ) -> None:
        self._site = site
        self._keeper = keeper
        self._chosen = chosen
        self._known_good = known_good
        self._writer = writer
        self._evolver = evolver
        self._recovery = recovery

    def schedule(self) -> Callable[[], None]:
        """Returns what stops it."""
        from apscheduler.schedulers.asyncio import AsyncIOScheduler  # a command without a daemon does not need it

        # By default a job that is a second late, as after a sleep, is dropped.
        scheduler: Any = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        for job in (["snapshot", self.snapshot_and_prune], ["pruning", self.prune_histories]):
            scheduler.add_job(self._minded, "interval", job, seconds=self._site.settings.snapshots.every)
        if self._site.side == "main":  # there is one store
            first, every = datetime.now(UTC) + FIRST_VERIFY, VERIFY_EVERY.total_seconds()
            scheduler.add_job(self._minded, "interval", ["verifying", self.verify], seconds=every, next_run_time=first)
        scheduler.start()
        return lambda: scheduler.shutdown(wait=False)

    async def snapshot_and_prune(self) -> None:
        site, policy = self._site, self._site.settings.snapshots
        await in_thread(lambda: site.keep(site.capture(), "periodic", self._chosen.known))
        self._known_good.look_again()
        spare = await in_thread(self._needed)
        if not site.tree_holders:
            now = time.time()
            await in_thread(
                site.store.prune, spare=spare, keep_last=policy.keep_last, keep_days=policy.keep_days, now=now
            )

    async def prune_histories(self) -> None:
        """A job of its own, so that it goes on when no snapshot can be taken."""
        await in_thread(self._evolver.history.prune)
        await in_thread(self._recovery.history.prune)
        await in_thread(prune_plans, self._site.state, time.time())

    async def verify(self) -> list[str]:
        problems = await in_thread(self._site.store.verify)
        self._site.troubles.pop("verify", None)
        if problems:
            self._site.troubles["verify"] = "some snapshots are damaged; `dshd ctl verify` names them"
        return problems

    def _needed(self) -> set[str]:
        """Last known good, what main booted from, and whatever an undo, a downgrade or a recent incident refers to."""
        mark, life = self._known_good.mark, self._keeper.life
        incidents = islice(self._recovery.history.newest_first(), RECENT_INCIDENTS)
        repairs = [repair for incident in incidents for repair in incident.repairs]
        evolutions = [evolution for evolution in self._evolver.history.newest_first() if evolution.is_needed]
        changes = [
            self._writer.last,
            *(evolution.change for evolution in evolutions),
            *(repair.change for repair in repairs),
        ]
        names = [name for change in changes if change for name in (change.before, change.after)]
        names += [snapshot for repair in repairs for snapshot in repair.linked_code.values()]
        names += [evolution.snapshot_before for evolution in evolutions if evolution.snapshot_before]
        return {
            name for name in (*names, mark and mark.snapshot, mark and mark.booted, life and life.booted_from) if name
        }

    async def _minded(self, topic: str, job: Callable[[], Awaitable[object]]) -> None:
        with self._site.minding(topic):
            await job()
