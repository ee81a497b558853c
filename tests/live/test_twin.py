"""The twin: a second home that costs main nothing, and whose delta reaches main only through the gate."""

import re
import shutil
import signal
from pathlib import Path

import httpx
import pytest
from rig import plugins
from rig.deployment import PATCH, outside_temp, plugin_row, works, write
from rig.model import tool
from rig.packages import bundle, signing_in, tarball
from rig.waiting import is_free, until

TITLES = "- id: session-title\n  config: {{fallbackMaxWords: {}, fallbackMaxBytes: 48, maxTitleBytes: 80}}\n"


def changed(dshd):
    return [change["path"] for change in dshd.json("testbed", "diff")["changes"]]


def add_to_twin(dshd, name, code):
    dshd.ctl("twin", "write", f"profiles/web/plugins/{name}.mjs", input=code)
    rows = dshd.json("twin", "read", PATCH)["content"].replace("\n[]\n", "\n")
    dshd.ctl("twin", "write", PATCH, input=rows + plugin_row(name))


def test_the_whole_story():
    with outside_temp() as dshd:
        pid, client = dshd.start().pid, dshd.client()
        dshd.ctl("testbed", "init")
        assert is_free(dshd.port + 1)
        dshd.ctl("testbed", "up")
        assert {link["result"] for link in dshd.status()["testbed"]["evidence"]} == {"up"}
        add_to_twin(dshd, "hello", signing_in("from the twin"))
        assert changed(dshd) == [PATCH, "profiles/web/plugins/hello.mjs"]
        chat = client.open_chat(dshd.workspace)
        client.session("selectModel", sessionId=chat, provider="deepseek-official", model="deepseek-v4-pro")
        until(lambda: "deepseek-v4-pro" in dshd.read(PATCH))

        assert "Request 1 waits for a person" in client.ask(chat, tool("twin_message", text=tool("twin_evolve")))
        assert dshd.pid == pid and "+    - id: hello" in dshd.ctl("approvals")
        assert dshd.json("approve", 1)["outcome"] == "applied"

        assert dshd.pid != pid and (dshd.workspace / "loaded.txt").read_text() == "from the twin"
        assert "deepseek-v4-pro" in dshd.read(PATCH)
        entries = dshd.json("comm", 6)["entries"]
        assert changed(dshd) == []
        assert [(entry["who"], entry["outcome"].split()[0]) for entry in entries] == [
            ("main's agent", "sent"),
            ("the twin's agent", "waits"),
            ("main's agent", "Request"),
            ("the operator", "approved"),
            ("the twin's agent", "passed"),
            ("the twin's agent", "Evolve"),
        ]
        assert entries[-1]["time"] - entries[-2]["time"] > 1  # evolve.notice
        until(lambda: "[dshd] Request 1 (on main: twin evolve) has ended" in dshd.ctl("twin", "threads"), every=0.5)
        replayed = dshd.client().route("GET", "/double/twin/threads").json()["testbed"]
        assert [each["kind"] for each in replayed[:5]] == ["message", "tool call", "tool result", "reply", "message"]
        assert "Request 1 waits" in dshd.client().said(chat, "assistant")[-1]


def test_a_delta_that_is_bad_or_in_conflict_leaves_main_as_it_was(dshd):
    dshd.add_rows(TITLES.format(5))
    pid = dshd.start().pid
    dshd.ctl("testbed", "init")
    add_to_twin(dshd, "bad", plugins.EXITS_SILENTLY)
    files = dshd.files()

    assert "exited with status 1" in dshd.ctl("twin", "evolve", expect=1)
    assert (dshd.pid, dshd.files()) == (pid, files)
    assert "does not repair the twin" in dshd.ctl("testbed", "up", expect=1)
    assert dshd.json("twin", "status")["state"] == "down" and dshd.json("incidents")["incidents"] == []
    dshd.ctl("testbed", "down")

    dshd.ctl("twin", "write", "profiles/web/plugins/bad.mjs", input=plugins.doing(f"if ({plugins.ON_MAIN}) throw 1"))
    assert dshd.json("twin", "evolve", expect=1)["outcome"] == "rolled-back"
    assert changed(dshd) == [PATCH, "profiles/web/plugins/bad.mjs"]

    dshd.write(PATCH, dshd.read(PATCH).replace("Words: 5", "Words: 6"))
    write(dshd.twin / PATCH, (dshd.twin / PATCH).read_text().replace("Words: 5", "Words: 7"))
    for words in (["twin", "evolve"], ["testbed", "sync"]):
        assert f"{PATCH} (row session-title) changed both" in dshd.ctl(*words, expect=1)
    before = dshd.json("testbed", "reset")["before"]
    assert (dshd.twin / PATCH).read_text() == dshd.read(PATCH) and changed(dshd) == []
    dshd.ctl("rollback", before, "--home", dshd.twin)
    assert "Words: 7" in (dshd.twin / PATCH).read_text()


