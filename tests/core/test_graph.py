import pytest
from dshd.base.errors import Refused
from dshd.plans import duties, graph
from dshd.plans.commands import Observe, Retry, Submit
from dshd.plans.decide import DSHD, OPERATOR
from dshd.plans.model import Report

from .planning import Desk, order

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def finish(desk, task, status="done"):
    desk.do(DSHD, Observe(f"worker {task}", Report(status=status, value=task.upper())))


def test_a_task_starts_as_soon_as_its_own_needs_are_met_within_the_limit():
    desk = Desk(
        "dag",
        order("slow"),
        order("spare"),
        order("quick"),
        order("next", "quick"),
        order("last", "next"),
        concurrency=2,
    )
    assert desk.states == ["running", "waiting", "running", "waiting", "waiting"]
    finish(desk, "quick")
    assert desk.states == ["running", "waiting", "succeeded", "running", "waiting"]
    assert '{"quick": "QUICK"}' in desk.deliver()["worker next"]


def test_a_failure_skips_at_any_remove_and_a_retry_reruns_only_that():
    desk = Desk("dag", order("a"), order("b"), order("c", "b"), order("d", "c", "a", "b"))
    finish(desk, "b", "failed")
    finish(desk, "a")
    assert [task.get("blockedBy") for task in duties.result_of(desk.plan)["tasks"]] == [None, None, ["b"], ["c", "b"]]
    assert desk.plan.outcome == "partial" and list(desk.deliver()) == ["caller"]
    desk.do(OPERATOR, Retry())
    for task in "bcd":
        finish(desk, task)
    assert desk.plan.outcome == "completed" and [task.attempts for task in desk.plan.tasks.values()] == [1, 2, 1, 1]


def test_nothing_completed_is_failed_and_a_long_result_is_cut():
    desk = Desk("dag", order("a"), order("b", "a"))
    finish(desk, "a", "failed")
    assert desk.plan.outcome == "failed"
    desk = Desk("dag", order("a"))
    desk.do(DSHD, Observe("worker a", Report(value="x" * 60_000)))
    assert 50_000 < len(duties.ending(desk.plan)) < 50_300


def test_a_result_must_fit_its_schema():
    desk = Desk("dag", order("a", output_schema=COUNT))
    with pytest.raises(Refused, match=r"\$.n: 'two' is not of type"):
        desk.do("worker a", Submit("a", Report(value={"n": "two"})))
    desk.do("worker a", Submit("a", Report(value={"n": 2})))
    assert duties.result_of(desk.plan)["tasks"][0]["value"] == {"n": 2}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "string"}, 'must be "object"'),
        ({"type": "object", "properties": {"a": {"$ref": "other.json"}}}, "$ref cannot be used"),
        ({"type": "object", "required": "a"}, "is not of type 'array'"),
    ],
)
def test_a_schema_that_cannot_be_used(schema, why):
    (problem,) = graph.problems("dag", [order("a", output_schema=schema)])
    assert why in problem.text


def test_each_cycle_is_named_once_and_what_only_follows_it_is_not():
    orders = [order("a", "b", "b"), order("b", "a"), order("c", "d"), order("d", "c"), order("after", "a")]
    assert [each.text for each in graph.problems("dag", orders)] == [
        "task a: it needs b more than once",
        "a cycle: a needs b needs a",
        "a cycle: c needs d needs c",
    ]


def test_the_limits_themselves_are_allowed():
    orders = [order(f"t{n}", *(f"t{m}" for m in range(n)[-16:]), instructions="x" * 32_768) for n in range(64)]
    assert graph.problems("dag", orders) == []
