"""Waiting for a condition on shared state, without polling."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


class Pulse:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def beat(self) -> None:
        """Something has changed: have every waiter look again."""
        self._next.set()
        self._next = asyncio.Event()

    async def until(self, holds: Callable[[], object], seconds: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    await self._next.wait()
        return bool(holds())