def test_the_twin_sees_no_chat_of_main_takes_no_port_of_it_and_changes_no_byte(dshd):
    dshd.install_plugin(tarball(dshd.root, "shared", plugins.doing("")))
    dshd.write("helpers/hook.mjs", plugins.listens(dshd.spare_port, "main"))
    dshd.add_rows(f"- insert:\n    - id: hook\n      name: {dshd.home}/helpers/hook.mjs\n")
    dshd.add_rows(f"- id: session-persistence-jsonl\n  config:\n    root: {dshd.root}/chats\n")
    dshd.add_rows(f"- id: webserver\n  config:\n    host: 127.0.0.1\n    port: {dshd.port}\n")
    chat = dshd.start().completes_a_turn()
    files = dshd.config() | dshd.files("helpers")

    assert dshd.json("testbed", "up")["state"] == "healthy"
    assert dshd.status()["testbed"]["port"] == dshd.port + 1
    assert chat not in dshd.client("testbed").chats()
    dshd.ctl("twin", "exec", f"dsh plugin --profile web add {tarball(dshd.root, 'new', signing_in('new'))}")
    dshd.ctl("twin", "exec", "echo // >> profiles/web/node_modules/shared/index.js; echo // >> helpers/hook.mjs")

    assert dshd.config() | dshd.files("helpers") == files
    assert httpx.get(f"http://127.0.0.1:{dshd.spare_port}", trust_env=False).text == "main"
    assert "changed since it was shown" in dshd.ctl("twin", "evolve", "--expect", "another", expect=1)
    dshd.ctl("twin", "evolve", "--expect", dshd.json("testbed", "diff", "--review")["expect"])
    assert (dshd.workspace / "loaded.txt").read_text() == "new"
    assert not [path for path, (_, content) in dshd.config().items() if "double/testbed" in str(content)]
    assert dshd.config()[PATCH] == files[PATCH]


@pytest.mark.exhaustive
def test_sync_and_an_evolve_of_the_twin_bring_mains_changes_and_keep_the_twins(dshd):
    dshd.write(".env", "SHARED=1\n")
    dshd.start().ctl("testbed", "up")
    dshd.ctl("twin", "write", ".env", input="SHARED=1\nTWIN=1\n")
    dshd.write(".env", "SHARED=2\n")

    assert dshd.json("testbed", "baseline")["changed_on_main"] == [".env"]
    assert ".env" in dshd.json("testbed", "sync")["changed"]
    assert (dshd.twin / ".env").read_text() == "SHARED=2\nTWIN=1\n"
    dshd.add_plugin("from-main", signing_in("from main"))
    dshd.ctl("twin", "evolve", "--to", "testbed")

    assert (dshd.state / "desks/testbed/loaded.txt").read_text() == "from main"
    assert changed(dshd) == [".env"]


def test_the_twin_outlives_a_killed_dshd_and_ends_with_a_stopped_one(any_build):
    dshd = any_build.start()
    pid = dshd.json("testbed", "up")["pid"]

    dshd.stop_dshd(signal.SIGKILL)
    status = dshd.launch().await_status(lambda status: works(status) and status["testbed"]["state"] == "healthy")

    assert status["testbed"]["pid"] == pid
    assert dshd.metric("dshd_instance_state", role="testbed", state="healthy") == 1
    is_old = status["main"]["version"].startswith("0.1")
    assert ("this dsh has no login" if is_old else "hello") in dshd.ctl(
        "twin", "message", "@@say hello", expect=int(is_old)
    )
    dshd.stop_dshd()
    assert dshd.processes() == []


