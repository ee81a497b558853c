"""The adapters against responses recorded from real builds of dsh that CI does not have."""

import asyncio
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from contracts.scenario import SESSION_ID, run_scenario
from dshd.harness import prelude, smoke_test, turns
from dshd.harness.api.client import DshClient
from dshd.harness.api.gateway import Gateway
from rig import programs

RECORDINGS = sorted(Path(__file__).parent.glob("*.jsonl"))


class ReplayHandler(BaseHTTPRequestHandler):
    """Responds only to a request that the real dsh accepted, and with 404 to any other."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for exchange in self.server.exchanges:
            if (exchange["path"], exchange["request"]) == (self.path, request):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(exchange["response"]).encode())
                return
        self.send_error(404)

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda path: path.stem)
def results(request):
    async def replay(origin):
        gateway = Gateway(origin)
        try:
            return await run_scenario(DshClient(gateway), "/home/user/workspace", lambda: asyncio.sleep(0))
        finally:
            await gateway.close()

    with ThreadingHTTPServer(("127.0.0.1", 0), ReplayHandler) as server:
        server.exchanges = [json.loads(line) for line in request.param.read_text().splitlines()]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            return asyncio.run(replay(f"http://127.0.0.1:{server.server_port}"))
        finally:
            server.shutdown()


def test_there_is_a_recording_of_0_4():
    assert "0.4.0-rc.2" in [path.stem for path in RECORDINGS]


def test_configuration_is_read(results):
    assert sum(preset["isDefault"] for preset in results["presets"]) == 1
    assert (results["provider"].has_adapter, results["provider"].has_api_key) == (True, True)
    selection = results["catalog"].resolve_selection((None, "deepseek-v4-pro", "LOW"))
    assert selection == (results["provider"].name, "deepseek-v4-pro", "low")
    assert all({"entryId", "moduleName", "enabled", "fiberPhase"} <= plugin.keys() for plugin in results["plugins"])


def test_a_session_is_created_and_read(results):
    assert (results["missing state"], results["missing preset"]) == (None, "agent-preset/not-found")
    assert (results["session id"], results["has goal"]) == (SESSION_ID, False)
    assert (results["state"].access, results["state"].projections["title"]) == ("read-only", "Contract")
    assert [(session["sessionId"], session["running"]) for session in results["sessions"]] == [(SESSION_ID, False)]


def test_the_events_of_a_turn_are_understood(results):
    events = results["events"]

    assert turns.ending_of("request-1", events).failure is None
    assert [entry.kind for entry in turns.replay(events)] == ["message", "tool call", "tool result", "reply"]
    assert smoke_test.evaluate_turn(events) == []
    assert not turns.is_under_way(events)


def evaluate_login_module(expression):
    module_url = (prelude.JS_DIRECTORY / "login.mjs").as_uri()
    script = f"import * as login from '{module_url}'; console.log(JSON.stringify({expression}))"
    command = ["node", "--input-type=module", "--eval", script]
    return json.loads(subprocess.check_output(command, env={"PATH": programs.PATH}))


def test_the_login_link_comes_from_the_entry_url_event():
    listener = "(_, name, origin, entries) => name === 'webserver/entry-url' && entries.push({ url: `${origin}/?t` })"

    assert evaluate_login_module(f"login.getLoginUrl({{ connection: {{}}, emit: {listener} }}, 'a:')") == "a:/?t"


def test_routes_admit_only_the_owner_where_dsh_authenticates_peers():
    peers = "[{ principal: { kind: 'owner' } }, { principal: { kind: 'guest' } }, undefined]"
    expression = f"{peers}.map((peer) => login.getRejectionStatus({{ connection: {{ admit() {{}} }} }}, {{}}, peer))"

    assert evaluate_login_module(expression) == [None, 403, 403]
