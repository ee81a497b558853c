"""Recovery takes back only the culprit, proves that first, and yields to a person."""

import re
import signal

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import MANIFEST, PATCH, Deployment, plugin_row, works
from rig.packages import signing_in, tarball
from rig.waiting import until

ROWS_BEFORE = """\
# My setup. Keep this comment.

- id: session-title   # short titles
  config: {fallbackMaxWords: 6,   fallbackMaxBytes: 48, maxTitleBytes: !!js 40 * 2}
- insert:
    # first things first
    - id: one
      name: './plugins/one.mjs'
"""
CULPRIT_ROW = "    - id: culprit\n      name: ./plugins/culprit.mjs\n"
ROWS_AFTER = """\
    - id: two
      name: "./plugins/two.mjs"  # trailing words

# The end.
"""
CULPRITS = {
    "named": plugins.doing("process.nextTick(() => { throw new Error('broken on purpose') })"),
    "silent": plugins.EXITS_SILENTLY,
    "hangs": plugins.HANGS_AT_BOOT,
    "late": plugins.after(2, "process.exit(1)"),
}


def steps(incident):
    return [step for repair in incident["repairs"] for step in repair["steps"]]


@pytest.mark.parametrize("kind", cases(list(CULPRITS), usually=["silent"]))
def test_of_six_good_edits_and_a_bad_one_only_the_bad_one_is_taken_back(dshd, kind):
    dshd.start_impatient() if kind == "hangs" else dshd.start({"health.stable_after": "5s"} if kind == "late" else {})
    with dshd.crashing():
        for name in ("one", "two"):
            dshd.write(f"profiles/web/plugins/{name}.mjs", plugins.doing(""))
        dshd.write("profiles/web/plugins/culprit.mjs", CULPRITS[kind])
        dshd.write(PATCH, ROWS_BEFORE + CULPRIT_ROW + ROWS_AFTER)
        dshd.write(".env", "GREETING=hello\n")
        dshd.write("AGENTS.md", "Be brief.\n")
        dshd.write("skills/greet/SKILL.md", "Greet.\n")
        files = dshd.config()

    (step,) = steps(dshd.await_incident())

    assert re.match(r"(removed|disabled) plugin culprit", step)
    assert {path for path, file in dshd.config().items() if file != files[path]} == {PATCH}
    if step.startswith("removed"):
        assert dshd.read(PATCH) == ROWS_BEFORE + ROWS_AFTER
    else:
        added = dshd.read(PATCH).removeprefix(ROWS_BEFORE + CULPRIT_ROW + ROWS_AFTER)
        assert re.fullmatch(r"- id: culprit\n  disabled: true .*\n", added)
    assert dshd.status()["main"]["state"] == "healthy"
    dshd.completes_a_turn()


def test_the_incident_is_told_a_disabled_plugin_stays_in_status_and_undo_brings_it_back(dshd):
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("culprit", CULPRITS["named"])
        broken = dshd.read(PATCH)
    dshd.await_incident()

    starts = [line for line in dshd.log.splitlines() if "started dsh" in line]
    assert starts[-1].endswith("preloaded") and not any(each.endswith("preloaded") for each in starts[:-1])
    assert len(starts) <= 4  # the first, the one that failed, at most one more before the trials, and the repaired
    story = dshd.ctl("incidents", 1)
    for words in ("What broke", "broken on purpose", "What was tried", "disabled plugin culprit", "`dshd ctl undo`"):
        assert words in story
    assert dshd.metric("dshd_incidents_total", kind="config") == 1
    dshd.stop_dshd()
    assert "plugin culprit" in dshd.launch().await_status(works)["disabled"][0]

    assert "main did not come up" in dshd.ctl("undo", expect=1)
    assert "leaves these files to you" in dshd.await_status(lambda status: status["main"]["state"] == "down")["advice"]
    assert dshd.read(PATCH) == broken
    dshd.write("profiles/web/plugins/culprit.mjs", plugins.doing(""))
    assert dshd.await_status(works)["disabled"] == []


@pytest.mark.exhaustive
def test_output_that_accuses_the_wrong_plugin_costs_that_plugin_nothing(dshd):
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("innocent")
        frame = "console.error('Error: in profiles/web/plugins/innocent.mjs'); process.exit(1)"
        dshd.add_plugin("culprit", plugins.doing(frame))

    (step,) = steps(dshd.await_incident())

    assert "plugin culprit" in step


