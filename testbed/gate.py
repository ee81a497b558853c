"""The gate: would this home work, with this dsh? It answers for check, evolve, upgrade and recovery alike."""

import asyncio
import logging
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..base import processes
from ..base.confinement import Confinement
from ..base.durable import is_disk_full
from ..base.errors import DiskFull
from ..base.threads import in_thread
from ..harness import bridge, caches, commands, launch, lint, output, secrets, smoke_test
from ..harness.address_overrides import make_address_overrides
from ..harness.findings import Finding, summarise
from ..harness.home import DATA_ROWS, Home
from ..harness.instance import Instance
from ..harness.isolation import Isolation
from ..harness.launch import HeadStart
from ..harness.logfile import LogFile
from ..harness.options import DshOptions
from ..harness.reserve import Reserve
from ..harness.versions import Dsh
from . import data, denials, static, token_files, trial
from .hometree import HomeTree
from .pristine import PristineChecks, may_fail_on_pristine_home
from .session_checks import SessionChecks
from .stage import Stage, companions
from .suspects import Suspect
from .trial import Limits, Trial
from .verdict import Verdict, weigh

log = logging.getLogger("dshd")

BOOTS_OF_PATIENCE = 5
FEWEST_BOOTS = 3  # a trial that had less time than this many of the control's boots gets another go
LOG_BOUND_SECONDS = 0.25
MOST_CACHED_CONTROLS = 16

Report = Callable[[str], None]


@dataclass(frozen=True)
class Candidate:
    tree: HomeTree
    dsh: Dsh
    data: Collection[str] = ()
    """Data files to copy in. A trial usually starts with none."""
    data_sources: tuple[tuple[str, Path], ...] = ()
    """More data files, each with the file to copy it from in place of the live home's."""
    session_checks: SessionChecks = field(default_factory=SessionChecks)


@dataclass(frozen=True)
class Manner:
    """How a trial's dsh is started, where that is not the usual way."""

    head_start: HeadStart | None
    preloaded: Literal["never", "if one is ready", "always"] = "never"
    """Once there has been one trial "if one is ready", the next one's dsh is loaded meanwhile, until `rest`."""
    record_to: Path | None = None


