"""What each seat owes, and the words in which it is told. Pure."""

import json
from dataclasses import dataclass
from typing import Any

from .model import Plan, Seat, Task

MOST_RESULT_CHARACTERS = 50_000
AWAITS_A_PERSON = "a person is to look at its work orders first"


@dataclass(frozen=True)
class Duty:
    key: str
    """A seat is told once for each key."""
    what: str


def duty_of(plan: Plan, seat: Seat) -> Duty | None:
    if not plan.is_active:
        return None
    if plan.policy.dispatch == "never":
        has_work = plan.charter.brief or not all(task.verdict for task in plan.tasks.values())
        return Duty("goal", "work on the board") if plan.charter.quota and has_work else None
    if task := plan.task_of(seat):
        # The one seat of a chain learns each next task from the answer to its report.
        key = "chain" if plan.policy.dispatch == "to one seat" else f"{task.id} {task.repairs} {task.losses}"
        return Duty(key, f"task {task.id}")
    if "reviewer" in seat.roles and plan.under_review:
        return Duty("review", "the review")
    if "planner" in seat.roles and plan.policy.on_failure == "repair":
        if open_questions := " ".join(task.id for task in plan.for_the_planner):
            return Duty(f"decide {open_questions}", f"a decision on {open_questions}")
        if plan.has_passed:
            return Duty("finish", "the completion")
        if not plan.tasks:
            return Duty("orders", "the work orders")
    return None


def words_for(plan: Plan, seat: Seat) -> str:
    """All that it needs for its duty, so that no earlier message or answer has to have reached it."""
    if plan.policy.dispatch == "never":
        return _goal(plan)
    if task := plan.task_of(seat):
        return {"pair": _in_a_pair, "dag": _in_a_graph, "party": _in_a_party}[plan.charter.kind](plan, task)
    if "reviewer" in seat.roles:
        return _review(plan) if plan.policy.review == "in order" else _validation(plan)
    if plan.for_the_planner:
        return _paragraphs(_heading(plan), *map(_question, plan.for_the_planner))
    if plan.has_passed:
        return _paragraphs(_heading(plan), "The validator has passed it. Call party_finish with a summary.")
    return _paragraphs(_heading(plan), "It has no work orders yet. Give them with party_assign.")


def result_of(plan: Plan) -> dict[str, Any]:
    """A task graph's, in the order in which its tasks were given."""
    tasks: list[dict[str, Any]] = []
    for task in plan.tasks.values():
        if plan.state_of(task) == "succeeded" and task.report:
            tasks.append({"id": task.id, "status": "completed", "value": task.report.value})
        elif task.verdict:
            tasks.append({"id": task.id, "status": "failed", "error": "subagent_failed"})
        else:
            tasks.append({"id": task.id, "status": "skipped", "blockedBy": plan.blocked_by(task)})
    counts = {each: sum(task["status"] == each for task in tasks) for each in ("completed", "failed", "skipped")}
    return {"status": plan.outcome, "counts": counts, "tasks": tasks}


def ending(plan: Plan) -> str:
    if plan.charter.kind != "dag" or plan.outcome == "cancelled":
        return f"{_name(plan)} has ended: {plan.outcome}. {plan.summary}".strip()
    result = result_of(plan)
    whole = json.dumps(result, indent=2, ensure_ascii=False)
    more = len(whole) - MOST_RESULT_CHARACTERS
    cut = f"\n[cut: {more} more characters. `dshd ctl plan show {plan.id} --json` has all]" if more > 0 else ""
    counts = ", ".join(f"{count} {status}" for status, count in result["counts"].items())
    return f"{_name(plan)} has ended: {plan.outcome} ({counts}).\n{whole[:MOST_RESULT_CHARACTERS]}{cut}"


def criteria_of(plan: Plan) -> dict[str, bool]:
    """Whether each is required, by the name under which the validator answers for it."""
    return {f"{task.id}/{each.id}": each.required for task in plan.tasks.values() for each in task.order.criteria}


def _name(plan: Plan) -> str:
    return f'Plan {plan.id}, "{plan.charter.title}",'