@pytest.mark.exhaustive
def test_of_two_plugins_that_fail_only_together_one_goes_and_the_other_is_named(dshd):
    clash = plugins.doing("if (globalThis.taken) process.exit(1); globalThis.taken = true")
    dshd.start()
    with dshd.crashing():
        for name in ("left", "bystander", "right", "another"):
            dshd.add_plugin(name, clash if name in ("left", "right") else plugins.doing(""))

    (step,) = steps(dshd.await_incident())

    assert "plugin right" in step
    until(lambda: "only together with plugin left" in dshd.ctl("incidents", 1))


@pytest.mark.exhaustive
def test_a_bad_update_of_an_installed_plugin_goes_back_and_a_good_install_stays(dshd):
    dshd.install_plugin(tarball(dshd.root, "greeter", signing_in("1.0.0")))
    dshd.start()
    with dshd.crashing():
        dshd.install_plugin(tarball(dshd.root, "greeter", plugins.EXITS_SILENTLY, "2.0.0"))
        dshd.install_plugin(tarball(dshd.root, "wanted", plugins.doing("")))
        (dshd.workspace / "loaded.txt").unlink()

    assert steps(dshd.await_incident()) == ["restored package greeter"]

    assert (dshd.workspace / "loaded.txt").read_text() == "1.0.0"
    assert "wanted" in dshd.read(MANIFEST) and "greeter-1.0.0" in dshd.read(MANIFEST)


@pytest.mark.parametrize("fault", ["plugin", "yaml"])
def test_a_home_that_is_broken_at_first_sight_is_repaired(any_build, fault):
    dshd = any_build
    dshd.add_plugin("wanted", signing_in("wanted"))
    dshd.add_plugin("culprit", plugins.EXITS_SILENTLY) if fault == "plugin" else dshd.add_rows("- id: [unclosed\n")

    incident = dshd.launch().await_incident()

    assert len(steps(incident)) == 1
    assert plugin_row("wanted") in dshd.read(PATCH)
    assert dshd.status()["main"]["state"] == "healthy"
    dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_an_edit_that_disables_a_running_dsh_is_taken_back_once_the_files_are_quiet(dshd):
    text = dshd.start().read(PATCH)

    dshd.add_rows("- id: agent-default-model\n  config: {provider: nobody, model: none}\n")

    assert "no adapter" in dshd.await_incident()["cause"]
    assert dshd.read(PATCH) == text
    dshd.completes_a_turn()


def test_a_fault_that_no_trial_shows_changes_no_file(dshd):
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("sly", plugins.doing(f"if ({plugins.ON_MAIN} && fs.existsSync('cue')) process.exit(1)"))
        (dshd.workspace / "cue").touch()
        files = dshd.config()

    dshd.await_status(lambda status: "no trial shows this fault" in (status["advice"] or ""))
    (dshd.workspace / "cue").unlink()

    assert dshd.await_incident()["repairs"] == []
    assert dshd.config() == files


def held_in_its_trials(dshd):
    """A recovery that gets no further than its first trial until the returned file is gone."""
    cue = dshd.root / "cue"
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("wanted")
        dshd.add_plugin("culprit", plugins.waits_for(cue, "trial") + plugins.EXITS_SILENTLY)
    until(lambda: dshd.processes("trial"))
    return cue


def test_a_person_who_mends_the_file_during_a_recovery_wins(dshd):
    cue = held_in_its_trials(dshd)
    assert dshd.json("status", expect=1)["main"]["state"] == "recovering"

    dshd.write("profiles/web/plugins/culprit.mjs", plugins.doing("/* mended */"))
    files = dshd.config()
    cue.unlink()

    assert dshd.await_incident()["repairs"] == []
    assert dshd.config() == files
    until(lambda: not dshd.processes("trial"))


def test_a_dshd_killed_during_a_recovery_loses_nothing(dshd):
    cue = held_in_its_trials(dshd)
    files = dshd.config()

    dshd.stop_dshd(signal.SIGKILL)
    assert dshd.config() == files
    cue.unlink()
    incident = dshd.launch().await_incident()

    assert incident["id"] == 1 and "plugin culprit" in steps(incident)[0]
    dshd.ctl("stop")
    dshd.ctl("undo")
    assert dshd.config() == files


