"""The right dsh for a home: never an older one on a newer one's data, and a replaced one only past the gate."""

import json
import re
from pathlib import Path

import pytest
from rig import plugins, programs, wrappers
from rig.cases import cases
from rig.deployment import Deployment, write
from rig.waiting import until

WORKSPACES = "storages/workspace.json"
ON_THE_WHEEL = "process.execPath.includes('deepseek-harness')"
HOOK = """ctx.on('session/event', ({ header }, { type }) => {
  if (type === 'turn/end') fs.appendFileSync(`${header.cwd}/hook`, 'x')
})"""
# As the wheel is shipped: the worker that migrates a chat of dsh 0.1 does not start.
BREAK_WORKERS = "require('node:worker_threads').Worker = class { constructor() { throw new Error('no worker') } }"


def stamp_workspaces(dshd, version):
    workspaces = json.loads(dshd.read(WORKSPACES))
    workspaces["unit"]["version"] = version
    dshd.write(WORKSPACES, json.dumps(workspaces))


def wait_for_refusal(dshd):
    return dshd.await_status(lambda status: "changes nothing" in (status["advice"] or ""))["advice"]


@pytest.mark.parametrize("is_named", cases({"named": True, "chosen": False}, usually=["named", "chosen"]))
def test_a_home_with_newer_data_is_left_as_it_is_and_status_names_the_dsh_that_it_needs(tmp_path, is_named):
    with Deployment(tmp_path, programs.WHEEL if is_named else None) as dshd:
        dshd.write(WORKSPACES, json.dumps({"unit": {"name": "workspace", "version": 3}, "tables": {}}))
        files = dshd.files()

        advice = wait_for_refusal(dshd.launch())

        assert f"{WORKSPACES} has version 3, which needs dsh 0.4.0-alpha.1 or later" in advice
        assert "needs dsh 0.4.0-alpha.1" in dshd.ctl("status", expect=1)
        assert (dshd.files(), dshd.servers()) == (files, [])


def test_a_version_mismatch_that_only_dsh_can_see_is_not_treated_as_damage(dshd):
    dshd.start()
    with dshd.crashing():
        stamp_workspaces(dshd, 1)
        files = dshd.files("storages")

    assert f"{WORKSPACES} has version 1 instead of " in wait_for_refusal(dshd)
    assert dshd.files("storages") == files


def test_npxs_newest_copy_is_preferred_to_the_bundled_dsh(tmp_path):
    with Deployment(tmp_path, None) as dshd:
        for name, version in {"a": "0.1.0-alpha.9", "c": "0.1.0-rc.7"}.items():
            modules = tmp_path / f"user/.npm/_npx/{name}/node_modules"
            (modules / "@deepseek-ai/dsh").mkdir(parents=True)
            write(modules / ".bin/dsh", f"#!/bin/sh\necho {version}\n", 0o755)
        (tmp_path / "user/.npm/_npx/b").symlink_to(programs.TOOLS / "pinned")

        assert dshd.launch().await_main()["version"] == "0.1.0-rc.8"


@pytest.fixture
def launcher(tmp_path):
    return wrappers.Launcher(tmp_path / "launcher", programs.NPM_PINNED)


@pytest.fixture
def behind_launcher(tmp_path, launcher):
    with Deployment(tmp_path, launcher.command) as dshd:
        yield dshd.furnish()


