"""A dsh that lacks something that dshd uses is still supervised, evolved and repaired."""

import pytest
from rig import plugins, wrappers
from rig.cases import cases
from rig.crew import steps, write_plan
from rig.deployment import PATCH, Deployment
from rig.model import tool
from rig.waiting import until

HISTORY_ENDPOINTS = ["session/page", "session/events", "session/projections", "session/list"]
CATALOG_ENDPOINTS = [
    "session/modelCatalog",
    "models/catalog",
    "llm/listProviders",
    "agentPresets/list",
    "pluginInventory/list",
]
ALL_ENDPOINTS = HISTORY_ENDPOINTS + CATALOG_ENDPOINTS
MISSING_ENDPOINTS = {"all": ALL_ENDPOINTS, **{method: [method] for method in ALL_ENDPOINTS}}


@pytest.mark.parametrize("methods", cases(MISSING_ENDPOINTS, usually=["all"]))
def test_gate_and_recovery_work_without_history_and_catalog_endpoints(tmp_path, methods):
    with Deployment(tmp_path, wrappers.make_dsh_without_endpoints(tmp_path / "bin", methods)) as dshd:
        dshd.furnish().start({"preload": "off"})

        assert dshd.json("evolve", dshd.plugin_change("good"))["outcome"] == "applied"
        refusal = dshd.ctl("evolve", dshd.plugin_change("bad", plugins.BREAKS_EVERY_TURN), expect=1)
        assert "a turn does not complete" in refusal
        working_patch = dshd.read(PATCH)
        dshd.await_all_good()
        with dshd.crashing():
            dshd.add_rows("- id: [unclosed\n")
        assert len(dshd.await_incident()["repairs"]) == 1

        assert dshd.read(PATCH) == working_patch
        main = dshd.await_main("healthy")
        dshd.completes_a_turn()
        if methods == ALL_ENDPOINTS:
            unchecked = "\n".join(main["unchecked"])
            assert "also on a pristine home of this dsh, a chat cannot be opened" in unchecked
            assert "default model: no known endpoint" in unchecked
            assert "presets: no known endpoint" in unchecked
            assert main["evidence"][-1]["result"] == "unknown"


@pytest.mark.exhaustive
def test_a_dsh_on_which_the_scripted_turn_cannot_run_is_judged_by_the_other_checks(tmp_path):
    with Deployment(tmp_path, wrappers.make_dsh_without_endpoints(tmp_path / "bin", ["session/prompt"])) as dshd:
        dshd.furnish().start()

        evolution = dshd.json("evolve", dshd.plugin_change("good"))

        assert evolution["outcome"] == "applied"
        assert any("Unchecked" in note and "a prompt is refused" in note for note in evolution["notes"])
        assert "a prompt is refused" in dshd.ctl("status")
        assert "broken on purpose" in dshd.ctl("evolve", dshd.plugin_change("bad", plugins.THROWS), expect=1)


@pytest.mark.exhaustive
def test_an_upgrade_to_a_dsh_on_which_no_chat_can_be_tested_needs_now(dshd):
    dshd.start().completes_a_turn()
    dshd.settled_files()
    other_dsh = wrappers.make_dsh_without_endpoints(dshd.root / "bin", ["session/prompt"])

    assert "untested on your chats" in dshd.ctl("evolve", "--dsh", other_dsh, expect=1)
    assert dshd.json("evolve", "--dsh", other_dsh, "--now")["outcome"] == "applied"


def test_a_bridge_feature_that_dsh_lacks_turns_off_alone(dshd):
    remove_members = """ctx.inject(['skills', 'shell'], (ctx) => {
      ctx.skills.register = undefined
      ctx.shell.execute = undefined
    })"""
    dshd.add_plugin("remover", plugins.doing(remove_members))
    dshd.start()

    notes = until(lambda: [note for note in dshd.status()["notes"] if note.startswith("off on main")])

    assert notes == [
        "off on main: skills: this dsh has no skills.register",
        "off on main: verification commands: this dsh has no shell.execute",
    ]
    client = dshd.client()
    assert "Took snapshot" in client.ask(client.open_chat(dshd.workspace), tool("double_snapshot"))
    plan_file = write_plan(dshd, kind="party", checks=["true"], tasks=steps("a"))
    assert "verification commands are off" in dshd.ctl("plan", "create", plan_file, expect=1)
