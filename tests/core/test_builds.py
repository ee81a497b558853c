import pytest
from dshd.harness.findings import Finding
from dshd.supervisor.builds import Verdict, doubt_of
from dshd.testbed.trial import Trial

BROKEN = Finding("plugin", "x", "x does not load")


@pytest.mark.parametrize(
    ("preloaded", "loaded", "doubt"),
    [
        (Trial(was_preloaded=True), ["b", "a"], None),
        (Trial(), ["a", "b"], "cannot be held"),
        (Trial([BROKEN], was_preloaded=True), ["a", "b"], "x does not load"),
        (Trial(was_preloaded=True), ["a", "b", "a copy of b"], "such as a copy of b"),
    ],
)
def test_a_build_must_be_the_same_both_ways(preloaded, loaded, doubt):
    found = doubt_of(Trial(), preloaded, ["a", "b"], loaded)
    assert doubt in found if doubt else found is None


def test_a_doubt_is_looked_into_again_after_an_hour_but_not_after_the_third():
    def due(now, **fields):
        return Verdict(time=100, **fields).is_due(now)

    assert due(3700, doubt="x", strikes=2)
    assert not (due(3699, doubt="x", strikes=1) or due(10**6, doubt="x", strikes=3) or due(10**6, doubt=None))
