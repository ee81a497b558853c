import sqlite3

import pytest
from dshd.base.errors import Conflict, Damaged, NewerFormat, Refused
from dshd.plans.commands import Cancel, Hold, Nudge, Resume, Retry, Start, Submit, Verify, WindUp
from dshd.plans.decide import DSHD, OPERATOR, Actor
from dshd.plans.model import Report, Verdict
from dshd.plans.store import Log

from .planning import PLANNER, Desk, order

PASS, FAIL = Verdict(passed=True), Verdict(passed=False, note="Wrong")


@pytest.fixture
def pair():
    return Desk("pair", *map(order, "abc"))


def test_a_plan_takes_one_message_to_each_seat(pair):
    assert "Task a" in pair.deliver()["challenger"]
    for task in "abc":
        assert not pair.plan.outbox
        pair.work(task)
    assert list(pair.deliver()) == ["endeavour"]
    for task in "abc":
        pair.do(PLANNER, Verify(task, PASS))
    assert (pair.plan.outcome, pair.plan.outbox) == ("completed", ())


def test_the_duration_stops_at_the_report(pair):
    pair.work("a", status="blocked")
    pair.do(PLANNER, Verify("a", PASS))
    assert pair.plan.tasks["a"].finished - pair.plan.tasks["a"].started == 1


@pytest.mark.parametrize(
    ("actor", "command", "why"),
    [
        ("challenger", Start("b"), "Yours is a"),
        ("challenger", Start("z"), "cannot find the task"),
        ("challenger", Submit("a", Report()), "has not been started"),
        ("challenger", Verify("a", PASS), "only the reviewer"),
        ("challenger", Cancel(), "only the planner or the operator"),
        (PLANNER, Start("a"), "only the executor"),
        (PLANNER, Verify("a", PASS), "no review open"),
        (PLANNER, Resume(), "only the operator"),
        (Actor("chat", "operator"), Hold("x"), "only the operator"),
        (Actor("chat", "stranger"), Start("a"), "only the executor"),
        (OPERATOR, Verify(None, PASS), "only the reviewer"),
        (OPERATOR, Retry(), "nothing in plan 1 has failed"),
    ],
)
def test_what_is_refused(pair, actor, command, why):
    with pytest.raises(Refused, match=why):
        pair.do(actor, command)


def test_a_repeat_changes_nothing_and_a_different_one_is_a_conflict(pair):
    pair.do("challenger", Start("a"))
    assert pair.do("challenger", Start("a")) == []
    pair.do("challenger", report := Submit("a", Report(status="blocked")))
    assert pair.do("challenger", report) == []
    with pytest.raises(Conflict):
        pair.do("challenger", Submit("a", Report()))
    pair.do(PLANNER, Verify("a", PASS))
    assert pair.do(PLANNER, Verify("a", PASS)) == []
    with pytest.raises(Conflict):
        pair.do(PLANNER, Verify("a", FAIL))


def test_confirming_a_blocked_task_sends_the_challenger_on(pair):
    pair.work("a")
    pair.work("b", status="blocked")
    with pytest.raises(Refused):
        pair.do("challenger", Start("c"))
    with pytest.raises(Refused, match="a is next"):
        pair.do(PLANNER, Verify("b", PASS))
    pair.do(PLANNER, Verify(None, PASS))
    assert "Task c" in pair.deliver()["challenger"]


def test_the_first_failure_ends_the_plan_and_a_retry_redoes_only_that_task(pair):
    for task in "abc":
        pair.work(task)
    pair.do(PLANNER, Verify("a", PASS))
    pair.do(PLANNER, Verify("b", FAIL))
    assert pair.plan.outcome == "failed"
    pair.do(OPERATOR, Retry())
    assert pair.states == ["succeeded", "waiting", "reported"] and "Wrong" in pair.deliver()["challenger"]


def test_a_hold_lets_a_report_in_and_no_task_start(pair):
    pair.do("challenger", Start("a"))
    pair.do(OPERATOR, Hold("lunch"))
    pair.do("challenger", Submit("a", Report()))
    with pytest.raises(Refused, match="lunch"):
        pair.do("challenger", Start("b"))
    pair.do(OPERATOR, Resume())
    assert "Task b" in pair.deliver()["challenger"]


def test_a_cancelled_task_is_not_given_out_again_before_its_turn_has_ended(pair):
    pair.do("challenger", Start("a"))
    pair.do(OPERATOR, Cancel())
    pair.do(OPERATOR, Retry())
    assert not pair.plan.outbox
    pair.do(DSHD, WindUp("a"))
    assert "Task a" in pair.deliver()["challenger"]


def test_two_fruitless_turns_end_in_a_hold_and_evidence_counts_anew(pair):
    nudge = Nudge("challenger", "it ended", budget=20)
    for _ in range(2):
        pair.do(DSHD, nudge)
    pair.do("challenger", Start("a"))
    for _ in range(2):
        pair.do(DSHD, nudge)
    assert not pair.plan.hold and len(pair.plan.outbox) == 1
    pair.do(DSHD, nudge)
    assert "no progress" in pair.plan.hold and list(pair.deliver()) == ["endeavour"]


def test_crashes_count_only_against_the_budget(pair):
    for _ in range(5):
        pair.do(DSHD, nudge := Nudge("challenger", "dsh went down", budget=5, is_its_fault=False))
    assert not pair.plan.hold
    pair.do(DSHD, nudge)
    assert "its 5 further turns" in pair.plan.hold


def test_the_log_keeps_any_text_and_finds_a_chats_plan(tmp_path):
    desk, log = Desk("pair", order("a", title="半 \ud83d"), title="\udcff", workspace="/\udcff"), Log(tmp_path / "log")
    log.append(desk.decisions[0], is_live=True)

    assert Log(tmp_path / "log").load(1) == desk.plan
    assert (log.last_with("planner", "pair", "/\udcff"), log.last_with("planner", "dag"), log.live()) == (1, None, [1])


def test_a_command_is_stored_whole_or_not_at_all(tmp_path, pair):
    log = Log(tmp_path / "log")
    log.append(pair.decisions[0], is_live=True)
    pair.do(OPERATOR, Cancel())
    with sqlite3.connect(tmp_path / "log") as other:
        other.execute("CREATE TRIGGER fails BEFORE INSERT ON plans BEGIN SELECT raise(FAIL, 'broken'); END")

    with pytest.raises(Exception, match="broken"):
        log.append(pair.decisions[1], is_live=False)

    assert log.load(1) == pair.decisions[0].plan


def test_a_newer_or_damaged_log_is_refused_and_left_as_it_is(tmp_path):
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 2")
    (tmp_path / "damaged").write_text("not a database" * 100)
    for name, error in (("newer", NewerFormat), ("damaged", Damaged)):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(error):
            Log(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
