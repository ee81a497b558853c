"""The trials of one recovery: as long as its fault needs to show, each on record, and none that failed repeated."""

import difflib
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from ..base.threads import in_thread
from ..harness.findings import Finding, fatal, summarise
from ..testbed import static, suspects
from ..testbed.gate import Candidate, Gate, Manner
from ..testbed.suspects import Suspect
from ..testbed.trial import Limits, Trial
from .incidents import Attempt
from .lifesupport import Fault
from .preload import Preloader
from .site import Site

ALIKE = 0.6
LATENESS = 1.1  # a fault may show a little later in a trial than it did on main


def resembles(fault: Fault, found: Sequence[Finding]) -> bool:
    """Whether a trial failed as main did. It may fail for reasons of its own, such as a placeholder for a secret."""

    def alike(one: Finding, other: Finding) -> bool:
        return one.kind == other.kind and difflib.SequenceMatcher(None, one.subject, other.subject).ratio() >= ALIKE

    if fault.while_running or any(map(static.is_certain, found)):
        return bool(fatal(found))
    return any(alike(one, other) for one in fatal(fault.findings) for other in fatal(found))


class Prover:
    def __init__(
        self,
        site: Site,
        gate: Gate,
        preloader: Preloader,
        fault: Fault,
        attempts: Sequence[Attempt],
        note: Callable[[Attempt], Awaitable[None]],
    ) -> None:
        self.latest = Trial()
        self.handicap: Sequence[Suspect] = ()
        """Plugins that work on main and in no trial. They are left out of trials, and kept in the home."""
        self.untested: dict[str, Finding] = {}
        """By plugin, the denied write that kept it out of a trial."""
        self.has_guessed = False
        """Whether a step of a bisection may have been preloaded."""
        self._site = site
        self._gate = gate
        self._fault = fault
        self._note = note
        self._preloader = preloader
        self._failed = {attempt.state for attempt in attempts if not attempt.worked}
        self._worked: set[tuple[str, float]] = set()
        health = site.settings.health
        watch = fault.shows_after * LATENESS + health.interval if fault.shows_after else 0.0
        # As patient as with main: nothing is taken back for being slow.
        self._limits = Limits(max(health.busy_after, fault.waited), fault.waited or health.busy_after, watch)

    @property
    def soak_seconds(self) -> float:
        """How long a dsh must stay up to outlast every fault seen in this recovery."""
        return max(self._limits.soak, self._site.settings.evolve.soak)

    async def shows(self, candidate: Candidate, what: str, *, patiently: bool = False) -> bool:
        """Whether it fails as main did. This always runs a trial."""
        # Main gets twice as long after a stall, and so does the trial that would condemn it.
        boot = max(self._limits.boot, 2 * self._fault.waited * patiently)
        candidate = await self._handicapped(candidate)
        tried = await self._try(candidate, replace(self._limits, boot=boot))
        shows = resembles(self._fault, tried.findings)
        failure = f"{'the same fault' if shows else 'another fault'}: {summarise(tried.findings)}"
        await self._record(candidate, what, failure)
        return shows

    async def proves(self, candidate: Candidate, what: str) -> bool:
        """A remedy that passes is applied at once, so the next main is loaded during the soak."""
        limits = replace(self._limits, soak=self.soak_seconds, as_it_soaks=partial(self._preloader.load, candidate.dsh))
        if not (works := await self.works(candidate, what, limits)):
            self._preloader.discard()
        return works

    async def seems_to_work(self, candidate: Candidate, what: str) -> bool:
        """For the steps of a bisection, which may be preloaded. Only a plain trial condemns or proves anything."""
        tried, head_start = await self._handicapped(candidate), self._gate.head_start_of(candidate.dsh)
        if not head_start or _state(tried) in self._failed:
            return await self.works(candidate, what)
        self.latest = await self._gate.try_out(tried, self._limits, manner=Manner(head_start, "if one is ready"))
        self.has_guessed = True
        await self._record(None, what, summarise(self.latest.findings, most=1))
        return self.latest.works

    def rest(self) -> None:
        self._gate.rest()

    async def works(self, candidate: Candidate, what: str, limits: Limits | None = None) -> bool:
        limits = limits or self._limits
        candidate = await self._handicapped(candidate)
        if (state := _state(candidate)) in self._failed or (state, limits.soak) in self._worked:
            return state not in self._failed
        tried = await self._try(candidate, limits)
        if not tried.works and tried.worked_for > self._limits.soak:  # a second fault, which shows later than the first
            self._limits = replace(self._limits, soak=tried.worked_for * LATENESS + 1)
        await self._record(candidate, what, summarise(tried.findings, most=1))
        return tried.works

    async def _handicapped(self, candidate: Candidate) -> Candidate:
        if not self.handicap or candidate.tree.home != self._site.home:
            return candidate
        return replace(candidate, tree=await in_thread(suspects.without, candidate.tree, self.handicap))

    async def _try(self, candidate: Candidate, limits: Limits) -> Trial:
        self.latest = await self._gate.try_out(candidate, limits)
        self.untested.update({finding.subject: finding for finding in self.latest.untested})
        if self.latest.works:
            self._worked.add((_state(candidate), limits.soak))
        else:
            self._failed.add(_state(candidate))
        return self.latest

    async def _record(self, candidate: Candidate | None, what: str, failure: str) -> None:
        works = self.latest.works
        result = "it works" if works else failure
        if untested := ", ".join(finding.subject for finding in self.latest.untested):
            result += f" (untested, for a denied write: {untested})"
        await self._note(
            Attempt(remedy=what, worked=works, result=result, state=_state(candidate) if candidate else "")
        )


def _state(candidate: Candidate) -> str:
    return hashlib.sha256(repr((candidate.tree.id, candidate.dsh, sorted(candidate.data))).encode()).hexdigest()[:16]
