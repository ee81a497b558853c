"""Minding one seat's chat, for as long as the seat owes something and dsh stays up."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from ...base.errors import DshdError, Refused
from ...base.races import first_of
from ...harness.api.client import DshClient
from ...harness.api.errors import NoResponseError, UnavailableError
from ...harness.api.types import make_text_content
from ...harness.line import BridgeLine
from ...harness.sight import Sight
from ...plans import duties, liveness, party
from ...plans.commands import GiveUp, Hold, Rebind, Settle, WindUp
from ...plans.decide import DSHD, Command
from ...plans.liveness import Patience, Watch
from ...plans.model import Changes, Message, Plan, Route, Seat, Task
from . import routes, seating
from .audits import Audits
from .registry import Registry

log = logging.getLogger("dshd")

TICK_SECONDS = 0.5
LONGEST_TICK_SECONDS = 2.0  # any more was spent asleep, or waiting for dsh, and is no seat's fault
RETRY_SECONDS = 1.0
WIND_UP_SECONDS = 60
MOST_REFUSALS = 3  # a dsh that is on its way down refuses everything


def needs_minding(plan: Plan, seat: Seat) -> bool:
    return bool(seat.session and (duties.duty_of(plan, seat) or plan.message_for(seat) or _cut_from(plan, seat)))


def _cut_from(plan: Plan, seat: Seat) -> Task | None:
    return next((task for task in plan.tasks.values() if task.cut and task.cut.session == seat.session), None)


class Minder:
    def __init__(
        self,
        plans: Registry,
        audits: Audits,
        plan: Plan,
        seat: Seat,
        link: tuple[BridgeLine, DshClient],
        patience: Patience,
    ) -> None:
        assert seat.session
        self.watch: Watch | None = None
        self._wake = asyncio.Event()
        self._plans = plans
        self._last = plan
        self._bound = seat
        self._chat = seat.session
        self._line, self._client = link
        self._audits = audits
        self._patience = patience
        self._is_open = "planner" in seat.roles
        self._message: str | None = None
        self._renewal: object = None
        self._winding_since: float | None = None
        self._routes: dict[Route, Route] = {}
        self._looked = time.monotonic()
        self._concerns: object = None

    @property
    def _plan(self) -> Plan:
        return self._plans.live.get(self._last.id) or replace(self._last, outcome="cancelled", outbox=(), tasks={})

    @property
    def _seat(self) -> Seat | None:
        """None once another chat has it."""
        return self._plan.seat_of(self._chat)

    def heed(self, plan: Plan) -> None:
        """Each step asks dsh, so it sleeps through a change that is only about other seats."""
        seat = plan.seat_of(self._chat)
        own = seat and (seat, plan.told.get(seat.name), plan.task_of(seat), plan.message_for(seat))
        concerns = plan.outcome, plan.hold, plan.since, _cut_from(plan, self._bound), own
        if concerns != self._concerns:
            self._concerns = concerns
            self._wake.set()

    async def run(self) -> None:
        refusals = 0
        with self._line.following(self._chat, self._wake):
            while _cut_from(self._plan, self._bound) or (self._seat and needs_minding(self._plan, self._seat)):
                self._wake.clear()
                try:
                    pause, refusals = await self._step(), 0
                except (NoResponseError, UnavailableError):
                    pause = RETRY_SECONDS
                except DshdError as error:
                    pause, refusals = RETRY_SECONDS, refusals + 1
                    if refusals == MOST_REFUSALS:
                        log.warning("plan %d, %s: %s", self._last.id, self._bound.name, error)
                    if refusals >= MOST_REFUSALS:
                        await self._give_up(str(error))
                await first_of(self._wake.wait(), seconds=pause)
            if self._message:
                with suppress(DshdError):
                    await self._line.withdraw(self._chat, self._message)

    async def _step(self) -> float | None:
        """Returns how long the next one can wait, if the chat has no news."""
        if not self._is_open and self._seat and duties.duty_of(self._plan, self._seat):
            await self._open(self._seat)
        watch = await self._look()
        plan, seat, now = self._plan, self._seat, time.time()
        if task := _cut_from(plan, self._bound):
            await self._wind_up(task, watch.sight)
            return TICK_SECONDS
        if seat is None or self._note_message(plan.message_for(seat)):
            return 0
        if self._message in watch.sight.shown:
            await self._do(Settle(self._message))
        elif command := liveness.remedy(plan, seat, watch, self._patience, now):
            await self._do(command)
            self.watch = watch.having_done(command)
        elif message := liveness.to_send(plan, seat, watch, now):
            await self._send(message, watch)
        stop = liveness.judge(plan, seat, watch, self._patience, now).stop
        return None if stop and stop.needs_a_person else TICK_SECONDS

    async def _look(self) -> Watch:
        before, seat = self.watch or Watch(Sight()), self._seat
        task = seat and self._plan.task_of(seat)
        route = seat and self._is_open and ((task and await self._own_route(task, seat)) or seat.route)
        sight = await self._line.look(self._chat, before.sight, routes.to_wire(route) if route else None)
        passed, self._looked = time.monotonic() - self._looked, time.monotonic()
        if (renewal := task and (task.token, task.checkpoints)) != self._renewal:
            self._renewal, before = renewal, replace(before, lease_age=0, was_reminded=False)
        self.watch = before.after(sight, min(passed, LONGEST_TICK_SECONDS), time.time())
        return self.watch

    def _note_message(self, message: Message | None) -> bool:
        """Whether it is another than at the last look."""
        assert self.watch
        if message is None or message.id == self._message:
            self._message = self._message if message or self._message in self.watch.sight.queued else None
            return False
        self._message, self.watch = message.id, replace(self.watch, pending_since=time.time(), sent_at=None)
        return True

    async def _send(self, message: Message, watch: Watch) -> None:
        for request in watch.sight.queued:
            if request.startswith(message.id.rpartition("-")[0]):
                await self._line.withdraw(self._chat, request)
        self.watch = replace(watch, sent_at=time.time())
        await self._client.send_prompt(self._chat, make_text_content(message.text), message.id, steer=message.urgent)

    async def _open(self, seat: Seat) -> None:
        async def look() -> Sight:
            return (await self._look()).sight

        if command := await seating.open_chat(self._client, self._plan, seat, look):
            await self._do(command)
        self._is_open = not isinstance(command, Rebind)

    async def _own_route(self, task: Task, seat: Seat) -> Route | None:
        wanted = task.order.route
        if wanted and wanted not in self._routes:
            self._routes[wanted] = await routes.completed(self._client, wanted, seat.route or Route())
        return self._routes.get(wanted)

    async def _wind_up(self, task: Task, sight: Sight) -> None:
        plan, baseline = self._plan, task.cut and task.cut.baseline
        if sight.is_busy:
            self._winding_since = self._winding_since or time.monotonic()
            await self._line.interrupt(self._chat, sight.turn)
            if time.monotonic() - self._winding_since > WIND_UP_SECONDS:
                raise Refused(f"its turn on task {task.id} cannot be ended")
            return
        found = await self._audits.changes(plan, baseline) if baseline else Changes("")
        suspect = [*party.own(task, found.changed), *party.strays(plan, task, found.changed)]
        await self._do(WindUp(task.id, tuple(suspect[: party.MOST_FILES]), found.fingerprint))
        self._winding_since = None

    async def _give_up(self, why: str) -> None:
        """A task whose last holder may still be writing is not given out again."""
        plan, cut = self._plan, _cut_from(self._plan, self._bound)
        with suppress(DshdError):
            if cut is None:
                await self._do(GiveUp(self._bound.name, why))
            elif plan.outcome or not plan.hold:
                await self._do(WindUp(cut.id) if plan.outcome else Hold(f"{self._bound.name}: {why}"))

    async def _do(self, command: Command) -> None:
        await self._plans.do(self._last.id, DSHD, command)