@pytest.mark.exhaustive
def test_what_takes_a_merge_back_takes_the_baseline_back(dshd):
    skill = "skills/new/SKILL.md"
    dshd.write("AGENTS.md", "one")
    dshd.start().ctl("testbed", "init")
    dshd.write("AGENTS.md", "two")
    write(dshd.twin / skill, "the twin's work")

    dshd.ctl("testbed", "reset")
    dshd.ctl("undo", "--home", dshd.twin)
    assert changed(dshd) == [skill]
    dshd.ctl("rollback", dshd.json("testbed", "sync")["before"], "--home", dshd.twin)
    assert changed(dshd) == [skill]
    dshd.ctl("twin", "evolve")
    assert (dshd.read("AGENTS.md"), dshd.read(skill), changed(dshd)) == ("two", "the twin's work", [])
    dshd.ctl("undo")
    assert changed(dshd) == [skill]

    shutil.rmtree(dshd.twin)
    dshd.ctl("testbed", "up")
    assert changed(dshd) == [] and dshd.json("twin", "message", "@@say anew")["reply"] == "anew"


@pytest.mark.exhaustive
def test_plugins_built_in_the_twins_workspace_reach_main_and_no_file_of_the_twin_is_lost(dshd):
    dshd.write("helpers/hook.mjs", plugins.doing(""))
    dshd.add_rows(f"- insert:\n    - id: hook\n      name: {dshd.home}/helpers/hook.mjs\n")
    dshd.start().ctl("testbed", "init")
    desk = dshd.state / "desks/testbed"
    for spec in (bundle(desk / "linked", "linked", signing_in("linked")), tarball(desk, "packed", plugins.doing(""))):
        dshd.ctl("twin", "exec", f"dsh plugin --profile web add {spec}")

    dshd.ctl("twin", "evolve")

    assert (dshd.workspace / "loaded.txt").read_text() == "linked"
    dshd.ctl("evolve", "--plugin", tarball(dshd.root, "later", plugins.doing("")))
    write(dshd.twin / "helpers/hook.mjs", "the twin's version")
    dshd.ctl("testbed", "reset")
    dshd.ctl("twin", "exec", "dsh plugin --profile web remove later")
    assert [file.read_text() for file in dshd.twin.glob("double/set-aside/*/helpers/*")] == ["the twin's version"]


def test_the_twins_files_survive_a_write_over_data_a_damaged_baseline_and_a_lost_store(dshd):
    dshd.write("double/intent.json", '{"format": 1, "stopped": true}')  # no dsh needs to run
    dshd.launch().await_main("stopped")
    dshd.ctl("testbed", "init")
    write(dshd.twin / "sessions/log.jsonl", "a chat")
    dshd.ctl("twin", "write", "AGENTS.md", input="the twin's own")

    output = dshd.ctl("twin", "write", "sessions/log.jsonl", input="replaced")
    assert Path(re.search(r"kept as (.*)\.", output)[1]).read_text() == "a chat"

    dshd.stop_dshd()
    write(dshd.twin / "double/baseline.json", "{")
    dshd.launch().await_main("stopped")
    snapshot = re.search(r"rollback (\w+)", dshd.ctl("testbed", "init"))[1]
    assert not (dshd.twin / "AGENTS.md").exists()
    until(lambda: dshd.run(dshd.program, "ctl", "rollback", snapshot, "--home", dshd.twin).returncode == 0)
    assert (dshd.twin / "AGENTS.md").read_text() == "the twin's own"

    dshd.stop_dshd()
    (dshd.state / "snapshots").rename(dshd.root / "old-store")
    dshd.launch().await_main("stopped")
    assert dshd.json("testbed", "reset")["changed"] == ["AGENTS.md"]
    assert changed(dshd) == []
