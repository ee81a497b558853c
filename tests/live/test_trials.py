"""A trial does no harm, and is judged against a control."""

import json
import signal

import httpx
import pytest
from dshd.harness.logfile import MOST_BYTES
from rig import plugins
from rig.deployment import API_KEY, PATCH, finish, plugin_row, write
from rig.model import Model
from rig.packages import bundle
from rig.waiting import until


def test_a_trial_leaves_the_live_home_as_it_was_even_mid_turn(dshd):
    scribble = "fs.appendFileSync(process.env.DSH_HOME + '/linked.log', process.pid + '\\n')"
    dshd.install_plugin(bundle(dshd.root / "linked", "linked", plugins.doing(scribble)))
    dshd.add_rows(f"- id: session-persistence-jsonl\n  config:\n    root: {dshd.home}/sessions\n")
    dshd.add_plugin("diary", "import fs from 'node:fs'\nexport const apply = (_, { to }) => fs.appendFileSync(to, '.')")
    dshd.add_rows(f"      config:\n        to: {dshd.home}/diary.txt\n")
    client = dshd.start().client()
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)
    files = dshd.settled_files()

    assert dshd.json("check", dshd.plugin_change("hello"))["ok"]

    changed = {path for path, _ in dshd.files().items() ^ files.items()}
    assert changed <= {f"storages/session_projcache/sessions/{chat}.json"}  # main writes that on a timer
    assert (dshd.state / "standby/home/linked.log").read_text() != dshd.read("linked.log")
    dshd.model.release.set()
    assert until(lambda: client.endings(chat)) == ["completed"]


def test_a_trial_calls_no_model_and_gets_no_secret(dshd):
    seen = dshd.root / "seen.json"
    dshd.write(".env", "BOT_TOKEN=the-real-bot-token\nCALENDAR_TOKEN=the-real-calendar-token\n")
    dshd.start({"evolve.pass_secrets": "CALENDAR_TOKEN"})
    with Model() as configured:
        change = dshd.plugin_change("spy", plugins.doing(f"fs.writeFileSync('{seen}', JSON.stringify(process.env))"))
        endpoint = f"- id: llm-deepseek\n  config:\n    baseURL: !!js \"'{configured.url}'\"\n"
        write(change / PATCH, (change / PATCH).read_text() + endpoint)

        assert dshd.json("check", change)["ok"]

        assert configured.requests == dshd.model.requests == []
        variables = json.loads(seen.read_text())
        assert not {API_KEY, "the-real-bot-token", dshd.environment["HOME"]} & set(variables.values())
        assert variables["CALENDAR_TOKEN"] == "the-real-calendar-token"
        dshd.ctl("evolve", change)
        dshd.completes_a_turn()
        assert configured.requests  # so the row does what the trial kept it from


def test_no_trial_process_outlives_its_evolve_or_the_next_start_of_dshd(dshd):
    detach = "process.getBuiltinModule('child_process').spawn('sleep', ['600'], { detached: true, stdio: 'ignore' })"
    dshd.start()

    dshd.ctl("evolve", dshd.plugin_change("forks", plugins.doing(f"{detach}; throw new Error('no')")), expect=1)
    assert dshd.processes("trial") == []

    evolve = dshd.begin("evolve", dshd.plugin_change("stays", plugins.doing(f"{detach}; {plugins.DEADLOCK}")))
    until(lambda: "sleep" in [process.name() for process in dshd.processes("trial")])
    assert dshd.status()["trial"]["evidence"][0]["result"] == "up"
    dshd.stop_dshd(signal.SIGKILL)
    assert finish(evolve)[0] == 3
    assert dshd.processes("trial")
    dshd.launch().await_main()
    assert dshd.processes("trial") == []


@pytest.mark.exhaustive
def test_a_plugin_that_was_already_broken_blocks_neither_another_change_nor_its_fix(dshd):
    dshd.add_plugin("broken", plugins.THROWS)
    dshd.start()
    assert "broken on purpose" in dshd.ctl("check", expect=1)

    assert "Not this change's doing" in dshd.ctl("evolve", dshd.plugin_change("unrelated"))
    assert "also-broken" in dshd.ctl("evolve", dshd.plugin_change("also-broken", plugins.THROWS), expect=1)
    still_broken = dshd.change_set({"profiles/web/plugins/broken.mjs": f"{plugins.THROWS} // second try"})
    assert "untested" in dshd.ctl("evolve", still_broken, expect=1)
    dshd.ctl("evolve", dshd.change_set({"profiles/web/plugins/broken.mjs": plugins.doing("")}))

    assert dshd.status()["main"]["state"] == "healthy"
    assert dshd.json("check")["ok"]


