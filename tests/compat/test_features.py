"""One short live test of each feature, on whichever dsh `make test-compat` names. Each test is a row of its table."""

import json
import signal

import httpx
import psutil
import pytest
from dshd.harness.versions import Dsh
from playwright.sync_api import expect
from rig import plugins, programs
from rig.browser import card, chromium, press, tab
from rig.crew import call, make_crew_in_new_workspace, steps
from rig.deployment import MANIFEST, PATCH, get_version, outside_temp, seat, write
from rig.model import tool

SETTINGS = {"plans.resume_after": "50ms", "health.stable_after": "100ms"}

uses_shared = pytest.mark.xdist_group("compat")


@pytest.fixture(scope="module")
def shared():
    with outside_temp() as deployment:
        yield deployment.start(SETTINGS)


@pytest.fixture
def crew(shared):
    return make_crew_in_new_workspace(shared)


@pytest.fixture
def dshd():
    with outside_temp() as deployment:
        # Without a version here, a local plugin makes dsh 0.1.5 and 0.1.7 fail every turn.
        deployment.write(MANIFEST, json.dumps({**json.loads(deployment.read(MANIFEST)), "version": "1.0.0"}))
        yield deployment


def skip_if_off(dshd, *features):
    """Skip if `status` says that this dsh lacks one of `features`. The bundled dsh lacks none."""
    for note in dshd.status()["notes"]:
        names, _, reason = note.removeprefix("off on main: ").partition(": ")
        if note.startswith("off on main: ") and set(names.split(", ")) & set(features):
            assert dshd.dsh != programs.WHEEL, note
            pytest.skip(f"off: {reason}")


@uses_shared
def test_login_link(shared):
    url = shared.json("url")["url"]

    assert httpx.get(url, follow_redirects=True, trust_env=False).status_code == 200
    assert shared.status()["main"]["unchecked"] == []


def test_supervision(dshd):
    dshd.start().completes_a_turn()

    assert dshd.await_main(other_than=dshd.crash())["pid"] == dshd.pid
    dshd.ctl("restart")
    dshd.completes_a_turn()
    assert dshd.json("incidents")["incidents"] == []


def test_adoption(dshd):
    write(extra_patch := dshd.root / "extra.yml", "[]\n")
    by_hand, _ = dshd.start_dsh_by_hand(options=["--patch", extra_patch, "--trusted-host", "dsh.example"])
    dshd.dsh = None
    assert dshd.launch().await_main()["pid"] == by_hand.pid

    by_hand.kill()
    pid = dshd.await_main(other_than=by_hand.pid)["pid"]
    assert {str(extra_patch), "dsh.example"} <= set(psutil.Process(pid).cmdline())
    url = dshd.json("url")["url"]
    dshd.stop_dshd(signal.SIGKILL)

    assert dshd.launch().await_main()["pid"] == pid
    assert dshd.json("url")["url"] == url
    dshd.completes_a_turn()


def test_gate(dshd):
    pid = dshd.start().pid

    refusal = dshd.ctl("evolve", dshd.plugin_change("bad", plugins.BREAKS_EVERY_TURN), expect=1)
    assert "a turn does not complete" in refusal
    assert dshd.pid == pid

    evolution = dshd.json("evolve", dshd.plugin_change("good"))
    assert (evolution["outcome"], evolution["notes"]) == ("applied", [])
    dshd.completes_a_turn()


def test_recovery(dshd):
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("good")
        dshd.add_rows("- id: [unclosed\n")

    assert len(dshd.await_incident()["repairs"]) == 1

    assert "good.mjs" in dshd.read(PATCH)
    assert "unclosed" not in dshd.read(PATCH)
    dshd.completes_a_turn()


def test_upgrade_and_back():
    """From the bundled dsh, or from npm's 0.1.0 if the dsh under test is not newer than the bundled one."""
    is_newer = Dsh((), get_version(programs.DEFAULT_DSH)).is_newer_than(get_version(programs.WHEEL))
    old_dsh = programs.WHEEL if is_newer else programs.NPM_PINNED
    with outside_temp(old_dsh) as dshd:
        old_chat = dshd.start().completes_a_turn()

        dshd.ctl("evolve", "--dsh", programs.DEFAULT_DSH)

        assert dshd.status()["main"]["version"] == get_version(programs.DEFAULT_DSH)
        dshd.client().continue_chat(old_chat)
        new_chat = dshd.completes_a_turn()
        dshd.settled_files()

        output = dshd.ctl("undo")

        main = dshd.await_main()
        assert main["version"] == get_version(old_dsh)
        assert f"also changes dsh from {get_version(programs.DEFAULT_DSH)} to {main['version']}" in output
        for chat in (old_chat, new_chat):
            assert dshd.client().can_read(chat) == (chat not in output)
        dshd.completes_a_turn()


