import pytest
from dshd.base.errors import Refused
from dshd.harness.api.catalog import ModelCatalog
from dshd.harness.sight import Sight
from dshd.plans.commands import Nudge, Observe, Remind, Resume, Start
from dshd.plans.decide import DSHD, OPERATOR
from dshd.plans.liveness import Patience, Watch, judge, remedy, to_send

from .planning import Desk, order

PATIENCE, ENDED = Patience(resume_after=1, stalled_after=480, turns=20, lease=600), 2000
STOP, DONE, CRASH = {"kind": "aborted", "reason": {"kind": "user"}}, {"kind": "completed"}, {"kind": "interrupted"}


def error(code):
    return {"kind": "error", "error": {"message": "No", "code": code}}


def seen(*events, running=False, helpers=(), at=ENDED):
    events = [{"type": kind, "time": at * 1000, "data": data} for kind, data in events]
    return Sight().after(
        {"events": events, "next": 9, "running": running, "helpers": helpers, "queued": [], "stirrings": 0}
    )


def ended(reason, **more):
    return seen(("turn/start", {"turn": 1}), ("turn/end", {"reason": reason}), **more)


class Seated(Desk):
    def ask(self, question, sight, now=ENDED + 1, **watch):
        patience = () if question is to_send else (PATIENCE,)
        return question(self.plan, self.plan.seats["challenger"], sight and Watch(sight, **watch), *patience, now)


@pytest.fixture
def untold():
    return Seated("pair", order("a"))


@pytest.fixture
def told(untold):
    untold.deliver()
    return untold


@pytest.mark.parametrize(
    ("reason", "cause", "resumed_after"),
    [
        (DONE, "early end", 1),
        ({"kind": "max-tokens"}, "early end", 1),
        (CRASH, "crash", 1),
        (error("RATE_LIMIT"), "passing error", 8),
        (error("AUTH"), "lasting error", None),
        (error("QUOTA"), "lasting error", None),
        (STOP, "person", None),
    ],
)
def test_each_ending_is_a_stop_and_only_some_are_resumed(told, reason, cause, resumed_after):
    assert told.ask(judge, ended(reason), ENDED).stop.cause == cause
    waits = [
        seconds
        for seconds in (0.9, 1, 7.9, 8, 10**6)
        if isinstance(told.ask(remedy, ended(reason), ENDED + seconds), Nudge)
    ]
    assert min(waits, default=None) == resumed_after


@pytest.mark.parametrize(
    ("sight", "state"),
    [
        (None, "unknown"),
        (seen(running=True), "working"),
        (ended(DONE, helpers=[ENDED * 1000]), "working"),
        (seen(("approval/asked", {}), running=True), "waiting"),
        (seen(("tool/call", {"name": "ask_user_question"}), running=True), "waiting"),
        (seen(("approval/asked", {}), ("approval/decided", {}), running=True), "working"),
    ],
)
def test_what_is_not_a_stop(told, sight, state):
    assert told.ask(judge, sight).state == state
    assert sight is None or told.ask(remedy, sight, ENDED + 10**6) is None


def test_a_job_that_died_with_dsh_is_a_crash():
    sight = seen(("job/registered", {"jobId": "1"}), ("turn/end", {"reason": DONE}), ("session/end-seed", {}))
    assert sight.stop.cause == "crash"


def test_a_message_on_its_way_has_two_seconds_of_grace_and_is_sent_again_after_them(untold):
    timing = {"pending_since": ENDED, "sent_at": ENDED}
    for seconds, state in ((1.9, "working"), (2.1, "stopped")):
        assert untold.ask(judge, seen(), ENDED + seconds, **timing).state == state
        assert bool(untold.ask(to_send, seen(), ENDED + seconds, **timing)) == (state == "stopped")


def test_a_message_yields_to_a_turn_and_to_a_stop_until_the_operator_resumes(untold):
    assert untold.ask(to_send, seen(running=True)) is None
    assert untold.ask(to_send, ended(STOP)) is None
    assert untold.ask(to_send, ended(STOP, at=900))  # before this plan
    untold.now = ENDED
    untold.do(OPERATOR, Resume())
    assert untold.ask(to_send, ended(STOP))


