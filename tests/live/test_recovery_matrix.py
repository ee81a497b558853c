"""Every fault in tests/fixtures, written straight into the home and followed by a crash."""

import shutil

import pytest
from rig import programs
from rig.cases import cases
from rig.deployment import PATCH

# Only an optional part is lost: what `status` must name, with nothing rolled back.
DEGRADED = {
    "bundle-not-installed": "dshd-fixture-absent",
    "js-syntax": "SyntaxError",
    "js-throws": "noSuchName is not defined",
    "plugin-syntax": "syntax.mjs",
    "plugin-throws-apply": "fixture: apply failed",
    "plugin-throws-import": "fixture: import failed",
    "plugin-waits-service": "serviceThatNeverComes",
    "row-config-invalid": "invalid config",
    "row-module-missing": "dshd-fixture-absent-plugin",
}
# dsh takes these in its stride, and its agent works.
HARMLESS = ("patch-target-unknown", "port-pinned", "row-id-duplicate", "settings-yaml-broken")

FAULTS = sorted(folder.name for folder in (programs.FIXTURES / "faults").iterdir())
FATAL = [name for name in FAULTS if name not in (*DEGRADED, *HARMLESS)]
ONE_OF_EACH_KIND = (
    "client-js-broken",
    "env-reserved-name",
    "patch-appended-after-brackets",
    "pkg-json-broken",
)
HANGS = ("bundle-web-removed", "plugin-apply-never-resolves", "plugin-spins-boot", "plugin-spins-late")


def inflict(dshd, name):
    """While dsh is down, so that it is the next boot that meets the fault."""
    fault = dshd.fixture(f"faults/{name}")
    with dshd.crashing():
        shutil.copytree(fault, dshd.home, dirs_exist_ok=True)


@pytest.mark.parametrize("name", cases(FATAL, usually=ONE_OF_EACH_KIND))
def test_a_fault_that_stops_the_agent_is_repaired(dshd, name):
    late = {"health.stable_after": "6s"} if name.endswith("-late") else {}  # 3 s must not count as stable
    dshd.start_impatient(late) if name in HANGS else dshd.start(late)

    inflict(dshd, name)
    incident = dshd.await_incident()

    assert len(incident["repairs"]) == 1 and incident["undo"] == "dshd ctl undo"
    assert incident["kind"] == ("data" if name == "workspace-json-broken" else "config")
    status = dshd.status()
    assert (status["main"]["state"], status["safe_mode"]) == ("healthy", False)
    dshd.completes_a_turn()
    if name == "patch-appended-after-brackets":
        assert dshd.read(PATCH) == (programs.FIXTURES / "faults" / name / PATCH).read_text().removeprefix("[]\n")


@pytest.mark.parametrize("name", cases([*DEGRADED, *HARMLESS], usually=["bundle-not-installed"]))
def test_a_fault_that_the_agent_survives_is_named_and_nothing_is_rolled_back(dshd, name):
    pid = dshd.start().pid

    inflict(dshd, name)
    patch = dshd.read(PATCH)
    main = dshd.await_main("degraded" if name in DEGRADED else "healthy", other_than=pid)

    assert DEGRADED.get(name, "") in " ".join(main["problems"])
    dshd.completes_a_turn()
    assert (dshd.pid, dshd.read(PATCH), dshd.json("incidents")["incidents"]) == (main["pid"], patch, [])
