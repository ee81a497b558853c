"""The evidence chain: process, TCP, HTTP, API. Each link answers up, down or unknown."""

import asyncio
from dataclasses import dataclass
from typing import Literal, get_args

import psutil

from ..base import processes
from ..harness.api.errors import CallFailedError, EndpointNotFoundError, NoResponseError, UnavailableError
from ..harness.instance import Instance

ANSWER_SECONDS = 2.0

Check = Literal["process", "tcp", "http", "api"]
Result = Literal["up", "down", "unknown"]
CHECKS: tuple[Check, ...] = get_args(Check)


@dataclass(frozen=True)
class Evidence:
    check: Check
    result: Result
    detail: str


def answers(chain: list[Evidence]) -> bool:
    return any(link.check == "http" and link.result == "up" for link in chain)


def rest_unknown(*known: Evidence, why: str = "not checked") -> list[Evidence]:
    return [*known, *(Evidence(check, "unknown", why) for check in CHECKS[len(known) :])]


async def gather(instance: Instance | None, port: int, deadline: float = ANSWER_SECONDS) -> list[Evidence]:
    """The whole chain, for main, testbed and trial alike. `port` is where a dsh would be if there is none."""
    if instance is None or not processes.is_alive(instance.process):
        return rest_unknown(Evidence("process", "down", "not running"), await _vacant(port))
    process = Evidence("process", "up", f"pid {instance.pid}")
    tcp = await _listener(instance)
    if tcp.result == "down":
        return rest_unknown(process, tcp)
    try:
        http = Evidence("http", "up", f"GET / answers {await instance.gateway.get_root_status(deadline)}")
    except NoResponseError as error:
        return rest_unknown(process, tcp, Evidence("http", "down", str(error)))
    return [process, tcp, http, await _api(instance, deadline)]


async def _vacant(port: int) -> Evidence:
    if not processes.port_is_taken(port):
        return Evidence("tcp", "down", f"nothing listens on port {port}")
    return Evidence(
        "tcp", "down", f"port {port} is held by {await asyncio.to_thread(processes.describe_listener, port)}"
    )


async def _listener(instance: Instance) -> Evidence:
    if await asyncio.to_thread(instance.server):
        return Evidence("tcp", "up", f"it listens on port {instance.port}")
    try:
        processes.listening_addresses(instance.process)
    except psutil.Error:
        return Evidence("tcp", "unknown", "the system does not say which ports it holds")
    return await _vacant(instance.port)


async def _api(instance: Instance, deadline: float) -> Evidence:
    try:
        await instance.client.ping(deadline)
    except (UnavailableError, EndpointNotFoundError) as error:
        return Evidence("api", "unknown", str(error))
    except (NoResponseError, CallFailedError) as error:
        return Evidence("api", "down", str(error))
    return Evidence("api", "up", "a call succeeds")
