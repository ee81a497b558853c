"""The tools of a party's executors and of its validator, and the veto that their writes pass through."""

import os
import shlex
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ...base.errors import Refused
from ...harness import write_tools
from ...plans import commands, duties, party
from ...plans.model import Check, Report
from .plans import Note
from .seats import CamelCase, Lines, MaybeAsText, OnTask, act, actor_of, answer, chat_of, plan_of, seat_tool
from .table import Arguments, Call, Done

MOST_OUTPUT_CHARACTERS = 4000


class Leased(OnTask):
    lease_id: str = Field(description="from work_claim")


class Progress(Leased):
    completed: Lines = ""
    next_steps: Lines = ""
    evidence_delta: Lines = Field(default="", description="what you have found or shown since the last one")
    blockers: Lines = ""


class Disclosure(CamelCase):
    file: str
    reason: Note = Field(min_length=1)


class Submission(Leased):
    status: Literal["completed", "blocked", "failed"]
    summary: Note = Field(min_length=1)
    evidence: Lines = Field(default="", description="the checks that you ran, and how they ended")
    modified_assertions: MaybeAsText[list[Disclosure]] = Field(
        default=[], max_length=1000, description="each existing test file that you changed or removed"
    )


class Checked(CamelCase):
    criterion_id: str
    passed: bool


class Found(CamelCase):
    task_id: str
    severity: Literal["critical", "major", "minor"]
    description: Note


class Validation(CamelCase):
    verdict: Literal["pass", "fail", "blocked"]
    summary: Note = Field(min_length=1)
    checks: MaybeAsText[list[Checked]] = Field(default=[], max_length=5000)
    findings: MaybeAsText[list[Found]] = Field(default=[], max_length=200)


class Verification(CamelCase):
    command: str = Field(description="exactly one of those that the manifest lists")


class ToolCall(Arguments):
    tool: str
    arguments: dict[str, Any]


@seat_tool("work_claim", "executor")
async def claim(call: Call, arguments: OnTask) -> Done:
    """Take the lease on the task that you were given, before you change anything."""
    baseline = await call.pair.audits.fingerprint(await plan_of(call, "party"))
    return await act(call, "party", commands.Start(arguments.task_id, baseline), "The lease is yours.")


@seat_tool("member_checkpoint", "executor")
async def checkpoint(call: Call, arguments: Progress) -> Done:
    """Record new progress, which renews your lease."""
    if not (arguments.completed or arguments.evidence_delta or arguments.blockers):
        raise Refused("cannot take the checkpoint: it names nothing completed, no evidence and no blocker")
    parts = arguments.model_dump(include={"completed", "evidence_delta", "blockers", "next_steps"})
    text = "; ".join(f"{name.replace('_', ' ')}: {words}" for name, words in parts.items() if words)
    plan = await plan_of(call, "party")
    await call.pair.plans.do(plan.id, actor_of(call), party.Checkpoint(arguments.task_id, arguments.lease_id, text))
    return Done(message="It is recorded, and your lease is renewed. Go on.")


@seat_tool("work_submit", "executor")
async def submit(call: Call, arguments: Submission) -> Done:
    """Hand your task in; dshd compares the workspace with your write scopes."""
    plan = await plan_of(call, "party")
    if arguments.status == "completed" and not arguments.evidence:
        raise Refused("cannot submit it as completed without evidence")
    report = Report(
        status="done" if arguments.status == "completed" else arguments.status,
        summary=arguments.summary,
        validation=arguments.evidence,
        assertions={
            os.path.relpath(Path(plan.charter.workspace, each.file), plan.charter.workspace): each.reason
            for each in arguments.modified_assertions
        },
    )
    task = plan.tasks.get(arguments.task_id)
    found = await call.pair.audits.changes(plan, task.lease.baseline if task and task.lease else None)
    command = party.HandIn(arguments.task_id, arguments.lease_id, report, found)
    plan = await call.pair.plans.do(plan.id, actor_of(call), command)
    strays = ", ".join(plan.tasks[arguments.task_id].quarantine)
    caught = f" These files were changed outside every write scope, and the commander is told: {strays}." * bool(strays)
    return answer(call, plan, f"Task {arguments.task_id} is submitted.{caught}")


