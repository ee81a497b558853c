"""What is told, and what is not told twice, on a clock that the test moves."""

from dataclasses import replace

import pytest
from dshd.harness.findings import Finding
from dshd.harness.sight import Stop
from dshd.plans.commands import Cancel, Hold
from dshd.plans.decide import OPERATOR
from dshd.plans.liveness import Liveness
from dshd.supervisor.errands import Errand
from dshd.supervisor.incidents import Incident
from dshd.supervisor.notify import concerns
from dshd.supervisor.notify.watch import Main, Memory, Patience, Scene, Watch
from dshd.supervisor.writer import Change

from .planning import Desk, order

AFTER, QUIET, STABLE = 10, 600, 60
CHANGE = Change(what="disabled plugin x", reason="recovery", before="a", after="b")
REPAIR = concerns.of_change(CHANGE, Incident(id=1, opened=0, cause="x throws"))


class Stage:
    def __init__(self):
        self.now, self.told, self.last_crash = 1e6, [], None
        self.watch = Watch(None, Patience(AFTER, QUIET, STABLE))
        self.play(1)

    @property
    def events(self):
        return [each.event for each in self.told]

    def play(self, seconds, state="healthy", *standing, unsure=(), **facts):
        for _ in range(seconds):
            self.told += self.watch.see(Scene(Main(state, self.last_crash, **facts), standing, set(unsure)), self.now)
            self.now += 1

    def crash(self, down_for=2, state="starting", **facts):
        self.last_crash = self.now, "dsh was killed"
        self.play(down_for, state, **facts)

    def restart_dshd(self, away=5):
        memory = Memory.model_validate_json(self.watch.memory.model_dump_json())
        self.watch, self.last_crash, self.now = Watch(memory, Patience(AFTER, QUIET, STABLE)), None, self.now + away


@pytest.fixture
def stage():
    return Stage()


@pytest.fixture
def plan():
    return Desk("pair", order("a")).plan


def of_challenger(plan, state, cause=None):
    liveness = Liveness(state, "why", cause and Stop(cause, "why", 0))
    return concerns.of_seat(plan, plan.seats["challenger"], liveness, turn=1)


def test_a_crash_that_is_mended_at_once_is_told_once_and_so_is_one_much_later(stage):
    for _ in range(2):
        stage.crash()
        stage.play(QUIET + 5)
    assert [(each.title, each.cause) for each in stage.told] == [("dsh went down, and is back", "dsh was killed")] * 2
    assert stage.watch.memory == Memory()


def test_planned_restarts_a_stop_and_a_short_silence_are_not_told(stage):
    for seconds, state in ((100, "starting"), (5, "healthy"), (1000, "stopped"), (30, "starting"), (9, "down")):
        stage.play(seconds, state)
    stage.play(1000)
    assert stage.told == []


def test_a_long_silence_is_down_and_its_end_is_told(stage):
    stage.play(AFTER + 1, "down")
    assert [each.cause for each in stage.told] == ["it does not answer"]
    stage.play(1)
    assert stage.events == ["down", "recovered"]


@pytest.mark.parametrize("down_for", [2, 30])
@pytest.mark.parametrize("up_for", [1, 20, 90, QUIET - 1])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_crash_loop_of_any_rhythm_falls_silent_and_ends_with_recovered(stage, down_for, up_for, restarts):
    for turn in range(20):
        stage.crash(down_for)
        stage.play(up_for)
        if restarts:
            stage.restart_dshd(away=0)
        if turn == 2:
            early = stage.events
    assert stage.events == early and early[-1] == "down" and len(early) <= 5
    stage.play(QUIET + 1)
    assert stage.events == [*early, "recovered"]


def test_boots_that_keep_failing_are_one_outage_and_giving_up_is_told_once(stage):
    for _ in range(20):
        stage.crash(3, "recovering", fault="x throws")
    for why in ("no remedy worked", "no remedy worked. The standby is awake"):
        stage.crash(100, "down", fault="x throws", resting=why)
        stage.restart_dshd()
    stage.play(1)
    assert [each.title for each in stage.told] == ["dsh is down", "dsh is still down", "dsh works again"]
    assert stage.told[0].cause == "x throws" and "no remedy worked" in stage.told[1].action


def test_a_repair_is_told_with_its_undo_and_ends_a_crash_loop_at_once(stage):
    for _ in range(3):
        stage.play(5)
        stage.crash()
    stage.play(2, "starting", REPAIR, repair=REPAIR.notice)
    stage.play(1, "healthy", REPAIR, repair=REPAIR.notice)
    assert stage.events == ["recovered", "down", "rolled_back", "recovered"]
    assert all("disabled plugin x" in each.action and each.undo == "dshd ctl undo" for each in stage.told[2:])

    stage.play(QUIET + 1, "healthy", REPAIR, repair=REPAIR.notice)
    stage.crash(repair=REPAIR.notice)
    stage.play(1, repair=REPAIR.notice)
    assert len(stage.told) == 5 and stage.told[-1].undo is None


