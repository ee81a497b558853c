"""There is one dsh per home, whoever started it, and dshd signals no other process."""

import json
import signal
import sys

import psutil
from dshd.base.file_ranges import find_data_offset
from dshd.harness.logfile import MOST_BYTES
from rig import plugins, programs
from rig.crew import steps, write_plan
from rig.deployment import works
from rig.waiting import is_free, is_running, until


def test_dsh_outlives_a_killed_dshd_and_the_next_adopts_it_with_its_login(each_build):
    dshd = each_build.start()
    pid, url, client = dshd.pid, dshd.json("url")["url"], dshd.client()

    dshd.stop_dshd(signal.SIGKILL)
    dshd.completes_a_turn(client)
    main = dshd.launch().await_main()

    assert dshd.servers() == [main["pid"]] == [pid]
    assert main["evidence"][-1]["result"] == "up"
    assert dshd.json("url")["url"].rstrip("/") == url.rstrip("/")
    replacement = dshd.await_main(other_than=dshd.crash())
    assert dshd.servers() == [replacement["pid"]]


def test_the_last_words_of_an_adopted_dsh_are_read_although_its_log_had_moved(dshd):
    cue, log = dshd.root / "cue", dshd.state / "main.log"
    dying = "fs.writeSync(2, 'Error: its last words\\n' + 'and more\\n'.repeat(100)); process.exit(1)"
    dshd.add_plugin("dying", plugins.on_cue(cue, dying))
    dshd.write("double/main.log", "an earlier run\n" * 10)
    dshd.start()
    with log.open("a") as output:
        output.write("\n" * MOST_BYTES)
    until(lambda: find_data_offset(log) or json.loads(dshd.read("double/main.json"))["log_start"] == 0)

    dshd.stop_dshd(signal.SIGKILL)
    pid = dshd.launch().await_main()["pid"]
    cue.touch()

    dshd.await_main(other_than=pid)
    assert "its last words" in dshd.log


def test_a_dshd_killed_in_the_middle_of_a_boot_leaves_one_dsh(dshd):
    dshd.launch()
    (pid,) = until(dshd.servers, every=0.01)

    dshd.stop_dshd(signal.SIGKILL)
    dshd.launch().await_main()

    assert dshd.servers() == [pid]
    dshd.completes_a_turn()


def test_sighup_reloads_the_settings_and_leaves_dsh_alone(dshd):
    pid = dshd.start().pid
    dshd.write("notes/todo.txt", "one")
    dshd.configure({"snapshots.include": "notes"})
    assert "kill -HUP" in dshd.ctl("status")

    dshd.daemon.send_signal(signal.SIGHUP)
    until(lambda: "adopted dsh" in dshd.log)

    assert dshd.await_main()["pid"] == pid
    taken = dshd.json("snapshot")["id"]
    dshd.write("notes/todo.txt", "two")
    assert [change["path"] for change in dshd.json("diff", taken)["changes"]] == ["notes/todo.txt"]


def test_a_second_dshd_on_the_home_is_refused(dshd):
    pid = dshd.start().pid

    second = dshd.run(dshd.program, "run", "--port", dshd.spare_port)

    assert second.returncode == 1
    assert "another dshd already looks after" in second.stderr
    assert dshd.servers() == [dshd.pid] == [pid]


def test_a_dsh_started_by_hand_is_adopted_even_on_another_port(any_build):
    dshd = any_build
    by_hand, _ = dshd.start_dsh_by_hand(dshd.spare_port)

    status = dshd.launch().await_status(works)

    assert (status["main"]["pid"], status["main"]["port"]) == (by_hand.pid, dshd.spare_port)
    assert any("started by hand" in note for note in status["notes"])
    if dshd.dsh == programs.NPM_PINNED:
        assert "plans are off, because this dsh has no login" in dshd.ctl(
            "plan", "create", write_plan(dshd, tasks=steps("a")), expect=1
        )
    dshd.stop_dshd()
    assert dshd.servers() == [by_hand.pid]
    dshd.launch().await_status(works)
    assert dshd.await_main(other_than=dshd.crash())["port"] == dshd.port


def test_a_second_dsh_on_the_home_is_named_and_left_alone(dshd):
    pid = dshd.start().pid

    second, _ = dshd.start_dsh_by_hand(dshd.spare_port)

    assert f"another dsh uses this home, and is left alone: dsh web (pid {second.pid})" in dshd.status()["notes"]
    assert dshd.pid == pid
    dshd.stop_dshd()
    assert is_running(second.pid)


def test_a_stranger_on_the_port_is_named_and_left_alone_and_no_file_changes(dshd):
    dshd.start().stop_dshd()
    dshd.add_plugin("edit-since-last-known-good")
    files = dshd.files()
    stranger = dshd.spawn(sys.executable, "-m", "http.server", "--bind", "127.0.0.1", dshd.port)
    until(lambda: not is_free(dshd.port))

    status = dshd.launch().await_status(lambda status: "changes nothing" in (status["advice"] or ""))

    assert status["main"]["state"] == "down"
    assert f"(pid {stranger.pid})" in status["main"]["problems"][0]
    assert dshd.files() == files
    assert is_running(stranger.pid)
    stranger.kill()
    assert dshd.await_incident()["kind"] == "environment"
    dshd.await_main()


def test_proxy_variables_change_nothing_and_dsh_still_inherits_them(dshd):
    proxy = f"http://127.0.0.1:{dshd.spare_port}"  # nothing listens there
    dshd.environment |= dict.fromkeys(["http_proxy", "HTTP_PROXY", "https_proxy", "ALL_PROXY"], proxy)

    main = dshd.start().status()["main"]

    assert main["state"] == "healthy"
    assert {link["result"] for link in main["evidence"]} == {"up"}
    assert psutil.Process(main["pid"]).environ()["http_proxy"] == proxy
    assert dshd.json("check")["ok"]


def test_a_port_that_the_configuration_moved_is_followed(dshd):
    dshd.add_rows(f"- id: webserver\n  config:\n    host: 127.0.0.1\n    port: {dshd.spare_port}\n")

    status = dshd.launch().await_status(works)

    assert status["main"]["port"] == dshd.spare_port
    assert f"main listens on port {dshd.spare_port}, not on {dshd.port}" in status["notes"]
    dshd.completes_a_turn()


def test_a_plugins_restart_button_ends_with_one_dsh_that_works(dshd):
    relaunch = json.dumps(f'sleep 0.5; exec "$0" web --no-open --port {dshd.port}')
    press = f"""process.getBuiltinModule('child_process')
      .spawn('/bin/sh', ['-c', {relaunch}, process.execPath], {{ detached: true, stdio: 'ignore' }}).unref()
      process.kill(process.pid, 'SIGTERM')"""
    dshd.add_plugin("button", plugins.on_cue(cue := dshd.root / "cue", press))
    pid, files = dshd.start().pid, dshd.config()

    cue.touch()
    dshd.await_status(lambda status: works(status) and status["main"]["pid"] != pid)
    dshd.await_status(lambda status: works(status) and dshd.servers() == [status["main"]["pid"]], seconds=25)

    assert dshd.status()["main"]["port"] == dshd.port
    assert dshd.config() == files