def test_safe_mode_keeps_the_model_and_leaves_the_users_profile_alone(dshd):
    dshd.add_rows("- id: agent-default-model\n  config: {provider: deepseek-official, model: deepseek-v4-pro}\n")
    for number in range(6):  # more culprits than a bisection looks for
        dshd.add_plugin(f"quitter-{number}", plugins.EXITS_SILENTLY)
    files = dshd.files(PATCH, MANIFEST, "profiles/web/plugins")

    (step,) = steps(dshd.launch().await_incident())

    assert "safe mode" in step and "safe mode" in dshd.await_main("degraded")["problems"][0]
    assert dshd.files(PATCH, MANIFEST, "profiles/web/plugins") == files
    dshd.completes_a_turn()
    assert dshd.model.requests[-1]["model"] == "deepseek-v4-pro"
    dshd.ctl("evolve", dshd.change_set({PATCH: "[]\n"}))
    assert dshd.status()["main"]["state"] == "healthy"


@pytest.mark.exhaustive
def test_a_dsh_whose_turns_all_fail_is_not_healthy_and_is_repaired(dshd):
    dshd.add_plugin("culprit", plugins.doing("ctx.on('agent/request', () => { throw new Error('no turn') })"))
    client = dshd.start().client()

    client.prompt(client.open_chat(dshd.workspace), "hello")
    assert "no turn" in dshd.await_main("degraded")["problems"][0]
    client.prompt(client.open_chat(dshd.workspace), "hello again")

    assert "plugin culprit" in steps(dshd.await_incident())[0]
    dshd.completes_a_turn()


NEEDS = {
    "its data": "fs.readFileSync(`${process.env.DSH_HOME}/board/ledger.json`)",
    "its secret": "if (process.env.BOARD_TOKEN !== 'the-real-' + 'token') throw new Error('wrong token')",
}


@pytest.mark.parametrize("need", cases(NEEDS, usually=["its secret"]))
def test_a_plugin_that_fails_in_any_trial_is_not_blamed_for_anothers_fault(tmp_path, need):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        dshd.furnish().write("board/ledger.json", "{}")
        dshd.write(".env", "BOARD_TOKEN=the-real-token\n")
        dshd.add_plugin("board", plugins.doing(need))
        text = dshd.start().read(PATCH)
        with dshd.crashing():
            dshd.add_rows("- id: [unclosed\n")

        assert len(steps(dshd.await_incident())) == 1
        assert dshd.read(PATCH) == text


@pytest.mark.exhaustive
def test_a_plugin_that_writes_into_the_home_at_each_boot_does_not_hold_up_a_recovery(dshd):
    scribble = """const home = process.env.DSH_HOME, patch = `${home}/cordis.patch.yml`
      fs.writeFileSync(patch, fs.readFileSync(patch))
      for (const name of ['AGENTS.md', 'profiles/web/plugins/boots.log']) fs.appendFileSync(`${home}/${name}`, '.')"""
    dshd.add_plugin("scribbler", plugins.doing(scribble))
    dshd.add_plugin("culprit", plugins.doing("ctx.inject(['webServer'], () => process.exit(1))"))

    (step,) = steps(dshd.launch().await_incident())

    assert "plugin culprit" in step


@pytest.mark.exhaustive
def test_a_fault_that_goes_away_during_the_search_costs_no_plugin(dshd):
    trials = dshd.root / "trials"
    first_trial_only = f"""if ({plugins.ON_MAIN} ? fs.existsSync('cue') : !fs.existsSync('{trials}')) {{
      if (!{plugins.ON_MAIN}) fs.writeFileSync('{trials}', '')
      process.exit(1) }}"""
    dshd.add_plugin("flaky", plugins.doing(first_trial_only))
    dshd.add_plugin("innocent")
    (dshd.workspace / "cue").touch()
    patch = dshd.read(PATCH)

    dshd.launch().await_status(lambda status: "changes nothing" in (status["advice"] or ""))

    assert "with every suspect again: it works" in dshd.ctl("incidents", 1)
    assert dshd.read(PATCH) == patch


@pytest.mark.parametrize("damage", cases({"empty": "", "zeros": "\0" * 512}, usually=["empty"]))
def test_files_that_a_crash_has_wiped_get_their_last_known_good_text_back(dshd, damage):
    dshd.add_plugin("mine")
    dshd.write(".env", "MY_SETTING=1\n")
    paths = (PATCH, MANIFEST, ".env", ".credentials.yaml")
    dshd.start().await_all_good()
    files = dshd.files(*paths)

    with dshd.crashing():
        for path in paths:
            dshd.write(path, damage)

    assert len(dshd.await_incident()["repairs"]) == 1
    assert dshd.files(*paths) == files
