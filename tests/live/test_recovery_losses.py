"""Neither a wiped file nor the limits of a trial make dshd give up what worked."""

import pytest
from rig import plugins
from rig.cases import cases
from rig.deployment import MANIFEST, PATCH, works, write
from rig.packages import bundle, signing_in
from rig.waiting import until

CREDENTIALS = ".credentials.yaml"
STORED_KEY = "OTHER_API_KEY: a-stored-key"


def get_wipe_note(status):
    return next((note for note in status["notes"] if "was wiped" in note), "")


def test_wiped_keys_are_reported_and_stay_in_last_known_good_until_they_are_restored_or_given_up(dshd):
    dshd.write(".env", "BOT_TOKEN=the-bot-token\n")
    dshd.write(CREDENTIALS, f"version: 1\nrefs:\n  {STORED_KEY}\n", 0o600)
    good_snapshot = dshd.start().await_all_good()

    with dshd.crashing():
        dshd.write(".env", "\0" * 24)
        dshd.write(CREDENTIALS, "")
        dshd.write("AGENTS.md", "A later edit.\n")
    note = get_wipe_note(dshd.await_status(lambda status: works(status) and get_wipe_note(status)))
    assert all(text in note for text in ("BOT_TOKEN", "OTHER_API_KEY", "`dshd ctl restore`"))
    dshd.completes_a_turn()
    dshd.ctl("check")  # outlasts `health.stable_after`, when the boot would be promoted
    assert dshd.status()["last_known_good"] == good_snapshot

    assert "dshd ctl undo" in dshd.ctl("restore")
    assert dshd.read(".env") == "BOT_TOKEN=the-bot-token\n" and STORED_KEY in dshd.read(CREDENTIALS)
    assert dshd.read("AGENTS.md") == "A later edit.\n"
    assert dshd.await_all_good() != good_snapshot
    assert "No file is wiped" in dshd.ctl("restore")

    with dshd.crashing():
        dshd.write(".env", "# empty\n")
        dshd.write(CREDENTIALS, "# empty\n")
    dshd.await_all_good()
    assert not get_wipe_note(dshd.status())


@pytest.mark.exhaustive
@pytest.mark.parametrize("path", [PATCH, MANIFEST, CREDENTIALS])
def test_a_file_that_is_cut_short_is_restored_whole(dshd, path):
    dshd.add_rows("- id: agent-default-model\n  config:\n    model: deepseek-v4-pro\n    provider: deepseek-official\n")
    dshd.add_plugin("mine")
    dshd.write(CREDENTIALS, f'version: 1\nrefs:\n  FIRST_KEY: "a-quoted-key"\n  {STORED_KEY}\n', 0o600)
    dshd.start().await_all_good()
    text = dshd.read(path)
    cut_before = {PATCH: "-official", MANIFEST: "dsh-web-app", CREDENTIALS: "quoted-key"}[
        path
    ]  # the patch still parses

    with dshd.crashing():
        dshd.write(path, text[: text.index(cut_before)])

    assert len(dshd.await_incident()["repairs"]) == 1
    assert dshd.read(path) == text


@pytest.mark.parametrize("order", cases({"first": ("bot", "faulty"), "last": ("faulty", "bot")}, usually=["last"]))
def test_without_last_known_good_a_plugin_that_needs_its_secret_stays_enabled(dshd, order):
    check_token = "if (process.env.BOT_TOKEN !== 'the-real-' + 'token') process.exit(1)\n"
    sources = {"bot": check_token + signing_in("bot"), "faulty": plugins.EXITS_SILENTLY}
    dshd.write(".env", "BOT_TOKEN=the-real-token\n")
    for name in order:
        dshd.add_plugin(name, sources[name])
    original_patch = dshd.read(PATCH)

    (repair,) = dshd.launch().await_incident()["repairs"]

    (step,) = repair["steps"]
    assert "disabled plugin faulty" in step
    assert (dshd.workspace / "loaded.txt").read_text() == "bot"
    assert len(dshd.await_status(works)["disabled"]) == 1
    dshd.ctl("stop")
    dshd.ctl("undo")
    assert dshd.read(PATCH) == original_patch


@pytest.mark.exhaustive
def test_two_faulty_plugins_are_both_disabled_after_each_has_failed_on_main(dshd):
    for name in ("first", "second"):
        dshd.add_plugin(name, plugins.EXITS_SILENTLY)

    incident = dshd.launch().await_incident()

    (repair,) = incident["repairs"]
    assert len(repair["steps"]) == 2
    assert [attempt["worked"] for attempt in incident["attempts"] if attempt["is_on_main"]] == [False, False]
    dshd.completes_a_turn()