@seat_tool("validation_manifest", "validator")
async def manifest(call: Call, arguments: Arguments) -> Done:
    """Fix the workspace as it is now for your verdict, and list what to check."""
    plan = await plan_of(call, "party")
    found = await call.pair.audits.changes(plan, plan.audited)
    edited = f"These files were edited without a lease, so the commander looks first: {', '.join(found.altered[:20])}."
    done = edited if found.altered else f"Your verdict is for the workspace at {found.fingerprint[:12]}."
    return await act(call, "party", party.Base(found), done)


@seat_tool("verification_run", "validator", stops_with_caller=True)
async def verification(call: Call, arguments: Verification) -> Done:
    """Have dshd run one of the allowed commands in your sandbox, and record how it ends."""
    plan, link = await plan_of(call, "party"), call.pair.conductor.link
    if not (link and duties.duty_of(plan, plan.seats["validator"])):
        raise Refused(f"cannot run it: plan {plan.id} is not being validated. End your turn")
    if arguments.command not in plan.charter.checks:
        raise Refused(f"cannot run that: the allowed commands are {'; '.join(plan.charter.checks) or 'none'}")
    seconds = call.parts.site.settings.party.command_timeout
    before = await call.pair.audits.fingerprint(plan)
    # Quoted word by word, so that no shell reads anything into it.
    ran = await link[0].run(chat_of(call).id, shlex.join(shlex.split(arguments.command)), seconds)
    output = call.parts.site.redact.foreign_text(ran.output)
    output = f"[…]\n{output[-MOST_OUTPUT_CHARACTERS:]}" if len(output) > MOST_OUTPUT_CHARACTERS else output
    check = Check(command=arguments.command, exit_code=ran.exit_code, output=output)
    await call.pair.plans.do(
        plan.id, actor_of(call), party.Note(check, before, await call.pair.audits.fingerprint(plan))
    )
    ending = f"It was killed after {seconds:g} s." if ran.exit_code is None else f"Exit {ran.exit_code}."
    return Done(message=f"{ending}\n{output}")


@seat_tool("validation_submit", "validator")
async def validate(call: Call, arguments: Validation) -> Done:
    """Give your verdict: a pass needs every required criterion, and a fail sends back each task with a finding."""
    command = party.Judge(
        arguments.verdict,
        arguments.summary,
        tuple((each.criterion_id, each.passed) for each in arguments.checks),
        tuple(
            party.Finding(task=each.task_id, severity=each.severity, text=each.description)
            for each in arguments.findings
        ),
        await call.pair.audits.fingerprint(plan := await plan_of(call, "party")),
    )
    plan = await call.pair.plans.do(plan.id, actor_of(call), command)
    return answer(call, plan, "Your verdict is recorded.")


@seat_tool("party_veto", "bridge")
async def veto(call: Call, arguments: ToolCall) -> Done:
    """Fail if a member of a party, or a subagent of one, may not make this call."""
    chat = chat_of(call)
    member = chat.principal
    plan = await call.pair.plans.last_with(member, "party")
    if plan is None or (plan.outcome and not any(task.cut for task in plan.tasks.values())):
        return Done(message="It is an ordinary chat by now.")
    command = write_tools.get_shell_command(arguments.tool, arguments.arguments)
    if command is not None and (reason := party.veto_command(plan, member, command)):
        raise Refused(f"cannot run that: {reason}")
    workspace = os.path.realpath(plan.charter.workspace)
    for path in write_tools.get_written_paths(arguments.tool, arguments.arguments):
        target = Path(os.path.realpath(Path(chat.folder, path)))
        relative_path = str(target.relative_to(workspace)) if target.is_relative_to(workspace) else None
        if reason := party.veto_write(plan, member, relative_path):
            raise Refused(f"cannot write {path}: {reason}")
    return Done(message="It may.")
