"""Checking a change, and evolving main to it."""

import asyncio
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import model_validator

from ...base.errors import Refused
from ...base.threads import in_thread
from ...harness import commands, locate
from ...snapshots.paths import some
from ...testbed.gate import Candidate
from ...testbed.hometree import HomeTree, carried_over
from .. import upgrade
from ..callers import Caller
from ..errands import Proposal
from ..evolutions import Evolution
from ..evolve import Order, Propose
from ..parts import Parts
from ..site import local_time
from .table import Arguments, Call, Result, argument, operation, own_side

MOST_LISTED = 50


class Folder(Arguments):
    change_dir: str | None = argument(None, "DIR", "a change set: a folder to lay over the home", min_length=1)

    @property
    def runs_the_callers_bytes(self) -> bool:
        return self.change_dir is not None


class Source(Folder):
    plugin: str | list[str] | None = argument(
        None, "--plugin SPEC...", "a package or path to add, `update NAME` or `remove NAME`"
    )
    dsh: str | None = argument(None, "--dsh COMMAND", "another dsh to move to, or `bundled`")
    now: bool = argument(False, "--now", "wait for no chat, and accept a change that cannot be tested")

    @model_validator(mode="after")
    def _require_change(self) -> Self:
        if not (self.change_dir or self.plugin or self.dsh):
            raise ValueError("give at least one of DIR, --plugin SPEC and --dsh COMMAND")
        return self

    @property
    def plugin_specs(self) -> list[str]:
        return self.plugin if isinstance(self.plugin, list) else [self.plugin] if self.plugin else []


