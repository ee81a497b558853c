"""One sink's letters: in order, retried, and bounded in number and in time."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from ...base.errors import DshdError, Refused
from ...harness.secrets import Redactor
from ..terminal import harmless
from .notice import MOST_CHARACTERS, Letter
from .sinks import Sink

log = logging.getLogger("dshd")

MOST_WAITING = 100
RETRY_SECONDS = (1, 4, 15, 60, 240)  # enough to outlast a restart of the receiver
FAILURES_BEFORE_TROUBLE = 3


class Outbox:
    def __init__(self, sink: Sink, timeout: float, troubles: dict[str, str], redact: Redactor) -> None:
        self.sink = sink
        self.letters = deque[Letter]()
        """The first is being sent."""
        self._timeout = timeout
        self._troubles = troubles
        self._redact = redact
        self._topic = f"notify {sink.name}"
        self._has_letters = asyncio.Event()
        self._lost = 0

    def add(self, letters: Iterable[Letter]) -> None:
        for letter in letters:
            if len(self.letters) >= MOST_WAITING:
                del self.letters[1]  # the newest tell how things stand
                self._lost += 1
                self._complain(f"more than {MOST_WAITING} were waiting")
            self.letters.append(letter)
            self._has_letters.set()

    async def run(self, settled: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._has_letters.wait()
            while self.letters:
                await self._deliver(self.letters[0])
                self.letters.popleft()
                await settled()
            self._has_letters.clear()

    async def attempt(self, letter: Letter) -> DshdError | None:
        """The error is fit to be shown."""
        try:
            async with asyncio.timeout(self._timeout):
                await self.sink.send(letter)
        except TimeoutError:
            return DshdError(f"it was not done within {self._timeout:g} s")
        except DshdError as error:
            return type(error)(harmless(self._redact.foreign_text(str(error)))[:MOST_CHARACTERS])
        except Exception as error:  # its text, and its traceback, may hold the URL
            return DshdError(f"it failed with {type(error).__name__}")
        self._lost = 0
        self._troubles.pop(self._topic, None)
        return None

    async def _deliver(self, letter: Letter) -> None:
        for tries, pause in enumerate((*RETRY_SECONDS, None), 1):
            if (error := await self.attempt(letter)) is None:
                return
            if pause is None or isinstance(error, Refused):
                log.warning("cannot notify the %s of %s: %s. Giving up", self.sink.name, letter.event, error)
                self._lost += 1
                self._complain(str(error))
                return
            if tries == 1:
                log.warning("cannot notify the %s of %s: %s. Trying again", self.sink.name, letter.event, error)
            if tries >= FAILURES_BEFORE_TROUBLE:
                self._complain(str(error))
            await asyncio.sleep(pause)

    def _complain(self, why: str) -> None:
        lost = f" {self._lost} notification(s) did not get through." if self._lost else ""
        self._troubles[self._topic] = f"cannot notify the {self.sink.name}: {why}.{lost} Try `dshd ctl notify test`"
