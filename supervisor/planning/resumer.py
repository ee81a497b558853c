"""Ordinary chats that a crash of dsh has interrupted: listing them, and with `resume: all`, getting them going."""

import asyncio
import logging

from ...base.durable import Record
from ...base.errors import DshdError
from ...base.threads import in_thread
from ...harness.api.client import DshClient
from ...harness.api.errors import CallFailedError
from ...harness.api.types import make_text_content
from ...harness.bridge import THREAD
from ...harness.line import BridgeLine
from ...harness.sight import Sight
from ...plans.decide import SEAT_CHATS
from ..life import Life
from ..parts import Parts
from .conductor import Conductor

log = logging.getLogger("dshd")

FILE = "turns.json"
MOST_RESUMES = 2  # in a row: the chat itself may be what brings dsh down
MOST_LISTED = 100
RESUME = (
    "[dshd] dsh went down while you were working, so your turn and its background jobs were cut short. Please go on."
)


class Turns(Record):
    started_ns: int = 0
    """Of the dsh in which they run."""
    running: set[str] = set()
    interrupted: list[str] = []
    resumes: dict[str, int] = {}


class Resumer:
    def __init__(self, parts: Parts, conductor: Conductor) -> None:
        self._parts = parts
        self._conductor = conductor
        self._turns = parts.site.load(Turns, FILE) or Turns()
        self._saved = self._turns.model_copy(deep=True)
        self._planned: set[str] = set()

    @property
    def interrupted(self) -> list[str]:
        """Until each runs again."""
        return self._turns.interrupted

    async def run(self) -> None:
        parts = self._parts
        while True:
            await parts.pulse.until(lambda: self._conductor.link)
            life, link = parts.keeper.life, self._conductor.link
            assert life and link
            await self._follow(life, *link)

    async def _follow(self, life: Life, line: BridgeLine, client: DshClient) -> None:
        parts, turns = self._parts, self._turns
        cut = turns.running if turns.started_ns != life.started_ns else set[str]()
        turns.interrupted = [*dict.fromkeys([*turns.interrupted, *filter(self._is_ordinary, sorted(cut))])][
            -MOST_LISTED:
        ]
        turns.started_ns, turns.running = life.started_ns, line.running
        line.on_turn = self._note
        await self._save()
        await asyncio.gather(*(self._take_up(chat, line, client) for chat in [*turns.interrupted, *self._planned]))
        self._planned = set()
        while life.line is line:
            await self._save()
            await parts.pulse.until(lambda: life.line is not line or turns != self._saved)
        if life.asked_to_stop:  # no crash: a restart resumes what it cuts, and a stop is a person's word
            self._planned = set() if parts.site.intent.stopped else {*filter(self._is_ordinary, turns.running)}
            turns.running = set()
            await self._save()

    def _note(self, chat: str) -> None:
        turns = self._turns
        turns.interrupted = [each for each in turns.interrupted if each != chat or chat not in turns.running]
        if chat not in turns.running:
            turns.resumes.pop(chat, None)
        self._parts.pulse.beat()

    async def _take_up(self, chat: str, line: BridgeLine, client: DshClient) -> None:
        turns = self._turns
        try:
            if chat in self._planned:
                await client.rearm_goal(chat)
                return
            with line.following(chat, asyncio.Event()):
                sight = await line.look(chat, Sight())
            if not (sight.stop and sight.stop.cause == "crash"):
                turns.interrupted = [each for each in turns.interrupted if each != chat]
            elif self._parts.site.settings.resume == "all" and turns.resumes.get(chat, 0) < MOST_RESUMES:
                turns.resumes[chat] = turns.resumes.get(chat, 0) + 1
                await self._save()
                if not await client.rearm_goal(chat):
                    await line.withdraw(chat, request := f"dshd-resume-{sight.turn}")
                    await client.send_prompt(chat, make_text_content(RESUME), request)
                log.info("resumed chat %s, which a crash had interrupted", chat)
        except CallFailedError as error:
            log.warning("cannot resume chat %s: %s", chat, error)
        except DshdError:
            pass  # dsh has gone again, and the chat is still listed

    def _is_ordinary(self, chat: str) -> bool:
        return not (chat.startswith((THREAD, SEAT_CHATS)) or self._conductor.minds(chat))

    async def _save(self) -> None:
        if self._turns != self._saved:
            self._saved = self._turns.model_copy(deep=True)
            await in_thread(self._parts.site.try_to_save, self._saved, FILE)
