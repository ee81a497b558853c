from itertools import product

import pytest
from dshd.harness.findings import Finding
from dshd.probes.fitness import Fitness
from dshd.supervisor.lifesupport import STATES, CrashRecord, Ending, Facts, Fault, machine_slept, state_of

EXIT = Finding("exit", "dsh", "dsh exited", fatal=True)
FIT, IMPAIRED, UNFIT = Fitness(), Fitness((Finding("plugin", "bot", "it failed"),)), Fitness((EXIT,))


def ending(reason="exit", worked_for=1.0, waited=0.0):
    return Ending(reason, EXIT, worked_for, waited, "printed")


def record_of(*endings):
    record = CrashRecord()
    for each in endings:
        record.add(each)
    return record


def test_the_first_restart_is_at_once_and_later_ones_back_off_to_half_a_minute():
    assert [record_of(*[ending()] * count).backoff for count in range(1, 10)] == [0, 0.5, 1, 2, 4, 8, 16, 30, 30]


def test_crashing_for_ever_overflows_nothing():
    record = record_of(*[ending()] * 2000)
    assert (record.backoff, len(record.recent)) == (30, 3)


@pytest.mark.parametrize(
    ("endings", "patience"),
    [
        ([], 120),
        ([ending("stalled", waited=120)], 240),
        ([ending("stalled", waited=10)], 120),
        ([ending("stalled", waited=1920)], 1920),
        ([ending("frozen", waited=120)], 120),
        ([ending("stalled", waited=120), ending()], 120),
    ],
)
def test_only_a_stall_buys_the_next_run_twice_the_time(endings, patience):
    assert record_of(*endings).patience(busy_after=120) == patience


@pytest.mark.parametrize(
    ("endings", "fault"),
    [
        ([], None),
        ([ending(), ending()], None),
        ([ending("killed", worked_for=None)], None),
        ([ending(worked_for=9), ending(worked_for=None)], Fault((EXIT,), "printed")),
        ([ending(worked_for=seconds) for seconds in (9, 2, 3, 1)], Fault((EXIT,), "printed", shows_after=3)),
        ([ending("exit", 50), ending("frozen", 2, 12), ending("frozen", 1, 10)], Fault((EXIT,), "printed", 2, 10)),
    ],
    ids=["none", "two crashes", "killed in boot", "failed boot", "the last three", "only like endings"],
)
def test_recovery_starts_after_a_failed_boot_or_three_endings(endings, fault):
    assert record_of(*endings).fault == fault


def test_a_fault_is_outlived_after_twice_the_time_it_took_to_show():
    assert [Fault((EXIT,), shows_after=3).is_outlived(uptime) for uptime in (5.9, 6)] == [False, True]


@pytest.mark.parametrize(
    ("facts", "state"),
    [
        ({"wanted": False, "alive": False, "has_fault": True}, "stopped"),
        ({}, "starting"),
        ({"alive": False, "fitness": FIT}, "starting"),
        ({"fitness": FIT}, "healthy"),
        (
            {"fitness": Fitness(hints=(Finding("model", "key", "no key"),), unchecked={"plugins": "no inventory"})},
            "healthy",
        ),
        ({"fitness": IMPAIRED}, "degraded"),
        ({"fitness": FIT, "safe_mode": True}, "degraded"),
        ({"fitness": FIT, "has_fault": True}, "degraded"),
        ({"fitness": FIT, "silent": True}, "down"),
        ({"fitness": UNFIT}, "down"),
        ({"has_fault": True}, "down"),
        ({"fitness": FIT, "has_fault": True, "recovery_at_work": True}, "recovering"),
    ],
)
def test_the_state_follows_from_the_facts(facts, state):
    assert state_of(Facts(**{"wanted": True, "alive": True} | facts)) == state


def test_no_facts_make_a_dead_silent_or_unfit_dsh_look_well():
    both = (False, True)
    every = [Facts(*values) for values in product(both, both, (None, FIT, IMPAIRED, UNFIT), *[both] * 4)]
    unwell = [each for each in every if not each.alive or each.silent or each.fitness in (None, UNFIT)]
    assert set(map(state_of, every)) == set(STATES)
    assert set(map(state_of, unwell)) == {"starting", "recovering", "down", "stopped"}


@pytest.mark.parametrize(
    ("monotonic_gap", "wall_gap", "slept"), [(6, 6, False), (1, 3600, True), (6.1, 1, True), (1, -3600, False)]
)
def test_a_jump_of_either_clock_forward_means_the_machine_slept(monotonic_gap, wall_gap, slept):
    assert machine_slept(1, monotonic_gap, wall_gap) is slept
