import pytest
from dshd.base.errors import Conflict, Refused
from dshd.harness.sight import Sight, Stop
from dshd.plans import scopes
from dshd.plans.commands import GiveUp, Remind, Resume, Start, WindUp
from dshd.plans.decide import DSHD, OPERATOR
from dshd.plans.liveness import Patience, Watch, remedy
from dshd.plans.model import Changes, Check, Report
from dshd.plans.party import (
    Add,
    Base,
    Checkpoint,
    Clear,
    Cut,
    Finding,
    Finish,
    HandIn,
    Judge,
    Note,
    Reopen,
    veto_command,
    veto_write,
)

from .planning import PLANNER, Desk, order

ALL_PASS = (("a/1", True), ("b/1", True))


class Party(Desk):
    def __init__(self, *orders, **charter):
        usual = order("a", writes=("a",), commands=("npm install",)), order("b", writes=("b/**",))
        super().__init__("party", *orders or usual, **charter)

    def claim(self, task):
        self.do(self.plan.tasks[task].assignee, Start(task, "baseline"))
        return self.plan.tasks[task].lease

    def submit(self, task, changed=(), altered=(), lease=None, **report):
        lease = lease or self.plan.tasks[task].lease or self.claim(task)
        return self.do(
            lease.seat, HandIn(task, lease.token, Report(**report), Changes("one", [*changed, *altered], list(altered)))
        )

    def judge(self, verdict="pass", checks=ALL_PASS, *findings, then="one"):
        self.do("validator", Base(Changes("one")))
        self.do("validator", Judge(verdict, "Looked", checks, findings, then))


@pytest.fixture
def party():
    return Party()


@pytest.fixture
def done(party):
    party.submit("a")
    party.submit("b")
    return party


def test_priority_decides_who_starts_first():
    desk = Desk("party", order("low", priority="low"), order("urgent", priority="critical"), concurrency=1)
    assert [task.id for task in desk.plan.tasks.values() if task.assignee] == ["urgent"]


def test_with_a_plan_review_no_order_starts_before_a_person_has_seen_it():
    party = Party(wants_review=True)
    assert party.plan.hold and not party.plan.outbox
    party.do(OPERATOR, Resume())
    assert len(party.deliver()) == 2
    party.do(PLANNER, Add((order("c"),)))
    assert party.plan.hold and not party.plan.tasks["c"].assignee


def test_orders_that_could_clash_are_refused_together(party):
    with pytest.raises(Refused, match=r"(?s)both own the command npm install.*same files at once \(a and a/x/\*\)"):
        party.do(PLANNER, Add((order("c", writes=("a/x/*",), commands=("npm install",)),)))
    party.do(PLANNER, Add((order("c", "a", writes=("a/x/*",)),)))
    assert party.states == ["waiting"] * 3


