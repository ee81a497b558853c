"""A plan on a desk: commands go in on an injected clock, and nothing else happens."""

from dshd.plans.commands import Settle, Start, Submit
from dshd.plans.decide import DSHD, Actor, decide
from dshd.plans.founding import USUAL_CONCURRENCY, Draft, found
from dshd.plans.model import Charter, Criterion, Order, Report

PLANNER = Actor("chat", "planner")


def order(name, *needs, **more):
    criteria = (Criterion(id="1", description="It works"),)
    return Order(
        **{"id": name, "title": name, "instructions": f"Do {name}", "needs": needs, "criteria": criteria} | more
    )


class Desk:
    def __init__(self, kind, *orders, planner=PLANNER, **charter):
        charter = Charter(
            **{"kind": kind, "title": "Demo", "workspace": "/w", "concurrency": USUAL_CONCURRENCY[kind]} | charter
        )
        self.now = 1000.0
        self.decisions = [found(Draft(charter, orders), 1, "0123abcd", planner, None, self.now)]

    @property
    def plan(self):
        return self.decisions[-1].plan

    @property
    def states(self):
        return [self.plan.state_of(task) for task in self.plan.tasks.values()]

    def chat(self, seat):
        return Actor("chat", self.plan.seats[seat].session)

    def do(self, actor, command):
        """`actor` may be a seat's name."""
        self.now += 1
        self.decisions.append(
            decide(self.plan, self.chat(actor) if isinstance(actor, str) else actor, command, self.now)
        )
        return self.decisions[-1].events

    def deliver(self):
        """The texts, by seat."""
        outbox = self.plan.outbox
        for message in outbox:
            self.do(DSHD, Settle(message.id))
        return {message.seat: message.text for message in outbox}

    def work(self, task, **report):
        seat = self.plan.tasks[task].assignee
        self.do(seat, Start(task))
        self.do(seat, Submit(task, Report(**{"summary": "done"} | report)))
