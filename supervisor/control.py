"""A home's control socket: one JSON line in, and lines of progress and then one answer out."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import Any

from ..harness import bridge
from ..harness.line import BridgeLine
from ..harness.yamltext import as_mapping
from . import callers, forwarded, logs, ops
from .callers import Caller
from .life import Life
from .ops.table import Call, Line
from .pair import Pair
from .parts import Parts

log = logging.getLogger("dshd")

MOST_REQUEST_BYTES = bridge.MOST_LINE_BYTES
REQUEST_SECONDS = 10
KEEP_ALIVE_SECONDS = 1
MOST_UNREAD_BYTES = 8 << 20  # a caller that stops reading loses progress lines, and dshd no memory

Message = dict[str, Any]


class Control:
    def __init__(self, pair: Pair, parts: Parts) -> None:
        self.calls: set[asyncio.Task[Any]] = set()
        self._pair = pair
        self._parts = parts

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(message: Message) -> None:
            if not writer.is_closing() and writer.transport.get_write_buffer_size() < MOST_UNREAD_BYTES:
                writer.write(json.dumps(message).encode() + b"\n")

        if task := asyncio.current_task():
            self.calls.add(task)
            task.add_done_callback(self.calls.discard)
        logs.SIDE.set(self._parts.site.side)
        try:
            pid = callers.peer_pid(writer.get_extra_info("socket"))
            caller = callers.classify(pid, self._supervised())  # at once, while the pid is still the caller's
            request = as_mapping(json.loads(await asyncio.wait_for(reader.readline(), REQUEST_SECONDS)))
            call = Call(self._pair, self._parts, caller, str(request.get("folder", "/")), Line(send))
            if caller is Caller.STRANGER:
                send({"error": "cannot serve another user", "code": "refused"})
            elif not {"bridge", "tool", "route"} & request.keys():
                answering = ops.perform(call, str(request.get("operation")), request.get("arguments", {}))
                send(await _while_listening(reader, call.line, answering))
            elif life := await self._life_of_bridge(pid, request):
                send({"alive": True})  # this fails if it gave up while dshd was frozen, and then nothing may be done
                if not writer.is_closing():
                    await self._serve_bridge(life, call, request, reader)
            else:
                send({"error": "cannot serve that: only dsh's own process may send it", "code": "refused"})
        except (ValueError, RecursionError, TimeoutError):
            unreadable = f"cannot read the request: send one line of JSON, up to {MOST_REQUEST_BYTES >> 20} MiB"
            send({"error": unreadable, "code": "usage"})
        except (OSError, asyncio.CancelledError):
            pass  # the caller has gone, or dshd is stopping
        finally:
            writer.close()

    async def _life_of_bridge(self, pid: int, request: Message) -> Life | None:
        life = self._parts.keeper.life
        if life and pid not in (life.instance.pid, life.bridge_pid):  # behind a launcher, dsh is a descendant
            url = str(as_mapping(request.get("bridge")).get("url", life.instance.gateway.origin))
            if not await asyncio.to_thread(life.instance.is_served_by, pid, url):
                return None
            life.bridge_pid = pid
        return life

    async def _serve_bridge(self, life: Life, call: Call, request: Message, reader: asyncio.StreamReader) -> None:
        match request:
            case {"bridge": fields}:
                greeting = bridge.Greeting.model_validate(fields)
                self._greet(life, greeting)
                line = BridgeLine(call.line.send, greeting.running)
                return await self._follow(life, line, reader, has_seats=greeting.seats)
            case {"tool": str(name), "chat": chat}:
                answering = forwarded.call_tool(
                    call, name, request.get("arguments") or {}, bridge.Chat.model_validate(chat)
                )
            case {"route": str(address), "method": str(method), "body": str(body)}:
                answering = forwarded.call_route(call, method, address, body)
            case _:
                raise ValueError
        beating = asyncio.create_task(_keep_alive(call.line))
        try:
            call.line.send(await _while_listening(reader, call.line, answering))
        finally:
            beating.cancel()

    async def _follow(self, life: Life, line: BridgeLine, reader: asyncio.StreamReader, *, has_seats: bool) -> None:
        """The bridge stays connected, and so notices when dshd goes."""
        life.line = line if has_seats else None
        try:
            async for message in _messages(reader):
                life.hear(str(message["chat"]), message) if "chat" in message else line.hear(message)
        finally:
            line.close()
            life.line = None if life.line is line else life.line
            self._parts.pulse.beat()

    def _greet(self, life: Life, greeting: bridge.Greeting) -> None:
        instance = life.instance
        was_announced, previous_url = instance.announced.is_set(), instance.gateway.login_url
        instance.announce(greeting.url, greeting.advertised_url)
        life.greeting = greeting
        if greeting.skipped:
            log.warning("not offered, because another plugin holds the name: %s", ", ".join(greeting.skipped))
        if was_announced and instance.gateway.login_url != previous_url:
            life.examine_again.set()
        self._parts.pulse.beat()

    def _supervised(self) -> set[int]:
        lives = (self._pair.main.keeper.life, self._pair.testbed.keeper.life)
        return {os.getpid(), *(life.instance.pid for life in lives if life)}


async def _while_listening(reader: asyncio.StreamReader, line: Line, answering: Awaitable[Message]) -> Message:
    async def listen() -> None:
        with suppress(ValueError, RecursionError):
            async for message in _messages(reader):
                line.answers.put_nowait(str(message.get("answer")))
                if bridge.is_deliberate(message):
                    line.stopped.set()
        line.hung_up.set()

    listening = asyncio.create_task(listen())
    try:
        return await answering
    finally:
        listening.cancel()


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[Message]:
    with suppress(OSError):
        async for text in reader:
            yield as_mapping(json.loads(text))


async def _keep_alive(line: Line) -> None:
    while True:
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        line.send({"alive": True})