@pytest.mark.parametrize(
    ("scope", "path", "holds"),
    [
        ("src", "src/a/b.py", True),
        ("./src/", "src/b.py", True),
        ("src", "lib/src/b.py", False),
        ("src", "src2/b.py", False),
        ("*.md", "docs/a.md", False),
        ("**/*.md", "docs/a.md", True),
        (".", "any/thing", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("#notes", "#notes", True),
    ],
)
def test_what_a_scope_holds(scope, path, holds):
    assert (scopes.outside([scope], [path]) == []) == holds


def test_the_veto(party):
    first, second, validator = (party.chat(each).session for each in ("executor-1", "executor-2", "validator"))
    assert "no lease" in veto_write(party.plan, first, "a/x")
    party.claim("a")
    assert veto_write(party.plan, first, "a/x") is None and "may write a" in veto_write(party.plan, first, "b/x")
    assert veto_write(party.plan, validator, "a/x") and veto_write(party.plan, validator, None) is None
    assert veto_command(party.plan, first, "npm install") is None is veto_command(party.plan, second, "npm installed")
    assert "only task a" in veto_command(party.plan, second, "cd b&&npm  install")


def test_a_stray_file_is_quarantined_once_and_keeps_the_validation_shut(party):
    party.claim("b")
    party.submit("a", changed=["a/x", "b/y", "stray"])
    party.submit("b", changed=["a/x", "b/y", "stray"])
    assert [(task.report.files, task.quarantine) for task in party.plan.tasks.values()] == [
        (("a/x",), ("stray",)),
        (("b/y",), ()),
    ]
    assert list(party.deliver()) == ["commander"]
    party.do(PLANNER, Clear("a"))
    assert list(party.deliver()) == ["validator"]


def test_the_scope_of_a_task_that_had_ended_excuses_nothing(party):
    party.submit("a")
    party.submit("b", changed=["a/x"])
    assert party.plan.tasks["b"].quarantine == ("a/x",)


def test_a_checkpoint_must_be_new_and_forgives_no_earlier_write(party):
    lease = party.claim("a")
    party.do(lease.seat, checkpoint := Checkpoint("a", lease.token, "half"))
    with pytest.raises(Refused, match="adds nothing"):
        party.do(lease.seat, checkpoint)
    assert party.plan.tasks["a"].lease == lease


def test_a_changed_test_must_be_disclosed_and_a_new_one_need_not(party):
    with pytest.raises(Refused, match=r"a/x.test.js\. Name"):
        party.submit("a", changed=["a/test_new.py"], altered=["a/x.test.js", "a/latest.py"])
    party.submit("a", altered=["a/x.test.js"], assertions={"a/x.test.js": "It was wrong"})
    party.submit("b")
    assert "It was wrong" in party.deliver()["validator"]


def test_a_cut_lease_is_fenced_and_its_task_waits_for_the_turn_and_the_quarantine(party):
    old = party.claim("a")
    party.do(DSHD, Cut("a", old.token, "it ran out"))
    party.do(DSHD, WindUp("a", ("a/half",)))
    assert not party.plan.tasks["a"].assignee
    party.do(PLANNER, Clear("a"))
    new = party.claim("a")
    assert new.seat != old.seat
    with pytest.raises(Conflict, match="has ended"):
        party.submit("a", lease=old)
    assert party.submit("a") and party.submit("a", lease=new) == []
    with pytest.raises(Conflict):
        party.submit("a", lease=old)


def test_the_lease_clock_stops_for_a_person_and_a_checkpoint_is_asked_for_in_time(party):
    party.deliver()
    seat, patience = party.plan.seats[party.claim("a").seat], Patience(1, 480, 20, 600)
    running = Sight(exists=True, running=True, helped_since=1)
    watch = Watch(running).after(running, 239, 0)
    for kept in (Sight(running=True, waits_for_person=True), Sight(stop=Stop("person", "", 0))):
        watch = watch.after(kept, 9999, 0)

    def after(seconds):
        return remedy(party.plan, seat, watch.after(running, seconds, 0), patience, 0)

    assert after(0) is None and isinstance(after(1), Remind)
    watch = watch.having_done(after(1))
    assert after(360) is None and isinstance(after(361), Cut)


def test_one_lost_executor_is_replaced_and_its_old_chat_has_no_say(party):
    old, lease = party.chat("executor-1"), party.claim("a")
    party.do(DSHD, GiveUp("executor-1", "no progress"))
    assert party.plan.seats["executor-1"].generation == 2 and not party.plan.hold
    with pytest.raises(Refused, match="only the executor"):
        party.do(old, HandIn("a", lease.token, Report(), Changes("one")))
    party.do(DSHD, GiveUp("executor-2", "no progress"))
    assert "executor-2 cannot go on" in party.plan.hold


@pytest.mark.parametrize(
    ("verdict", "checks", "findings", "why"),
    [
        ("pass", ALL_PASS[:1], (), "needs criterion b/1"),
        ("pass", (*ALL_PASS, ("a/1", False)), (), "more than once"),
        ("pass", ALL_PASS, (Finding(task="a", severity="major", text="x"),), "a major finding"),
        ("fail", (), (), "needs a finding"),
        ("fail", (("z/1", True),), (Finding(task="z", severity="minor", text="x"),), "(?s)no criterion z/1.*no task z"),
    ],
)
def test_a_verdict_must_be_borne_out(done, verdict, checks, findings, why):
    with pytest.raises(Refused, match=why):
        done.judge(verdict, checks, *findings)


def test_a_verdict_on_a_workspace_that_has_moved_is_refused(done):
    with pytest.raises(Conflict):
        done.judge(then="two")


def test_the_fourth_repair_fails_the_run(done):
    for _ in range(3):
        done.judge("fail", (), finding := Finding(task="a", severity="major", text="Off by one"))
        assert done.states == ["waiting", "reported"] and "Off by one" in done.deliver()["executor-1"]
        done.submit("a")
    done.judge("fail", (), finding)
    assert (done.plan.outcome, done.states) == ("failed", ["failed", "reported"])


def test_a_pass_is_void_once_the_workspace_or_the_tasks_move(done):
    done.judge()
    done.do(PLANNER, Finish("Done", ("one", "two")))
    assert not done.plan.outcome and list(done.deliver()) == ["validator"]
    done.judge()
    done.do(PLANNER, Add((order("c"),)))
    with pytest.raises(Refused, match="has not passed"):
        done.do(PLANNER, Finish("Done", ("one", "one")))


def test_a_repair_never_runs_beside_a_later_task_on_the_same_files():
    desk = Party(*(order(name, *needs, writes=("src",)) for name, *needs in ("a", "ba", "cb")))
    for task in "abc":
        desk.submit(task)
    desk.judge("fail", (), *(Finding(task=each, severity="major", text="x") for each in "ac"))
    assert [task.id for task in desk.plan.tasks.values() if task.assignee] == ["a"]
    desk.submit("a")
    assert desk.plan.tasks["c"].assignee


def test_a_disclosure_outlasts_a_repair_and_a_blocked_report_needs_one_too(party):
    with pytest.raises(Refused, match="these tests"):
        party.submit("a", altered=["a/test_x.py"], status="blocked")
    party.submit("a", altered=["a/test_x.py"], status="blocked", assertions={"a/test_x.py": "Why"})
    party.do(PLANNER, Reopen("a", "Use the library", writes=("a", "lib")))
    party.submit("a", changed=["lib/y"])
    task = party.plan.tasks["a"]
    assert (task.report.assertions, task.report.files, task.quarantine) == (
        {"a/test_x.py": "Why"},
        ("a/test_x.py", "lib/y"),
        (),
    )


def test_a_lifted_quarantine_excuses_no_later_write(party):
    party.submit("a", changed=["package.json"])
    party.do(PLANNER, Clear("a"))
    party.do(PLANNER, Reopen("a", "Again"))
    party.submit("a", changed=["package.json"])
    assert party.plan.tasks["a"].quarantine == ("package.json",)


def test_what_changes_between_leases_comes_into_the_next_audit(party):
    party.submit("a")
    assert party.claim("b").baseline == "one"


def test_an_edit_without_a_lease_goes_to_the_commander_before_any_verdict(done):
    done.do("validator", Base(Changes("two", ["b/x"], ["b/x"])))
    assert done.plan.tasks["b"].quarantine == ("b/x",) and list(done.deliver()) == ["commander"]


def test_a_verification_commands_own_report_voids_nothing_and_three_upsets_hold_the_plan(done):
    done.do("validator", Base(Changes("one")))
    done.do("validator", Note(Check(command="test", exit_code=0, output=""), "one", "two"))
    assert (done.plan.basis.fingerprint, len(done.plan.checks)) == ("two", 1)
    for fingerprint in "xyz":
        assert not done.plan.hold
        done.do("validator", Base(Changes(fingerprint, ["new"])))
    assert "3 times" in done.plan.hold and "is on hold" in done.deliver()["commander"]


def test_a_scope_with_braces_is_refused():
    assert "braces" in scopes.problem_of("src/*.{ts,tsx}")
