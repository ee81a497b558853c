"""Random commands from random callers. The seed is in each test's name."""

import random
from contextlib import suppress
from typing import get_args

import pytest
from dshd.base.errors import Refused
from dshd.harness.sight import Cause, Sight, Stop
from dshd.plans import commands, duties, party
from dshd.plans.decide import DSHD, OPERATOR, Actor
from dshd.plans.liveness import Patience, Watch, remedy
from dshd.plans.model import Changes, Report, Verdict
from dshd.plans.store import Log

from .planning import PLANNER, Desk, order


def random_desk(rng, kind):
    names = "abcdef"[: rng.randint(1, 6)]
    orders = [
        order(name, *rng.sample(names[:n], rng.randint(0, min(n, 2))), writes=(name,)) for n, name in enumerate(names)
    ]
    return Desk(
        kind, *orders, planner=rng.choice([PLANNER, OPERATOR]), concurrency=1 if kind == "pair" else rng.randint(1, 3)
    )


def as_owed(plan, seat, rng=None):
    """What a seat does about its duty: well, or with `rng` now and then badly."""
    slip = rng.random() < 0.25 if rng else False
    report = Report(status="blocked" if slip else "done")
    if task := plan.task_of(seat):
        if not task.lease:
            return commands.Start(task.id, "baseline")
        if plan.charter.kind != "party":
            return commands.Submit(task.id, report)
        return party.HandIn(
            task.id, task.lease.token, report, Changes("one", ["stray"] * bool(rng and rng.random() < 0.2))
        )
    if plan.charter.kind == "pair":
        return commands.Verify(plan.under_review[0].id, Verdict(passed=not slip))
    if "reviewer" in seat.roles:
        findings = (party.Finding(task="a", severity="major", text="Wrong"),) * slip
        checks = tuple((name, True) for name in duties.criteria_of(plan))
        return (
            party.Judge("fail" if slip else "pass", "", checks, findings, "one")
            if plan.basis
            else party.Base(Changes("one"))
        )
    for task in plan.for_the_planner:
        return party.Clear(task.id) if task.quarantine else party.Reopen(task.id, f"Try {plan.seq}")
    return party.Finish("", ("two" if slip else "one",))


def actor_of(seat):
    return Actor("chat", seat.session) if seat.session else OPERATOR


def random_move(plan, rng):
    seat, task = rng.choice(list(plan.seats.values())), rng.choice(list(plan.tasks.values()))
    owing = [each for each in plan.seats.values() if duties.duty_of(plan, each)]
    if owing and rng.random() < 0.6:
        seat = rng.choice(owing)
        return rng.choices([actor_of(seat), Actor("chat", "stranger")], [9, 1])[0], as_owed(plan, seat, rng)
    moves = [
        (OPERATOR, commands.Hold("x")),
        *[(OPERATOR, commands.Resume()), (OPERATOR, commands.Retry()), (DSHD, commands.WindUp(task.id))] * 2,
        (actor_of(seat), commands.Cancel()),
        (actor_of(seat), commands.Start(task.id)),
        (DSHD, commands.Nudge(seat.name, "x", budget=3)),
        (DSHD, commands.Remind(seat.name, "x")),
        (DSHD, commands.Warn("x")),
        (DSHD, commands.GiveUp(seat.name, "x")),
        *((DSHD, commands.Settle(each.id)) for each in plan.outbox),
    ]
    if plan.charter.kind == "party":
        moves += [
            (DSHD, party.Cut(task.id, task.token, "x")),
            (DSHD, commands.WindUp(task.id, ("half",))),
            (actor_of(seat), party.Reopen(task.id, "x")),
            (actor_of(seat), party.Add((order(f"new{plan.seq}", task.id),))),
        ]
    return rng.choice(
        moves if plan.charter.kind == "party" else [*moves, (actor_of(seat), commands.Submit(task.id, Report()))]
    )


def check(plan):
    owed = {name: duty.key for name, seat in plan.seats.items() if (duty := duties.duty_of(plan, seat))}
    assert plan.outcome or plan.hold or owed or any(task.cut for task in plan.tasks.values())
    assert owed == plan.told
    holders = [task.assignee for task in plan.tasks.values() if task.assignee]
    assert len(set(holders)) == len(holders) <= plan.charter.concurrency
    assert len({message.seat for message in plan.outbox}) == len(plan.outbox)
    assert not (plan.outcome and holders)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", ["pair", "dag", "party"])
def test_replay_gives_the_same_plan_and_none_is_left_neither_runnable_nor_finished(kind, seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(5):
        desk = random_desk(rng, kind)
        for _ in range(rng.randint(5, 80)):
            with suppress(Refused):
                desk.do(*random_move(desk.plan, rng))
            check(desk.plan)

        for _ in range(200):  # from wherever it is, seats that only do what they owe bring it to an end
            if (plan := desk.plan).outcome:
                break
            if cut := [task.id for task in plan.tasks.values() if task.cut]:
                desk.do(DSHD, commands.WindUp(cut[0]))
            elif plan.hold:
                desk.do(OPERATOR, commands.Resume())
            else:
                seat = plan.seats[next(iter(plan.told))]
                desk.do(actor_of(seat), as_owed(plan, seat))
        assert desk.plan.outcome

    log = Log(tmp_path / "log")
    for decision in desk.decisions:
        log.append(decision, is_live=True)
    assert log.load(1) == desk.plan
    log.close()


@pytest.mark.parametrize("seed", range(10))
def test_whatever_dshd_decides_to_do_about_a_seat_is_accepted(seed):
    rng, patience = random.Random(seed), Patience(0, 10, 3, 20)
    for kind in ("pair", "dag", "party") * 3:
        desk = random_desk(rng, kind)
        for _ in range(60):
            with suppress(Refused):
                desk.do(*random_move(desk.plan, rng))
            seat = rng.choice(list(desk.plan.seats.values()))
            stop = Stop(rng.choice(get_args(Cause)), "x", desk.now, is_complete=rng.random() < 0.3)
            sight = Sight(exists=rng.random() < 0.9, running=rng.random() < 0.3, stop=stop)
            watch = Watch(sight, rng.choice([0, 99]), rng.randint(0, 2), sent_at=0, lease_age=rng.choice([0, 10, 99]))
            if seat.session and (command := remedy(desk.plan, seat, watch, patience, desk.now + 1)):
                desk.do(DSHD, command)
            check(desk.plan)
