"""Running an operation in `ctl`'s own process, while no dshd is there to do it."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from ..base.errors import DshdError
from . import callers, logs, ops
from .ops.table import Call, Line
from .pair import Pair
from .parts import Parts
from .site import Site


def perform(home: str, request: dict[str, Any], send: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """The caller holds the state lock."""

    async def run() -> dict[str, Any]:
        site = Site(home, None)
        logs.begin(site, to_stderr=False)
        for trouble in site.troubles.values():
            send({"progress": site.redact(trouble)})
        parts = Parts(site, is_daemon=False)
        if request["operation"] == "check":
            parts.gate.clean_up()
        if site.store.finish_write():
            send({"progress": "finished a write to the home that was interrupted"})
        call = Call(Pair(parts), parts, callers.classify(os.getpid(), ()), request["folder"], Line(send))
        return await ops.perform(call, request["operation"], request["arguments"])

    try:
        return asyncio.run(run())
    except DshdError as error:
        return {"error": str(error), "code": error.code}