def test_a_turn_that_fails_before_its_prompt_is_logged_is_not_sent_it_for_ever(untold):
    sight = ended(error("NO_ADAPTER"))
    assert untold.ask(to_send, sight, ENDED + 60, sent_at=ENDED - 1) is None
    assert "NO_ADAPTER" in untold.ask(judge, sight, sent_at=ENDED - 1).reason


def test_a_quiet_turn_is_asked_halfway_and_its_planner_told_at_the_deadline(told):
    told.do("challenger", Start("a"))
    running = seen(running=True)
    assert told.ask(remedy, running, quiet_for=239) is None
    assert isinstance(told.ask(remedy, running, quiet_for=240), Remind)
    assert told.ask(remedy, running, quiet_for=479, warnings=1) is None
    assert told.ask(judge, running, quiet_for=480).state == "stalled"
    told.do(DSHD, told.ask(remedy, running, quiet_for=480, warnings=1))
    assert "has stalled on task a" in told.deliver()["endeavour"]
    assert told.ask(remedy, running, quiet_for=9999, warnings=2) is None


def test_a_choice_of_model_is_completed_from_the_usual_one():
    known = ModelCatalog(
        {("x", "fast"): ["low", "high"], ("y", "fast"): [], ("y", "Pro"): ["max"]}, ("x", "fast", "high")
    )
    assert known.resolve_selection((None, None, "LOW")) == ("x", "fast", "low")
    assert known.resolve_selection((None, "pro", None)) == ("y", "Pro", None)
    assert known.resolve_selection((None, "fast", None)) == ("x", "fast", "high")
    assert (
        known.resolve_selection((None, "y/fast", None))
        == known.resolve_selection(("y", None, None))
        == ("y", "fast", None)
    )
    with pytest.raises(Refused, match="Pro has max"):
        known.resolve_selection((None, "pro", "low"))


def test_a_job_excuses_only_an_early_end_of_this_plan_and_not_for_ever(told):
    new, old = [ENDED * 1000], [1]
    assert [told.ask(judge, ended(each, helpers=new)).stop.cause for each in (STOP, error("QUOTA"))] == [
        "person",
        "lasting error",
    ]
    assert told.ask(judge, ended(DONE, helpers=old)).state == "stopped"
    assert told.ask(judge, ended(DONE, helpers=new), quiet_for=480).state == "stalled"
    assert "end the job" in told.ask(remedy, ended(DONE, helpers=new), quiet_for=480).why


def test_a_stop_outlasts_the_turn_that_dsh_starts_for_a_job_but_not_a_persons_message():
    stopped, turn = [("turn/end", {"reason": STOP}), ("turn/start", {"turn": 2})], ("turn/end", {"reason": DONE})
    assert seen(*stopped, ("user/message", {"source": {"kind": "plugin"}}), turn).stop.cause == "person"
    assert seen(*stopped, ("user/message", {"source": {"kind": "user", "rpcId": "1"}}), turn).stop.cause == "early end"


def test_the_planner_hears_once_of_a_lasting_error(told):
    told.do(DSHD, told.ask(remedy, ended(error("QUOTA"))))
    assert "QUOTA" in told.deliver()["endeavour"] and told.ask(remedy, ended(error("QUOTA")), warnings=1) is None


def test_a_resume_does_not_replace_a_workers_reply_and_a_stalled_worker_fails():
    desk = Desk("dag", order("a"))
    desk.now = ENDED + 5
    desk.do(OPERATOR, Resume())
    worker = desk.plan.seats["worker a"]
    assert isinstance(remedy(desk.plan, worker, Watch(ended(DONE)), PATIENCE, ENDED + 9), Observe)
    desk.do(DSHD, remedy(desk.plan, worker, Watch(seen(running=True), quiet_for=480), PATIENCE, ENDED + 9))
    assert desk.plan.outcome == "failed" and desk.plan.tasks["a"].cut