def test_a_repair_whose_boot_outlasts_the_patience_keeps_its_undo(stage):
    stage.crash(8, "recovering")
    stage.play(4, "starting", REPAIR, repair=REPAIR.notice)
    stage.play(1, "healthy", REPAIR, repair=REPAIR.notice)
    assert stage.events[-2:] == ["down", "recovered"] and stage.told[-1].undo == "dshd ctl undo"


def test_the_crash_for_which_an_evolve_is_rolled_back_is_not_told_besides(stage):
    stage.crash(1, "recovering")
    stage.play(3, "starting", is_rolling_back=True)
    stage.play(QUIET + 1)
    assert stage.told == []


def test_a_stop_during_an_outage_only_keeps_the_end_of_a_down_owed(stage):
    stage.crash()
    stage.play(100, "stopped")
    stage.play(100)
    assert stage.told == []
    stage.crash(AFTER + 1)
    stage.play(1000, "stopped")
    stage.play(30, "starting")
    stage.play(1)
    assert stage.events == ["down", "recovered"]


def test_a_clock_that_is_set_back_does_not_put_off_a_notice(stage, plan):
    stage.crash(1)
    stage.play(1, "starting", waiting := of_challenger(plan, "waiting"))
    stage.now -= 86400
    stage.play(AFTER + 1, "starting", waiting)
    assert stage.events == ["approval_needed", "down"]


def test_what_is_past_when_notifications_are_set_up_is_no_news_but_what_stands_is(stage, plan):
    stage.watch = Watch(None, Patience(AFTER, QUIET, STABLE))
    stage.play(AFTER + 1, "healthy", REPAIR, of_challenger(plan, "waiting"))
    assert stage.events == ["approval_needed"]


def test_a_seat_that_stops_again_and_again_is_told_once_until_it_stays_stopped(stage, plan):
    stopped = of_challenger(plan, "stopped", "passing error")
    stage.play(AFTER - 1, "healthy", stopped)
    stage.play(1)
    assert stage.told == []
    for _ in range(50):
        stage.play(64, "healthy", stopped)
        stage.play(5)
    assert stage.events == ["plan_stopped"]
    stage.play(5 * QUIET, "healthy", stopped)
    assert stage.events == ["plan_stopped"] * 2


def test_a_stop_that_needs_a_person_is_not_taken_for_a_repeat_of_one_that_did_not(stage, plan):
    for cause in ("passing error", "lasting error"):
        stage.play(AFTER + 1, "healthy", of_challenger(plan, "stopped", cause))
    assert [each.undo for each in stage.told] == ["dshd ctl plan resume 1"] * 2
    assert "does not resume" in stage.told[1].action


def test_neither_a_new_dshd_nor_a_long_time_of_not_knowing_repeats_anything(stage, plan):
    standing = [REPAIR, of_challenger(plan, "stalled"), concerns.of_next_boot([Finding("syntax", "f", "bad", True)])]
    stage.play(AFTER + 1, "healthy", *standing)
    stage.restart_dshd(away=86400)
    unsure = concerns.NEXT_BOOT, concerns.seat_key(plan, plan.seats["challenger"])
    stage.play(2 * QUIET, "starting", REPAIR, unsure=unsure)
    stage.play(2 * QUIET, "healthy", *standing)
    assert stage.events == ["rolled_back", "plan_stopped", "next_boot_will_fail"]


def test_of_requests_that_are_alike_only_the_first_is_told():
    common = {"state": "waiting", "who": "an agent", "side": "main", "caller": "agent", "chat": None, "folder": "/"}
    waiting = [
        Errand(id=number, what=what, operation=what, arguments={}, **common)
        for number, what in enumerate(["restart", "restart", "stop"], 1)
    ]
    assert [each.notice.undo for each in concerns.of_requests(waiting)] == ["dshd ctl reject 1", "dshd ctl reject 3"]


def test_holds_and_endings_name_the_command_that_takes_them_back():
    desk = Desk("pair", order("a"))
    desk.do(OPERATOR, Hold("lunch"))
    assert concerns.of_hold(desk.plan).notice.undo == "dshd ctl plan resume 1"
    board = replace(desk.plan, charter=desk.plan.charter.model_copy(update={"kind": "board", "workspace": "/a $(b)"}))
    assert concerns.of_hold(board).notice.undo == "dshd ctl board resume '/a $(b)'"
    assert concerns.of_hold(Desk("party", order("a"), wants_review=True).plan).notice.event == "approval_needed"
    desk.do(OPERATOR, Cancel("enough"))
    ending = concerns.of_ending(desk.plan).notice
    assert (ending.title, ending.undo) == ('Plan 1 "Demo" has ended: cancelled', "dshd ctl plan retry 1")
