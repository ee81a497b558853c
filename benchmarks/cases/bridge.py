"""What dshd adds to a tool call, to a twin message and to dsh's boot, and what the transcript's tail costs.

A tool call is timed by dsh's own events, which are exact to a millisecond, beside a tool that returns at once.
"""

import json
import signal
import socketserver
import threading
import time
from functools import partial
from statistics import median

import httpx
from kit.bare import BareDsh
from kit.sites import new_site, start_dshd
from kit.table import compare, row, spread
from kit.timing import command_seconds, interleave, seconds
from rig import plugins
from rig.model import tool

NEEDS = ()
CALLS_A_ROUND = 7
BOOTS_A_ROUND = 4
THREAD = "dshd-twin"

_IDLE_TOOL = """ctx.inject(['tools'], (ctx) => ctx.tools.register({
  name: 'idle', description: 'Does nothing.', parameters: { type: 'object', properties: {} },
  output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }, execute: async () => 'done',
}))"""


def between(client, chat, first, last):
    """From the newest event of one type to the newest of another."""
    times = {
        event["type"]: event["time"] / 1000 for event in client.events(chat) if event["data"].get("inserted") != []
    }
    return times[last] - times[first]


def tool_call(site, client, name, **arguments):
    client.ask(chat := client.open_chat(site.workspace), tool(name, **arguments))
    return between(client, chat, "tool/call", "tool/result")


def added(title, ours, peer, theirs, most=None):
    extra = median(ours) - median(theirs)
    verdict = ("-", "-") if most is None else (f"at most +{most} ms", "met" if extra * 1000 <= most else "missed")
    return row(title, spread(ours, "ms"), peer, spread(theirs, "ms"), f"{extra * 1000:+.1f} ms", *verdict)


def measure(folder, rounds):
    with new_site(folder / "dshd") as site:
        site.add_plugin("idle", plugins.doing(_IDLE_TOOL))
        start_dshd(site)
        site.ctl("testbed", "up")
        yield from calls(site, rounds * CALLS_A_ROUND)
        yield tails(site, rounds * CALLS_A_ROUND)
        site.ctl("testbed", "down")
        site.ctl("stop")
        yield boots(site, rounds * BOOTS_A_ROUND, "dsh's boot with the bridge")
        yield from boots_without_dshd(site, rounds * BOOTS_A_ROUND)


def boots(site, count, title):
    bare, bridged = BareDsh(site), BareDsh(site, "--patch", site.state / "overlay.yml")
    taken = interleave(count, bare=bare.boot_to_link, bridged=bridged.boot_to_link)
    return compare(title, taken["bridged"], "without", taken["bare"], at_most=1.05)


def boots_without_dshd(site, count):
    class Garbage(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"\xff\x00 not json\n")

    site.daemon.send_signal(signal.SIGSTOP)
    yield boots(site, count, "The same, dshd frozen")
    site.stop_dshd(signal.SIGKILL)
    yield boots(site, count, "The same, dshd killed")
    (address := site.state / "ctl.sock").unlink()
    with socketserver.UnixStreamServer(str(address), Garbage) as impostor:
        threading.Thread(target=impostor.serve_forever, daemon=True).start()
        yield boots(site, count, "The same, garbage on dshd's socket")
        impostor.shutdown()


def calls(site, count):
    main, twin = site.client(), site.client("testbed")

    def beyond_the_turn(send):
        """The message's time, less the receiver's own from accepting the prompt to the end of its turn."""
        return send() - between(twin, THREAD, "agent/inbox/spliced", "turn/end")

    def straight_to_dsh():
        time.sleep(0.05)
        began = time.time()
        twin.prompt(THREAD, "@@say hello")
        time.sleep(0.5)
        spliced = [event for event in twin.events(THREAD) if event["data"].get("inserted")]
        return spliced[-1]["time"] / 1000 - began

    with httpx.Client(cookies=main.cookies, trust_env=False, base_url=f"http://127.0.0.1:{site.port}") as http:
        by_route = partial(seconds, partial(http.post, "/double/twin/message", json={"text": "@@say hello"}))
        by_tool = partial(tool_call, site, main, "twin_message", text="@@say hello")
        by_ctl = partial(command_seconds, site, site.program, "ctl", "twin", "message", "@@say hello")
        by_ctl()
        taken = interleave(
            count,
            idle=partial(tool_call, site, main, "idle"),
            log=partial(tool_call, site, main, "twin_log", count=1),
            status=partial(tool_call, site, main, "double_status"),
            route=partial(beyond_the_turn, by_route),
            tool=partial(beyond_the_turn, by_tool),
            ctl=partial(beyond_the_turn, by_ctl),
            prompt=straight_to_dsh,
        )
    for name, key in (("twin_log", "log"), ("double_status", "status")):
        yield added(f"The tool `{name}`", taken[key], "a tool that does nothing", taken["idle"], 10)
    title, straight = "A twin message, less the receiver's turn", "a prompt straight to dsh"
    yield added(f"{title}: route", taken["route"], straight, taken["prompt"], 20)
    both = [prompt + idle for prompt, idle in zip(taken["prompt"], taken["idle"], strict=True)]
    yield added(f"{title}: tool", taken["tool"], "that, and a tool that does nothing", both, 20)
    yield added(f"{title}: `ctl`, with Python's start", taken["ctl"], straight, taken["prompt"])


def tails(site, count):
    line = json.dumps({"format": 1, "time": 0, "who": "the operator", "what": "twin message hello", "outcome": "hi"})
    taken = {}
    for entries in (100, 1_000_000):
        site.write("double/comm/transcript.jsonl", f"{line}\n" * entries)
        taken[entries] = [command_seconds(site, site.program, "ctl", "comm") for _ in range(count)]
    return compare("`dshd ctl comm` at a million entries", taken[1_000_000], "at 100", taken[100], unit="ms")
