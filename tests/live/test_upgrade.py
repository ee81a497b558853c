"""Moving between real builds of dsh."""

import re
from pathlib import Path

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import PATCH, Deployment

FLAT_CREDENTIALS = "OTHER_API_KEY: a-key-from-before\n"
SETTINGS = "agent-default-model:\n  provider: deepseek-official\n  model: deepseek-v4-pro\n"
WAYS_BACK = {"undo": ["undo"], "evolve": ["evolve", "--dsh", programs.NPM_PINNED]}


@pytest.fixture
def on_npm(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        dshd.furnish().write(".credentials.yaml", FLAT_CREDENTIALS, 0o600)
        dshd.write("settings.yaml", SETTINGS)
        yield dshd


@pytest.mark.parametrize("way_back", cases(WAYS_BACK, usually=["evolve"]))
def test_from_npm_to_the_wheel_and_back_with_settings_credentials_and_chats(on_npm, way_back):
    dshd = on_npm
    chat = dshd.start().completes_a_turn()
    dshd.settled_files()
    files, chats = dshd.files(".credentials.yaml", "settings.yaml", PATCH), dshd.files("sessions")

    told = dshd.ctl("evolve", "--dsh", "bundled")

    assert dshd.status()["main"]["version"] == "0.2.1-rc.2"
    assert "deepseek-v4-pro" in dshd.read(PATCH) and dshd.read(".credentials.yaml") != FLAT_CREDENTIALS
    copy = Path(re.search(r"A copy of them from before is in (.*)\.", told)[1])
    assert {path: (copy / path).read_bytes() for path in chats} == {path: file[1] for path, file in chats.items()}
    assert chat in dshd.client().chats()
    dshd.stop_dshd()
    assert dshd.launch().await_main()["version"] == "0.2.1-rc.2"

    dshd.ctl(*way_back)

    assert dshd.status()["main"]["version"] == "0.1.0-rc.8"
    assert dshd.files(".credentials.yaml", "settings.yaml", PATCH) == files
    assert chat in dshd.client().chats()
    dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_every_plugin_that_a_new_dsh_would_break_is_listed(on_npm):
    dshd = on_npm
    on_the_wheel = "process.execPath.includes('deepseek-harness')"
    dshd.add_plugin("first", plugins.doing(f"if ({on_the_wheel}) throw new Error('an API is gone')"))
    dshd.add_plugin("survivor")
    dshd.add_plugin("second", f"if ({on_the_wheel}) await import('@deepseek-ai/dsh-gone')\n{plugins.doing('')}")
    pid, files = dshd.start().pid, dshd.files()

    problems = dshd.json("evolve", "--dsh", "bundled", expect=1)["problems"]

    assert sorted(re.search(r"plugin (\w+)", problem)[1] for problem in problems) == ["first", "second"]
    assert (dshd.pid, dshd.files()) == (pid, files)


def test_builds_that_are_broken_as_shipped_are_refused(any_build):
    dshd = any_build
    pid, files = dshd.start().pid, dshd.files()

    # On the wheel's home it does not get that far: it cannot read the newer credentials.
    cause = "requires the Cordis HMR service" if dshd.dsh == programs.NPM_PINNED else ".credentials.yaml must be"
    assert cause in dshd.ctl("evolve", "--dsh", programs.NPM_DRIFTED, expect=1)
    assert "session-title-llm" in dshd.ctl("evolve", "--dsh", programs.old_wheel(), expect=1)
    assert "cannot run" in dshd.ctl("evolve", "--dsh", dshd.root / "nowhere", expect=1)
    assert (dshd.pid, dshd.files()) == (pid, files)
