from types import SimpleNamespace

import psutil
import pytest
from dshd.probes.silence import Cause, Silence, Vitals, is_suspended, read_vitals


def restart(vitals_at):
    """The second at which a dsh that is looked at once a second would be restarted, and why."""
    silence = Silence(began=1000)
    for second in range(300):
        cause = silence.observe(1000 + second, vitals_at(second))
        if silence.is_over_limit(1000 + second, cause, frozen_after=10, busy_after=120):
            return second, cause
    return None


STORIES = {
    "deadlocked": (lambda second: Vitals(), (10, Cause.FROZEN)),
    "only its threads tick": (lambda second: Vitals(cpu_seconds=second * 0.01, io_bytes=second), (10, Cause.FROZEN)),
    "works, then freezes": (lambda second: Vitals(cpu_seconds=min(second, 30)), (40, Cause.FROZEN)),
    "computes": (lambda second: Vitals(cpu_seconds=second), (120, Cause.BUSY)),
    "starved of CPU": (lambda second: Vitals(cpu_seconds=second * 0.05), (120, Cause.BUSY)),
    "works in bursts": (lambda second: Vitals(cpu_seconds=second // 8), (120, Cause.BUSY)),
    "reads and writes": (lambda second: Vitals(io_bytes=second * 5000), (120, Cause.BUSY)),
    "waits for a child": (lambda second: Vitals(waits_for_others=True), (120, Cause.BUSY)),
    "cannot be measured": (lambda second: Vitals(cpu_seconds=None), (120, Cause.BUSY)),
    "suspended": (lambda second: Vitals(suspended=True), None),
    "frozen once continued": (lambda second: Vitals(suspended=second <= 20), (30, Cause.FROZEN)),
}


@pytest.mark.parametrize(("vitals_at", "expected"), STORIES.values(), ids=STORIES)
def test_only_a_dsh_that_makes_no_progress_is_restarted_early(vitals_at, expected):
    assert restart(vitals_at) == expected


def test_it_takes_two_looks_to_call_a_dsh_frozen_however_late_the_first_is():
    silence, vitals = Silence(began=0), Vitals()
    assert [silence.observe(now, vitals) for now in (50, 51)] == [Cause.BUSY, Cause.FROZEN]


def test_a_process_that_cannot_be_read_is_unknown_and_not_idle():
    def denied():
        raise psutil.AccessDenied

    process = SimpleNamespace(status=denied)
    assert read_vitals(process, silent_for=5) == Vitals(cpu_seconds=None)
    assert not is_suspended(process)
