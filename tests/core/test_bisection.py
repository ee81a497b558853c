import asyncio
from itertools import combinations

import pytest
from dshd.testbed.bisection import MOST_CULPRITS, find_culprits, find_partner, list_partial_removals


class Bench:
    """Suspects 0 to `count` - 1. Each fault is a set of them that fails while all are in place."""

    def __init__(self, count, *faults):
        self.suspects, self.faults, self.trials = list(range(count)), faults, []

    async def works(self, removed):
        self.trials.append(list(removed))
        return all(fault & set(removed) for fault in self.faults)

    def culprits(self, proves=None):
        return asyncio.run(find_culprits(self.suspects, self.works, proves or self.works))

    def partner(self, culprit):
        return asyncio.run(find_partner(self.suspects, culprit, self.works))


@pytest.mark.parametrize("count", range(1, 10))
def test_every_set_of_one_or_two_culprits_is_found(count):
    for guilty in [*combinations(range(count), 1), *combinations(range(count), 2)]:
        assert Bench(count, *({each} for each in guilty)).culprits() == list(guilty)


@pytest.mark.parametrize("count", range(2, 9))
def test_of_two_that_fail_only_together_the_later_goes_and_the_earlier_is_named(count):
    for earlier, later in combinations(range(count), 2):
        bench = Bench(count, {earlier, later})
        assert (bench.culprits(), bench.partner(later)) == ([later], earlier)


@pytest.mark.parametrize("count", [1, 5])
def test_a_culprit_that_fails_alone_has_no_partner(count):
    assert Bench(count, {0}).partner(0) is None


@pytest.mark.parametrize(("count", "culprit", "trials"), [(1, 0, 1), (64, 0, 8), (64, 37, 7), (1024, 1023, 11)])
def test_the_trials_grow_with_the_logarithm_of_the_suspects(count, culprit, trials):
    bench = Bench(count, {culprit})
    assert (bench.culprits(), len(bench.trials)) == ([culprit], trials)


def test_suspects_are_always_taken_back_in_their_own_order():
    bench = Bench(8, {2}, {5})

    async def passes_the_quick_trial(removed):
        bench.trials.append(list(removed))
        return 5 in removed and (2 in removed or len(bench.trials) <= 3)

    assert asyncio.run(find_culprits(bench.suspects, passes_the_quick_trial, bench.works)) == [2, 5]
    assert bench.trials == [sorted(removed) for removed in bench.trials]


@pytest.mark.parametrize("count", [0, 1, 6])
def test_nobody_is_blamed_for_a_fault_that_shows_without_any_suspect(count):
    assert Bench(count, {"elsewhere"}).culprits() is None


def test_nobody_is_blamed_unless_the_thorough_trial_agrees():
    assert Bench(4, {1}).culprits(proves=Bench(4, {"elsewhere"}).works) is None


def test_the_search_gives_up_past_a_few_culprits():
    faults = [{each} for each in range(MOST_CULPRITS + 1)]
    assert Bench(9, *faults[:-1]).culprits() == list(range(MOST_CULPRITS))
    assert Bench(9, *faults).culprits() is None


def test_a_good_edit_in_two_parts_is_not_taken_back_with_the_culprit():
    async def works(removed):
        return 2 in removed and not (1 in removed and 0 not in removed)  # 0 needs 1

    assert asyncio.run(find_culprits([0, 1, 2], works, works)) == [2]


@pytest.mark.parametrize(
    ("culprits", "uncertain", "matching", "expected"),
    [
        ("ab", "ab", "b", ["b"]),
        ("ab", "ab", "ab", ["b", "a"]),
        ("ab", "ab", "", ["b", "a"]),
        ("abc", "abc", "c", ["c", "bc", "ac"]),
        ("abc", "a", "abc", ["bc"]),
        ("ab", "", "ab", []),
    ],
)
def test_partial_removals_keep_only_uncertain_culprits_and_come_smallest_first(culprits, uncertain, matching, expected):
    removals = list_partial_removals(list(culprits), list(uncertain), list(matching))

    assert ["".join(removed) for removed in removals] == expected
