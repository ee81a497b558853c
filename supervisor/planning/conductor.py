"""Keeping a minder on each seat that needs one, and telling how every seat stands."""

import asyncio
import logging
import time
from contextlib import suppress

from ...base.errors import DshdError
from ...harness.api.client import DshClient
from ...harness.line import BridgeLine
from ...plans import liveness
from ...plans.commands import Hold
from ...plans.decide import DSHD, Decision
from ...plans.events import Closed, Created, Held, SeatNudged
from ...plans.liveness import Liveness, Patience, Watch
from ...plans.model import Plan, Route, Seat
from ..parts import Parts
from .audits import Audits
from .minder import RETRY_SECONDS, Minder, needs_minding
from .registry import Registry
from .routes import problems_of

log = logging.getLogger("dshd")

Post = tuple[int, str]
"""A plan's number, and a chat."""


class Conductor:
    def __init__(self, parts: Parts, plans: Registry, audits: Audits) -> None:
        settings, lease = parts.site.settings.plans, parts.site.settings.party.lease
        self._audits = audits
        self._parts = parts
        self._plans = plans
        self._patience = Patience(settings.resume_after, settings.stalled_after, settings.turns, lease)
        self._minders: dict[Post, tuple[Minder, asyncio.Task[None]]] = {}
        self._finishing: dict[int, asyncio.Task[None]] = {}
        self._on: BridgeLine | None = None
        plans.listeners += [self._follow, _log]

    @property
    def link(self) -> tuple[BridgeLine, DshClient] | None:
        """To a main that works."""
        life = self._parts.keeper.life
        return (life.line, life.instance.client) if life and life.line and self._parts.main_works else None

    def watch_of(self, plan: Plan, seat: Seat) -> Watch | None:
        minder, _ = self._minders.get((plan.id, seat.session or ""), (None, None))
        return minder.watch if minder and self.link else None

    def liveness_of(self, plan: Plan, seat: Seat) -> Liveness:
        found = liveness.judge(plan, seat, self.watch_of(plan, seat), self._patience, time.time())
        is_in_flight = found.state == "unknown" and self.link and plan.message_for(seat)
        return Liveness("working", "it is being told") if is_in_flight else found

    def lease_left(self, plan: Plan, seat: Seat) -> float | None:
        task, watch = plan.task_of(seat), self.watch_of(plan, seat)
        expires = plan.policy.guards_workspace and task and task.lease
        return max(0, self._patience.lease - watch.lease_age) if expires and watch else None

    def minds(self, chat: str) -> bool:
        """Then it is for its plan, and nothing else, to get it going again."""
        seats = ((plan, plan.seat_of(chat)) for plan in self._plans.live.values())
        return any(seat and (needs_minding(plan, seat) or "planner" not in seat.roles) for plan, seat in seats)

    async def unusable(self, *routes: Route) -> list[str]:
        """Why any of them cannot be used, as far as dsh is there to ask."""
        named, link = [*dict.fromkeys(filter(None, routes))], self.link
        return await problems_of(link[1], named) if named and link else []

    async def run(self) -> None:
        try:
            while True:
                await self._parts.pulse.until(lambda: (self.link and self.link[0]) is not self._on)
                self._dismiss_all()
                self._on = self.link and self.link[0]
                for plan in list(self._plans.live.values()):
                    self._staff(plan)
        finally:
            self._dismiss_all()
            self._on = None

    def _follow(self, decision: Decision) -> None:
        self._staff(decision.plan)

    def _staff(self, plan: Plan) -> None:
        is_done = plan.policy.guards_workspace and plan.has_passed and plan.is_active
        if is_done and plan.planner.session is None and plan.id not in self._finishing:
            self._finishing[plan.id] = asyncio.create_task(self._finish(plan))
        if not (link := self.link) or link[0] is not self._on:
            return
        for (number, _), (minder, _) in self._minders.items():
            if number == plan.id:
                minder.heed(plan)
        cut = (task.cut for task in plan.tasks.values() if task.cut)
        # A seat that was replaced may have left a turn running in its old chat.
        former = [plan.seats[lease.seat].model_copy(update={"session": lease.session}) for lease in cut]
        for seat in (*plan.seats.values(), *former):
            if (post := (plan.id, seat.session or "")) not in self._minders and needs_minding(plan, seat):
                minder = Minder(self._plans, self._audits, plan, seat, link, self._patience)
                self._minders[post] = minder, asyncio.create_task(self._mind(post, minder))

    async def _mind(self, post: Post, minder: Minder) -> None:
        try:
            await minder.run()
        except Exception:
            log.exception("internal error while minding chat %s", post[1])
            await asyncio.sleep(5 * RETRY_SECONDS)
        del self._minders[post]
        if plan := self._plans.live.get(post[0]):
            self._staff(plan)

    async def _finish(self, plan: Plan) -> None:
        """A party of the operator's has no commander to do it."""
        try:
            await self._audits.finish(plan, DSHD, "")
        except DshdError as error:
            with suppress(DshdError):
                await self._plans.do(plan.id, DSHD, Hold(str(error)))
        finally:
            del self._finishing[plan.id]

    def _dismiss_all(self) -> None:
        for _, task in self._minders.values():
            task.cancel()
        self._minders.clear()


def _log(decision: Decision) -> None:
    for event in decision.events:
        match event:
            case Created(charter=charter):
                log.info("plan %d is a new %s, in %s", decision.plan.id, charter.kind, charter.workspace)
            case SeatNudged():
                log.info("plan %d: %s is asked to go on, as %s", decision.plan.id, event.seat, event.why)
            case Held():
                log.warning("plan %d is on hold: %s", decision.plan.id, event.reason)
            case Closed():
                log.info("plan %d has ended: %s", decision.plan.id, event.outcome)
            case _:
                pass
