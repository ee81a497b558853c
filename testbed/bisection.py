"""Finding the few culprits among many suspects, in a number of trials that grows with the logarithm."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import combinations
from typing import TypeVar

T = TypeVar("T")

WorksWithout = Callable[[Sequence[T]], Awaitable[bool]]

MOST_CULPRITS = 5  # past this, it is not a few bad edits, and a coarser remedy is quicker


async def find_culprits(suspects: Sequence[T], works: WorksWithout[T], proves: WorksWithout[T]) -> list[T] | None:
    """Suspects whose removal cures a fault that shows with all of them in place.

    `works` is the quick question of the search, and `proves` the thorough one for its answer.
    Of two that fail only together, the later is the culprit: removing it is enough.
    """
    culprits: list[T] = []

    async def works_without(others: Sequence[T]) -> bool:
        gone = {*map(id, culprits), *map(id, others)}
        return await works([each for each in suspects if id(each) in gone])  # taking rows back depends on their order

    while (rest := [each for each in suspects if each not in culprits]) and len(culprits) < MOST_CULPRITS:
        index = await _first_to_break(rest, works_without)
        if index is None:
            return None
        culprits = [each for each in suspects if each in culprits or each is rest[index]]
        if await proves(culprits):
            return await fewest(culprits, proves, needed=rest[index])
    return None


async def fewest(cure: list[T], proves: WorksWithout[T], *, needed: T) -> list[T]:
    """Half of a good edit fails without its other half, and so looks guilty until the true culprit is out."""
    for each in list(cure):
        if each is not needed and await proves(rest := [other for other in cure if other is not each]):
            cure = rest
    return cure


def list_partial_removals(culprits: Sequence[T], uncertain: Sequence[T], matching: Sequence[T]) -> list[list[T]]:
    """Return the proper subsets of `culprits` whose removal may be enough, smallest first.

    Only those in `uncertain` may stay. Each subset has one of `matching`, which alone show the fault, if there is any.
    """
    removals: list[list[T]] = []
    for kept_count in range(len(uncertain), 0, -1):
        for kept in combinations(uncertain, kept_count):
            removed = [culprit for culprit in culprits if culprit not in kept]
            if any(culprit in (matching or culprits) for culprit in removed):
                removals.append(removed)
    return removals


def iterate_subsets(suspects: Sequence[T]) -> Iterator[tuple[T, ...]]:
    """Yield the non-empty subsets of `suspects`, smallest first, so that the first that cures a fault is minimal."""
    for size in range(1, len(suspects) + 1):
        yield from combinations(suspects, size)


async def find_partner(suspects: Sequence[T], culprit: T, works: WorksWithout[T]) -> T | None:
    """The suspect without which `culprit` would do no harm, if there is one."""
    others = [each for each in suspects if each is not culprit]
    if not others or not await works(others):
        return None
    index = await _first_to_break(others, works)
    return None if index is None else others[index]


async def _first_to_break(suspects: Sequence[T], works: WorksWithout[T]) -> int | None:
    """Put the suspects back one by one: at which does it stop working? None if it fails without any."""
    working, failing = 0, len(suspects)
    while failing - working > 1:
        kept = (working + failing) // 2
        if await works(suspects[kept:]):
            working = kept
        else:
            failing = kept
    is_last_chance = len(suspects) == 1  # the proof asks the same question
    return working if working or is_last_chance or await works(suspects) else None
