"""The plans of a home. Commands take turns, and each is on disk before anyone learns of it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ...base.errors import Damaged, DshdError, NotFound, Refused
from ...base.threads import in_thread
from ...plans import duties, founding
from ...plans.decide import Actor, Command, Decision, decide
from ...plans.founding import Draft
from ...plans.model import Kind, Plan
from ...plans.store import Heading, Log
from ..pulse import Pulse
from ..site import Site

log = logging.getLogger("dshd")

T = TypeVar("T")

FILE = "plans/plans.db"
MOST_LIVE = 100
MOST_CACHED = 32


def is_live(plan: Plan) -> bool:
    """Whether dshd or a person has anything to do for it. A board never ends, but mostly only lies there."""
    is_open = (plan.hold or duties.duty_of(plan, plan.planner)) if plan.charter.kind == "board" else not plan.outcome
    return bool(is_open or plan.outbox or any(task.cut for task in plan.tasks.values()))


def prune_plans(state: Path, now: float) -> None:
    """Blocks. It is safe beside a registry, as the log takes no event for a plan that has gone."""
    if (state / FILE).exists():
        with closing(Log(state / FILE)) as plans:
            if count := plans.prune(now):
                log.info("pruned the oldest %d of the plans that have ended", count)


class Registry:
    def __init__(self, site: Site, pulse: Pulse) -> None:
        self.live: dict[int, Plan] = {}
        self.listeners: list[Callable[[Decision], None]] = []
        self.commits = 0
        self._site = site
        self._pulse = pulse
        self._path = site.state / FILE
        self._cached: dict[int, Plan] = {}
        self._turn = asyncio.Lock()

    def take_up(self) -> None:
        """What the last dshd left. Blocks. Life support goes on whatever is wrong with it."""
        with self._site.minding("plans"):
            for number in self._log.live() if self._is_stored() else ():
                with self._site.minding(f"plan {number}"):
                    self.live[number] = self._log.load(number)

    async def get(self, number: int) -> Plan:
        if plan := self._known(number):
            return plan
        async with self._turn:
            return await self._load(number)

    async def last_with(self, session: str | None, kind: Kind) -> Plan | None:
        number = await self._query(lambda: self._log.last_with(session, kind))
        return await self.get(number) if number else None

    async def last_in(self, workspace: str, kind: Kind) -> Plan | None:
        number = await self._query(lambda: self._log.last_in(workspace, kind))
        return await self.get(number) if number else None

    async def newest(self, count: int, *, boards: bool = False) -> list[Heading]:
        return await self._query(lambda: self._log.newest(count, boards=boards)) if self._is_stored() else []

    async def found(self, draft: Draft, planner: Actor) -> Plan:
        """Asking again for a plan that is under way, or for a workspace's board, gives that one."""
        return await asyncio.shield(self._found(draft, planner))

    async def do(self, number: int, actor: Actor, command: Command) -> Plan:
        """Shielded, because a caller that is cancelled must not leave the log ahead of what is in memory."""
        return await asyncio.shield(self._do(number, actor, command))

    def refuse_if_it_holds_the_home(self, draft: Draft, planner: Actor) -> None:
        workspace = draft.charter.workspace
        if planner.session and self._site.home.path.is_relative_to(Path(workspace).resolve()):
            raise Refused(f"cannot make the plan: its workspace {workspace} holds dsh's home. Work in another")

    async def _found(self, draft: Draft, planner: Actor) -> Plan:
        charter = draft.charter
        async with self._turn:
            number = await self._query(lambda: self._earlier(draft, planner))
            earlier = await self._load(number) if number else None
            if earlier and not earlier.outcome:
                if charter.kind == "board" or draft.is_that_of(earlier):
                    return earlier
                if planner.session or charter.kind == "pair":
                    raise Refused(
                        f"cannot make the plan: plan {earlier.id} has not ended, and a planner has one at a time. "
                        f"`dshd ctl plan cancel {earlier.id}` ends it"
                    )
            if (
                charter.kind != "board"
                and sum(each.charter.kind != "board" for each in self.live.values()) >= MOST_LIVE
            ):
                raise Refused(f"cannot make the plan: {MOST_LIVE} are open. See `dshd ctl plan list`")
            number = await self._query(lambda: self._log.next_number())
            return await self._commit(
                founding.found(draft, number, secrets.token_hex(4), planner, earlier, time.time())
            )

    def _earlier(self, draft: Draft, planner: Actor) -> int | None:
        kind, workspace = draft.charter.kind, draft.charter.workspace
        return (
            self._log.last_in(workspace, kind)
            if kind == "board"
            else self._log.last_with(planner.session, kind, workspace)
        )

    async def _do(self, number: int, actor: Actor, command: Command) -> Plan:
        async with self._turn:
            plan = await self._load(number)
            decision = decide(plan, actor, command, time.time())
            if plan.outcome and not decision.plan.outcome:
                self._refuse_shared_seats(plan)
            return await self._commit(decision)

    def _refuse_shared_seats(self, plan: Plan) -> None:
        sessions = {seat.session for seat in plan.seats.values()} - {None}
        for other in self.live.values():
            is_rival = other.charter.kind == plan.charter.kind and not other.outcome
            if is_rival and any(seat.session in sessions for seat in other.seats.values()):
                raise Refused(f"cannot take up plan {plan.id} again: its chats are at work on plan {other.id}")

    async def _commit(self, decision: Decision) -> Plan:
        plan = decision.plan
        if decision.events:
            try:
                await in_thread(self._log.append, decision, is_live=is_live(plan))
            except NotFound:
                self._cached.pop(plan.id, None)
                raise
            except DshdError as error:
                self._site.troubles["plans"] = f"no plan can go on: {error}"
                raise
            self._site.troubles.pop("plans", None)
            self._remember(plan)
            self.commits += 1
            for listener in self.listeners:
                listener(decision)
            self._pulse.beat()
        return plan

    async def _load(self, number: int) -> Plan:
        if not (plan := self._known(number)):
            self._remember(plan := await self._query(lambda: self._log.load(number), f"plan {number}"))
        return plan

    async def _query(self, read: Callable[[], T], topic: str = "plans") -> T:
        """Run `read` in a thread. Damage that it meets is also noted in `status` under `topic`, once."""
        try:
            return await in_thread(read)
        except Damaged as error:
            if str(error) not in self._site.troubles.values():
                log.warning("%s", error)
                self._site.troubles[topic] = str(error)
            raise

    def _is_stored(self) -> bool:
        return self._path.exists() or Path(f"{self._path}-wal").exists()

    def _known(self, number: int) -> Plan | None:
        return self.live.get(number) or self._cached.get(number)

    def _remember(self, plan: Plan) -> None:
        self.live.pop(plan.id, None)
        self._cached.pop(plan.id, None)
        (self.live if is_live(plan) else self._cached)[plan.id] = plan
        if len(self._cached) > MOST_CACHED:
            del self._cached[next(iter(self._cached))]

    @cached_property
    def _log(self) -> Log:
        return Log(self._path)
