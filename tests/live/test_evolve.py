"""Evolve ends in the old state or the new one, and loses no edit, whatever happens meanwhile."""

import json
import os
import signal

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import MANIFEST, PATCH, finish, works, write
from rig.packages import bundle, signing_in, tarball
from rig.plugins import waits_for
from rig.waiting import until

PHASES = ["gate", "drain", "apply", "confirm", "probation", "roll-back"]
ON_MAIN_ONLY = {"exits": "process.exit(1)", "degrades": "throw new Error('only on main')"}


def await_phase(dshd, phase):
    return until(
        lambda: [each for each in dshd.poll("evolutions").get("evolutions", [])[-1:] if each["phase"] == phase]
    )[0]


def test_an_evolve_shows_its_progress_is_counted_and_can_be_undone(any_build):
    dshd = any_build.start()
    files = dshd.config()

    told = dshd.ctl("evolve", dshd.plugin_change("hello", signing_in("1")))

    assert all(step in told for step in ("staging", "trial boot", "restarting main", "applied", "dshd ctl undo"))
    assert (dshd.workspace / "loaded.txt").read_text() == "1"
    assert await_phase(dshd, "done")["outcome"] == "applied"
    assert dshd.metric("dshd_evolutions_total", outcome="applied") == 1
    dshd.ctl("undo")
    assert dshd.config() == files


@pytest.mark.parametrize("fault", cases(ON_MAIN_ONLY, usually=["exits"]))
def test_a_change_that_fails_only_on_main_is_rolled_back(dshd, fault):
    files = dshd.start().config()

    result = dshd.json("evolve", dshd.plugin_change("sly", plugins.doing(f"if ({plugins.ON_MAIN}) {fault}")), expect=1)

    assert result["outcome"] == "rolled-back"
    assert dshd.config() == files
    assert dshd.status()["main"]["state"] == "healthy"
    dshd.completes_a_turn()


def test_two_crashes_on_probation_take_the_change_back_and_keep_a_later_edit(dshd):
    files = dshd.start().config()
    dshd.reload({"health.stable_after": "60s"})
    dshd.ctl("evolve", dshd.plugin_change("flaky", plugins.on_cue(cue := dshd.root / "cue", "process.exit(1)")))
    dshd.ctl("evolve", dshd.change_set({"AGENTS.md": "This needs no restart, and ends no probation."}))
    dshd.add_rows(later := "- id: hmr\n  disabled: false\n")

    for _ in range(2):
        pid = dshd.await_main()["pid"]
        cue.touch()
        dshd.await_status(lambda status, pid=pid: status["main"]["pid"] != pid)

    until(lambda: dshd.poll("evolutions")["evolutions"][0]["outcome"] == "rolled-back")
    assert "flaky" not in dshd.read(PATCH) and later in dshd.read(PATCH)
    assert dshd.config().keys() == {*files, "AGENTS.md"}
    dshd.await_main()


@pytest.mark.exhaustive
def test_an_evolve_waits_for_a_running_turn(dshd):
    pid, client = dshd.start().pid, dshd.client()
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)

    evolve = dshd.begin("evolve", dshd.plugin_change("hello"))
    await_phase(dshd, "drain")
    assert dshd.json("snapshot")["id"] and dshd.pid == pid
    dshd.model.release.set()

    assert finish(evolve)[0] == 0
    assert dshd.client().endings(chat) == ["completed"]


@pytest.mark.exhaustive
def test_of_two_evolves_at_once_both_land_unless_they_touch_the_same_file(dshd):
    dshd.start()
    first = dshd.begin("evolve", dshd.plugin_change("first", waits_for(cue := dshd.root / "cue", "trial")))
    until(lambda: dshd.processes("trial"))
    clashing = dshd.begin("evolve", dshd.plugin_change("clashing"))
    apart = dshd.begin("evolve", dshd.change_set({".env": "GREETING=hello\n"}))
    until(lambda: len(dshd.json("evolutions")["evolutions"]) == 3)

    cue.unlink()

    assert [finish(each)[0] for each in (first, apart)] == [0, 0]
    assert f"{PATCH} changed meanwhile" in finish(clashing)[1]["detail"]
    assert "first" in dshd.read(PATCH) and "clashing" not in dshd.read(PATCH)
    assert dshd.read(".env") == "GREETING=hello\n"


