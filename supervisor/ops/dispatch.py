"""From a request to its answer: who may, who must be asked, and who stays for the end."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from ...base.errors import DshdError, Refused
from ...base.lenience import logging_errors
from ...base.races import first_of
from ...base.threads import in_thread
from ...harness import bridge
from ...harness.yamltext import as_list, as_mapping
from .. import consent, diffs, logs
from ..callers import Caller
from ..errands import Errand, State
from ..pair import Pair
from .table import OPERATIONS, Arguments, Call, Done, Line, Operation, Result, Usage

log = logging.getLogger("dshd")

MOST_PROMPT_CHARACTERS = 4000

Answer = dict[str, Any]

RUNNING: set[asyncio.Task[Any]] = set()
"""The operations that no connection of the control socket is waiting for."""


class Receipt(Done):
    id: int
    state: State

    @property
    def succeeded(self) -> bool:
        return self.state != "waiting"


async def perform(call: Call, name: str, given: Any) -> Answer:
    """It never raises, and no secret leaves in its answer."""
    found = OPERATIONS.get(name)

    async def attempt() -> Result:
        if found is None:
            raise Usage(f"cannot find the operation {name!r}")
        return await _Job(call, found, found.validated(given)).dispatch()

    answer = await _answer(name, attempt)
    return answer if found and found.shows_login else _redacted(answer, call.parts.site.redact)


def detach(answering: Coroutine[Any, Any, Answer]) -> asyncio.Task[Answer]:
    """It outlives its caller. dshd cuts it short when it stops, as it does the calls of `ctl`."""
    RUNNING.add(task := asyncio.create_task(answering))
    task.add_done_callback(RUNNING.discard)
    return task


async def carry_out(pair: Pair, errand: Errand, line: Line) -> Result:
    """Run an errand as its caller would have, and record the outcome."""
    side = logs.SIDE.set(errand.side)
    try:
        errand.state = "running"
        await pair.errands.save(errand)
        found, proposal = OPERATIONS[errand.operation], pair.errands.proposal_of(errand)
        call = Call(pair, pair.on(errand.side), errand.caller, errand.folder, line, errand.chat, proposal)
        result = await _Job(call, found, found.validated(errand.arguments), is_errand=True).run()
    except Exception as error:
        await close(pair, errand, "done", str(error))
        raise
    finally:
        logs.SIDE.reset(side)
    await close(pair, errand, "done", str(result), succeeded=result.succeeded)
    return result


async def close(pair: Pair, errand: Errand, state: State, outcome: str, *, succeeded: bool = False) -> None:
    errand.state, errand.outcome, errand.succeeded = state, pair.main.site.redact(outcome), succeeded
    with logging_errors():
        await pair.errands.save(errand)


async def reject(pair: Pair, errand: Errand, who: str) -> None:
    pair.note(who, f"reject {errand.id}", f"rejected {errand.what}")
    await close(pair, errand, "rejected", "A person rejected it. Nothing was done.")


@dataclass(frozen=True)
class _Job:
    call: Call
    operation: Operation
    arguments: Arguments
    is_errand: bool = False

    def __str__(self) -> str:
        return f"{self.operation.name} {self.arguments}".strip()

    async def dispatch(self) -> Result:
        ruling = self._ruling()
        if ruling == "refuse" or (ruling == "ask" and not self.call.parts.is_daemon):
            raise Refused(
                f"cannot run `{self.operation.name}` for an agent: that needs a person. "
                "Ask the user to run it in their own terminal"
            )
        if ruling == "ask":
            return await self._ask()
        return self._in_background(await self._errand("running")) if self._cannot_stay() else await self.run()

    async def run(self) -> Result:
        try:
            with self.call.parts.site.holding_trees() if self.operation.defers_pruning else nullcontext():
                running = self.operation.run(self.call, self.arguments)
                result = await (self._until_hung_up(running) if self.operation.stops_with_caller else running)
        except DshdError as error:
            self._transcribe(str(error), ok=False)
            raise
        self._transcribe(result.gist, ok=result.succeeded)
        return result

    async def _until_hung_up(self, running: Awaitable[Result]) -> Result:
        work, _ = await first_of(running, self.call.line.hung_up.wait())
        if work.cancelled():
            raise DshdError("it was given up, because its caller was stopped")
        return work.result()

    def _ruling(self) -> consent.Ruling:
        call, marked = self.call, self.operation.agent
        if call.caller is not Caller.AGENT:
            return "go"
        marked = "approved" if marked == "free" and self.arguments.runs_the_callers_bytes else marked
        return consent.rule(marked, call.parts.site.settings.approval, call.chat and call.chat.access)

    def _cannot_stay(self) -> bool:
        """A restart waits for running turns, so no turn may wait for one. A route goes down with its dsh."""
        call, restarted = self.call, self.operation.restarts(self.call)
        if call.caller is Caller.AGENT:
            return restarted is not None and call.parts.is_daemon
        return call.caller is Caller.USER and restarted == call.parts.site.side

    async def _errand(self, state: State) -> Errand:
        call, site, freeze = self.call, self.call.parts.site, self.operation.freeze
        with site.holding_trees():
            proposal = await freeze(call, self.arguments) if freeze and state == "waiting" else None
            changes = await in_thread(diffs.describe, *proposal, site.redact, for_review=True) if proposal else []
            side = self.arguments.side or self.operation.acts_on(call)
            what = diffs.spelled_out(site.redact.for_review(str(self)))
            details = diffs.spelled_out(diffs.render(changes) or site.redact.for_review(self.arguments.details))
            errand = Errand(
                id=call.pair.errands.history.new_id(),
                state=state,
                who=call.who,
                what=f"{'on main' if side == 'main' else 'in the twin'}: {what}",
                details=details,
                side=site.side,
                caller=call.caller,
                chat=call.chat,
                operation=self.operation.name,
                arguments=self.arguments.model_dump(mode="json"),
                folder=call.folder,
            )
            await call.pair.errands.add(errand, proposal)
        return errand

    async def _ask(self) -> Result:
        call, pair = self.call, self.call.pair
        pair.errands.refuse_if_full()
        errand = await self._errand("waiting")
        log.info("%s asks for approval (%s). See `dshd ctl approvals`", errand.who, errand.what)
        pair.note(errand.who, errand.what, f"waits for approval, as request {errand.id}")
        is_allowed = await self._prompt(errand) if call.chat and call.chat.has_a_person else None
        if errand.state != "waiting" or is_allowed is None:
            return self._receipt(errand)
        person = f"{call.parts.site.name}'s user"
        if not is_allowed:
            errand.owed = None
            await reject(pair, errand, person)
            raise Refused(f"cannot {self}: the user did not allow it")
        pair.note(person, f"approve {errand.id}", f"approved {errand.what}")
        if self._cannot_stay():
            return self._in_background(errand)
        errand.owed = None
        return await carry_out(pair, errand, call.line)

    async def _prompt(self, errand: Errand) -> bool | None:
        """dsh's own prompt. The request is in dshd's queue meanwhile, and whoever answers first decides."""
        line, details = self.call.line, errand.details
        if len(details) > MOST_PROMPT_CHARACTERS:
            details = f"{details[:MOST_PROMPT_CHARACTERS]}\n... `dshd ctl approvals {errand.id}` shows the rest."
        line.send({"ask": f"Let dshd do this, {errand.what}\n{details}".strip()})
        elsewhere = self.call.pair.main.pulse.until(lambda: errand.state != "waiting")
        answered, _, _ = await first_of(line.answers.get(), elsewhere, line.hung_up.wait())
        return None if answered.cancelled() else bridge.allows(answered.result())

    def _in_background(self, errand: Errand) -> Result:
        errand.state = "running"
        detach(_answer(errand.operation, lambda: carry_out(self.call.pair, errand, Line())))
        return self._receipt(errand)

    def _receipt(self, errand: Errand) -> Receipt:
        state = {
            "waiting": f"waits for a person, who can run `dshd ctl approve {errand.id}`",
            "rejected": "was rejected",
        }.get(errand.state, "is under way")
        later = (
            "The outcome will come as a message in this chat. End your turn now: a restart waits for it."
            if errand.chat
            else f"`dshd ctl approvals {errand.id}` tells how it ends."
        )
        return Receipt(id=errand.id, state=errand.state, message=f"Request {errand.id} {state}. {later}")

    def _transcribe(self, outcome: str, *, ok: bool) -> None:
        if self.operation.transcribed or self.is_errand:
            self.call.pair.note(self.call.who, str(self), outcome, ok=ok)


async def _answer(name: str, attempt: Callable[[], Awaitable[Result]]) -> Answer:
    try:
        result = await attempt()
    except DshdError as error:
        return {"error": str(error), "code": error.code}
    except Exception as error:
        log.exception("%s failed", name)
        return {"error": f"cannot finish: {error!r}. supervisor.log has the details", "code": "internal"}
    return {"result": result.model_dump(mode="json"), "text": str(result), "succeeded": result.succeeded}


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [_redacted(each, redact) for each in as_list(value)]
    return (
        {key: _redacted(each, redact) for key, each in as_mapping(value).items()} if isinstance(value, dict) else value
    )
