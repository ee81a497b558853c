"""Recovery: when restarts do not help, name the kind of fault, have a remedy proved, and apply it."""

import asyncio
import logging
import shlex
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from ..base import processes
from ..base.durable import is_disk_full
from ..base.errors import DiskFull, DshdError
from ..base.lenience import logging_errors
from ..base.threads import in_thread
from ..harness import output
from ..testbed.gate import Candidate, Gate
from .chosen import ChosenDsh
from .evolve import Evolver
from .incidents import Attempt, Incident, Kind
from .keeper import Keeper
from .knowngood import KnownGood
from .ladder import Ladder, Remedy, Vanished, VersionMismatchError
from .ledger import Ledger
from .lifesupport import Fault
from .metrics import Metrics
from .nextboot import NextBoot
from .prover import Prover
from .pulse import Pulse
from .repairer import Repairer
from .site import Site
from .sparebrain import SpareBrain
from .writer import HomeWriter

log = logging.getLogger("dshd")

EVIDENCE_LINES = 12
MOST_ATTEMPTS = 200


class Recovery:
    def __init__(
        self,
        site: Site,
        keeper: Keeper,
        chosen: ChosenDsh,
        gate: Gate,
        known_good: KnownGood,
        next_boot: NextBoot,
        writer: HomeWriter,
        evolver: Evolver,
        spare: SpareBrain,
        metrics: Metrics,
        pulse: Pulse,
    ) -> None:
        self.history = Ledger(Incident, site.state / "incidents")
        self.latest = next(self.history.newest_first(), None)
        self.resting: str | None = None
        """Why nothing is being done about the present fault."""
        self.disabled_bundles = [
            name
            for each in islice(self.history.newest_first(), 100)
            for repair in each.repairs
            for name in repair.disabled_bundles
        ]
        self._site = site
        self._keeper = keeper
        self._chosen = chosen
        self._gate = gate
        self._known_good = known_good
        self._repairer = Repairer(
            site, keeper, known_good, writer, pulse, self.history, self.disabled_bundles, self._note
        )
        self._next_boot = next_boot
        self._writer = writer
        self._evolver = evolver
        self._spare = spare
        self._metrics = metrics
        self._pulse = pulse
        self._given_up_on: object = None
        self._edit_count_when_exhausted: int | None = None
        """`NextBoot.real_edits` when every remedy for the untested plugins had failed on main."""

    @property
    def open_incident(self) -> Incident | None:
        return self.latest if self.latest and self.latest.closed is None else None

    @property
    def is_at_work(self) -> bool:
        fault = self._keeper.fault
        return fault is not None and not fault.is_environment and self.resting is None

    def start_afresh(self) -> None:
        self._given_up_on = self.resting = self._edit_count_when_exhausted = None
        self._site.intend(hands_off=None)

    async def run(self) -> None:
        keeper = self._keeper
        answered: tuple[Fault, int] | None = None

        def question() -> tuple[Fault, int] | None:
            """A running dsh raises no new fault after an edit, so there the edit counts as one."""
            return keeper.fault and (keeper.fault, self._next_boot.real_edits * keeper.fault.while_running)

        def is_new() -> bool:
            asked = question()
            return bool(asked and not (answered and asked[0] is answered[0] and asked[1] == answered[1]))

        def is_over() -> bool:
            return bool(self.open_incident and not keeper.fault and keeper.has_come_up())

        while True:
            await self._pulse.until(lambda: is_new() or is_over())
            if answered := question():
                await self._answer(answered[0])
            elif incident := self.open_incident:
                await self._close(incident)

    async def _answer(self, fault: Fault) -> None:
        incident = self.open_incident or await self._open(fault)
        try:
            if cause := await self._environment_cause(fault):
                return await self._rest(incident, "environment", f"{cause}. dshd changes nothing, and keeps retrying")
            await self._await_calm(fault)
            await self._repairer.revert_tentative_repair(incident)  # left by a dshd that ended while trying it
            if self._keeper.fault:
                await self._recover(incident, fault)
        except (DiskFull, VersionMismatchError) as error:
            await self._rest(incident, "environment", f"{error}. dshd changes nothing, and keeps retrying")
        except DshdError as error:
            await self._rest(incident, incident.kind, f"{error}. dshd keeps retrying")
        finally:
            self._keeper.ease_off(False)

    async def _environment_cause(self, fault: Fault) -> str | None:
        if fault.is_environment:
            return str(fault).rstrip(".")
        home = self._site.home.path
        if output.met_full_disk(fault.output) or is_disk_full(home):
            return f"the disk that holds {home} is full"
        if (port := output.taken_port(fault.output)) and processes.port_is_taken(port):
            life = self._keeper.life
            if not (life and await in_thread(processes.listener_among, processes.family(life.instance.process), port)):
                return f"port {port} is held by {await in_thread(processes.describe_listener, port)}"
        if self._site.dsh_options.web_options and (error := output.find_option_error(fault.output)):
            return f"dsh cannot start with the options {shlex.join(self._site.dsh_options.web_arguments)}: {error}"
        if not fault.while_running and not output.got_going(fault.output):  # dsh, or Node under it, may be gone
            try:
                await self._chosen.ask_again()
            except DshdError as error:
                return str(error).rstrip(".")
        return None

    async def _await_calm(self, fault: Fault) -> None:
        """An evolve answers for its own change. On a running dsh, a person may be halfway through an edit."""
        keeper, evolver = self._keeper, self._evolver
        await self._pulse.until(lambda: not evolver.on_probation)
        async with self._writer.lock:
            pass
        while fault.while_running and keeper.fault is fault:
            left = self._next_boot.edited_at + self._site.settings.health.stable_after - time.monotonic()
            if left <= 0:
                return
            await self._pulse.until(lambda: keeper.fault is not fault, left)

    async def _recover(self, incident: Incident, fault: Fault) -> None:
        edits = self._next_boot.count_real_edits()
        broken = Candidate(await in_thread(self._site.capture), await self._chosen.get())
        situation = (broken, {finding.key for finding in fault.findings if finding.fatal})
        if (await in_thread(broken.tree.without_linked_sources)).id == self._site.intent.hands_off:
            why = "you undid dshd's last change, so it leaves these files to you. `dshd ctl start` lets it repair them"
            return await self._rest(incident, incident.kind, why)
        if situation == self._given_up_on:
            return None
        self.resting = None
        with self._site.holding_trees():
            good = await in_thread(self._known_good.trees, broken.tree)
            note = partial(self._note, incident)
            prover = Prover(self._site, self._gate, self._keeper.preloader, fault, incident.attempts, note)
            ladder = Ladder(self._site, prover, fault, broken, good)
            search = asyncio.create_task(self._search(ladder, fault))
            if not await self._unless(lambda: not self._keeper.fault or self._next_boot.real_edits != edits, search):
                return await self._yield_to_edit()
            is_reproduced, remedies = search.result()
            if remedies:
                return await self._apply(incident, broken, ladder, remedies, prover.soak_seconds)
            if not is_reproduced and edits != self._edit_count_when_exhausted:
                remedies = await ladder.list_untested_remedies()
                if remedies and not await self._try_untested_remedies(incident, broken, remedies, prover.soak_seconds):
                    return None
        self._given_up_on = situation
        return await (self._give_up(incident, ladder.kind) if is_reproduced else self._keep_retrying(incident, fault))

    async def _search(self, ladder: Ladder, fault: Fault) -> tuple[bool, list[Remedy]]:
        """Return whether a trial reproduces `fault`, and the remedies to try on main. A trial has proved the last."""
        fails_at_boot = not fault.shows_after  # a dsh that fails late is of some use between its crashes
        self._keeper.ease_off(fails_at_boot and await in_thread(ladder.follows_an_edit))  # else the fault may well pass
        is_reproduced = await ladder.reproduce()
        self._keeper.ease_off(fails_at_boot and is_reproduced)
        try:
            remedy = await ladder.climb() if is_reproduced else None
            return is_reproduced, [*await ladder.list_partial_remedies(remedy), remedy] if remedy else []
        except Vanished:
            self._keeper.hurry()
            return False, []

    async def _try_untested_remedies(
        self, incident: Incident, broken: Candidate, remedies: list[Remedy], soak_seconds: float
    ) -> bool:
        """Try `remedies` on main if it fails once more unchanged. Return whether all of them failed."""
        await self._retry_main(soak_seconds)
        if await self._repairer.try_remedies(incident, broken, remedies, soak_seconds):
            await self._close(incident)
            return False
        is_exhausted = any(
            each.is_on_main and each.remedy == "; ".join(remedies[-1].steps) for each in incident.attempts[-1:]
        )
        if is_exhausted:
            self._edit_count_when_exhausted = self._next_boot.count_real_edits()
        return is_exhausted

    async def _retry_main(self, soak_seconds: float) -> None:
        """Wait for the result of one more run of main, so that no remedy is credited for a fault that has passed."""
        keeper, fault = self._keeper, self._keeper.fault
        if fault and fault.while_running:
            await self._restart()
            await self._repairer.find_failure_on_main(soak_seconds)
        elif fault:
            keeper.hurry()
            timeout_seconds = keeper.record.patience(self._site.settings.health.busy_after) + 2 * soak_seconds
            await self._pulse.until(lambda: keeper.fault is not fault, timeout_seconds)

    async def _yield_to_edit(self) -> None:
        """Whoever has edited the home goes first. A boot that is hanging on the old files would keep them waiting."""
        life = self._keeper.life
        if self._keeper.fault and life and life.ready_at is None:
            await self._restart()

    async def _apply(
        self, incident: Incident, broken: Candidate, ladder: Ladder, remedies: list[Remedy], soak_seconds: float
    ) -> None:
        """Try `remedies`, and close `incident` if main works on one."""
        keeper, site = self._keeper, self._site
        remedy = await self._repairer.try_remedies(incident, broken, remedies, soak_seconds)
        if remedy is None:
            return
        if remedy.is_tentative:
            await self._close(incident)
            return
        await self._pulse.until(lambda: keeper.fault or keeper.has_come_up() or site.intent.stopped)
        if not keeper.fault and not site.intent.stopped:
            await self._close(incident)
            explaining = asyncio.create_task(ladder.partner_of(remedy))
            if await self._unless(lambda: keeper.fault, explaining) and (partner := explaining.result()):
                incident.outcome += f" The culprit fails only together with {partner.name}."
                await self._save(incident)

    async def _unless(self, interrupts: Callable[[], object], work: asyncio.Task[Any]) -> bool:
        """Whether the work got done. If not, it has been cancelled."""
        work.add_done_callback(lambda _: self._pulse.beat())
        try:
            await self._pulse.until(lambda: work.done() or interrupts())
            return work.done()
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    async def _keep_retrying(self, incident: Incident, fault: Fault) -> None:
        why = "no trial shows this fault, so the files are not known to be its cause"
        if self._edit_count_when_exhausted is not None:
            why = "no trial shows this fault, and no remedy for the untested plugins worked on main"
        await self._rest(incident, "unknown", f"{why}. dshd changes nothing, and keeps retrying")
        if fault.while_running and self._keeper.fault is fault:
            await self._restart()

    async def _give_up(self, incident: Incident, kind: Kind) -> None:
        await self._rest(incident, kind, "no remedy worked, and nothing was changed")
        try:
            await self._spare.wake(incident)
        except DshdError as error:
            await self._rest(incident, kind, f"{self.resting}; {error}")
        else:
            await self._rest(incident, kind, f"{self.resting}. The standby is awake to help: see `dshd ctl url`")

    async def _restart(self) -> None:
        async with self._writer.lock, self._keeper.paused("recovery"):
            pass

    # The incident

    async def _open(self, fault: Fault) -> Incident:
        redact = self._site.redact
        lines = [line[:300] for line in output.telling_lines(fault.output)]
        evidence = redact.foreign_text("\n".join(lines[-EVIDENCE_LINES:]).strip())
        incident = self.latest = Incident(
            id=self.history.new_id(), opened=time.time(), cause=redact(str(fault)), evidence=evidence
        )
        log.warning("incident %d: %s", incident.id, fault)
        await self._save(incident)
        return incident

    async def _note(self, incident: Incident, attempt: Attempt) -> None:
        attempt.result = self._site.redact(attempt.result)
        log.info("incident %d: tried %s: %s", incident.id, attempt.remedy, attempt.result)
        incident.attempts = [*incident.attempts, attempt][-MOST_ATTEMPTS:]
        await self._save(incident)

    async def _rest(self, incident: Incident, kind: Kind, why: str) -> None:
        if why != self.resting:
            log.error("incident %d: %s", incident.id, why)
            self.resting, incident.kind, incident.outcome = why, kind, self._site.redact(why)
            await self._save(incident)

    async def _close(self, incident: Incident) -> None:
        incident.closed = time.time()
        before = f"Before that, {incident.outcome.partition('. dshd')[0]}." if incident.outcome else ""
        incident.outcome = (
            "Main works again." if incident.repairs else f"Main works again, with no change by dshd. {before}".strip()
        )
        self.resting = self._given_up_on = self._edit_count_when_exhausted = None
        self._metrics.incidents.labels(incident.kind).inc()
        log.info("incident %d is over", incident.id)
        await self._save(incident)

    async def _save(self, incident: Incident) -> None:
        with logging_errors(OSError):
            await in_thread(self.history.save, incident)
        self._pulse.beat()
