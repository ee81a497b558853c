"""The board's rules, on the plan model."""

import random
from contextlib import suppress

import pytest
from dshd.base.errors import Refused
from dshd.plans import board, duties, founding
from dshd.plans.board import (
    Author,
    Block,
    ClearInFlight,
    LetGoOn,
    MarkDone,
    Notes,
    SetInFlight,
    SetNext,
    SetPhase,
    TurnOff,
    TurnOn,
    Unblock,
    Write,
)
from dshd.plans.commands import Nudge
from dshd.plans.decide import DSHD, OPERATOR, Actor, decide
from dshd.plans.events import MessageQueued
from dshd.plans.store import Log

ANN, BOB, HELPER = Author("ann", "ann", "main"), Author("bob", "bob", "main"), Author("helper", "ann", "main")


class Board:
    def __init__(self, **beginning):
        self.decisions = [founding.found(board.draft_for("/project"), 1, "key", DSHD, None, 0)]
        self.write(TurnOn(**beginning))

    @property
    def plan(self):
        return self.decisions[-1].plan

    @property
    def is_kept_going(self):
        return bool(duties.duty_of(self.plan, self.plan.planner))

    def do(self, actor, command):
        self.decisions.append(decide(self.plan, actor, command, len(self.decisions)))
        return any(isinstance(event, MessageQueued) for event in self.decisions[-1].events)

    def write(self, *edits, by=ANN):
        for edit in edits:
            assert not self.do(DSHD, Write(by, edit)), "a write has queued a message"

    def nudge(self):
        """Whether its chat is prompted."""
        return self.plan.is_active and self.do(DSHD, Nudge("keeper", "the turn ended", 20))

    def items(self):
        parts = board.next_of, board.in_flight_of, board.done_of
        return tuple([task.order.title for task in part(self.plan)] for part in parts)


def test_an_item_moves_from_next_through_in_flight_to_done():
    it = Board()
    it.write(SetNext(("a", "b", "", "b", "c")), SetInFlight("a"))
    assert it.items() == (["b", "c"], ["a"], [])
    it.write(MarkDone("a"), MarkDone("c"), MarkDone("unplanned"), SetInFlight("x"), SetInFlight("y"))
    assert it.items() == (["b"], ["y"], ["a", "c", "unplanned"])
    it.write(ClearInFlight(), SetNext(()))
    assert it.items()[:2] == ([], []) and it.plan.has_passed and not it.plan.outcome


def test_a_retried_done_adds_no_row_and_rotates_once_but_may_bring_its_evidence():
    it = Board()
    it.write(SetNext(("a", "b", "c")), SetInFlight("a"), *[MarkDone("did a", rotate=True)] * 2)
    it.write(MarkDone("did a", "pytest", rotate=True), MarkDone("did a"))
    assert it.items() == (["b", "c"], [], ["did a"])
    assert board.done_of(it.plan)[0].report.validation == "pytest"
    it.write(MarkDone("did b", rotate=True), SetInFlight("did a"), MarkDone("did a"))
    assert it.items() == (["c"], [], ["did a", "did b", "did a"])


def test_the_newest_fifty_done_are_kept():
    it = Board()
    it.write(*(MarkDone(str(number)) for number in range(60)))
    assert it.items()[2] == [str(number) for number in range(10, 60)]


@pytest.mark.parametrize("edit", [SetNext(tuple("abcd")), SetInFlight(""), MarkDone(""), Block(""), TurnOn(quota=101)])
def test_what_is_over_a_limit_or_empty_is_refused(edit):
    with pytest.raises(Refused):
        Board().write(edit)


def test_text_becomes_one_line_of_500_characters():
    assert board.tidy(" a\r\n# b\u2028c\x85d\x1b\ud800\u202e完成 ") == "a # b c d 完成"
    assert len(board.tidy("x" * 9000)) == 500


def test_a_board_that_is_off_takes_no_change_and_prompts_nobody():
    it = Board(goal="ship", quota=5)
    assert it.nudge()
    it.write(TurnOff(), TurnOff(), by=BOB)
    assert not (it.plan.outbox or it.is_kept_going)
    with pytest.raises(Refused, match="turned off"):
        it.write(SetPhase("late"))
    it.write(TurnOn(), by=BOB)
    assert it.is_kept_going and (it.plan.planner.session, it.plan.planner.turns) == ("ann", 1)


def test_only_the_chat_that_set_a_quota_is_kept_going():
    it = Board(goal="ship")
    assert not it.is_kept_going
    with pytest.raises(Refused, match="subagent"):
        it.write(TurnOn(quota=3), by=HELPER)
    it.write(TurnOn(quota=3), by=BOB)
    assert it.nudge()
    it.write(SetPhase("two"))
    assert it.plan.planner.session == "bob" and it.plan.outbox
    it.write(TurnOn(quota=3))
    assert it.plan.planner.session == "ann" and not it.plan.outbox


def test_progress_spends_the_quota_and_idling_ends_it_sooner():
    busy, idle = Board(goal="ship", quota=5), Board(goal="ship", quota=5)
    while busy.nudge():
        busy.write(MarkDone(f"step {busy.plan.seq}"))
    while idle.nudge():
        idle.write(MarkDone("the same"))
    assert (busy.plan.planner.turns, idle.plan.planner.turns) == (5, 3)
    assert "used up" in busy.plan.hold and "no progress" in idle.plan.hold


def test_only_a_person_opens_a_gate():
    it = Board(goal="ship", quota=5)
    it.write(*[Block("may I deploy?", gate=True)] * 2, Block("other"), Unblock(), TurnOff(), TurnOn(quota=9))
    for edit in (Unblock(), Block("may I look?", gate=True)):
        with pytest.raises(Refused):
            it.write(edit)
    with pytest.raises(Refused):
        it.do(Actor("chat", "ann"), LetGoOn())
    assert Notes.of(it.plan).gate.reason == "may I deploy?" and not it.is_kept_going

    assert it.do(OPERATOR, LetGoOn(quota=2))
    assert (Notes.of(it.plan).gate, it.plan.hold, it.plan.planner.turns) == (None, None, 1)
    with pytest.raises(Refused, match="allows 2"):
        it.write(TurnOn(quota=3))


def test_a_reader_is_told_why_the_board_may_be_stale():
    plan = Board().plan
    assert board.doubts(plan, HELPER, 60) == []
    assert len(board.doubts(plan, Author("bob", "bob", "fix"), 7 * 3600)) == 3


@pytest.mark.parametrize("seed", range(5))
def test_no_run_of_edits_refills_the_quota_or_outweighs_a_stop_and_it_replays(seed, tmp_path):
    chance, it, prompts = random.Random(seed), Board(goal="ship", quota=8), 0
    for step in range(150):
        word = chance.choice("abcde")
        edits = [TurnOn(quota=chance.randint(0, 8)), TurnOn(), TurnOff(), Block(word), Unblock(), ClearInFlight()]
        edits += [SetNext((word, "z")), SetInFlight(word), MarkDone(word, rotate=True)]
        with suppress(Refused):
            it.write(chance.choice(edits), MarkDone(str(step)), by=chance.choice([ANN, BOB, HELPER]))
        prompts += it.nudge()
        assert len(it.items()[0]) <= 3 and len(it.items()[1]) <= 1
    assert prompts <= 8 and it.plan.since == 0

    log = Log(tmp_path / "plans.db")
    for decision in filter(lambda each: each.events, it.decisions):
        log.append(decision, is_live=False)
    assert log.load(1) == it.plan
    log.close()
