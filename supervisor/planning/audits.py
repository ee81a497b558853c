"""Looking at a party's workspace. Scans take turns, off the event loop."""

import asyncio
from functools import cached_property

from ...base.threads import in_thread
from ...plans.decide import Actor
from ...plans.model import Changes, Plan
from ...plans.party import Finish
from ...plans.workspace import Scanner
from ..site import Site
from .registry import Registry


class Audits:
    def __init__(self, site: Site, plans: Registry) -> None:
        self._site = site
        self._plans = plans
        self._turn = asyncio.Lock()

    async def begin(self, workspace: str) -> str:
        """The first scan of a party."""
        async with self._turn:
            if not any(each.policy.guards_workspace for each in self._plans.live.values()):
                await in_thread(lambda: self._scanner.tidy())
            return await in_thread(lambda: self._scanner.fingerprint(workspace))

    async def changes(self, plan: Plan, since: str | None) -> Changes:
        """An empty folder that comes or goes is no change, and leaves the fingerprint as it was."""
        async with self._turn:
            now = await in_thread(lambda: self._scanner.fingerprint(plan.charter.workspace))
            if not since:
                return Changes(now)
            found = await in_thread(self._scanner.changes, since, now)
        return found if found.changed else Changes(since)

    async def fingerprint(self, plan: Plan) -> str:
        return (await self.changes(plan, plan.basis.fingerprint if plan.basis else None)).fingerprint

    async def finish(self, plan: Plan, actor: Actor, summary: str) -> Plan:
        """A file that changes behind the first scan's back shows in the second."""
        fingerprints = [await self.fingerprint(plan) for _ in range(2)]
        return await self._plans.do(plan.id, actor, Finish(summary, tuple(fingerprints)))

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._site.state / "plans" / "scans")
