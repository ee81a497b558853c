"""Whether a list of orders can be carried out. Every problem is found at once. Pure."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from ..base.errors import Refused
from . import schemas, scopes
from .model import POLICIES, Kind, Order

MOST_TASKS = 64
MOST_NEEDS = 16
MOST_INSTRUCTION_CHARACTERS = 32_768
MOST_TITLE_CHARACTERS = 500
MOST_ID_CHARACTERS = 64
MOST_ITEMS = 64  # criteria, scopes or commands of one task
MOST_PROBLEMS = 200

_ID = re.compile(rf"\w[\w.-]{{0,{MOST_ID_CHARACTERS - 1}}}")


@dataclass(frozen=True)
class Problem:
    task: int | None
    """Its place in the list."""
    field: str
    text: str


def problems(kind: Kind, orders: Sequence[Order]) -> list[Problem]:
    found: list[Problem] = []
    if len(orders) > MOST_TASKS:
        found.append(Problem(None, "tasks", f"there are {len(orders)} tasks, and the most is {MOST_TASKS}"))
    places = {order.id: place for place, order in reversed(list(enumerate(orders)))}
    for place, order in enumerate(orders):
        flaws = (*_of_fields(kind, order), *_of_links(kind, order, place, places))
        found += [Problem(place, field, f"task {order.id[:MOST_ID_CHARACTERS]}: {text}") for field, text in flaws]
    if len(orders) <= MOST_TASKS:
        needs = {order.id: [need for need in order.needs if need in places and need != order.id] for order in orders}
        cycles = list(_cycles(needs))
        found += [Problem(places[each[0]], "needs", f"a cycle: {' needs '.join(each)}") for each in cycles]
        if POLICIES[kind].guards_workspace and not cycles:
            found += _clashes(orders, needs)
    return found


def refuse(action: str, texts: Sequence[str]) -> None:
    """If there are any."""
    if texts:
        more = [f"and {len(texts) - MOST_PROBLEMS} more"] * (len(texts) > MOST_PROBLEMS)
        raise Refused(f"cannot {action}:" + "".join(f"\n- {text}" for text in (*texts[:MOST_PROBLEMS], *more)))


def layers(orders: Sequence[Order]) -> dict[str, int]:
    """Each task's longest path from a task that needs nothing."""
    needs = {order.id: order.needs for order in orders}
    found: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        found[name] = 1 + max((found[need] for need in needs[name]), default=-1)
    return found


def _of_fields(kind: Kind, order: Order) -> Iterator[tuple[str, str]]:
    if not _ID.fullmatch(order.id):
        yield "id", f"an id is up to {MOST_ID_CHARACTERS} letters, digits, dots, dashes and underscores"
    for field, text, most in (
        ("title", order.title, MOST_TITLE_CHARACTERS),
        ("instructions", order.instructions, MOST_INSTRUCTION_CHARACTERS),
    ):
        if not text.strip():
            yield field, f"it has no {field}"
        elif len(text) > most:
            yield field, f"there are {len(text)} characters in its {field}, and the most is {most}"
    for field, items in (("validation", order.criteria), ("writes", order.writes), ("commands", order.commands)):
        if len(items) > MOST_ITEMS:
            yield field, f"there are {len(items)} entries in its {field}, and the most is {MOST_ITEMS}"
    if len({each.id for each in order.criteria}) < len(order.criteria):
        yield "validation", "two of its criteria have the same id"
    if POLICIES[kind].guards_workspace:
        yield from (("writes", problem) for scope in order.writes if (problem := scopes.problem_of(scope)))
    if order.route and POLICIES[kind].dispatch == "to one seat":
        yield "model", "a pair keeps one model for the whole plan, so name it there"
    if order.output_schema is not None:
        flaw = schemas.problem_of(order.output_schema) if kind == "dag" else "only a task of a graph can have one"
        yield from [("output_schema", f"its output schema: {flaw}")] if flaw else []


def _of_links(kind: Kind, order: Order, place: int, places: dict[str, int]) -> Iterator[tuple[str, str]]:
    if places[order.id] != place:
        yield "id", "an earlier task has the same id"
    if len(order.needs) > MOST_NEEDS:
        yield "needs", f"it needs {len(order.needs)} tasks, and the most is {MOST_NEEDS}"
    for need, count in Counter(order.needs[:MOST_TASKS]).items():
        if count > 1:
            yield "needs", f"it needs {need} more than once"
        if need == order.id:
            yield "needs", "it needs itself"
        elif need not in places:
            yield "needs", f"it needs {need}, and there is no such task"
        elif POLICIES[kind].dispatch == "to one seat" and places[need] > place:
            yield "needs", f"it needs {need}, which comes later, and a pair works in order"


def _cycles(needs: dict[str, list[str]]) -> Iterator[list[str]]:
    """Each one that is found is broken, so that the next shows."""
    needs = {name: list(dict.fromkeys(each)) for name, each in needs.items()}
    while True:
        try:
            return TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle: list[str] = error.args[1][::-1]
            yield cycle
            needs[cycle[0]].remove(cycle[1])


def _clashes(orders: Sequence[Order], needs: dict[str, list[str]]) -> Iterator[Problem]:
    before: dict[str, set[str]] = {}
    for name in TopologicalSorter(needs).static_order():
        before[name] = set(needs[name]).union(*(before[need] for need in needs[name]))
    for (_, first), (place, second) in combinations(enumerate(orders), 2):
        both = f"tasks {first.id} and {second.id}"
        for command in sorted(set(first.commands) & set(second.commands)):
            yield Problem(place, "commands", f"{both} both own the command {command}")
        are_in_order = first.id in before[second.id] or second.id in before[first.id]
        if not are_in_order and (shared := scopes.overlap(first.writes[:MOST_ITEMS], second.writes[:MOST_ITEMS])):
            yield Problem(
                place, "writes", f"{both} could write the same files at once ({shared}): let one need the other"
            )
