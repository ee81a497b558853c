"""All that is worth telling besides main's outages, each with its key and its words. Pure."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...harness.findings import Finding, summarise
from ...plans.duties import AWAITS_A_PERSON
from ...plans.liveness import Liveness
from ...plans.model import Plan, Seat
from ..errands import Errand
from ..evolutions import Evolution
from ..incidents import Incident
from ..writer import Change
from .notice import Notice
from .watch import Concern

NEXT_BOOT = "next boot/"


def of_next_boot(faults: Sequence[Finding]) -> Concern:
    action = "dshd has changed nothing. Mend it before dsh restarts, or go back to last known good."
    notice = Notice("next_boot_will_fail", "dsh's next boot will fail", summarise(faults), action, "dshd ctl rollback")
    return Concern(NEXT_BOOT + _digest(*sorted({each.key for each in faults})), notice)


def of_change(change: Change, incident: Incident | None) -> Concern | None:
    """An evolve's rollback is left to `of_evolution`, which knows the cause."""
    if change.reason == "recovery":
        title, cause = "dshd has repaired the home", incident.cause if incident else "dsh could not run"
    elif change.reason in ("rollback", "undo") and not change.what.startswith("rolled back evolve "):
        title, cause = "The home was rolled back", f"`dshd ctl {change.reason}` was asked for"
    else:
        return None
    action = f"dshd {change.what}. The state before is snapshot {change.before}."
    key = f"change/{_digest(change.what, change.before, change.after)}"
    return Concern(key, Notice("rolled_back", title, cause, action, "dshd ctl undo"), is_past=True)


def of_evolution(evolution: Evolution) -> Concern:
    title = f"Evolve {evolution.id} ({evolution.source}) was rolled back"
    # Not `undo`: if the rollback itself failed, that would take back something else.
    undo = f"dshd ctl rollback {evolution.change.after}" if evolution.change else None
    notice = Notice("rolled_back", title, "; ".join(evolution.problems), evolution.detail, undo)
    return Concern(f"evolve/{evolution.id}", notice, is_past=True)


def of_requests(waiting: Iterable[Errand]) -> Iterator[Concern]:
    """Only the first of those that are alike: a hook's own `dshd ctl restart` waits here, and must not feed it."""
    seen: set[tuple[str, str]] = set()
    for each in waiting:
        if (each.what, each.details) not in seen:
            seen.add((each.what, each.details))
            title, cause = f"Request {each.id} needs your approval", f"{each.who} asks, {each.what}"
            action = f"See it with `dshd ctl approvals {each.id}`. `dshd ctl approve {each.id}` carries it out."
            notice = Notice("approval_needed", title, cause, action, f"dshd ctl reject {each.id}")
            yield Concern(f"request/{each.id}", notice)


def of_hold(plan: Plan) -> Concern:
    reason, look, resume = plan.hold or "", _command(plan), _command(plan, "resume")
    action = f"Nothing goes on until you resume it. See `{look}`."
    if reason == AWAITS_A_PERSON:
        action = f"See them with `{look}`. `{resume}` starts the work."
        notice = Notice("approval_needed", f"{_name(plan)} waits for you", reason, action, _command(plan, "cancel"))
    else:
        notice = Notice("plan_stopped", f"{_name(plan)} is on hold", reason, action, resume)
    return Concern(f"plan/{plan.key}/hold/{_digest(reason)}", notice)


def seat_key(plan: Plan, seat: Seat) -> str:
    return f"plan/{plan.key}/seat/{seat.name}/"


def stall_key(plan: Plan, seat: Seat, turn: int) -> str:
    return f"{seat_key(plan, seat)}stalled/{turn}/"


def of_seat(plan: Plan, seat: Seat, liveness: Liveness, turn: int) -> Concern | None:
    key, look, task = seat_key(plan, seat), _command(plan), plan.task_of(seat)
    who = f"{_name(plan)}: {seat.name}"
    cause = liveness.reason + (f' (task {task.id}, "{task.order.title}")' if task else "")
    match liveness.state:
        case "waiting":
            title = f"{who} waits for you" if seat.session else f"{_name(plan)} waits for you"
            action = f"Answer it in dsh, in chat {seat.session}." if seat.session else f"`{look}` tells what to do."
            return Concern(f"{key}waiting", Notice("approval_needed", title, cause, action))
        case "stalled":
            action = f"dshd has reminded it, and leaves its turn running. Look at chat {seat.session}, or `{look}`."
            return Concern(stall_key(plan, seat, turn), Notice("plan_stopped", f"{who} has stalled", cause, action))
        case "stopped":
            is_for_good = bool(liveness.stop and liveness.stop.needs_a_person)
            action = "dshd does not resume it after that." if is_for_good else "dshd will ask it to go on."
            undo = _command(plan, "resume")
            notice = Notice("plan_stopped", f"{who} has stopped", cause, f"{action} See `{look}`.", undo)
            return Concern(f"{key}{'stopped' if is_for_good else 'paused'}", notice)
        case _:
            return None


def of_ending(plan: Plan) -> Concern:
    states = Counter(map(plan.state_of, plan.tasks.values()))
    tally = ", ".join(f"{count} {state}" for state, count in states.items()) or "none"
    title, cause = f"{_name(plan)} has ended: {plan.outcome}", f"Tasks: {tally}. {plan.summary}"
    undo = None if plan.outcome == "completed" else _command(plan, "retry")
    notice = Notice("plan_finished", title, cause, f"`{_command(plan)}` has the results.", undo)
    return Concern(f"plan/{plan.key}/end/{plan.seq}", notice, is_past=True)


def _name(plan: Plan) -> str:
    return f'{"Board" if plan.charter.kind == "board" else f"Plan {plan.id}"} "{plan.charter.title}"'


def _command(plan: Plan, verb: str = "") -> str:
    if plan.charter.kind == "board":
        return shlex.join(filter(None, ("dshd", "ctl", "board", verb, plan.charter.workspace)))
    return f"dshd ctl plan {verb or 'show'} {plan.id}"


def _digest(*parts: str) -> str:
    """Keys are stored, and what they are made of may hold a secret."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
