"""What a browser may ask for. The page and the panels inside dsh make the same calls, and get the same answers."""

import json
from typing import Any

from . import ops
from .ops import overview
from .ops.table import Call

ALLOWED = {
    *("overview", "snapshot", "diff", "check", "rollback", "undo", "start", "stop", "restart", "approve", "reject"),
    *("standby wake", "standby stop", "twin message", "twin threads", "twin evolve", "board resume"),
    *(f"testbed {verb}" for verb in ("up", "down", "restart", "sync", "reset", "diff")),
    *(f"plan {verb}" for verb in ("verify", "hold", "resume", "retry", "cancel", "model")),
}


async def press(call: Call, body: str | bytes) -> dict[str, Any]:
    """`{"operation", "arguments"}` in, and what `ctl` is told out: `{"result", "text", "succeeded"}`, or an error."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        request = None
    match request:
        case {"operation": "overview", "arguments": {"version": str(seen)}}:
            # Not within the operation: pruning waits while one runs, and an open tab is always asking.
            await overview.news(call, seen)
            if call.line.hung_up.is_set():
                return {"error": "its caller has gone", "code": "refused"}
            return await ops.perform(call, "overview", {})
        case {"operation": str(name)} if name in ALLOWED:
            return await ops.perform(call, name, request.get("arguments", {}))
        case {"operation": "page link"}:  # it opens no more than these same calls
            return {"result": {"page": call.pair.main.page_url}, "text": "", "succeeded": True}
        case _:
            return {"error": "cannot do that from a browser. See `dshd ctl --help`", "code": "usage"}
