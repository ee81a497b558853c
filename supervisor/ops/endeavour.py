"""The tools of the pair: Endeavour plans and verifies, and its Challenger does the work."""

from typing import Literal

from pydantic import Field

from ...plans import commands
from ...plans.founding import Draft
from ...plans.model import Charter, Criterion, Order, Report, Route, Verdict
from .plans import Note, found
from .seats import Lenient, Lines, MaybeAsText, act, actor_of, answer, chat_of, seat_tool
from .table import Call, Done


class Step(Lenient):
    id: str | None = None
    title: str = ""
    instructions: str = ""
    validation: Lines = Field(default="", description="how you will tell that it is done")
    constraints: Lines = ""


class NewPlan(Lenient):
    title: str
    brief: str = Field(description="what the Challenger needs to know for every task; it has not seen this chat")
    tasks_json: MaybeAsText[list[Step]] = Field(description="in the order in which they are to be done")
    constraints: Lines = ""
    model: str | None = Field(default=None, description="the Challenger's from now on, if the user has named one")
    effort: str | None = Field(default=None, description="its thinking effort, likewise")


class OneTask(Lenient):
    task_id: str


class Judgement(OneTask):
    outcome: Literal["succeeded", "failed"]
    note: Note = ""


class Account(Lenient):
    summary: Note = Field(min_length=1)
    validation: Lines = Field(default="", description="the checks that you ran, and how they ended")
    files: list[str] = Field(default=[], max_length=1000)
    blocker: Note | None = Field(default=None, description="what keeps you from finishing, if anything does")
    failure: Note | None = Field(default=None, description="what went wrong, if you could not do it")


class Reporting(OneTask):
    report_json: MaybeAsText[Account]


def _with_constraints(text: str, constraints: str) -> str:
    return f"{text}\nConstraints: {constraints}" if text and constraints else text


@seat_tool("endeavour_plan", "endeavour")
async def plan(call: Call, arguments: NewPlan) -> Done:
    """Hand a plan to your Challenger, which works through its tasks in order."""
    charter = Charter(
        kind="pair",
        title=arguments.title,
        brief=_with_constraints(arguments.brief or arguments.title, arguments.constraints),
        workspace=chat_of(call).workspace,
        route=Route(model=arguments.model, effort=arguments.effort),
    )
    orders = tuple(
        Order(
            id=step.id or f"task-{number}",
            title=step.title,
            instructions=_with_constraints(step.instructions, step.constraints),
            criteria=(Criterion(id="1", description=step.validation),) * bool(step.validation),
        )
        for number, step in enumerate(arguments.tasks_json, 1)
    )
    made = await found(call, Draft(charter, orders), actor_of(call))
    return answer(call, made, f"Plan {made.id} is with the Challenger.")


@seat_tool("endeavour_verify", "endeavour")
async def verify(call: Call, arguments: Judgement) -> Done:
    """Confirm or fail a finished task once you have checked it; a failure ends the plan."""
    verdict = Verdict(passed=arguments.outcome == "succeeded", note=arguments.note)
    done = f"Task {arguments.task_id} has {arguments.outcome}."
    return await act(call, "pair", commands.Verify(arguments.task_id, verdict), done)


@seat_tool("challenger_start_task", "challenger")
async def start(call: Call, arguments: OneTask) -> Done:
    """Say that you are starting the next task."""
    return await act(call, "pair", commands.Start(arguments.task_id), f"Task {arguments.task_id} is started.")


@seat_tool("challenger_report", "challenger")
async def report(call: Call, arguments: Reporting) -> Done:
    """Report on the task that you started; the answer has the next one."""
    given = arguments.report_json
    account = Report(
        status="failed" if given.failure else "blocked" if given.blocker else "done",
        summary="\n".join(filter(None, (given.summary, given.blocker, given.failure))),
        validation=given.validation,
        files=tuple(given.files),
    )
    return await act(
        call, "pair", commands.Submit(arguments.task_id, account), f"Task {arguments.task_id} is reported."
    )