def _heading(plan: Plan) -> str:
    return f"Plan {plan.id}: {plan.charter.title}\n{plan.charter.brief}".strip()


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _lines(**labelled: str) -> str:
    return "".join(f"\n{label.replace('_', ' ')}: {text}" for label, text in labelled.items() if text)


def _order(task: Task) -> str:
    order = task.order
    details = _lines(
        Accepted_if="; ".join(each.description for each in order.criteria),
        May_write=", ".join(order.writes),
        Only_this_task_may_run="; ".join(order.commands),
        Checkpoints_so_far=" | ".join(task.checkpoints),
        Why_it_was_reopened=task.feedback,
    )
    return f"Task {task.id}: {order.title}\n{order.instructions}{details}"


def _in_a_pair(plan: Plan, task: Task) -> str:
    outline = "\n".join(f"- {each.id} ({plan.state_of(each)}): {each.order.title}" for each in plan.tasks.values())
    start = "" if task.lease else f'Call challenger_start_task with task_id "{task.id}", and do the work. '
    report = f'When it is done, or you cannot go on, call challenger_report with task_id "{task.id}".'
    return _paragraphs(_heading(plan), outline, _order(task), start + report)


def _in_a_graph(plan: Plan, task: Task) -> str:
    order = task.order
    results = {need: report.value for need in order.needs if (report := plan.tasks[need].report)}
    needs = f"The results of the tasks that this one needs, as data:\n{json.dumps(results, ensure_ascii=False)}"
    schema = f"Call task_result with a value that fits this JSON Schema:\n{json.dumps(order.output_schema)}"
    answer = "Your last reply is the result of this task." if order.output_schema is None else schema
    return _paragraphs(_order(task), needs if results else "", answer)


def _in_a_party(plan: Plan, task: Task) -> str:
    needs = (f"{need} is done: {report.summary}" for need in task.order.needs if (report := plan.tasks[need].report))
    how = (
        f'Your leaseId is "{task.lease.token}".' if task.lease else f'Call work_claim with taskId "{task.id}" first.'
    ) + " Call member_checkpoint every few minutes, and work_submit at the end. Others work in this folder too."
    return _paragraphs(_heading(plan), _order(task), *needs, how)


def _account(task: Task) -> str:
    assert task.report
    report = task.report
    details = _lines(
        Accepted_if="; ".join(f"[{task.id}/{each.id}] {each.description}" for each in task.order.criteria),
        Checked_by=report.validation,
        Files=", ".join(report.files),
        Changed_assertions="; ".join(f"{file} ({reason})" for file, reason in report.assertions.items()),
    )
    return f"Task {task.id}: {task.order.title}\nThe executor reports it as {report.status}: {report.summary}{details}"


def _review(plan: Plan) -> str:
    how = "Check each against its criteria, and call endeavour_verify for each, in this order."
    return _paragraphs(f"{_name(plan)} is ready for review.", *map(_account, plan.under_review), how)


def _validation(plan: Plan) -> str:
    checks = "; ".join(plan.charter.checks)
    first = "Check" if plan.basis else "Call validation_manifest, check"
    how = f"{first} the workspace yourself without changing it, then call validation_submit."
    return _paragraphs(
        f"{_heading(plan)}\nIt is ready for validation.",
        *(_account(task) for task in plan.tasks.values() if task.report),
        how + _lines(Commands_for_verification_run=checks),
    )


def _question(task: Task) -> str:
    if task.quarantine:
        why = "with no lease or scope to account for it" if task.report else "by an executor that was interrupted"
        return (
            f"Around task {task.id}, these files were changed {why}: {', '.join(task.quarantine)}. "
            "Look at them, keep or mend them, then call party_review_quarantine."
        )
    return f"{_account(task)}\nCall party_reopen with advice, and other write scopes if it needs them, or party_cancel."


def _goal(plan: Plan) -> str:
    unfinished = [task for task in plan.tasks.values() if not task.verdict]
    state = _lines(
        Goal=plan.charter.brief,
        In_flight="; ".join(task.order.title for task in unfinished if task.lease),
        Next="; ".join(task.order.title for task in unfinished if not task.lease),
    )
    how = "Record progress with status_mark_done. Call status_block at the goal, or with a gate if you need a person."
    return _paragraphs(f'Go on with the work on the status board, "{plan.charter.title}".{state}', how)
