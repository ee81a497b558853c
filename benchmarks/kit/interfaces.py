"""One operation through each interface that users have: `dshd ctl`, a route on dsh's port, and the agent's tool.

A call lasts until its outcome is known, also where dshd answers at once and goes on in the background. A tool's starts
at dsh's own event for it, so the model's time is left out.
"""

import time
from contextlib import suppress

import httpx
from dshd.supervisor.ops import OPERATIONS
from rig.model import tool
from rig.waiting import until

POLL_SECONDS = 0.025


def by_ctl(site, operation, *, succeeds=True, **arguments):
    """The whole process, from spawn to exit."""
    began = time.monotonic()
    done = site.run(site.program, "ctl", *operation.split(), *arguments.values(), timeout=None)
    took = time.monotonic() - began
    assert done.returncode == (not succeeds), f"{operation} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return took


def by_route(site, operation, *, succeeds=True, **arguments):
    address = f"http://127.0.0.1:{site.port}{OPERATIONS[operation].route}"
    with httpx.Client(cookies=site.client().cookies, trust_env=False, timeout=None) as http:
        began = time.monotonic()
        reply = http.post(address, json={name: str(value) for name, value in arguments.items()})
        assert reply.is_success, reply.text
        if reply.status_code == httpx.codes.ACCEPTED:
            _await_request(site, reply.json()["id"], succeeds)
        else:
            assert reply.json().get("ok", True) == succeeds, reply.text
        return time.monotonic() - began


def by_tool(site, operation, *, succeeds=True, **arguments):
    """In a chat with full access, so that nobody is asked."""
    client, number = site.client(), _newest_request(site) + 1
    client.set_access(chat := client.open_chat(site.workspace), "danger-full-access")
    client.prompt(chat, tool(OPERATIONS[operation].tool, **{name: str(value) for name, value in arguments.items()}))

    def has_ended():
        with suppress(httpx.HTTPError):  # the request may have stopped dsh already
            return client.endings(chat)

    until(lambda: _request(site, number) or has_ended(), seconds=600, every=POLL_SECONDS * 4)
    ended = _request(site, number) and _await_request(site, number, succeeds)
    events = {event["type"]: event for event in reversed(site.client().events(chat))}
    assert not events["tool/result"]["data"]["message"].get("isError"), events["tool/result"]
    return (ended or events["tool/result"]["time"] / 1000) - events["tool/call"]["time"] / 1000


INTERFACES = {"`ctl`": by_ctl, "route": by_route, "tool": by_tool}


def _request(site, number):
    return next(iter(site.poll("approvals", id=number).get("approvals", ())), None)


def _newest_request(site):
    return max((each["id"] for each in site.poll("approvals")["recent"]), default=0)


def _await_request(site, number, succeeds):
    until(lambda: _request(site, number)["state"] == "done", seconds=600, every=POLL_SECONDS)
    ended = time.time()
    assert (request := _request(site, number))["succeeded"] == succeeds, request
    return ended