def test_a_dsh_that_a_launcher_replaces_gets_a_backup_and_a_trial_and_is_not_downgraded(behind_launcher, launcher):
    dshd, starts = behind_launcher, behind_launcher.root / "starts"
    record_start = f"if ({ON_THE_WHEEL}) fs.appendFileSync('{starts}', process.env.DSHD_LAUNCH.split(':')[0] + ' ')"
    dshd.add_plugin("recorder", plugins.doing(f"{record_start}; {HOOK}"))
    chat = dshd.start().completes_a_turn()
    dshd.settled_files()
    chats, hook_output = dshd.files("sessions"), (dshd.workspace / "hook").read_text()

    launcher.install(programs.WHEEL)
    main = dshd.await_main(other_than=dshd.crash())

    assert main["version"] == "0.2.1-rc.2"
    assert starts.read_text().split()[:2] == ["trial", "main"]
    assert (dshd.workspace / "hook").read_text() == hook_output
    (evolution,) = dshd.json("evolutions")["evolutions"]
    backup = Path(re.search(r"A copy of them from before is in (.*)\.", evolution["notes"][-1])[1])
    assert {path: (backup / path).read_bytes() for path in chats} == {path: file[1] for path, file in chats.items()}
    dshd.client().continue_chat(chat)
    assert dshd.json("incidents")["incidents"] == []

    launcher.install(programs.NPM_PINNED)
    assert "cannot start dsh 0.1.0-rc.8" in dshd.ctl("restart", expect=1)
    assert dshd.pid == main["pid"]
    dshd.settled_files()
    files = dshd.files()
    dshd.crash()
    assert "cannot start dsh 0.1.0-rc.8" in wait_for_refusal(dshd)
    assert dshd.files() == files

    launcher.install(programs.WHEEL)
    assert dshd.await_main()["version"] == "0.2.1-rc.2"


@pytest.mark.exhaustive
def test_an_update_on_disk_is_noticed_and_a_plugin_that_it_breaks_is_disabled_before_main_starts(tmp_path):
    (link := tmp_path / "dsh").symlink_to(programs.NPM_PINNED)
    with Deployment(tmp_path, str(link)) as dshd:
        dshd.furnish().add_plugin("outdated", f"if ({ON_THE_WHEEL}) process.exit(1)\n{plugins.doing('')}")
        pid = dshd.start().pid

        link.unlink()
        link.symlink_to(programs.WHEEL)

        until(lambda: "dsh 0.2.1-rc.2 is installed in place of dsh 0.1.0-rc.8" in dshd.ctl("status"), every=1)
        assert "dsh 0.2.1-rc.2 fails its trial" in dshd.ctl("restart", expect=1)
        assert dshd.crash() == pid
        (repair,) = dshd.await_incident()["repairs"]
        assert "disabled plugin outdated" in repair["steps"][0]
        assert dshd.log.count("started dsh 0.2.1-rc.2") == 1


def test_an_upgrade_that_cannot_continue_a_chat_is_refused_and_names_it(behind_launcher, launcher, tmp_path):
    dshd = behind_launcher.start()
    client = dshd.client()
    chats = [client.open_chat(dshd.workspace, preset) for preset in ("standard", "standard", "minimal")]
    for chat in chats:
        client.ask(chat, "@@say hello")
    dshd.settled_files()
    files = dshd.files("sessions")
    without_worker = wrappers.make_dsh_with_preload(tmp_path / "bin", BREAK_WORKERS)

    problems = dshd.json("evolve", "--dsh", without_worker, expect=1)["problems"]

    assert [chat for chat in chats if any(chat in problem for problem in problems)] == chats[1:]
    assert all("cannot be continued" in problem for problem in problems)
    assert dshd.files("sessions") == files

    launcher.install(without_worker)
    dshd.crash()
    assert "cannot be continued" in wait_for_refusal(dshd)
    assert dshd.json("evolve", "--dsh", launcher.command)["outcome"] == "applied"


def test_a_rollback_to_an_older_dsh_says_so_first_and_names_the_chats_that_it_will_not_list(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        old_chat = dshd.furnish().start().completes_a_turn()
        snapshot = dshd.json("snapshot")["id"]
        dshd.ctl("evolve", "--dsh", "bundled")
        new_chat = dshd.completes_a_turn()
        dshd.settled_files()

        progress = dshd.run(dshd.program, "ctl", "rollback", snapshot, check=True).stderr

        assert "This also changes dsh from 0.2.1-rc.2 to 0.1.0-rc.8" in progress
        assert new_chat in progress
        assert old_chat not in progress
        assert dshd.client().chats() == [old_chat]

        dshd.ctl("undo")

        assert sorted(dshd.client().chats()) == sorted([old_chat, new_chat])
        assert len(list(dshd.state.glob("evolutions/*/data"))) == 2
