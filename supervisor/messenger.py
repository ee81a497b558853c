"""Twin messages: a prompt in a real chat of the receiver, and the wait for that turn's end."""

import asyncio
import uuid
from collections import deque
from collections.abc import Callable

from ..base.errors import DshdError, Refused
from ..harness import turns
from ..harness.api.client import DshClient
from ..harness.api.errors import NoResponseError
from ..harness.api.types import Event, SessionState, make_text_content
from ..harness.bridge import ACCESS, FULL_ACCESS, THREAD
from ..harness.turns import Saying
from .life import Life
from .parts import Parts
from .site import Side

HOUR = 3600
BOOT_SECONDS = 60
BRIDGE_SECONDS = 2
REPLAYED_MESSAGES = 50

THREADS = {access: THREAD if access == FULL_ACCESS else f"{THREAD}-{access}" for access in reversed(ACCESS)}
"""The first has the receiver's usual access. A sender with less gets another, so that its words never gain more."""


class Allowance:
    """So many in any hour."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._spent = deque[float]()

    def spend(self, now: float) -> None:
        while self._spent and self._spent[0] <= now - HOUR:
            self._spent.popleft()
        if len(self._spent) >= self._most:
            raise Refused(
                f"cannot send the message: agents have sent {self._most} within an hour, the most that the setting "
                "twin.messages_per_hour allows. Tell the user where things stand"
            )
        self._spent.append(now)


class Messenger:
    def __init__(self, per_hour: int) -> None:
        self.allowance = Allowance(per_hour)
        self._turns: dict[Side, asyncio.Lock] = {"main": asyncio.Lock(), "testbed": asyncio.Lock()}

    async def send(
        self, receiver: Parts, text: str, access: str, seconds: float, *, may_wait: bool, sent: Callable[[], None]
    ) -> str:
        """The reply. It is sent once, and any error says whether it was."""
        name, turn, was_sent = receiver.site.name, self._turns[receiver.site.side], False
        if turn.locked() and not may_wait:
            raise Refused(f"cannot message {name}: it is waiting for your reply. Say this in your reply instead")
        try:
            async with asyncio.timeout(seconds), turn:
                life = await _listening(receiver)
                chat = await _idle_thread(receiver, life, access)
                was_sent = True
                sent()
                ending = await _converse(life, chat, text)
        except TimeoutError:
            ending = turns.Ending(failure=f"its turn has not ended after {seconds:g} s")
        if not was_sent:
            raise Refused(f"cannot message {name}: it was busy for {seconds:g} s. Nothing was sent")
        if ending.failure:
            raise DshdError(f"{name} did not reply: {ending.failure}. The message is not sent again")
        return ending.reply


async def replay(parts: Parts) -> list[Saying] | None:
    """All of one side's threads, in order of time. None if that dsh is not there to ask."""
    life = parts.keeper.life
    if not (life and parts.main_works and life.greeting) or life.get_unsupported_reason("twin messages"):
        return None
    said: list[Saying] = []
    for chat in THREADS.values():
        if state := await life.instance.client.get_session_state(chat):
            said += turns.replay(await life.instance.client.read_events(chat, state, REPLAYED_MESSAGES))
    return sorted(said, key=lambda saying: saying.time)


async def _listening(receiver: Parts) -> Life:
    name, keeper = receiver.site.name, receiver.keeper
    await receiver.pulse.until(lambda: receiver.state != "starting", BOOT_SECONDS)
    if not ((life := keeper.life) and receiver.main_works):
        hint = ". `dshd ctl testbed up`, or twin_up, wakes it" if receiver.site.side == "testbed" else ""
        raise Refused(f"cannot message {name}: it is {receiver.state}{hint if receiver.state == 'stopped' else ''}")
    if not await receiver.pulse.until(lambda: life.greeting, BRIDGE_SECONDS):
        raise Refused(f"cannot message {name}: it runs without dshd's bridge. Restart it through dshd")
    if reason := life.get_unsupported_reason("twin messages"):
        raise Refused(f"cannot message {name}: {reason}")
    return life


async def _idle_thread(receiver: Parts, life: Life, access: str) -> str:
    client, allowed = life.instance.client, ACCESS[: ACCESS.index(access) + 1]
    chat = THREAD
    state = await _opened(receiver, client, chat)
    if access != FULL_ACCESS and state.access not in allowed:
        chat = THREADS[access]
        if (state := await _opened(receiver, client, chat)).access not in allowed:
            await client.set_access(chat, access)
            if (state := await _opened(receiver, client, chat)).access not in allowed:
                raise Refused(f"cannot message {receiver.site.name}: it has no permission preset {access}")
    if life.line and chat not in life.line.running:
        return chat
    events = await client.read_events(chat, state, message_count=1)
    if turns.is_under_way(events):
        doing = "waits for a person" if turns.waits_for_person(events) else "is still at work"
        raise Refused(f"cannot message {receiver.site.name}: it {doing} in its chat {chat}. Nothing was sent")
    return chat


async def _opened(receiver: Parts, client: DshClient, chat: str) -> SessionState:
    if state := await client.get_session_state(chat):
        return state
    receiver.site.desk.mkdir(parents=True, exist_ok=True)
    await client.create_session(str(receiver.site.desk), chat)
    limit = chat.removeprefix(THREAD).lstrip("-")
    await client.rename_session(chat, f"Twin messages ({limit})" if limit else "Twin messages")
    return await _opened(receiver, client, chat)


async def _converse(life: Life, chat: str, text: str) -> turns.Ending:
    request_id, events, news = f"dshd-message-{uuid.uuid4()}", list[Event](), asyncio.Event()

    def follow(event: Event) -> None:
        events.append(event)
        if turns.may_settle(event):
            news.set()

    life.followers[chat] = follow
    try:
        try:
            await life.instance.client.send_prompt(chat, make_text_content(text), request_id)
        except NoResponseError as error:
            return turns.Ending(failure=f"there was {error}, so it may or may not have the message")
        while not (ending := turns.ending_of(request_id, events)) and not life.instance.exited.is_set():
            news.clear()
            await life.instance.wait(HOUR, or_for=news)
    finally:
        del life.followers[chat]
    if ending and not (ending.failure and life.asked_to_stop):
        return ending
    return turns.Ending(failure="it was stopped or restarted" if life.asked_to_stop else "it crashed, and is restarted")
