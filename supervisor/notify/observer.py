"""Reading the state of the daemon into a scene. It changes nothing."""

from collections.abc import Iterator
from itertools import islice

from ...base.threads import in_thread
from ...harness.findings import fatal
from ...plans.decide import Decision
from ...plans.events import Closed
from ...plans.model import Plan
from ..errands import Errands
from ..parts import Parts
from ..planning.conductor import Conductor
from ..planning.registry import Registry
from . import concerns
from .watch import Concern, Main, Scene

LOOK_SECONDS = 0.5
MOST_EVOLUTIONS = 10  # how far back a rollback is looked for; newer ones may have been refused meanwhile


class Observer:
    def __init__(self, parts: Parts, errands: Errands, plans: Registry, conductor: Conductor) -> None:
        self._parts = parts
        self._errands = errands
        self._plans = plans
        self._conductor = conductor
        self._endings: list[Concern] = []
        self._change: Concern | None = None
        self._is_repair = False
        self._rollbacks: list[Concern] = []
        self._saves: int | None = None
        self._glimpsed: object = None
        plans.listeners.append(self._hear)

    @property
    def is_booting(self) -> bool:
        return self._parts.state == "starting"

    async def scene(self) -> Scene:
        parts = self._parts
        if (saves := parts.evolver.history.saves) != self._saves:
            self._rollbacks, self._saves = await in_thread(self._read_rollbacks), saves
        # Under the lock, the change may yet fail. The first scene must have it all the same, to know it for old.
        if self._glimpsed is None or not parts.writer.lock.locked():
            last = parts.writer.last
            self._change = last and concerns.of_change(last, parts.recovery.latest)
            self._is_repair = bool(last and last.reason == "recovery")
        unsure: set[str] = set()
        found = [self._change, *self._rollbacks, self._next_boot(unsure), *concerns.of_requests(self._errands.waiting)]
        found += [each for plan in self._plans.live.values() for each in self._of_plan(plan, unsure)]
        found, self._endings = [*found, *self._endings], []
        self._glimpsed = self._glimpse()
        return Scene(self._main(), [each for each in found if each], unsure)

    async def wait(self) -> None:
        """Most concerns stand until the next look. A crash or a short spell of health may not."""
        await self._parts.pulse.until(lambda: self._glimpse() != self._glimpsed, LOOK_SECONDS)

    def _glimpse(self) -> object:
        return self._parts.state, self._parts.keeper.last_end, len(self._endings)

    def _hear(self, decision: Decision) -> None:
        """A plan that has ended is no longer among the live ones."""
        if any(isinstance(event, Closed) for event in decision.events):
            self._endings.append(concerns.of_ending(decision.plan))

    def _main(self) -> Main:
        parts, end = self._parts, self._parts.keeper.last_end
        evolutions = (parts.evolver.current, parts.evolver.on_probation)
        return Main(
            state="stopped" if parts.site.intent.stopped else parts.state,
            crash=(end[0], end[2]) if end and end[2] else None,
            fault=str(parts.keeper.fault or ""),
            resting=(parts.keeper.fault and parts.recovery.resting) or "",
            is_rolling_back=any(each and each.phase == "roll-back" for each in evolutions),
            repair=self._change.notice if self._change and self._is_repair else None,
        )

    def _read_rollbacks(self) -> list[Concern]:
        newest = islice(self._parts.evolver.history.newest_first(), MOST_EVOLUTIONS)
        return [concerns.of_evolution(each) for each in newest if each.outcome == "rolled-back"]

    def _next_boot(self, unsure: set[str]) -> Concern | None:
        parts, watched, life = self._parts, self._parts.next_boot, self._parts.keeper.life
        is_moot = not parts.main_works and parts.state != "stopped"  # then it is this boot, and `down` tells of it
        if is_moot or watched.is_due or (life and not watched.was_examined_in(life)):
            unsure.add(concerns.NEXT_BOOT)
        faults = [] if is_moot or watched.is_due else fatal(watched.findings)
        return concerns.of_next_boot(faults) if faults else None

    def _of_plan(self, plan: Plan, unsure: set[str]) -> Iterator[Concern | None]:
        if plan.outcome:
            return
        if plan.hold:
            yield concerns.of_hold(plan)
            return
        asking = {each.chat.id for each in self._errands.waiting if each.chat}
        for seat in plan.seats.values():
            liveness, watch = self._conductor.liveness_of(plan, seat), self._conductor.watch_of(plan, seat)
            turn = watch.sight.turn if watch else 0
            if seat.session and watch is None and liveness.state != "idle":
                unsure.add(concerns.seat_key(plan, seat))
            elif liveness.state == "working":  # a new dshd counts a stall from nought
                unsure.add(concerns.stall_key(plan, seat, turn))
            elif not (liveness.state == "waiting" and seat.session in asking):  # that one is told as a request
                yield concerns.of_seat(plan, seat, liveness, turn)
