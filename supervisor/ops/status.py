"""`status`: the state, the evidence, and what to do next."""

import os
import shlex
import textwrap

from pydantic import BaseModel

from ...base import processes
from ...base.confinement import find_backend
from ...harness import census, lint
from ...harness.findings import fatal, summarise
from ...harness.instance import Instance
from ...harness.manifest import Manifest
from ...probes import evidence, fitness
from ...probes.evidence import Evidence
from ..confinement import UNCONFINED_NOTE
from ..life import Life
from ..lifesupport import WORKING, State
from ..pair import Pair
from ..parts import Parts
from ..planning.view import PlanSummary
from ..site import local_time
from .table import Arguments, Call, Result, operation

Row = tuple[str, str]


class InstanceStatus(BaseModel):
    state: State
    pid: int | None
    port: int
    evidence: list[Evidence]


class MainStatus(InstanceStatus):
    url: str
    """Without a login token."""
    version: str | None
    problems: list[str]
    unchecked: list[str] = []
    """The checks that cannot be made on this dsh, with the reasons."""

    def rows(self, name: str) -> list[Row]:
        process, version = f"pid {self.pid}, " if self.pid else "", f", dsh {self.version}" if self.version else ""
        return [
            (name, f"{self.state.upper()}  {process}port {self.port}{version}"),
            *((f"  {link.check}", f"{link.result:8}{link.detail}") for link in self.evidence),
            *(("  problem", problem) for problem in self.problems),
            *(("  unchecked", check) for check in self.unchecked),
        ]


class NextBootStatus(BaseModel):
    ok: bool
    problems: list[str]
    stale: bool
    """The files have changed since. No check runs while dsh boots."""

    def rows(self) -> list[Row]:
        failure = "not checked since the last edit. Before it:" if self.stale else "WILL FAIL, because:"
        verdict = "ok" if self.ok else failure
        return [("next boot", verdict), *(("  problem", problem) for problem in self.problems)]


class Status(Result):
    main: MainStatus
    testbed: MainStatus
    trial: InstanceStatus
    standby: InstanceStatus | None
    last_known_good: str | None
    last_known_good_time: float | None
    next_boot: NextBootStatus
    disabled: list[str]
    safe_mode: bool
    incident: int | None
    plans: list[PlanSummary]
    interrupted: list[str]
    """The ordinary chats that a crash has cut short, and that have not run since."""
    notes: list[str]
    advice: str | None
    held_pid: int | None
    """Of the next main, while it is preloaded."""
    home: str
    dshd_pid: int

    @property
    def succeeded(self) -> bool:
        return self.main.state in WORKING

    def __str__(self) -> str:
        time, rows = self.last_known_good_time, self.main.rows("main")
        rows += self.testbed.rows("testbed") if self.testbed.state != "stopped" else []
        others = {"trial": self.trial, "standby": self.standby}
        rows += [
            (name, f"{each.state}  pid {each.pid}, port {each.port}")
            for name, each in others.items()
            if each and each.pid
        ]
        good = f"{self.last_known_good}, from {local_time(time)}" if time else "none yet; it is set once main is stable"
        rows += [("known good", good), *self.next_boot.rows()]
        rows += [("board" if each.kind == "board" else f"plan {each.id}", str(each)) for each in self.plans]
        rows += [("interrupted", f"by a crash: chat {chat}") for chat in self.interrupted]
        rows += [*(("disabled", each) for each in self.disabled), *(("note", note) for note in self.notes)]
        rows += [("what to do", self.advice)] if self.advice else []
        return as_table(rows)


def as_table(rows: list[Row]) -> str:
    return "\n".join(f"{name:12}{textwrap.indent(text, ' ' * 12).lstrip()}" for name, text in rows)


@operation("status", agent="free", tool="double_status", only_looks=True)
async def status(call: Call, arguments: Arguments) -> Status:
    """Show main's state, the evidence for it, and what to do next. Exits 1 unless main is healthy or degraded."""
    return await gather(call.pair)