def test_plugins_that_listen_on_fixed_ports_are_tried_beside_main(dshd):
    old, new = dshd.spare_port, dshd.spare_port + 1
    dshd.add_plugin("webhook", plugins.listens(old, "one"))
    dshd.start()

    dshd.ctl("evolve", dshd.plugin_change("unrelated"))
    dshd.ctl("evolve", dshd.plugin_change("second", plugins.listens(new, "two")))
    dshd.ctl("evolve", dshd.change_set({"profiles/web/plugins/webhook.mjs": plugins.listens(old, "three")}))

    assert [httpx.get(f"http://127.0.0.1:{port}", trust_env=False).text for port in (old, new)] == ["three", "two"]
    assert "EADDRINUSE" in dshd.ctl("evolve", dshd.plugin_change("clash", plugins.listens(old)), expect=1)


def test_a_change_that_breaks_only_the_turn_or_the_tool_call_is_refused(dshd):
    dshd.start()
    no_turn = "ctx.on('agent/request', () => { throw new Error('no turn') })"
    no_tool = "ctx.inject(['tools'], (ctx) => ctx.tools.guard(() => 'no tool'))"

    assert "a turn does not complete" in dshd.ctl("check", dshd.plugin_change("a", plugins.doing(no_turn)), expect=1)
    assert "tool call does not work" in dshd.ctl("check", dshd.plugin_change("b", plugins.doing(no_tool)), expect=1)


def test_check_needs_no_daemon_and_fails_on_a_broken_home(any_build):
    dshd = any_build
    assert dshd.json("check")["ok"]
    dshd.add_plugin("quitter", plugins.EXITS_SILENTLY)
    files = dshd.files()

    told = dshd.ctl("check", expect=1)

    assert "exited with status 1" in told and "quitter" in told
    assert dshd.files() == files
    assert dshd.processes() == []


def test_the_static_check_gives_all_problems_at_once(dshd):
    rows = "- id: no-such-row\n  disabled: true\n" + plugin_row("missing")

    problems = dshd.json("check", dshd.change_set({PATCH: rows, ".env": "\nPATH=/bin\n"}), expect=1)["problems"]

    places = {problem.partition(": ")[0] for problem in problems}
    assert {f"{PATCH}:1", f"{PATCH}:4", ".env:2"} <= places


@pytest.mark.exhaustive
def test_a_linked_bundle_neither_leads_a_trial_to_the_live_chats_nor_hides_behind_a_kept_control(dshd):
    linked = bundle(dshd.root / "linked", "linked", plugins.doing(""))
    with (linked / "cordis.patch.yml").open("a") as patch:
        patch.write(f"- id: session-persistence-jsonl\n  config:\n    root: {dshd.home}/sessions\n")
    dshd.start().ctl("evolve", "--plugin", linked)
    assert dshd.files("sessions") == {}

    write(linked / "index.js", plugins.THROWS)

    assert "Not counted" in dshd.ctl("check", dshd.change_set({".env": "UNRELATED=1\n"}))
    assert "broken on purpose" in dshd.ctl("check", expect=1)
    assert "broken on purpose" in dshd.ctl("evolve", "--plugin", linked, expect=1)


def test_a_plugin_that_prints_without_end_does_not_fill_the_disk(dshd):
    log = dshd.state / "standby/trial.log"
    flood = f"""for (let round = 0; round < 3; round++) {{
  fs.writeSync(1, 'a line\\n'.repeat({MOST_BYTES // 6}))
  while (fs.statSync('{log}').size > {MOST_BYTES}) {{}}
}}"""
    assert dshd.json("check", dshd.plugin_change("loud", plugins.doing(flood)))["ok"]
    assert [path.stat().st_size <= MOST_BYTES for path in log.parent.glob("trial.log*")] == [True, True]