@pytest.mark.parametrize("same_file", cases({"same file": True, "another": False}, usually=["same file"]))
def test_an_edit_from_dshs_ui_during_an_evolve_is_kept(dshd, same_file):
    dshd.add_plugin("mine")
    client, code = dshd.start().client(), waits_for(cue := dshd.root / "cue", "trial")
    change = dshd.plugin_change("new", code) if same_file else dshd.change_set({"profiles/web/plugins/mine.mjs": code})
    evolve = dshd.begin("evolve", change)
    until(lambda: dshd.processes("trial"))

    chat = client.open_chat(dshd.workspace)
    client.session("selectModel", sessionId=chat, provider="deepseek-official", model="deepseek-v4-pro")
    until(lambda: "deepseek-v4-pro" in dshd.read(PATCH))
    cue.unlink()

    assert finish(evolve)[1]["outcome"] == ("refused" if same_file else "applied")
    assert "deepseek-v4-pro" in dshd.read(PATCH) and "new.mjs" not in dshd.read(PATCH)


@pytest.mark.exhaustive
def test_a_file_that_is_broken_during_an_evolve_does_not_cost_a_working_dsh(dshd):
    pid = dshd.start().pid
    evolve = dshd.begin("evolve", dshd.plugin_change("slow", waits_for(cue := dshd.root / "cue", "trial")))
    until(lambda: dshd.processes("trial"))

    dshd.write("cordis.patch.yml", "- id: [unclosed\n")
    cue.unlink()

    assert "the next boot will fail" in finish(evolve)[1]["detail"]
    assert dshd.pid == pid


def test_a_crash_of_main_during_an_evolve_waits_for_nothing(dshd):
    dshd.start()
    evolve = dshd.begin("evolve", dshd.plugin_change("slow", waits_for(cue := dshd.root / "cue", "trial")))
    until(lambda: dshd.processes("trial"))

    dshd.await_main(other_than=dshd.crash())
    cue.unlink()

    assert finish(evolve)[0] == 0
    assert "slow" in dshd.read(PATCH)
    assert dshd.servers() == [dshd.pid]


@pytest.mark.parametrize("phase", cases(PHASES, usually=["apply", "confirm"]))
def test_dshd_may_be_killed_in_any_phase(dshd, phase):
    cue = dshd.root / "cue"
    slow_to_stop = plugins.doing(f"process.prependListener('SIGTERM', () => {{ while (fs.existsSync('{cue}')); }})")
    dshd.add_plugin("slow-to-stop", slow_to_stop)
    old = dshd.start().config()
    code = {
        "gate": lambda: waits_for(cue, "trial"),
        "confirm": lambda: waits_for(cue, "main"),
        "roll-back": lambda: plugins.doing(f"if ({plugins.ON_MAIN}) {{ fs.writeFileSync('{cue}', ''); throw 1 }}"),
    }.get(phase, lambda: plugins.doing(""))()
    if phase == "drain":
        client = dshd.client()
        client.prompt(client.open_chat(dshd.workspace), "@@hold")
        assert dshd.model.holding.wait(30)
    if phase == "apply":
        cue.touch()
    if phase == "probation":
        dshd.reload({"health.stable_after": "8s"})

    evolve = dshd.begin("evolve", change := dshd.plugin_change("new", code))
    await_phase(dshd, phase)
    dshd.stop_dshd(signal.SIGKILL)
    evolve.wait()
    cue.unlink(missing_ok=True)
    dshd.launch().await_status(works)
    outcome = await_phase(dshd, "done")["outcome"]

    expected = {"gate": "refused", "drain": "refused", "apply": "rolled-back", "roll-back": "rolled-back"}
    assert outcome == expected.get(phase, "applied")
    if outcome == "applied":
        assert (dshd.read(PATCH), dshd.read("profiles/web/plugins/new.mjs")) == ((change / PATCH).read_text(), code)
    else:
        assert dshd.config() == old
    main = dshd.await_main()["pid"]
    until(lambda: dshd.servers() == [main], seconds=20)  # one that was loading ends when it would be held
    assert dshd.processes("trial") == []


