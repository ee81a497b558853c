"""What the bridge forwards from inside dsh: an agent's tool calls, and HTTP requests from behind dsh's login."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..harness.bridge import Chat
from . import buttons, offer, ops
from .callers import Caller
from .ops.table import Call

_STATUS = {"usage": 400, "not-found": 404, "refused": 409, "conflict": 409}


async def call_tool(call: Call, name: str, arguments: Any, chat: Chat) -> dict[str, Any]:
    if (operation := offer.tools_on(call.parts.site).get(name)) is None:
        return {"text": f"cannot run {name}: dshd's settings have switched it off", "failed": True}
    answer = await ops.perform(
        replace(call, caller=Caller.AGENT, folder=chat.folder, chat=chat), operation.name, arguments
    )
    return {"text": answer.get("error") or answer["text"] or "Done, with no output.", "failed": "error" in answer}


async def call_route(call: Call, method: str, address: str, body: str) -> dict[str, Any]:
    """The body is what `ctl --json` prints. A GET takes its arguments from the query, and must change nothing."""
    url, person = urlsplit(address), replace(call, caller=Caller.USER, folder=str(call.parts.site.workdir))
    if url.path == offer.BUTTONS and method == "POST" and call.parts is call.pair.main:
        return _reply(200, await buttons.press(person, body))
    operation = next((each for each in offer.operations_on(call.parts.site) if each.route == url.path), None)
    if operation is None:
        return _reply(404, {"error": f"cannot find {url.path}", "code": "not-found"})
    if method != "POST" and not (method == "GET" and operation.only_looks):
        return _reply(405, {"error": f"cannot {method} {url.path}: use POST", "code": "usage"})
    try:
        arguments = dict(parse_qsl(url.query)) if method == "GET" else json.loads(body.removeprefix("\ufeff") or "{}")
    except (ValueError, RecursionError) as error:
        return _reply(400, {"error": f"cannot read the body as JSON: {error}", "code": "usage"})
    if method == "GET" and "change_dir" in arguments:
        return _reply(405, {"error": "cannot try a change set on a GET: use POST", "code": "usage"})
    answer = await ops.perform(person, operation.name, arguments)
    if "error" in answer:
        return _reply(_STATUS.get(answer["code"], 500), answer)
    return _reply(202 if answer["result"].get("state") == "running" else 200, answer["result"])


def _reply(status: int, body: Any) -> dict[str, Any]:
    return {"status": status, "text": json.dumps(body)}