@uses_shared
def test_tools(shared):
    skip_if_off(shared, "tools")
    client = shared.client()

    assert "Took snapshot" in client.ask(client.open_chat(shared.workspace), tool("double_snapshot"))


@uses_shared
def test_routes(shared):
    skip_if_off(shared, "routes")

    assert httpx.get(f"http://127.0.0.1:{shared.port}/double/status", trust_env=False).status_code == 401
    assert shared.client().route("GET", "/double/status").json()["main"]["pid"] == shared.pid


@uses_shared
def test_panels(shared):
    skip_if_off(shared, "routes")
    client = shared.client()
    chat = client.open_chat(shared.workspace)
    client.ask(chat, tool("status_init", title="The long haul"))

    with chromium() as browser, tab(browser) as page:
        page.goto(f"{shared.json('url')['url']}#dshd-chat={chat}")

        expect(page.locator("[data-dshd=dock]")).to_contain_text("The long haul")
        press(page, "Plans")
        expect(card(page, "Status boards")).to_contain_text("The long haul")


@uses_shared
def test_twin_message(shared):
    skip_if_off(shared, "twin messages")
    shared.ctl("testbed", "up")

    assert shared.json("twin", "message", "@@say hello")["reply"] == "hello"

    shared.ctl("testbed", "down")


@uses_shared
def test_pair(shared, crew):
    skip_if_off(shared, "plans", "presets")
    planner = shared.client().open_chat(shared.workspace, "endeavour")

    prompt = tool("endeavour_plan", title="Demo", brief="Why", tasks_json=json.dumps(steps("a", "b")))
    plan = shared.await_plan(shared.plan_made_by(planner, prompt))

    assert plan["outcome"] == "completed"
    assert [step for step, _, _ in crew.taken] == ["start a", "report a", "start b", "report b", "verify a", "verify b"]


@uses_shared
def test_graph(shared, crew):
    skip_if_off(shared, "plans")
    client = shared.client()
    tasks = [{"id": "a", "title": "a", "prompt": "Do"}, {"id": "b", "title": "b", "prompt": "Do", "dependsOn": ["a"]}]

    reply = client.ask(
        client.open_chat(shared.workspace), tool("orchestrate_tasks", meta={"name": "demo"}, tasks=tasks)
    )

    assert "result of b" in reply
    assert "result of a" in json.dumps(crew.requests_at("work b")[0]["messages"])


@uses_shared
def test_party(shared, crew):
    skip_if_off(shared, "plans", "presets", "verification commands")

    def write_file(path):
        """Use apply_patch where dsh offers it."""
        if any(offered["name"] == "apply_patch" for offered in crew.requests_at("claim a")[0]["tools"]):
            return call("apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch")
        return call("write", file_path=path, content="text\n")

    crew.at("submit a", lambda: write_file("outside.txt"), lambda: write_file("a/inside.txt"))
    crew.at("validate", call("verification_run", command="cat a/inside.txt"))
    criteria = [{"description": "It works"}]
    orders = [{"id": "a", "title": "a", "objective": "Do", "acceptanceCriteria": criteria, "writeScopes": ["a"]}]
    prompt = tool("party_start", objective="Build it", workOrders=orders, verificationCommands=["cat a/inside.txt"])

    plan = shared.await_plan(shared.plan_made_by(shared.client().open_chat(shared.workspace, "party"), prompt))

    assert plan["outcome"] == "completed"
    assert [path.name for path in shared.workspace.iterdir()] == ["a"]
    assert any("cannot write outside.txt" in text for text in crew.heard[seat(plan, "executor-1")["session"]])
    (check,) = (event["check"] for event in shared.plan_events(plan["id"]) if event["type"] == "evidence.check")
    assert (check["exit_code"], check["output"]) == (0, "text\n")