class Gate:
    def __init__(
        self,
        folder: Path,
        home: Home,
        port: int,
        choose_port: Callable[[], int],
        environment: Mapping[str, str],
        aliases: tuple[str, ...],
        pass_secrets: Collection[str],
        pristine_checks: PristineChecks,
        get_confinement: Callable[[], Confinement],
    ) -> None:
        self.pristine_checks = pristine_checks
        self.instance: Instance | None = None
        self.turn = asyncio.Lock()
        """There is one stage, so trials take turns."""
        self.head_start_of: Callable[[Dsh], HeadStart | None] = lambda _: None
        self.offer: bridge.Offer | None = None
        self._reserve = Reserve(LogFile(folder / "trial.log"))
        self._folder = folder
        self._home = home
        self._port = port
        self._choose_port = choose_port
        self._marker = launch.marker("trial", home.path)
        self._environment = {**environment, launch.MARKER: self._marker}
        self._pass_secrets = pass_secrets
        self._get_confinement = get_confinement
        self._stage = Stage(folder, aliases)
        # A marker of its own, or a trial that ends would take a check beside it for its orphan.
        self._static_marker = launch.marker("static", home.path)
        self._static = static.StaticCheck(folder / "static", port, {**environment, launch.MARKER: self._static_marker})
        self._controls: dict[tuple[HomeTree, Dsh], Trial] = {}

    def clean_up(self) -> None:
        """After a dshd that died during a trial. Blocks."""
        trial.kill_orphans(self._marker, self._static_marker)
        LogFile(self._folder / "trial.log").blank_tokens()
        shutil.rmtree(self._static.scratch, ignore_errors=True)

    async def inspect_live(self, home: Home, dsh: Dsh) -> list[Finding]:
        subject = await in_thread(static.Subject.live, home)
        return await self._inspect(subject, dsh, home.path / home.modules)

    async def inspect(self, candidate: Candidate) -> list[Finding]:
        """The static check alone, of a tree with the packages of the last trial."""
        subject = await in_thread(static.Subject.of, candidate.tree)
        findings = await self._inspect(subject, candidate.dsh, self._stage.path / candidate.tree.home.modules)
        ignored_keys = self.pristine_checks.get_cached(candidate.dsh)
        return [finding for finding in findings if finding.key not in ignored_keys]

    async def _inspect(self, subject: static.Subject, dsh: Dsh, modules: Path) -> list[Finding]:
        read = await in_thread(subject.read, dsh)
        return await self._static.run(subject, read, dsh, modules)

    async def judge(
        self,
        candidate: Candidate,
        controls: Sequence[Candidate],
        change: Sequence[Suspect],
        limits: Limits,
        report: Report,
        never_excused: Collection[str] = (),
    ) -> Verdict:
        """The control is the first of `controls` that works. It is only tried if there is something to excuse."""

        def settles_it(finding: Finding) -> bool:
            """No control could excuse it."""
            return any(each.concerns(finding) and (each.is_new_plugin or finding.kind == "code") for each in change)

        tried = await self.try_out(candidate, replace(limits, settles_it=settles_it), report)
        if tried.works and any(map(settles_it, tried.findings)):
            findings = [*tried.findings, *tried.untested]
            return weigh((found for found in findings if any(each.concerns(found) for each in change)), (), change)
        if tried.boot_seconds is None and any(finding.kind == "hang" for finding in tried.findings):
            usual = (await self._control(controls, limits, report)).boot_seconds or 0.0
            if FEWEST_BOOTS * usual > limits.boot:  # it is the machine that is slow
                tried = await self.try_out(candidate, replace(limits, boot=BOOTS_OF_PATIENCE * usual), report)
        self._remember(candidate, tried)
        excused_keys = await self._find_excused_keys(candidate, tried, controls, change, limits, report)
        excused_keys -= {each.key for each in tried.untested if replace(each, kind="plugin").key in never_excused}
        verdict = weigh([*tried.findings, *tried.untested], excused_keys - set(never_excused), change)
        if candidate.session_checks.sessions and tried.works and not tried.has_completed_turn:
            verdict.untested.append(
                Finding("session", "all", "no chat was continued, because this dsh completes no scripted turn")
            )
        return replace(verdict, unchecked=tried.ignored, inaccessible_sessions=tried.inaccessible_sessions)

    async def _find_excused_keys(
        self,
        candidate: Candidate,
        tried: Trial,
        controls: Sequence[Candidate],
        change: Sequence[Suspect],
        limits: Limits,
        report: Report,
    ) -> set[str]:
        """Return the keys of the control's findings, running it only if `tried` has something to excuse."""
        findings = [*tried.findings, *tried.untested]
        if not (tried.works and findings):
            return set()
        # A linked plugin can break with no change to any tree, so a kept control may be out of date.
        unexplained = {each.key for each in findings if not any(suspect.concerns(each) for suspect in change)}
        for each in controls:
            kept = self._controls.get((each.tree, each.dsh))
            if kept and each != candidate and not unexplained <= kept.keys:
                del self._controls[each.tree, each.dsh]
        control = await self._control(controls, limits, report)
        return control.keys

    async def _control(self, controls: Sequence[Candidate], limits: Limits, report: Report) -> Trial:
        for control in controls:
            if (tried := self._controls.get((control.tree, control.dsh))) is None:
                report("trying the control, to see what is new")
                tried = await self.try_out(control, replace(limits, soak=0, boot=max(limits.boot, limits.control_boot)))
                self._remember(control, tried)
            if tried.works:
                return tried
        return Trial()

    def rest(self) -> None:
        self._reserve.discard()

    async def try_out(
        self, candidate: Candidate, limits: Limits, report: Report = lambda _: None, manner: Manner | None = None
    ) -> Trial:
        """Run a trial, without the checks that the same dsh also fails on a pristine home."""
        ignored_keys = self.pristine_checks.get_cached(candidate.dsh)
        tried = await self.run_trial(candidate, replace(limits, ignored_keys=ignored_keys), report, manner)
        if any(map(may_fail_on_pristine_home, tried.findings)):
            ignored_keys = await self.pristine_checks.get(candidate.dsh)
            if any(finding.key in ignored_keys for finding in tried.findings):
                tried = await self.run_trial(candidate, replace(limits, ignored_keys=ignored_keys), report, manner)
        return tried

    async def run_trial(
        self, candidate: Candidate, limits: Limits, report: Report = lambda _: None, manner: Manner | None = None
    ) -> Trial:
        """Run a trial of `candidate`, without any plugin that ends it only for a denied write."""

        async def run_tree(tree: HomeTree) -> Trial:
            return await self._run_once(replace(candidate, tree=tree), limits, report, manner)

        tried = await denials.exclude_denied_plugins(candidate.tree, await run_tree(candidate.tree), run_tree)
        for finding in tried.untested:
            log.info("in a trial, %s", finding)
        return tried

    async def _run_once(self, candidate: Candidate, limits: Limits, report: Report, manner: Manner | None) -> Trial:
        """Stage `candidate`, and run the static check beside a trial boot."""
        tree, dsh = candidate.tree, candidate.dsh
        subject = await in_thread(static.Subject.of, tree)
        read = await in_thread(subject.read, dsh)
        if any(map(static.is_certain, read)):  # no need to wait for the stage
            found = await self._static.run(subject, read, dsh, self._home.path / tree.home.modules)
            if any(map(static.is_certain, found)):
                return Trial(found)
        async with self.turn:
            report("staging a copy of the home")
            port = self._choose_port()
            isolation = self._isolation(tree, port)
            await in_thread(self._stage.fill, tree, isolation, candidate.data, dict(candidate.data_sources))
            await in_thread(self._stage_token_files, tree, isolation)
            session_checks = await in_thread(
                candidate.session_checks.stage_samples, isolation.move.target, self._stage.workspace
            )
            report(f"static check, and trial boot on port {port}")
            plan = self._launch(candidate, isolation, port, manner := manner or Manner(self.head_start_of(dsh)))
            booting = asyncio.create_task(self._boot(plan, session_checks, limits, manner))
            try:
                found = await self._static.run(subject, read, dsh, self._stage.path / tree.home.modules)
                ignored = [finding for finding in found if finding.key in limits.ignored_keys]
                found = [finding for finding in found if finding not in ignored]
                is_moot = any(
                    static.is_certain(each) or (each.kind == "code" and limits.settles_it(each)) for each in found
                )
                tried = Trial() if is_moot else await booting
            finally:
                booting.cancel()
                await asyncio.gather(booting, return_exceptions=True)
        told = f"{tried.output} {summarise(tried.findings)}"
        if tried.findings and (output.met_full_disk(told) or is_disk_full(self._folder)):  # not the candidate's fault
            raise DiskFull("cannot finish a trial: the disk is full. Free some space and try again")
        tried = denials.separate_denials(tried, plan.confinement)
        shown = subject.located(self._as_if_live(finding) for finding in tried.findings)
        if tried.boot_seconds is not None and tried.works:
            found = [replace(finding, fatal=False) for finding in found]
        # The static finding has the line, and the trial knows how grave it is.
        grave = {finding.key for finding in shown if finding.fatal}
        merged = {each.key: replace(each, fatal=each.fatal or each.key in grave) for each in [*shown, *found]}
        return replace(
            tried,
            findings=list(merged.values()),
            ignored=[*ignored, *tried.ignored],
            untested=[*map(self._as_if_live, tried.untested)],
        )

    async def install(self, tree: HomeTree, dsh: Dsh, arguments: Sequence[str]) -> HomeTree:
        """`tree` after `dsh plugin` has run on a copy of it, with the user's own registry settings and logins."""
        async with self.turn:
            isolation = self._isolation(tree, self._choose_port())
            await in_thread(self._stage.fill, tree, isolation, (), {})
            confinement, environment = await in_thread(
                caches.allow_package_managers, self._make_confinement(), self._environment, self._folder
            )
            await commands.manage_plugin(dsh, isolation.move.target, arguments, environment, confinement)
            return await in_thread(self._stage.installed, tree)

    def _stage_token_files(self, tree: HomeTree, isolation: Isolation) -> None:
        """Give the stage the token files, masked, also at the home's usual path under HOME."""
        home, stage = tree.home, self._stage
        files = token_files.find_token_files(tree, data.data_files(home, tree.scope, companions(tree, isolation.move)))
        mask_value = secrets.placeholder_unless(self._pass_secrets)
        for path, content in token_files.read_masked(tree, files, mask_value, self._pass_secrets).items():
            token_files.write_copy(stage.path, path, content)
        for spelling in map(Path, (home.path, *isolation.move.aliases)):
            if Path.home() in spelling.parents:
                link = stage.user_home / spelling.relative_to(Path.home())
                with suppress(OSError):  # it exists since an earlier trial
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(stage.path)

    def _make_confinement(self) -> Confinement:
        base = self._get_confinement()
        # Under Landlock, opening /dev/stdout for writing needs access to the log.
        writable_paths = (*base.writable_paths, self._folder / "trial.log")
        confinement = replace(base, writable_paths=writable_paths, temporary_directory=self._stage.temporary_directory)
        return confinement.with_directories(
            *self._stage.writable_directories, *caches.get_launcher_caches(self._environment)
        )

    def _isolation(self, tree: HomeTree, port: int) -> Isolation:
        dead_end = f"http://{processes.LOOPBACK}:{port}/no-model-in-a-trial"
        return Isolation(self._stage.move(tree.home), dead_end, self._pass_secrets)

    def _launch(self, candidate: Candidate, isolation: Isolation, port: int, manner: Manner) -> launch.Launch:
        stage, tree = self._stage, candidate.tree
        offer = (
            self.offer if candidate.session_checks.sessions else None
        )  # a chat needs its preset, which may be dshd's
        return launch.Launch(
            dsh=candidate.dsh,
            home=isolation.move.target,
            port=port,
            workdir=stage.workspace,
            inherited=isolation.environment(self._environment, stage.user_home),
            marker=self._marker,
            overlay=stage.overlay,
            rows=[bridge.row(None, offer), smoke_test.make_scripted_model_row(stage.event_file)],
            stand_in_ports={port: port, self._port: port},
            data_at_home=sorted(DATA_ROWS.keys() - lint.data_roots(tree.home, tree.config)),  # a bundle may move it
            head_start=manner.head_start,
            record_to=manner.record_to,
            options=DshOptions(isolation.move.target.extra_patch_files),
            overrides=make_address_overrides(tree.home, tree.config),
            confinement=self._make_confinement(),
        )

    async def _boot(self, plan: launch.Launch, session_checks: SessionChecks, limits: Limits, manner: Manner) -> Trial:
        def is_conclusive(finding: Finding) -> bool:
            return limits.settles_it(finding) and not denials.find_denied_path(
                finding, instance.output, plan.confinement
            )

        reserve, log = self._reserve, LogFile(self._folder / "trial.log")
        log.clear()
        if manner.preloaded == "always":
            reserve.load(plan)
        released = None if manner.preloaded == "never" else await reserve.release(plan)
        instance = self.instance = released or Instance.spawn(plan, log)
        if manner.preloaded == "if one is ready":
            reserve.load(plan)
        bounding = asyncio.create_task(_keep_bounded(log := self.instance.log or log))
        try:
            tried = await trial.conduct(
                self.instance, plan, self._stage.event_file, session_checks, replace(limits, settles_it=is_conclusive)
            )
            return replace(tried, was_preloaded=released is not None)
        finally:
            self.instance = None
            bounding.cancel()
            log.keep_bounded()

    def _as_if_live(self, finding: Finding) -> Finding:
        """People know their files by the paths in their own home."""

        def shorten(text: str) -> str:
            for prefix in (f"{self._stage.path.as_uri()}/", f"{self._stage.path}/"):
                text = text.replace(prefix, "")
            return text

        return replace(finding, detail=shorten(finding.detail), file=finding.file and shorten(finding.file))

    def _remember(self, candidate: Candidate, tried: Trial) -> None:
        if tried.works:
            self._controls[candidate.tree, candidate.dsh] = replace(tried, output="")
            self._controls = dict(list(self._controls.items())[-MOST_CACHED_CONTROLS:])


async def _keep_bounded(log: LogFile) -> None:
    """A plugin that prints in a loop could fill the disk before its time is up."""
    while True:
        await asyncio.sleep(LOG_BOUND_SECONDS)
        log.keep_bounded()
