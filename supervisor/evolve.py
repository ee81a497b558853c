"""Evolve: try a change on a copy, apply it to main, and take it back if main does not hold up."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import islice

from ..base.errors import DshdError, Refused, UnfinishedWriteError
from ..base.threads import in_thread
from ..harness.findings import fatal, summarise
from ..testbed.gate import Candidate, Report
from ..testbed.hometree import HomeTree, carried_over
from . import upgrade
from .chosen import ChosenDsh
from .drain import Drain
from .evolutions import Evolution, Outcome, Phase
from .judge import Judge
from .keeper import Keeper
from .ledger import Ledger
from .metrics import Metrics
from .nextboot import NextBoot
from .pulse import Pulse
from .site import Site
from .writer import Change, HomeWriter, Request

log = logging.getLogger("dshd")

CRASHES_ON_PROBATION = 2
MOST_UNFINISHED = 50  # how far back a start looks; only evolves that were queued at once can be unfinished

Propose = Callable[[Candidate], Awaitable[Candidate]]
"""From the home and dsh as they are to what they should become."""


@dataclass(frozen=True)
class Order:
    source: str
    propose: Propose
    report: Report
    now: bool = False
    announce: Callable[[Evolution], Awaitable[None]] | None = None
    """Awaited once the change has passed, before dsh goes down for it."""
    baseline: str | None = None
    changes_dsh: bool = False
    """Then the base is the dsh that last ran on the home, even if an update has replaced it on disk since."""


class Evolver:
    def __init__(
        self,
        site: Site,
        history: Ledger[Evolution],
        keeper: Keeper,
        chosen: ChosenDsh,
        judge: Judge,
        drain: Drain,
        writer: HomeWriter,
        next_boot: NextBoot,
        metrics: Metrics,
        pulse: Pulse,
    ) -> None:
        self.history = history
        self.current: Evolution | None = None
        self.on_probation: Evolution | None = None
        self._site = site
        self._keeper = keeper
        self._chosen = chosen
        self._judge = judge
        self._drain = drain
        self._writer = writer
        self._next_boot = next_boot
        self._metrics = metrics
        self._pulse = pulse
        self._queue = asyncio.Lock()

    async def evolve(self, order: Order) -> Evolution:
        evolution = Evolution(id=self.history.new_id(), source=order.source, started=time.time())
        await self._enter(evolution, "gate")
        try:
            ahead = self._queue.locked(), self._writer.last
            base = await self._capture_base(order)
            candidate = await order.propose(base)
            if self._queue.locked():
                order.report("waiting for another evolve")
            async with self._queue:
                self.current = evolution
                try:
                    if ahead != (False, self._writer.last):
                        base, candidate = await self._caught_up(base, candidate, order)
                    await self._carry_out(evolution, base, candidate, order)
                finally:
                    self.current = None
        except UnfinishedWriteError as error:
            await self._end(evolution, "unfinished", f"{error}")
        except DshdError as error:
            await self._end(evolution, "refused", f"{error}")
        return evolution

    async def run(self) -> None:
        """Finish what the last dshd left, and from then on watch each change through its probation."""
        async with self._queue:
            for evolution in [
                each for each in islice(self.history.newest_first(), MOST_UNFINISHED) if each.phase != "done"
            ]:
                await self._take_up(evolution)
        while True:
            await self._pulse.until(lambda: self.on_probation)
            if evolution := self.on_probation:
                try:
                    await self._see_through_probation(evolution)
                finally:
                    self.on_probation = None if self.on_probation is evolution else self.on_probation
                    self._pulse.beat()

    async def _capture_base(self, order: Order) -> Candidate:
        tree, accepted = await in_thread(self._site.capture), self._chosen.accepted
        return Candidate(tree, accepted if order.changes_dsh and accepted else await self._chosen.get())

    async def _caught_up(self, base: Candidate, candidate: Candidate, order: Order) -> tuple[Candidate, Candidate]:
        """The same change, on the home as it is by now."""
        present = await self._capture_base(order)
        tree = await in_thread(carried_over, base.tree, candidate.tree, present.tree, by_row=False)
        return present, replace(candidate, tree=tree, dsh=present.dsh if candidate.dsh == base.dsh else candidate.dsh)

    async def _carry_out(self, evolution: Evolution, base: Candidate, candidate: Candidate, order: Order) -> None:
        report, now, name = order.report, order.now, self._site.name
        if (candidate.tree, candidate.dsh) == (base.tree, base.dsh):
            await in_thread(self._writer.move_baseline, order.baseline)
            return await self._end(evolution, "applied", f"It changes nothing, so {name} was left alone.")
        evolution.dsh = candidate.dsh if candidate.dsh != base.dsh else None
        verdict = await self._judge.change(base, candidate, report)
        evolution.notes = [self._site.redact(f"Not this change's doing: {finding}") for finding in verdict.excused]
        evolution.notes += [
            self._site.redact(f"Unchecked, also on a pristine home: {finding}") for finding in verdict.unchecked
        ]
        if verdict.blocking or (verdict.untested and not now):
            evolution.problems = verdict.problems
            return await self._end(evolution, "refused", f"{verdict.headline} {name.capitalize()} was not touched.")
        if candidate.dsh.is_older_than(base.dsh):
            for sentence in await in_thread(
                upgrade.describe_downgrade, self._site, candidate.dsh, verdict.inaccessible_sessions
            ):
                report(sentence)
                evolution.notes.append(sentence)
        request = Request(
            f"applied evolve {evolution.id} ({evolution.source})",
            "evolve",
            base.tree,
            candidate.tree,
            evolution.dsh,
            baseline=order.baseline,
        )
        restarts = await in_thread(self._writer.needs_restart, request)
        if restarts and not now:
            await self._enter(evolution, "drain")
            await self._drain.wait(report)
        if restarts and order.announce:
            await order.announce(evolution)
            if not now:  # a turn may have begun meanwhile
                await self._drain.wait(report)
        await in_thread(upgrade.back_up_data, self._site, self.history, evolution, base.dsh)
        async with self._writer.lock:
            home = await self._refuse_if_broken_meanwhile(base, candidate, order) if restarts else None
            life = self._keeper.life
            known = [*verdict.excused, *verdict.untested, *(life.fitness.findings if life and life.fitness else ())]
            evolution.tolerated = sorted({finding.key for finding in known})
            report("applying the change" + (f", and restarting {name}" if restarts else ""))
            await self._apply(evolution, request, home)
            if restarts and not self._site.intent.stopped:
                return await self._confirm(evolution, report)
        why = f"{name.capitalize()} is stopped, and has not run on it yet." if restarts else "It needed no restart."
        return await self._end(evolution, "applied", f"{why} {self._site.command('undo')} takes it back.")

    async def _refuse_if_broken_meanwhile(self, base: Candidate, candidate: Candidate, order: Order) -> HomeTree | None:
        """An edit since the trial stays, and must not cost a working dsh. Returns the home, if there was none."""
        present, merged = await self._caught_up(base, candidate, order)
        if present.tree == base.tree:
            return present.tree
        if faults := fatal(await self._judge.inspect(merged)):
            raise Refused(
                f"cannot go on: after an edit meanwhile, the next boot will fail, because {summarise(faults)}"
            )
        return None

    async def _apply(self, evolution: Evolution, request: Request, home: HomeTree | None) -> None:
        def journal(change: Change) -> None:
            evolution.change, evolution.phase = change, "apply"
            self.history.save(evolution)

        try:
            await self._writer.apply(request, journal, home)
        except DshdError as error:
            if not isinstance(error, UnfinishedWriteError):
                evolution.change = None
            raise

    async def _confirm(self, evolution: Evolution, report: Report) -> None:
        """The caller holds the writer's lock."""
        name = self._site.name
        await self._enter(evolution, "confirm")
        try:
            life = await self._keeper.confirm()
            if new := [
                each for each in (life.fitness.findings if life.fitness else ()) if each.key not in evolution.tolerated
            ]:
                raise DshdError(f"it passed the trial, but on {name} {summarise(new)}")
        except DshdError as error:
            report(f"{name} did not confirm: rolling back")
            return await self._roll_back(evolution, str(error))
        if evolution.dsh and evolution.change:
            evolution.change = await upgrade.with_migrations(self._site, evolution.change, evolution.dsh)
            await in_thread(self._writer.amend, evolution.change)
        evolution.outcome = "applied"
        evolution.detail = (
            f"{name.capitalize()} runs on it (pid {life.instance.pid}). {self._site.command('undo')} takes it back."
        )
        await self._enter(evolution, "probation")
        self.on_probation = evolution
        return self._pulse.beat()

    async def _see_through_probation(self, evolution: Evolution) -> None:
        keeper = self._keeper

        def is_superseded() -> bool:
            last = self._writer.last
            return last != evolution.change and (last is None or last.restarts)

        def is_decided() -> bool:
            has_held = bool(keeper.life and keeper.life.is_stable) or bool(keeper.fault and keeper.fault.while_running)
            return has_held or is_superseded() or keeper.record.count >= CRASHES_ON_PROBATION

        await self._pulse.until(is_decided)
        if keeper.record.count >= CRASHES_ON_PROBATION:
            cause = keeper.record.recent[-1].finding
            async with self._writer.lock:
                # A file that someone has broken since is for recovery, which keeps this change.
                if not is_superseded() and not fatal(await self._next_boot.check()):
                    return await self._roll_back(evolution, f"it crashed twice on probation: {cause}")
        detail = "A later change or an undo has ended its probation." if is_superseded() else evolution.detail
        return await self._end(evolution, "applied", detail)

    async def _roll_back(self, evolution: Evolution, why: str) -> None:
        """The caller holds the writer's lock. Safe to repeat."""
        change = evolution.change
        assert change
        evolution.problems = [why]
        await self._enter(evolution, "roll-back")
        try:
            await self._chosen.get_or_none()
            if evolution.dsh and evolution.outcome != "applied":  # since it confirmed, changes are people's
                change = await upgrade.with_migrations(self._site, change, evolution.dsh)
            now = await in_thread(self._site.capture)
            what = f"rolled back evolve {evolution.id}"
            request = await in_thread(self._writer.inverse, change, now, what, "rollback", insist=True)
            overwritten = await in_thread(self._writer.edited_since, change, now)
            undone = await self._writer.apply(request, now=now)
            if not self._site.intent.stopped:
                await self._keeper.confirm()
            detail = f"All is as it was before. The change is kept in snapshot {change.after}."
            if overwritten:
                detail += f" So went later edits to {', '.join(overwritten)}, which snapshot {undone.before} keeps."
        except DshdError as error:
            detail = f"But: {error}. The state before is snapshot {change.before}."
        await self._end(evolution, "rolled-back", detail)

    async def _take_up(self, evolution: Evolution) -> None:
        async with self._writer.lock:
            match evolution.phase:
                case "apply" | "roll-back":
                    await self._roll_back(evolution, "; ".join(evolution.problems) or "dshd died while applying it")
                case "confirm" if not self._site.intent.stopped:
                    await self._confirm(evolution, lambda _: None)
                case "confirm" | "probation" if self.on_probation is None:
                    self.on_probation = evolution
                case "confirm" | "probation":
                    await self._end(evolution, "applied", evolution.detail)
                case _:
                    await self._end(evolution, "refused", "dshd stopped before it was applied. Nothing was touched.")

    async def _enter(self, evolution: Evolution, phase: Phase) -> None:
        """Once the change is written, a full disk must not keep it from being confirmed or taken back."""
        evolution.phase = phase
        try:
            await in_thread(self.history.save, evolution)
        except DshdError as error:
            if evolution.change is None and phase != "done":
                raise
            log.warning("%s", error)

    async def _end(self, evolution: Evolution, outcome: Outcome, detail: str) -> None:
        evolution.outcome, evolution.detail = outcome, self._site.redact(detail)
        evolution.problems = [self._site.redact(problem) for problem in evolution.problems]
        self._metrics.evolutions.labels(outcome).inc()
        log.info("%s", evolution)
        await self._enter(evolution, "done")