async def gather(pair: Pair) -> Status:
    parts = pair.main
    site, standby, next_boot = parts.site, parts.spare.standby.instance, next_boot_of(parts)
    good = next(iter(parts.known_good.snapshots()), None)
    incident = parts.recovery.open_incident
    testbed = await of_side(pair.testbed)
    trial = await _other(parts.gate.instance or pair.testbed.gate.instance, site.trial_port)
    return Status(
        testbed=testbed,
        trial=trial,
        standby=await _other(standby, standby.port) if standby else None,
        main=await of_side(parts),
        last_known_good=good.id if good else None,
        last_known_good_time=good.created if good else None,
        next_boot=next_boot,
        disabled=_disabled(parts),
        safe_mode=site.intent.safe_mode,
        incident=incident.id if incident else None,
        plans=summaries(pair),
        interrupted=pair.resumer.interrupted,
        notes=[*_notes(parts), *_notes_on_agents(pair)],
        advice=_advice(parts),
        home=str(site.home.path),
        held_pid=parts.launcher.reserve.pid,
        dshd_pid=os.getpid(),
    )


def summaries(pair: Pair) -> list[PlanSummary]:
    open_plans = (plan for _, plan in sorted(pair.plans.live.items()) if not plan.outcome)
    return [PlanSummary(**PlanSummary.fields_of(plan, pair.conductor)) for plan in open_plans]


def next_boot_of(parts: Parts) -> NextBootStatus:
    parts.next_boot.look()
    findings = parts.next_boot.findings
    return NextBootStatus(ok=not fatal(findings), problems=[*map(str, findings)], stale=parts.next_boot.is_stale)


async def of_side(parts: Parts) -> MainStatus:
    """From the last probes: `status` must answer at once, above all when dsh does not."""
    life, port = parts.keeper.life, parts.site.port
    if life and not processes.is_alive(life.instance.process):
        await parts.pulse.until(lambda: parts.keeper.life is not life, 1.0)
    vacant = await evidence.gather(None, port) if parts.keeper.life is None else []
    if (life := parts.keeper.life) is None:
        return MainStatus(
            state=parts.state,
            pid=None,
            port=port,
            url=parts.root_url,
            evidence=vacant,
            version=None,
            problems=_problems(parts),
        )
    booting = evidence.rest_unknown(Evidence("process", "up", f"pid {life.instance.pid}"), why="not ready yet")
    return MainStatus(
        state=parts.state,
        pid=life.instance.pid,
        port=life.instance.port,
        url=parts.root_url,
        evidence=life.chain or booting,
        version=life.dsh.version if life.dsh else None,
        problems=_problems(parts),
        unchecked=_list_unchecked(parts, life),
    )


def _list_unchecked(parts: Parts, life: Life) -> list[str]:
    pristine_failures = parts.gate.pristine_checks.get_cached(life.dsh or parts.chosen.known)
    lines = [f"also on a pristine home of this dsh, {detail}" for detail in pristine_failures.values()]
    if life.fitness and not fatal(life.fitness.findings):  # a fatal fault makes other checks fail as a side effect
        lines += fitness.group_by_reason(life.fitness.unchecked)
    return lines


async def _other(instance: Instance | None, port: int) -> InstanceStatus:
    chain = await evidence.gather(instance, port, deadline=0.25)
    state = other_state(instance)
    state = "down" if state == "healthy" and not evidence.answers(chain) else state
    return InstanceStatus(
        state=state, pid=instance.pid if instance else None, port=instance.port if instance else port, evidence=chain
    )


def other_state(instance: Instance | None) -> State:
    return "stopped" if instance is None else "healthy" if instance.announced.is_set() else "starting"


def _problems(parts: Parts) -> list[str]:
    keeper, life = parts.keeper, parts.keeper.life
    problems = [str(keeper.fault)] if keeper.fault and not keeper.fault.while_running else []
    if life and life.cause_of_silence:
        problems.append(f"it does not answer, and is {life.cause_of_silence}")
    if life and life.fitness:
        problems += [str(each) for each in sorted(life.fitness.findings, key=lambda finding: not finding.fatal)]
    if parts.site.intent.safe_mode:
        problems.append("safe mode: your profile and its plugins are not loaded")
    return [*problems, *([keeper.waiting_for] if keeper.waiting_for else [])]


def _disabled(parts: Parts) -> list[str]:
    home = parts.site.home
    disabled = [
        f"plugin {row}: mend it, then delete dshd's row for it in {path}" for row, path in parts.next_boot.disabled
    ]
    if bundles := parts.recovery.disabled_bundles:
        file = lint.read_file(home.path / home.manifest)
        if manifest := Manifest.parse(file.text if file else None):
            left = [
                name
                for name in dict.fromkeys(bundles)
                if name in manifest.dependencies and name not in manifest.bundles
            ]
            disabled += [f"bundle {name}: update or remove it with `dshd ctl evolve --plugin`" for name in left]
    return disabled


