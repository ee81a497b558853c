"""Putting a change, or the home as it is, to the gate: with which controls, and with how much patience."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..base.threads import in_thread
from ..harness.findings import Finding
from ..harness.home import DISPOSABLE
from ..harness.lint import BOM
from ..harness.versions import Dsh
from ..snapshots import Scope, lay_over
from ..testbed import data, suspects
from ..testbed.gate import BOOTS_OF_PATIENCE, Candidate, Gate, Report
from ..testbed.hometree import HomeTree
from ..testbed.session_checks import SessionChecks
from ..testbed.trial import Limits
from ..testbed.verdict import Verdict
from .keeper import Keeper
from .knowngood import KnownGood
from .metrics import Metrics
from .site import Site


class Judge:
    def __init__(self, site: Site, gate: Gate, keeper: Keeper, known_good: KnownGood, metrics: Metrics) -> None:
        self._site = site
        self._gate = gate
        self._keeper = keeper
        self._known_good = known_good
        self._metrics = metrics

    def with_change_set(self, base: HomeTree, folder: Path) -> HomeTree:
        """Blocks. The bytes are copied now, so what is tried is what is applied."""
        home = base.home
        generated = tuple(str(each.relative_to(folder)) for glob in home.generated for each in folder.glob(glob))
        skip = Scope((*generated, *home.generated, *DISPOSABLE, home.shared_modules))
        return base.at(lay_over(base.store, base.id, folder, base.scope, skip=skip, forbid=home.why_off_limits))

    async def remove_rejected_boms(self, candidate: Candidate, report: Report) -> Candidate:
        """Return `candidate` without the byte order marks that its dsh cannot read."""
        tree = candidate.tree
        for _ in [path for path in tree.home.patches if tree.text(path).startswith(BOM)]:  # dsh names one at a time
            for finding in await self.inspect(replace(candidate, tree=tree)):
                if finding.kind == "bom":
                    report(f"removing the byte order mark from {finding.subject}, which {candidate.dsh} cannot read")
                    tree = await in_thread(
                        tree.with_text, finding.subject, tree.text(finding.subject).removeprefix(BOM)
                    )
        return replace(candidate, tree=tree)

    async def change(self, base: Candidate, candidate: Candidate, report: Report) -> Verdict:
        """The control is the home without the change, so that what was broken before does not count against it."""
        if candidate.session_checks.sessions:  # a chat that fails on the present dsh too is not the change's fault
            files = await in_thread(data.data_files, base.tree.home, base.tree.scope)
            base = replace(base, data=tuple(files), session_checks=SessionChecks(candidate.session_checks.sessions))
        controls = [base, *await in_thread(self._good_controls, base.tree, base.dsh)]
        change = await in_thread(suspects.changes, base.tree, candidate.tree)
        return await self._judge(candidate, controls, change, report)

    async def home(self, now: Candidate, report: Report) -> Verdict:
        """A control may only excuse what works on main and cannot work twice."""
        life, mark = self._keeper.life, self._known_good.mark
        controls = await in_thread(self._good_controls, now.tree, now.dsh)
        really_broken = set(mark.broken if mark else ())
        if life and life.is_fit and life.fitness and life.booted_from and not life.fitness.unchecked:
            booted = await in_thread(self._site.restored, self._site.store.get(life.booted_from), now.tree)
            controls.insert(0, Candidate(booted, now.dsh))
            really_broken = {finding.key for finding in life.fitness.findings}
        change = await in_thread(suspects.changes, controls[0].tree, now.tree)
        if life:  # main still runs their old code, and a control has the new
            change += await in_thread(suspects.edited_elsewhere, now.tree, life.started_ns)
        verdict = await self._judge(now, controls, change, report, really_broken)
        verdict.blocking += [each for each in verdict.excused if each.kind in ("config", "syntax", "shadow")]
        verdict.excused = [each for each in verdict.excused if each not in verdict.blocking]
        return verdict

    async def inspect(self, candidate: Candidate) -> list[Finding]:
        return await self._gate.inspect(candidate)

    async def _judge(
        self,
        candidate: Candidate,
        controls: list[Candidate],
        change: list[suspects.Suspect],
        report: Report,
        never_excused: Collection[str] = (),
    ) -> Verdict:
        settings, life, mark = self._site.settings, self._keeper.life, self._known_good.mark
        usual = (life and life.boot_seconds) or (mark and mark.boot_seconds) or 0.0
        patience = settings.evolve.patience
        limits = Limits(
            max(patience, BOOTS_OF_PATIENCE * usual), patience, settings.evolve.soak, settings.health.busy_after
        )
        await in_thread(lambda: self._site.learn_secrets(candidate.tree.config))
        began = time.monotonic()
        verdict = await self._gate.judge(candidate, controls, change, limits, report, never_excused)
        self._metrics.gate_seconds.observe(time.monotonic() - began)
        return verdict

    def _good_controls(self, now: HomeTree, dsh: Dsh) -> list[Candidate]:
        good = [Candidate(tree, dsh) for _, tree in self._known_good.trees(now)[:1]]
        return [*good, Candidate(now.pristine(), dsh)]
