"""The bridge: what it offers inside dsh, and that dsh is none the worse for it, whatever dshd does."""

import json
import signal
import socket
import threading
from contextlib import suppress

import httpx
from rig import plugins, programs
from rig.client import Client
from rig.deployment import PATCH, works
from rig.model import tool
from rig.waiting import until

MOST_ADDED_BYTES = 12_000
DOUBLE = {f"double_{name}" for name in ("status", "check", "snapshot", "evolve", "rollback", "wake", "stop", "restart")}
BOTH_SIDES = {
    f"twin_{name}" for name in ("status", "message", "exec", "fs_read", "fs_write", "evolve", "restart", "log")
}
MAIN_ONLY = {f"twin_{name}" for name in ("up", "down", "init", "sync", "reset", "diff", "baseline")}


def first_request(dshd, client):
    """What the model is sent in a new chat."""
    client.ask(client.open_chat(dshd.workspace), "@@say hello")
    return next(request for request in reversed(dshd.model.requests) if request.get("tools"))


def ours(request):
    return {each["name"] for each in request["tools"] if each["name"].startswith(("double_", "twin_"))}


def size(request):
    return len(json.dumps([request[part] for part in ("system", "tools", "messages")], separators=(",", ":")))


def test_each_side_gets_its_tools_and_guidance_and_each_group_can_be_switched_off(dshd):
    dshd.start().ctl("testbed", "up")
    on_main, on_twin = (first_request(dshd, dshd.client(which)) for which in ("url", "testbed"))

    assert ours(on_main) == DOUBLE | BOTH_SIDES | MAIN_ONLY
    assert ours(on_twin) == DOUBLE - {"double_wake", "double_stop"} | BOTH_SIDES
    assert "in the twin first" in str(on_main["system"]) and "You are the twin" in str(on_twin["system"])
    assert "come through dshd" not in str(on_main["system"])
    assert "twin_sync" in dshd.json("twin", "message", tool("skill", name="dshd-twin-workflow"))["reply"]
    assert not (dshd.home / "AGENTS.md").exists()

    dshd.reload({f"tools.{group}": "off" for group in ("double", "twin", "board", "graph", "guidance")})
    client = dshd.client()
    assert "switched it off" in client.ask(client.open_chat(dshd.workspace), tool("double_status"))
    dshd.ctl("restart")
    bare = first_request(dshd, dshd.client())
    assert ours(bare) == set() and "dshd-twin-workflow" not in json.dumps(bare)
    assert 0 < size(on_main) - size(bare) < MOST_ADDED_BYTES


def test_a_name_that_another_plugin_holds_is_skipped_and_reported(dshd):
    theirs = """ctx.inject(['tools'], (ctx) => ctx.tools.register({
      name: 'double_status', description: 'Theirs.', parameters: { type: 'object', properties: {} },
      output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
      execute: async () => 'theirs',
    }))"""
    dshd.add_plugin("rival", plugins.doing(theirs))

    status, client = dshd.start().status(), dshd.client()

    assert status["main"]["state"] == "healthy"
    assert any(note.endswith("holds the name: double_status") for note in status["notes"])
    chat = client.open_chat(dshd.workspace)
    assert client.ask(chat, tool("double_status")) == "theirs"
    assert "Took snapshot" in client.ask(chat, tool("double_snapshot"))


def test_the_bridge_lists_the_rows_as_dshs_own_inventory_does(any_build):
    if any_build.dsh == programs.WHEEL:  # an older dsh does not boot with it
        any_build.add_plugin("broken", plugins.THROWS)
    any_build.add_plugin("good")
    any_build.launch().await_status(works)
    client = any_build.client()

    ours, theirs = client.route("GET", "/double/bridge/rows").json(), client.call("pluginInventory/list", {})["entries"]

    assert ours == [{key: row[key] for key in ours[0]} for row in theirs]
    assert {row["fiberPhase"] for row in ours} >= {"active", None}