def _notes(parts: Parts) -> list[str]:
    site, life, incident = parts.site, parts.keeper.life, parts.recovery.latest
    notes = [*site.troubles.values(), *parts.evolver.history.damaged.values(), *parts.recovery.history.damaged.values()]
    if incident and incident.repairs and incident.repairs[-1].change == parts.writer.last:
        notes.append(f"dshd {parts.writer.last and parts.writer.last.what}. See `dshd ctl incidents {incident.id}`")
    if evolution := parts.evolver.current or parts.evolver.on_probation:
        notes.append(f"evolve {evolution.id} is in phase {evolution.phase}")
    own = {life.instance.pid} if life else set[int]()
    others = [each for each in census.on_home(site.home) if each.process.pid not in own]
    family = {member.pid for member in processes.family(life.instance.process)} if life and others else own
    notes += [
        f"another dsh uses this home, and is left alone: {each}" for each in others if each.process.pid not in family
    ]
    if orphans := [processes.describe(each) for each in parts.orphans if processes.is_alive(each)]:
        notes.append(f"left over from an earlier main, and left alone: {', '.join(orphans[:10])}")
    verdict = life and life.dsh and site.settings.preload != "off" and parts.launcher.builds.verdict_on(life.dsh)
    if verdict and verdict.doubt:
        notes.append(f"this dsh is not preloaded, so restarts take longer: {verdict.doubt}")
    if find_backend() is None:
        notes.append(UNCONFINED_NOTE)
    if site.home.path.is_relative_to(site.workdir):
        notes.append(f"dsh's workspace {site.workdir} holds the home, so its agent has full access in effect")
    if life and life.fitness:
        notes += map(str, life.fitness.hints)
        if not life.is_ours:
            notes.append("main was started by hand, so it gets fewer checks until its next restart")
        if life.instance.port != site.settings.port:
            notes.append(f"main listens on port {life.instance.port}, not on {site.settings.port}")
    installed, accepted = parts.chosen.known, parts.chosen.accepted
    if life and installed and accepted and installed.version != accepted.version:
        notes.append(f"{installed} is installed in place of {accepted}. It gets a trial before main next starts on it")
    if site.settings.dsh_args is None and site.intent.adopted_args:
        notes.append(f"main keeps the options that it was started with by hand: {shlex.join(site.intent.adopted_args)}")
    return notes


def _notes_on_agents(pair: Pair) -> list[str]:
    notes = [*pair.testbed.site.troubles.values(), *pair.errands.history.damaged.values()]
    for parts in (pair.main, pair.testbed):
        life = parts.keeper.life
        if life is None or life.greeting is None:
            continue
        if life.greeting.skipped:
            skipped = ", ".join(life.greeting.skipped)
            notes.append(f"not offered on {parts.site.name}, where another plugin holds the name: {skipped}")
        notes += [f"off on {parts.site.name}: {line}" for line in fitness.group_by_reason(life.greeting.unsupported)]
    if waiting := pair.errands.waiting:
        notes.append(f"{len(waiting)} request(s) of agents wait for approval. See `dshd ctl approvals`")
    return notes


def _advice(parts: Parts) -> str | None:
    incident, state = parts.recovery.open_incident, parts.state
    details = f" `dshd ctl incidents {incident.id}` tells more." if incident else ""
    if state == "stopped":
        return "`dshd ctl start` starts it."
    if state == "recovering":
        return f"Nothing yet: dshd is looking for the smallest repair.{details}"
    if parts.keeper.fault:
        return f"{parts.recovery.resting or 'dshd keeps retrying'}.{details}"
    if parts.site.intent.safe_mode:
        return "Mend your profile, see that `dshd ctl check` passes, then run `dshd ctl restart`."
    if not parts.next_boot.is_stale and (faults := fatal(parts.next_boot.findings)):
        return f"Mend {summarise(faults, most=1)}, or go back with `dshd ctl rollback`."
    if state == "degraded":
        return "dsh works without these parts. Mend or remove them; `dshd ctl diff` shows what changed."
    return "Wait: dshd restarts a dsh that stays silent." if state == "down" else None
