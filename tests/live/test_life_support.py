"""However dsh goes quiet, it answers again; and it is not killed for being slow."""

import os
import shutil
import signal
import time

import psutil
import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import PATCH, Deployment, works
from rig.disks import fill, small_disk
from rig.model import tool
from rig.waiting import is_running, until


def test_dsh_comes_back_after_kill_9_and_after_exit_0(each_build):
    dshd = each_build
    dshd.add_plugin("quitter", plugins.on_cue(cue := dshd.root / "cue", "process.exit(0)"))
    dshd.start()

    second = dshd.await_main(other_than=dshd.crash())["pid"]
    cue.touch()
    main = dshd.await_main(other_than=second)

    assert [(link["check"], link["result"]) for link in main["evidence"]] == [
        (check, "up") for check in ("process", "tcp", "http", "api")
    ]
    dshd.completes_a_turn()
    assert dshd.servers() == [main["pid"]]
    assert [dshd.metric("dshd_restarts_total", reason=reason) for reason in ("killed", "exit")] == [1, 1]
    assert dshd.metric("dshd_recovery_duration_seconds_count") == 2


def test_a_suspended_dsh_is_continued_and_a_deadlocked_one_is_restarted(each_build):
    dshd = each_build
    dshd.add_plugin("deadlock", plugins.on_cue(cue := dshd.root / "cue", plugins.DEADLOCK))
    pid = dshd.start({"health.frozen_after": "6s"}).pid

    os.kill(pid, signal.SIGSTOP)
    dshd.completes_a_turn()
    assert dshd.pid == pid

    cue.touch()
    silent = dshd.await_main("down")
    assert [link["result"] for link in silent["evidence"]] == ["up", "up", "down", "unknown"]
    assert dshd.page("/readyz").status_code == 503
    dshd.await_main(other_than=pid)
    dshd.completes_a_turn()
    assert dshd.metric("dshd_restarts_total") == dshd.metric("dshd_restarts_total", reason="frozen") == 1


def test_a_plugin_that_is_busy_for_20_seconds_is_not_killed(dshd):
    dshd.add_plugin("busy", plugins.on_cue(cue := dshd.root / "cue", plugins.spin(20)))
    pid = dshd.start().pid

    cue.touch()

    dshd.await_status(lambda status: "it does not answer, and is busy" in status["main"]["problems"])
    assert dshd.await_main()["pid"] == pid


def test_a_slow_boot_is_neither_killed_nor_rolled_back(dshd):
    dshd.start({"health.frozen_after": "1s"})
    dshd.ctl("stop")
    dshd.add_plugin("slow", f"{plugins.spin(3)}\nawait new Promise((go) => setTimeout(go, 8000))\n{plugins.doing('')}")
    files = dshd.config()

    dshd.ctl("start")

    assert dshd.log.count("started dsh") == 2
    assert dshd.config() == files
    assert dshd.json("incidents")["incidents"] == []


@pytest.mark.exhaustive
def test_a_stall_that_outlasts_the_patience_gets_twice_as_long_the_next_time(dshd):
    dshd.add_plugin("scan", "await new Promise((go) => setTimeout(go, 9000))\n" + plugins.doing(""))
    files = dshd.config()

    dshd.launch({"health.busy_after": "8s"}).await_main()

    assert dshd.metric("dshd_restarts_total", reason="stalled") == 1
    assert dshd.config() == files


def test_broken_yaml_then_a_crash_ends_on_last_known_good_with_chats_untouched(each_build):
    dshd = each_build
    dshd.add_plugin("wanted")
    chat = dshd.start().completes_a_turn()
    good, text = dshd.await_all_good(), dshd.read(PATCH)

    dshd.write(PATCH, broken := text + "- id: tools\n   config: {unclosed\n")
    dshd.crash()
    chats = dshd.files("sessions")
    incident = dshd.await_incident()

    assert dshd.read(PATCH) == text
    assert dshd.json("diff", good)["changes"] == []
    assert chats and dshd.files("sessions") == chats
    assert chat in dshd.client().chats()
    dshd.completes_a_turn()
    dshd.ctl("stop")
    dshd.ctl("rollback", incident["repairs"][0]["change"]["before"])
    assert dshd.read(PATCH) == broken


