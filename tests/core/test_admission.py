"""The decisions of admission, on fake dsh programs and a fake gate."""

import asyncio
import json

import pytest
from dshd.harness.findings import Finding
from dshd.harness.versions import Dsh
from dshd.supervisor import admission
from dshd.supervisor.chosen import ChosenDsh
from dshd.supervisor.evolutions import Evolution
from dshd.supervisor.ledger import Ledger
from dshd.supervisor.lifesupport import StartRefusedError
from dshd.supervisor.site import SAFE_PROFILE, Site
from dshd.testbed.trial import Trial
from rig.deployment import write

FAILED_TRIAL = Trial([Finding("exit", "dsh", "it exits", fatal=True)])
BROKEN_CHAT = Finding("session", "a", "chat a cannot be continued")


class FakeGate:
    def __init__(self):
        self.result, self.candidates = Trial(), []
        self.during_trial = lambda: None

    async def try_out(self, candidate, _limits):
        self.candidates.append(candidate)
        self.during_trial()
        return self.result


class Setup:
    """A home on which dsh 0.2.1 has run, under the command `dsh`."""

    def __init__(self, directory):
        self.directory, self.gate = directory, FakeGate()
        write(directory / "home/storages/workspace.json", json.dumps({"unit": {"version": 2}}))
        self.restart_dshd(self.install("0.2.1"))
        assert self.admit() == "0.2.1"

    def install(self, version, name="dsh"):
        (self.directory / name).unlink(missing_ok=True)
        write(self.directory / name, f"#!/bin/sh\necho {version}\n", 0o755)
        return str(self.directory / name)

    def restart_dshd(self, command):
        self.site = Site(str(self.directory / "home"), {"dsh": command})
        self.chosen, self.evolutions = ChosenDsh(self.site), Ledger(Evolution, self.site.state / "evolutions")
        self.admission = admission.Admission(self.site, self.chosen, self.gate, self.evolutions)

    def admit(self):
        """Call as the supervising loop does, and return the version that starts."""
        for _ in range(3):
            if dsh := asyncio.run(self.admission.admit_dsh()):
                return dsh.version
        raise AssertionError("admit_dsh keeps returning None")


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path)


def test_the_caller_looks_for_another_dsh_after_the_trial_and_after_the_backup(setup):
    setup.install("0.3.0")

    results = [asyncio.run(setup.admission.admit_dsh()) for _ in range(3)]

    assert [dsh and dsh.version for dsh in results] == [None, None, "0.3.0"]
    assert len(setup.gate.candidates) == 1
    (evolution,) = setup.evolutions.newest_first()
    assert evolution.outcome == "applied"
    assert (setup.evolutions.folder_of(evolution) / "data/storages/workspace.json").is_file()


def test_a_failed_trial_is_repeated_at_doubling_intervals_and_after_a_repair(setup, monkeypatch):
    setup.install("0.3.0")
    setup.gate.result = FAILED_TRIAL

    trial_counts = []
    for now in (0, 14, 15, 44, 45):
        monkeypatch.setattr(admission, "time", type("Clock", (), {"monotonic": lambda now=now: now}))
        with pytest.raises(StartRefusedError, match="fails its trial") as refusal:
            setup.admit()
        trial_counts.append(len(setup.gate.candidates))
    monkeypatch.undo()

    assert trial_counts == [1, 1, 2, 2, 3]
    assert not refusal.value.fault.is_environment
    setup.gate.result = Trial()
    setup.admission.forget_refusal()
    assert setup.admit() == "0.3.0"


@pytest.mark.parametrize("name", ["dsh", "another-command"])
def test_a_trial_that_fails_after_an_evolve_has_accepted_its_dsh_refuses_nothing(setup, name):
    dsh = Dsh((setup.install("0.3.0", name),), "0.3.0")
    setup.restart_dshd(dsh.command[0])

    def apply_evolve():
        setup.chosen.switch_to(dsh)
        setup.admission.forget_refusal()

    setup.gate.result, setup.gate.during_trial = FAILED_TRIAL, apply_evolve

    assert setup.admit() == "0.3.0"


def test_in_safe_mode_the_trial_is_of_safe_modes_profile(setup):
    setup.site.intend(safe_mode=True)
    setup.install("0.3.0")

    assert setup.admit() == "0.3.0"
    assert setup.gate.candidates[0].tree.home.profile == SAFE_PROFILE


def test_only_a_failure_of_every_sampled_chat_keeps_main_down(setup):
    setup.install("0.3.0")
    setup.gate.result = Trial([BROKEN_CHAT], continued_session_count=1)
    with pytest.raises(StartRefusedError, match="chat a cannot be continued"):
        setup.admit()

    setup.gate.result = Trial([BROKEN_CHAT], continued_session_count=2)
    setup.admission.forget_refusal()

    assert setup.admit() == "0.3.0"
    assert str(BROKEN_CHAT) in next(setup.evolutions.newest_first()).notes


def test_an_older_dsh_starts_only_if_a_person_has_named_it_since(setup):
    setup.install("0.2.0")
    with pytest.raises(StartRefusedError, match=r"last used with dsh 0\.2\.1"):
        setup.admit()

    setup.restart_dshd(setup.install("0.2.0", "older"))

    assert setup.admit() == "0.2.0"


def test_the_named_dsh_does_not_follow_a_newer_one_that_was_started_by_hand(setup):
    setup.chosen.accept(Dsh((setup.install("0.3.0", "by-hand"),), "0.3.0"))

    assert setup.admit() == "0.3.0"
    assert "cannot start dsh 0.2.1" in setup.site.troubles["dsh version"]

    setup.chosen.switch_to(Dsh((setup.install("0.3.1", "newest"),), "0.3.1"))
    assert setup.site.troubles == {}