class Checked(Result):
    ok: bool
    message: str
    problems: list[str]
    excused: list[str] = []

    @property
    def succeeded(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        excused = (f"Not counted, because the control has it too: {each}" for each in self.excused)
        return "\n".join([self.message, *(f"  - {problem}" for problem in self.problems), *excused])


class Evolved(Evolution, Result):
    @property
    def succeeded(self) -> bool:
        return self.outcome == "applied"


class History(Result):
    evolutions: list[Evolution]

    def __str__(self) -> str:
        lines = (
            f"{each.id:4}  {local_time(each.started)}  {each.outcome or each.phase:12}{each.source}"
            + "".join(
                f"\n{'':6}{problem}" for problem in each.problems[:1] or [each.detail] * (each.outcome == "refused")
            )
            for each in self.evolutions
        )
        return "\n".join(lines) or "There have been no evolves."


async def _copy_folder(call: Call, arguments: Folder) -> Proposal | None:
    if not arguments.change_dir:
        return None
    base = Candidate(await in_thread(call.parts.site.capture), await call.parts.chosen.get())
    return base.tree, (await _from_folder(call, arguments.change_dir)(base)).tree


async def _copy_source(call: Call, arguments: Source) -> Proposal | None:
    if arguments.dsh or not all(commands.is_from_registry(spec, call.folder) for spec in arguments.plugin_specs):
        raise Refused(
            "cannot ask for approval of that: its files could change after a person has seen them. "
            "Put them in a change set, or ask the user to run the evolve"
        )
    proposal = await _copy_folder(call, arguments)
    if proposal:
        await in_thread(_refuse_external_writes, call.parts, *proposal)
    return proposal


def _refuse_external_writes(parts: Parts, before: HomeTree, after: HomeTree) -> None:
    """Raise `Refused` if an agent's change from `before` to `after` would write outside the home. Blocks."""
    if external_paths := parts.site.live_home.find_external_writes(before.changed_paths(after)):
        raise Refused(
            f"cannot apply an agent's change: it would write {some(external_paths)}, through a link that leads out of "
            "the home. Ask the user to run the evolve"
        )


@operation("check", agent="free", offline=True, tool="double_check", only_looks=True, freeze=_copy_folder)
async def check(call: Call, arguments: Folder) -> Checked:
    """Check the home, or try a change set on a copy of it, and change nothing.

    For an agent, the home gets only the static check, and a change set needs approval.
    """
    parts = call.parts
    if call.caller is Caller.AGENT and not arguments.change_dir:
        problems = [str(finding) for finding in await parts.next_boot.check()]
        return Checked(
            ok=not problems, message=f"The static check found {len(problems)} problem(s).", problems=problems
        )
    base = Candidate(await in_thread(parts.site.capture), await parts.chosen.get())
    if arguments.change_dir:
        verdict = await parts.judge.change(base, await _from_folder(call, arguments.change_dir)(base), call.report)
    else:
        verdict = await parts.judge.home(base, call.report)
    return Checked(
        ok=verdict.passed, message=verdict.headline, problems=verdict.problems, excused=[*map(str, verdict.excused)]
    )


@operation("evolve", tool="double_evolve", freeze=_copy_source, restarts=own_side)
async def evolve(call: Call, arguments: Source) -> Evolved:
    """Try a change on a copy, and apply it to this dsh if it works. Exits 1 if it is refused or rolled back."""
    # In this order, so that plugins are installed by the new dsh, into the changed manifest.
    steps: list[tuple[str, Propose]] = []
    if arguments.dsh:
        steps.append((f"dsh {arguments.dsh}", _from_dsh(call, arguments.dsh)))
    if arguments.change_dir:
        steps.append((str(Path(call.folder, arguments.change_dir)), _from_folder(call, arguments.change_dir)))
    for spec in arguments.plugin_specs:
        words = commands.plugin_arguments(spec, call.folder)
        steps.append((f"plugin {' '.join(words)}", _from_plugin(call, words)))

    async def propose(candidate: Candidate) -> Candidate:
        for _, propose_step in steps:
            candidate = await propose_step(candidate)
        return candidate

    source = ", ".join(description for description, _ in steps)
    return await evolve_side(call, call.parts, source, propose, now=arguments.now, changes_dsh=bool(arguments.dsh))


async def evolve_side(
    call: Call,
    parts: Parts,
    source: str,
    propose: Propose,
    *,
    now: bool = False,
    baseline: str | None = None,
    changes_dsh: bool = False,
) -> Evolved:
    async def announce(evolution: Evolution) -> None:
        seconds = parts.site.settings.evolve.notice
        notice = f"passed its trial: main restarts in {seconds:g} s"
        call.pair.note(call.who, f"evolve {evolution.id} ({evolution.source})", notice)
        call.report(notice)
        await asyncio.sleep(seconds)

    async def propose_as_caller(base: Candidate) -> Candidate:
        candidate = await propose(base)
        if call.caller is Caller.AGENT:
            await in_thread(_refuse_external_writes, parts, base.tree, candidate.tree)
        return candidate

    is_a_surprise = call.caller is Caller.AGENT and parts is call.pair.main
    source = parts.site.redact.foreign_text(source)
    order = Order(
        source, propose_as_caller, call.report, now, announce if is_a_surprise else None, baseline, changes_dsh
    )
    return Evolved.model_validate((await parts.evolver.evolve(order)).model_dump())


@operation("evolutions", agent="free")
async def evolutions(call: Call, arguments: Arguments) -> History:
    """List the last 50 evolves, oldest first."""
    newest = await in_thread(lambda: list(islice(call.parts.evolver.history.newest_first(), MOST_LISTED)))
    return History(evolutions=newest[::-1])


def from_proposal(proposal: Proposal) -> Propose:
    async def propose(base: Candidate) -> Candidate:
        return replace(base, tree=await in_thread(carried_over, *proposal, base.tree, by_row=True))

    return propose


def _from_folder(call: Call, folder: str) -> Propose:
    async def propose(base: Candidate) -> Candidate:
        change_set = Path(call.folder, folder)
        tree = await in_thread(call.parts.judge.with_change_set, base.tree, change_set)
        if skipped_paths := sorted(path for path in tree.scope.omit if (change_set / path).is_file()):
            call.report(f"skipping {some(skipped_paths)}: a plugin's data is never replaced")
        return await call.parts.judge.remove_rejected_boms(replace(base, tree=tree), call.report)

    return from_proposal(call.proposal) if call.proposal else propose


def _from_plugin(call: Call, words: list[str]) -> Propose:
    async def propose(base: Candidate) -> Candidate:
        call.report("running pnpm on a copy of the home")
        tree = await call.parts.gate.install(base.tree, base.dsh, words)
        # A linked folder may have changed though the home has not.
        is_linked_already = Path(words[1].removeprefix("link:")).is_dir() and tree.manifest == base.tree.manifest
        if (
            is_linked_already
            and not (verdict := await call.parts.judge.home(replace(base, tree=tree), call.report)).passed
        ):
            raise Refused(f"It is installed already, and does not work in a trial: {'; '.join(verdict.problems)}")
        return replace(base, tree=tree)

    return propose


def _from_dsh(call: Call, command: str) -> Propose:
    async def propose(base: Candidate) -> Candidate:
        dsh = await in_thread(lambda: locate.identify(locate.parse_command(command, call.folder)))
        return await in_thread(upgrade.propose, call.parts.site, base, dsh, call.parts.evolver.history.newest_first())

    return propose