def test_the_routes_sit_behind_dshs_login_and_an_evolve_answers_before_dsh_goes_down(dshd):
    pid, client = dshd.start().pid, dshd.client()

    assert httpx.get(f"http://127.0.0.1:{dshd.port}/double/status", trust_env=False).status_code == 401
    assert client.route("POST", "/double/snapshot", headers={"Origin": "http://site.invalid"}).status_code == 403
    assert client.route("GET", "/double/status").json()["main"]["pid"] == pid
    assert client.route("GET", "/double/snapshot").status_code == 405
    assert client.route("POST", "/double/evolve", content="{").status_code == 400
    assert client.route("POST", "/double/evolve", content=" " * (9 << 20)).status_code == 413
    assert client.route("GET", "/double/twin/diff").status_code == 409
    assert "there is none yet" in client.route("GET", "/double/twin/status").json()["problems"][0]
    assert client.route("POST", "/double/twin/init").status_code == 200
    assert client.route("GET", "/double/twin/log?count=1").json()["entries"][0]["who"] == "main's user"

    accepted = client.route("POST", "/double/evolve", json={"change_dir": str(dshd.plugin_change("hello"))})

    assert accepted.status_code == 202
    until(lambda: dshd.json("approvals", accepted.json()["id"])["approvals"][0]["succeeded"], every=0.5)
    assert "hello" in dshd.read(PATCH)


def test_a_restart_that_an_agent_asks_for_waits_for_its_turn_and_is_reported_to_its_chat(dshd):
    pid, client = dshd.start({"approval": "never"}).pid, dshd.client()
    chat = client.open_chat(dshd.workspace)

    client.prompt(chat, tool("double_restart"))

    dshd.await_main(other_than=pid)
    client = dshd.client()
    assert until(lambda: client.endings(chat)[1:] and client.endings(chat)) == ["completed", "completed"]
    assert "Request 1 is under way" in "".join(client.said(chat, "assistant"))
    assert "Main was restarted" in "".join(client.said(chat, "user"))


def test_whatever_dshd_does_dsh_stays_up_and_the_tool_says_what_is_wrong(dshd):
    pid, client = dshd.start().pid, dshd.client()
    chat = client.open_chat(dshd.workspace)

    dshd.daemon.send_signal(signal.SIGSTOP)
    assert "does not answer" in client.ask(chat, tool("double_snapshot", message="given up on"))
    dshd.daemon.send_signal(signal.SIGCONT)
    assert "HEALTHY" in client.ask(chat, tool("double_status"))
    assert "given up on" not in dshd.ctl("snapshots")

    dshd.stop_dshd(signal.SIGKILL)
    assert "cannot be reached" in client.ask(chat, tool("double_status"))

    garbage = [b"\xff\x00 not json\n", b"null\n", b'{"text": 7}\n', b"[]\n", b'{"text": "cut sho', b"x" * (80 << 20)]
    (address := dshd.state / "ctl.sock").unlink()
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(str(address))
        impostor.listen()
        threading.Thread(target=answer_with, args=(impostor, garbage), daemon=True).start()
        errors = [client.ask(chat, tool("double_status")) for _ in range(len(garbage))]
        assert all("dshd, the supervisor," in error for error in errors) and "too long" in errors[-1]
        assert garbage == []
        impostor.shutdown(socket.SHUT_RDWR)
    assert dshd.servers() == [pid]

    dshd.launch().await_status(works)
    assert "HEALTHY" in client.ask(chat, tool("double_status"))


def test_dsh_boots_and_offers_the_tools_while_dshd_is_frozen(dshd):
    dshd.launch()
    (pid,) = until(dshd.servers, every=0.01)
    dshd.daemon.send_signal(signal.SIGSTOP)

    url = until(lambda: dshd.read("double/main.log").partition("dsh web: ")[2].split()[:1])[0]

    assert ours(first_request(dshd, Client(url))) == DOUBLE | BOTH_SIDES | MAIN_ONLY
    assert dshd.servers() == [pid]


def answer_with(listener, garbage):
    with suppress(OSError):
        while True:
            with listener.accept()[0] as connection, suppress(OSError):
                connection.sendall(garbage.pop(0) if connection.recv(1 << 16).startswith(b'{"tool"') else b"\xff\n")