def test_a_plugin_is_added_updated_and_removed_with_the_files_that_were_tried(dshd):
    loaded, modules = dshd.workspace / "loaded.txt", dshd.home / "profiles/web/node_modules"
    dshd.start()

    for version in ("1.0.0", "2.0.0"):
        dshd.ctl("evolve", "--plugin", tarball(dshd.root, "greeter", signing_in(version), version))
        assert loaded.read_text() == version
    files = dshd.config()
    told = dshd.ctl("evolve", "--plugin", tarball(dshd.root, "greeter", plugins.THROWS, "3.0.0"), expect=1)
    assert "broken on purpose" in told and dshd.config() == files
    assert "cannot remove" in dshd.ctl("evolve", "--plugin", "remove never-installed", expect=1)

    bundle(dshd.workspace / "linked", "linked", signing_in("linked"))
    dshd.ctl("evolve", "--plugin", "remove greeter")
    dshd.ctl("evolve", "--plugin", "./linked")
    assert loaded.read_text() == "linked"
    assert (modules / "linked").resolve() == dshd.workspace / "linked" and not (modules / "greeter").exists()
    assert not [path for path, (_, content) in dshd.config().items() if "standby/home" in str(content)]
    dshd.install_plugin(tarball(dshd.root, "by-hand", plugins.doing("")))  # pnpm still takes the folder for its own
    assert list(json.loads(dshd.read(MANIFEST))["dependencies"]) == ["by-hand", "linked"]


def test_a_change_set_cannot_reach_out_of_the_home(dshd):
    pid, files = dshd.start().pid, dshd.files()
    write(outside := dshd.root / "outside.txt", "not the home's")
    linking = dshd.change_set({"skills/a/SKILL.md": "a"})
    (linking / "skills/out").symlink_to(outside)
    huge = dshd.change_set({"skills/huge.bin": ""})
    os.truncate(huge / "skills/huge.bin", 2 << 30)

    for change, cause in [
        (dshd.change_set({".dshd-delete": "../outside.txt\n"}), "../outside.txt"),
        (dshd.change_set({".dshd-delete": f"{outside}\n"}), str(outside)),
        (linking, "skills/out"),
        (huge, "1 GiB"),
        (dshd.change_set({"double/dshd.yaml": ""}), "dshd's own state"),
        (dshd.root / "nowhere", "no such folder"),
    ]:
        assert cause in dshd.json("evolve", change, expect=1)["detail"]
    assert (dshd.pid, dshd.files(), outside.exists()) == (pid, files, True)

    dshd.ctl("evolve", dshd.change_set({"AGENTS.md": "Be brief.", ".DS_Store": "x", ".git/HEAD": "x"}))
    assert dshd.files().keys() - files.keys() == {"AGENTS.md"}


def test_status_warns_of_an_edit_that_would_break_the_next_boot_and_restart_refuses(any_build):
    dshd = any_build
    pid, text = dshd.start().pid, dshd.read(PATCH)

    if dshd.dsh == programs.NPM_PINNED:  # the wheel would only be degraded
        dshd.add_plugin("slip", "export function apply( {")
        assert "does not parse" in str(dshd.await_status(lambda status: not status["next_boot"]["ok"])["next_boot"])
    dshd.write(PATCH, broken := text + "- id: hmr\n  disabled: false\n")

    status = dshd.await_status(lambda status: "delete the `[]`" in str(status["next_boot"]), seconds=15)
    assert not status["next_boot"]["ok"] and status["next_boot"]["problems"][0].startswith(PATCH)
    assert dshd.metric("dshd_next_boot_ok") == 0
    assert "the next boot will fail" in dshd.ctl("restart", expect=1)
    assert (dshd.pid, dshd.read(PATCH), dshd.processes("trial")) == (pid, broken, [])
    dshd.ctl("restart", "--now", expect=1)
    assert dshd.await_incident()["repairs"]
    dshd.await_status(lambda status: status["next_boot"]["ok"])


def test_several_plugins_and_a_change_set_are_one_change(dshd):
    files = dshd.start().config()
    first, second, broken = (
        tarball(dshd.root, name, code)
        for name, code in {"a": plugins.doing(""), "b": plugins.doing(""), "c": plugins.THROWS}.items()
    )
    change = dshd.plugin_change("local")

    assert "broken on purpose" in dshd.ctl("evolve", change, "--plugin", broken, "--plugin", first, expect=1)
    assert dshd.config() == files

    dshd.ctl("evolve", change, "--plugin", first, "--plugin", second)

    assert list(json.loads(dshd.read(MANIFEST))["dependencies"]) == ["a", "b"]
    assert "local.mjs" in dshd.read(PATCH)
    dshd.ctl("undo")
    assert dshd.config() == files