def test_an_edit_that_an_old_dsh_missed_as_it_was_saved_in_two_steps_is_not_taken_for_good(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        good = dshd.furnish().start().await_all_good()

        with (dshd.home / PATCH).open("w") as emptied:
            time.sleep(0.02)
            emptied.write(BREAKS["invalid config"])

        dshd.await_status(lambda status: status["next_boot"]["problems"], seconds=30)
        probes = dshd.metric("dshd_probe_duration_seconds_count")
        until(lambda: dshd.metric("dshd_probe_duration_seconds_count") > probes + 8, every=0.5)
        assert dshd.status()["last_known_good"] == good


BREAKS = {"syntax": "- id: [unclosed\n", "invalid config": "- id: agent-loop\n  config: {agents: 7}\n"}


@pytest.mark.parametrize("broken", cases(BREAKS, usually=["invalid config"]))
def test_a_file_broken_while_dsh_runs_never_becomes_last_known_good(any_build, broken):
    dshd = any_build.start({"snapshots.every": "1s"})
    good, text = dshd.await_all_good(), dshd.read(PATCH)

    def save_in_one_step(text):
        dshd.write("draft", text)
        (dshd.home / "draft").replace(dshd.home / PATCH)

    save_in_one_step(broken)
    assert works(dshd.await_status(lambda status: not status["next_boot"]["ok"]))
    probes = dshd.metric("dshd_probe_duration_seconds_count")
    until(lambda: dshd.metric("dshd_probe_duration_seconds_count") > probes + 32, every=1)  # four times stable_after

    assert dshd.status()["last_known_good"] == good
    assert dshd.json("snapshots")["snapshots"][-1]["reason"] == "periodic"
    save_in_one_step(f"# a good edit\n{text}")
    assert dshd.await_all_good() != good


@pytest.mark.exhaustive
def test_changed_plugin_code_becomes_last_known_good_only_after_a_boot(dshd):
    dshd.add_plugin("mine")
    good = dshd.start().await_all_good()

    dshd.write("profiles/web/plugins/mine.mjs", plugins.doing("/* second version */"))
    probes = dshd.metric("dshd_probe_duration_seconds_count")
    until(lambda: dshd.metric("dshd_probe_duration_seconds_count") > probes + 32, every=1)

    assert dshd.status()["last_known_good"] == good
    dshd.ctl("restart")
    assert dshd.await_all_good() != good


def test_stop_is_remembered_and_sigterm_stops_what_dshd_started(dshd):
    pid = dshd.start().pid

    dshd.ctl("stop")
    assert not is_running(pid)
    dshd.stop_dshd()
    dshd.launch().await_main("stopped")
    assert "dshd ctl start" in dshd.ctl("status", expect=1)
    assert dshd.servers() == []

    assert dshd.json("start")["state"] == "healthy"
    assert dshd.stop_dshd() == 0
    assert dshd.processes() == []
    assert dshd.json("status", expect=3)["code"] == "not-running"


def test_a_restart_waits_for_a_running_turn_and_now_resumes_what_it_cut(dshd):
    pid = dshd.start({"evolve.drain": "1s"}).pid
    client = dshd.client()
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)
    client.prompt(chat, "@@say the queued prompt")

    assert chat in dshd.ctl("restart", expect=1)
    assert dshd.pid == pid

    dshd.ctl("restart", "--now")
    dshd.model.release.set()
    client = dshd.client()
    until(lambda: "the queued prompt" in client.said(chat, "assistant"))
    assert any("dsh was restarted" in text for text in client.said(chat, "user"))


def test_a_restart_waits_for_a_subagent_and_now_resumes_the_chat_that_began_it(dshd):
    client = dshd.start({"evolve.drain": "1s"}).client()
    client.prompt(chat := client.open_chat(dshd.workspace), tool("subagent", description="Helps", prompt="@@hold"))
    assert dshd.model.holding.wait(30)

    assert chat in dshd.ctl("restart", expect=1)

    dshd.ctl("restart", "--now")
    dshd.model.release.set()
    client = dshd.client()
    until(lambda: any("dsh was restarted" in text for text in client.said(chat, "user")))


def test_broken_settings_are_named_and_the_last_that_worked_stay_in_force(dshd):
    pid = dshd.start({"workdir": dshd.root / "desk"}).pid

    dshd.write("double/dshd.yaml", "health:\n  intervall: 1s\n")
    dshd.stop_dshd(signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    main = dshd.launch().await_main(other_than=pid)

    assert psutil.Process(main["pid"]).cwd() == str(dshd.root / "desk")
    assert "line 2: unknown key health.intervall; did you mean health.interval?" in dshd.ctl("status")


def test_a_broken_optional_plugin_is_degraded_and_not_restarted_for(dshd):
    dshd.add_plugin("optional", plugins.THROWS)
    del dshd.environment["DEEPSEEK_API_KEY"]

    status = dshd.start().status()

    assert status["main"]["state"] == "degraded"
    (problem,) = status["main"]["problems"]
    assert "optional" in problem and "broken on purpose" in problem
    assert any("no API key" in note for note in status["notes"])
    assert dshd.page("/readyz").status_code == 200
    assert dshd.metric("dshd_restarts_total") == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("setting", ["dsh", "workdir"])
def test_a_setting_that_dsh_cannot_be_started_with_gives_way_to_the_last_that_worked(dshd, setting):
    dshd.dsh = None
    dshd.start().reload({setting: "/dev/null/mistyped"})

    dshd.await_main(other_than=dshd.crash())

    assert f"The last {setting} that worked stays in force" in dshd.ctl("status")


@pytest.mark.exhaustive
def test_an_edit_to_a_skill_becomes_last_known_good(dshd):
    dshd.write("skills/greet/SKILL.md", "one")
    good = dshd.start().await_all_good()

    dshd.write("skills/greet/SKILL.md", "two")

    assert dshd.await_all_good() != good


def test_dsh_stays_supervised_with_a_damaged_store_and_can_be_stopped_on_a_full_disk(empty):
    with small_disk(empty.home):
        dshd = empty.furnish().start()
        dshd.stop_dshd(signal.SIGKILL)
        for file in dshd.state.glob("snapshots/store.db*"):
            file.write_bytes(b"damaged" * 1000)

        assert "snapshot" in " ".join(dshd.launch().await_status(works)["notes"])
        shutil.rmtree(dshd.state / "snapshots")  # as the note advises
        dshd.await_status(lambda status: status["last_known_good"] and "snapshot" not in " ".join(status["notes"]))
        assert dshd.json("snapshots")["snapshots"][-1]["last_known_good"]
        fill(dshd.home)
        dshd.ctl("stop")
        assert dshd.servers() == []
