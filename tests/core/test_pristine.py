import asyncio

import pytest
from dshd.harness.findings import Finding
from dshd.harness.versions import Dsh
from dshd.testbed.pristine import PristineChecks
from dshd.testbed.trial import Trial

DSH = Dsh(("dsh",), "9.0.0")
LIST, TURN = Finding("chat", "list", "no list", fatal=True), Finding("turn", "turn", "no turn", fatal=True)
EXIT, NO_KEY = Finding("exit", "dsh", "it exits", fatal=True), Finding("model", "key", "no key")


def make_trial_runner(*runs):
    """Each run lists what its checks would find, in order. As in a real trial, a fatal finding ends it."""
    remaining_runs = list(runs)

    async def run_trial(_dsh, ignored_keys):
        trial = Trial()
        for finding in remaining_runs.pop(0):
            if trial.works:
                trial.add_findings([finding], ignored_keys)
        return trial

    return run_trial


@pytest.mark.parametrize(
    ("runs", "expected_keys", "is_stored"),
    [
        pytest.param([[]], [], True, id="passes"),
        pytest.param([[NO_KEY]], [], True, id="a missing key is normal"),
        pytest.param([[TURN], []], [], True, id="a failure that does not repeat"),
        pytest.param([[LIST, TURN]] * 3, [LIST.key, TURN.key], False, id="one failure hides another"),
        pytest.param([[EXIT]], [], False, id="does not boot"),
        pytest.param([[LIST, EXIT]] * 2, [], False, id="does not stay up"),
    ],
)
def test_a_check_is_unavailable_if_it_fails_twice_on_a_dsh_that_stays_up(tmp_path, runs, expected_keys, is_stored):
    checks = PristineChecks(tmp_path, make_trial_runner(*runs))

    assert list(asyncio.run(checks.get(DSH))) == expected_keys
    assert list(asyncio.run(checks.get(DSH))) == list(checks.get_cached(DSH)) == expected_keys

    after_restart = PristineChecks(tmp_path, make_trial_runner([TURN], [TURN]))
    assert list(asyncio.run(after_restart.get(DSH))) == ([] if is_stored else [TURN.key])
