"""A planned restart waits for work in progress, and takes up again whatever it cuts all the same."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..base.durable import Record
from ..base.errors import DshdError, Refused
from ..base.threads import in_thread
from ..harness.activity import Activity, activities, read_logged_activities
from ..harness.api.errors import CallFailedError, NoResponseError, UnavailableError
from ..harness.api.gateway import DEFAULT_TIMEOUT_SECONDS
from ..harness.api.types import Content, make_text_content
from ..harness.bridge import THREAD
from ..probes.silence import Cause
from ..testbed.gate import Report
from .keeper import Keeper
from .life import Life
from .site import Site

log = logging.getLogger("dshd")

FILE = "cut-work.json"
POLL_SECONDS = 0.5
SILENT_TIMEOUT_SECONDS = 1.0  # for a dsh that has already missed a probe
RESUME = "dsh was restarted while you were working, so your turn and its background jobs were cut short. Please go on."


class CutWork(Record):
    prompts: list[tuple[str, str, Content]]
    """Chat, request id and content. The fixed id makes it safe to send one twice."""


@dataclass(frozen=True)
class PendingWork:
    subject: str
    """Completes "waiting for"."""
    reason: str
    """Why a restart is refused."""


class Drain:
    def __init__(self, site: Site, keeper: Keeper) -> None:
        self.has_a_plan: Callable[[str], bool] = lambda _chat: False
        """Such a chat is resumed by its plan, within the plan's budget."""
        self._site = site
        self._keeper = keeper
        self._cut = site.load(CutWork, FILE)
        self._cut_from: Life | None = None

    async def wait(self, report: Report) -> None:
        limit = self._site.settings.evolve.drain
        deadline, told = time.monotonic() + limit, ""
        await self._keeper.preloader.finish(self._keeper.life)  # first, so that no turn can begin between the two
        while working := await self._describe_pending_work():
            if time.monotonic() >= deadline:
                raise Refused(f"cannot restart {self._site.name}: after {limit:g} s {working.reason}. --now forces")
            if working.subject != told:
                report(f"waiting for {(told := working.subject)}")
            await asyncio.sleep(POLL_SECONDS)
            self._keeper.preloader.begin(self._keeper.life)

    async def note_cut_work(self) -> None:
        """Call just before main is stopped: SIGTERM drops queued prompts, and nothing resumes by itself."""
        await self._keeper.preloader.finish(self._keeper.life)
        life = self._keeper.life
        if life is None:
            return
        reported = await self._list_activities(life)
        must_kill = reported is None or any(activity.queued is None for activity in reported)
        if reported is None:
            reported = [Activity(session, "", True, None) for session in sorted(life.line.running if life.line else ())]
        await self._save_cut_work(life, reported)
        if must_kill:  # a queue that cannot be read survives SIGKILL, and runs before the next prompt
            life.cause_of_silence = Cause.FROZEN  # a frozen dsh is stopped without SIGTERM

    async def _save_cut_work(self, life: Life, cut_activities: list[Activity]) -> None:
        prompts = [
            (activity.chat, f"dshd-{uuid.uuid4()}", content)
            for activity in cut_activities
            if not activity.chat.startswith(THREAD)  # the sender of a twin message is told, and decides
            for content in [make_text_content(RESUME)] * (not self.has_a_plan(activity.chat)) + (activity.queued or [])
        ]
        if prompts:
            cut = CutWork(prompts=[*(self._cut.prompts if self._cut else ()), *prompts])
            await in_thread(cut.save, self._site.state / FILE)
            self._cut, self._cut_from = cut, life

    async def resume(self, life: Life) -> None:
        cut = self._cut
        if cut is None or life is self._cut_from or not life.is_fit or life.asked_to_stop:
            return
        for chat, request_id, content in cut.prompts:
            try:
                await life.instance.client.send_prompt(chat, content, request_id)
            except CallFailedError as error:
                log.warning("cannot resume chat %s: %s", chat, error)
        if self._cut is cut and not life.asked_to_stop:
            log.info("resumed %d chat(s) that the restart had cut", len({chat for chat, _, _ in cut.prompts}))
            (self._site.state / FILE).unlink(missing_ok=True)
            self._cut = None

    async def _describe_pending_work(self) -> PendingWork | None:
        life = self._keeper.life
        if life is None or (life.fitness and not life.is_fit):  # its turns cannot finish
            return None
        reported = await self._list_activities(life)
        if reported is None:
            return PendingWork("dsh to respond", "dsh does not respond, so its running turns are not known")
        working = ", ".join(str(activity) for activity in reported if activity.is_working)
        return PendingWork(working, f"these chats are still working: {working}") if working else None

    async def _list_activities(self, life: Life) -> list[Activity] | None:
        """Return what a stop of `life` would cut, or None if that is unknown because dsh does not respond."""
        instance = life.instance
        if life.ready_at is None or instance.exited.is_set():
            return []
        try:
            with suppress(CallFailedError, UnavailableError):  # an error response also shows liveness
                await instance.client.ping(SILENT_TIMEOUT_SECONDS if life.cause_of_silence else DEFAULT_TIMEOUT_SECONDS)
            return await activities(instance.client)
        except NoResponseError:
            return [] if instance.exited.is_set() else None
        except DshdError as error:
            log.debug("cannot ask dsh which chats are at work, so their logs are read: %s", error)
            return await in_thread(read_logged_activities, life.home, self._site.workdir, life.started_ns)