def make_logging_plugin(dshd, name, statement=""):
    """Return the code of a plugin that no trial can test, because it logs outside the home before `statement`."""
    dshd.writable_paths = []
    return plugins.doing(f"fs.appendFileSync('{dshd.root}/{name}.log', '.'); {statement}")


def get_results_on_main(incident):
    return [attempt["worked"] for attempt in incident["attempts"] if attempt["is_on_main"]]


def assert_one_undo_restores(dshd, expected_config):
    dshd.ctl("stop")
    dshd.ctl("undo")
    assert dshd.config() == expected_config


def test_a_bad_edit_to_an_untested_plugin_is_taken_back_on_main_and_a_good_one_stays(dshd):
    for name in ("audit", "bot"):
        dshd.add_plugin(name, make_logging_plugin(dshd, name))
    dshd.start().await_all_good()
    with dshd.crashing():
        dshd.write("profiles/web/plugins/audit.mjs", make_logging_plugin(dshd, "audit", "void 0"))
        expected_config = dshd.config()
        dshd.write("profiles/web/plugins/bot.mjs", make_logging_plugin(dshd, "bot", "process.exit(1)"))
        broken_config = dshd.config()

    incident = dshd.await_incident()

    assert [repair["steps"] for repair in incident["repairs"]] == [["restored profiles/web/plugins/bot.mjs"]]
    assert get_results_on_main(incident) == [False, True]
    assert "untested, for a denied write" in incident["text"]
    assert dshd.config() == expected_config
    assert_one_undo_restores(dshd, broken_config)


@pytest.mark.exhaustive
def test_a_linked_plugin_that_logs_beside_its_code_is_disabled_when_it_breaks(dshd):
    source = dshd.root / "source/linked"
    bundle(source, "linked", make_logging_plugin(dshd, "source/linked/boots"))
    write(source / "cordis.patch.yml", "- insert:\n    - id: another-id\n      name: linked\n")
    dshd.install_plugin(source)
    dshd.start()
    with dshd.crashing():
        write(source / "index.js", make_logging_plugin(dshd, "source/linked/boots", "process.exit(1)"))

    (repair,) = dshd.await_incident()["repairs"]

    assert "disabled bundle linked" in repair["steps"][0]


@pytest.mark.exhaustive
def test_without_last_known_good_a_tested_and_an_untested_culprit_make_one_repair(dshd):
    dshd.add_plugin("faulty", plugins.EXITS_SILENTLY)
    dshd.add_plugin("audit", make_logging_plugin(dshd, "audit"))
    dshd.add_plugin("bot", make_logging_plugin(dshd, "bot", "process.exit(1)"))
    broken_config = dshd.config()

    (repair,) = dshd.launch().await_incident()["repairs"]

    assert [step.split()[:3] for step in repair["steps"]] == [
        ["disabled", "plugin", name] for name in ("faulty", "bot")
    ]
    assert_one_undo_restores(dshd, broken_config)


@pytest.mark.exhaustive
def test_the_home_is_as_before_if_no_remedy_for_an_untested_plugin_works(dshd):
    dshd.add_plugin("audit", make_logging_plugin(dshd, "audit"))
    dshd.add_plugin("main-only", plugins.doing(f"if ({plugins.ON_MAIN} && fs.existsSync('fail')) process.exit(1)"))
    dshd.start().await_all_good()
    expected_config = dshd.config()
    with dshd.crashing():
        (dshd.workspace / "fail").touch()

    dshd.await_status(lambda status: "no remedy for the untested plugins worked" in (status["advice"] or ""))
    assert dshd.config() == expected_config
    (dshd.workspace / "fail").unlink()

    incident = dshd.await_incident()
    assert incident["repairs"] == [] and get_results_on_main(incident) == [False]
    assert "has been taken back" in incident["text"]
    assert "has not changed this home" in dshd.ctl("undo", expect=1)


@pytest.mark.exhaustive
def test_a_fault_of_an_untested_plugin_that_passes_during_the_trials_changes_nothing(dshd):
    dshd.add_plugin("bot", make_logging_plugin(dshd, "bot", "if (fs.existsSync('fail')) process.exit(1)"))
    dshd.start().await_all_good()
    expected_config = dshd.config()
    with dshd.crashing():
        (dshd.workspace / "fail").touch()
    until(lambda: "tried the home as it is" in dshd.log)
    (dshd.workspace / "fail").unlink()

    incident = dshd.await_incident()

    assert incident["repairs"] == [] and get_results_on_main(incident) == []
    assert dshd.config() == expected_config
