"""The line that the bridge keeps open to dshd, and what dshd asks of it there."""

import asyncio
import itertools
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .api.errors import CallFailedError, NoResponseError
from .api.gateway import DEFAULT_TIMEOUT_SECONDS
from .sight import Sight


@dataclass(frozen=True)
class Ran:
    exit_code: int | None
    """None if its time ran out."""
    output: str


class BridgeLine:
    def __init__(self, send: Callable[[dict[str, Any]], None], running: list[str]) -> None:
        self.running = set(running)
        """The chats that are in a turn, without subagents."""
        self.on_turn: Callable[[str], None] = lambda _chat: None
        """Called once `running` has changed."""
        self._followers: dict[str, set[asyncio.Event]] = {}
        self._send = send
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._is_open = True

    def hear(self, message: dict[str, Any]) -> None:
        if "stirred" in message:
            for news in self._followers.get(message["stirred"], ()):
                news.set()
        elif "turning" in message:
            (self.running.add if message["running"] else self.running.discard)(message["turning"])
            self.on_turn(message["turning"])
        elif (waiting := self._asked.get(message.get("answers", -1))) and not waiting.done():
            if "error" in message:
                waiting.set_exception(CallFailedError(str(message["error"])))
            else:
                waiting.set_result(message.get("value"))

    def close(self) -> None:
        self._is_open = False
        for waiting in self._asked.values():
            if not waiting.done():
                waiting.set_exception(NoResponseError("no answer: dsh has gone"))

    async def look(self, chat: str, known: Sight, route: dict[str, str] | None = None) -> Sight:
        """Loads the chat. For as long as it is followed, its requests go to `route`."""
        return known.after(await self._ask("look", chat=chat, route=route, **{"from": known.next_event}))

    @contextmanager
    def following(self, chat: str, news: asyncio.Event) -> Generator[None]:
        """Every `look` belongs in such a block. `news` is set when the chat has some."""
        self._followers.setdefault(chat, set()).add(news)
        try:
            yield
        finally:
            self._followers[chat].remove(news)
            if not self._followers[chat]:
                del self._followers[chat]
                self._send({"verb": "forget", "chat": chat})

    async def withdraw(self, chat: str, request: str) -> None:
        """A prompt that a crash or a Stop has left in the queue neither runs nor can be sent again."""
        await self._ask("withdraw", chat=chat, request=request)

    async def interrupt(self, chat: str, turn: int) -> None:
        """Ends that turn, and the chat's subagents and background jobs. Does nothing once a later turn has begun."""
        await self._ask("interrupt", chat=chat, turn=turn)

    async def run(self, chat: str, command: str, seconds: float) -> Ran:
        """In the chat's own sandbox."""
        ran = await self._ask("run", seconds, chat=chat, command=command, timeoutMs=round(seconds * 1000))
        return Ran(None if ran["timedOut"] else ran["exitCode"], ran["output"])

    async def _ask(self, verb: str, takes: float = 0, **arguments: Any) -> Any:
        if not self._is_open:
            raise NoResponseError("no answer: dsh has gone")
        number = next(self._numbers)
        self._asked[number] = answer = asyncio.get_running_loop().create_future()
        self._send({"number": number, "verb": verb, **arguments})
        try:
            async with asyncio.timeout(takes + DEFAULT_TIMEOUT_SECONDS):
                return await answer
        except TimeoutError as error:
            raise NoResponseError("no answer from the bridge") from error
        finally:
            del self._asked[number]
