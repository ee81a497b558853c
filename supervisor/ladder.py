"""The remedies for a fault, from the smallest up, and the climb to the first that a trial proves. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from ..base.errors import DshdError, Refused
from ..base.threads import in_thread
from ..harness import models, output, slips
from ..harness.data_versions import VERSIONED_STORAGE
from ..harness.findings import fatal, summarise
from ..harness.home import CREDENTIALS, ENV, GUIDANCE, OWN_DATA, Home, is_within
from ..harness.manifest import Manifest
from ..snapshots import Snapshot
from ..testbed import bisection, data, denials, static, suspects, truncation
from ..testbed.gate import Candidate
from ..testbed.hometree import HomeTree
from ..testbed.suspects import Suspect
from ..testbed.trial import Trial
from . import upgrade
from .chosen import if_still_installed
from .incidents import Kind
from .lifesupport import Fault
from .prover import Prover
from .site import SAFE_PROFILE, Site, dsh_of

MOST_DATA_FILES = 100
MOST_NAMED = 3  # the output is a hint, and can be wrong
MAX_PARTIAL_REMEDIES = 6  # each costs a boot of main
TURN_KINDS = ("turn", "tool")  # a boot of main runs no turn, so it cannot refute these findings


class Vanished(Exception):
    """The fault no longer shows, though nothing was changed."""


class VersionMismatchError(DshdError):
    """The data is intact, and another version of dsh wrote it."""


@dataclass(frozen=True)
class Remedy:
    kind: Kind
    steps: list[str]
    candidate: Candidate
    set_aside: Sequence[str] = ()
    culprits: Sequence[Suspect] = ()
    among: Sequence[Suspect] = field(default=(), repr=False)
    """What the culprits were bisected from."""
    is_tentative: bool = False
    """No trial has proved it, so it is kept only if main works on it."""


class Ladder:
    def __init__(
        self, site: Site, prover: Prover, fault: Fault, broken: Candidate, good: list[tuple[Snapshot, HomeTree]]
    ) -> None:
        self.kind: Kind = "config"
        self._site = site
        self._prover = prover
        self._fault = fault
        self._base = broken
        self._good = good
        self._failure = Trial()
        """How the home fails, which is where the hints are."""
        self._mended: list[str] = []

    def follows_an_edit(self) -> bool:
        """Blocks."""
        now = self._base.tree
        return bool(self._good) and any(map(now.home.can_change_a_boot, self._good[0][1].changed_paths(now)))

    async def reproduce(self) -> bool:
        shows = await self._prover.shows(self._base, "the home as it is", patiently=True)
        if not shows and (files := await in_thread(data.data_files, self._base.tree.home, self._base.tree.scope)):
            self._base = replace(self._base, data=tuple(files))
            shows = await self._prover.shows(self._base, "the home with a copy of its data", patiently=True)
        self._failure = self._prover.latest
        return shows

    async def climb(self) -> Remedy | None:
        rungs = (
            self._set_data_aside,
            self._mend_slips,
            self._take_the_hint,
            self._bisect_changes,
            self._allow_for_the_trial,
            self._last_known_good,
            self._bisect_plugins,
            self._safe_mode,
            self._previous_dsh,
        )
        for rung in rungs:
            if remedy := await rung():
                return await self._restore_truncated_culprit_files(remedy)
        return None

    async def list_partial_remedies(self, remedy: Remedy) -> list[Remedy]:
        """Return the variants of `remedy` that leave some of its plugins enabled, smallest first, to try on main.

        A plugin may fail in a trial only because it lacks its real secret or its data there.
        """
        culprits = remedy.culprits
        if len(culprits) < 2 or not any(culprit.is_new_plugin for culprit in culprits):
            return []
        uncertain: list[Suspect] = []
        matching: list[Suspect] = []
        for culprit in culprits:
            others = await self._without([other for other in culprits if other is not culprit])
            if await self._prover.shows(others.candidate, f"with {culprit.name}, and no other culprit"):
                matching.append(culprit)
            is_conclusive = any(
                static.is_certain(finding) or finding.kind in TURN_KINDS
                for finding in fatal(self._prover.latest.findings)
            )
            if culprit.is_new_plugin and not is_conclusive:
                uncertain.append(culprit)
        removals = bisection.list_partial_removals(culprits, uncertain, matching)
        return await self._make_tentative_remedies(removals[:MAX_PARTIAL_REMEDIES])

    async def list_untested_remedies(self) -> list[Remedy]:
        """Return the remedies to try on main for the plugins that a denied write kept out of the trials.

        First come those that take back changes to these plugins, then those that disable them.
        """
        findings, printed = fatal(self._fault.findings), self._fault.output
        if not self._prover.untested or any(finding.kind in TURN_KINDS for finding in findings):
            return []
        untested = list(self._prover.untested.values())
        groups = await in_thread(denials.find_untested_suspects, self._base.tree, await self._changes(), untested)
        removals: list[list[Suspect]] = []
        for group in groups:
            named_first = sorted(group, key=lambda suspect: not suspect.is_named(findings, printed))
            subsets = islice(bisection.iterate_subsets(named_first), MAX_PARTIAL_REMEDIES)
            removals += [sorted(subset, key=group.index) for subset in subsets]  # `without` depends on the order
        return await self._make_tentative_remedies(removals)

    async def _make_tentative_remedies(self, removals: Sequence[Sequence[Suspect]]) -> list[Remedy]:
        return [replace(await self._without(removed), is_tentative=True) for removed in removals]

    async def _restore_truncated_culprit_files(self, remedy: Remedy) -> Remedy:
        """If a culprit's file is a prefix of its last known good text, restore all of it, not only the failing row."""
        if not self._good:
            return remedy
        good, present = self._good[0][1], self._base.tree
        culprit_paths = {culprit.file for culprit in remedy.culprits}
        truncated_paths = [
            path
            for path in (*present.home.patches, ENV)
            if path in culprit_paths and truncation.is_prefix(present.text(path), good.text(path))
            if remedy.candidate.tree.text(path) != good.text(path)
        ]
        if not truncated_paths:
            return remedy
        other_culprits = [culprit for culprit in remedy.culprits if culprit.file not in truncated_paths]
        rest = await self._without(other_culprits)
        tree = await in_thread(rest.candidate.tree.with_paths_of, good, *truncated_paths)
        steps = [*rest.steps, *(f"restored {path}, which was truncated" for path in truncated_paths)]
        whole = Remedy("config", steps, replace(rest.candidate, tree=tree))
        return whole if await self._proves(whole) else remedy

    async def partner_of(self, remedy: Remedy) -> Suspect | None:
        """Only to explain, so it can wait until main is back, and is not worth trials that hang."""
        if len(remedy.culprits) != 1 or self._fault.waited:
            return None
        return await bisection.find_partner(remedy.among, remedy.culprits[0], self._works_without)

    # The rungs

    async def _set_data_aside(self) -> Remedy | None:
        base = self._base
        if not base.data or any(finding.kind == "memory" for finding in self._failure.findings):
            return None
        for _, good in self._good[:1]:
            if await in_thread(suspects.changes, good, base.tree) and await self._prover.works(
                replace(base, tree=good), "last known good"
            ):
                return None  # it reads this data, so the fault came with an edit
        mismatches = output.find_version_mismatches(f"{self._failure.output} {summarise(self._failure.findings)}")
        files = [path for path in base.data if path not in mismatches]
        if await self._prover.works(
            replace(base, tree=await in_thread(base.tree.pristine)), "a stock dsh with this data"
        ):
            # A plugin's trouble is no reason to move a chat.
            files = [path for path in files if not is_within(path, *OWN_DATA)]
        else:
            self.kind = "data"
            if mismatch := next((text for path, text in mismatches.items() if path in VERSIONED_STORAGE), None):
                raise VersionMismatchError(f"{base.dsh} does not fit the home's data: {mismatch}")
        files = [path for path in files if not data.lock_holder(base.tree.home, path)]

        def without(paths: Sequence[str]) -> Remedy:
            rest = replace(base, data=tuple(sorted(set(base.data) - set(paths))))
            return Remedy("data", [f"moved {path} aside" for path in paths], rest, set_aside=paths)

        async def works(paths: Sequence[str]) -> bool:
            return await self._prover.works(
                without(paths).candidate, f"without {len(paths)} of {len(base.data)} data files"
            )

        async def proves(paths: Sequence[str]) -> bool:
            return await self._proves(without(paths))

        aside, failed = list[str](), self._failure
        while len(aside) < MOST_DATA_FILES:  # dsh names one damaged file at a time
            told = f"{failed.output} {' '.join(map(str, failed.findings))}"
            if not (named := [path for path in output.named_data_files(told, files) if path not in aside]):
                break
            if await proves(aside := [*aside, named[0]]):
                return without(await bisection.fewest(aside, proves, needed=aside[-1]))
            failed = self._prover.latest
        culprits = await bisection.find_culprits(files, works, proves)
        return without(culprits) if culprits else None

    async def _restore_truncated_files(self) -> HomeTree:
        """Return the home with the last known good text of each file that was emptied or cut short."""
        tree = self._base.tree
        unparsable_paths = [finding.subject for finding in self._failure.findings if finding.kind == "syntax"]
        for _, good in self._good[:1]:
            for path in truncation.find_truncated_files(good.config, tree.config, unparsable_paths):
                tree = await in_thread(tree.with_paths_of, good, path)
                self._mended.append(f"restored {path}, which was truncated")
        return tree

    async def _mend_slips(self) -> Remedy | None:
        tree = await self._restore_truncated_files()
        unparsable_paths = [finding.subject for finding in self._failure.findings if finding.kind == "bom"]
        for path, file, done in slips.mend(tree.home, tree.config, unparsable_paths):
            tree = await in_thread(tree.with_file, path, file)
            self._mended.append(done)
        self._base = replace(self._base, tree=tree)  # if there is a second fault, the other rungs build on this
        return await self._only_mended()

    async def _only_mended(self) -> Remedy | None:
        remedy = Remedy("config", self._mended, self._base)
        if self._mended and await self._proves(remedy):
            return remedy
        self._failure = self._prover.latest if self._mended else self._failure
        return None

    async def _take_the_hint(self) -> Remedy | None:
        """An edit to a plugin that used to work is taken back. A plugin that is new, or unchanged, is disabled."""
        findings, printed = self._failure.findings, self._failure.output
        grave = [each for each in findings if each.fatal or each.file or self._fault.while_running]
        edits = [each for each in await self._changes() if not each.is_new_plugin]
        additions = [each for each in await self._additions() if each.is_new_plugin or not self._good]
        named = [each for each in [*edits, *additions] if each.is_named(fatal(findings), printed)]
        named = named or [each for each in [*edits, *additions] if each.is_named(grave, "")]
        for suspect in named[:MOST_NAMED]:
            if await self._proves(remedy := await self._without([suspect])):
                return remedy
        return None

    async def _bisect_changes(self) -> Remedy | None:
        for index in range(len(self._good)):
            if remedy := await self._bisect(await self._changes(index)):
                return remedy
        return None

    async def _allow_for_the_trial(self) -> Remedy | None:
        """Last known good may fail in a trial alone, for want of a plugin's data or its secret. That is no culprit."""
        if not self._good:
            return None
        good = replace(self._base, tree=self._good[0][1])
        is_mains_fault = await self._prover.shows(good, "last known good")
        if self._prover.latest.works:
            return None
        files = tuple(await in_thread(data.data_files, good.tree.home, good.tree.scope))
        if (
            files
            and not good.data
            and await self._prover.works(replace(good, data=files), "last known good with its data")
        ):
            self._base = replace(self._base, data=files)
        elif not is_mains_fault:

            async def works(some: Sequence[Suspect]) -> bool:
                tree = await in_thread(suspects.without, good.tree, some)
                return await self._prover.works(replace(good, tree=tree), f"last known good without {_names(some)}")

            plugins = [each for each in await in_thread(suspects.additions, good.tree) if each.disables]
            self._prover.handicap = await bisection.find_culprits(plugins, works, works) or ()
        return await self._only_mended() or await self._take_the_hint() or await self._bisect_changes()

    async def _last_known_good(self) -> Remedy | None:
        now = self._base.tree
        for snapshot, good in self._good:
            for kept in ((*GUIDANCE, ENV, CREDENTIALS), (*GUIDANCE, CREDENTIALS), GUIDANCE):
                tree = await in_thread(good.with_paths_of, now, *kept)
                remedy = Remedy("config", [f"restored last known good ({snapshot.id})"], replace(self._base, tree=tree))
                if tree != now and (CREDENTIALS in kept or self._may_blame(CREDENTIALS)) and await self._proves(remedy):
                    return remedy
        return None

    async def _bisect_plugins(self) -> Remedy | None:
        return await self._bisect(await self._additions())

    async def _safe_mode(self) -> Remedy | None:
        now = self._base.tree
        home = Home(now.home.path, SAFE_PROFILE)

        def generate() -> HomeTree:
            scope = self._site.scope_of(home)
            tree = HomeTree(now.with_entries({now.home.folder: None}).id, now.store, home, scope)
            tree = tree.with_text(home.manifest, str(Manifest.stock(SAFE_PROFILE)))
            return tree.with_text(home.patch, models.model_rows(now.home, now.config))

        step = f"started safe mode: profile {SAFE_PROFILE}, with the stock bundles and your model settings"
        remedy = Remedy("config", [*self._mended, step], replace(self._base, tree=await in_thread(generate)))
        return remedy if await self._proves(remedy) else None

    async def _previous_dsh(self) -> Remedy | None:
        base = self._base
        dsh = await if_still_installed(dsh_of(self._good[0][0])) if self._good else None
        if dsh in (None, base.dsh):
            return None
        try:  # with the data, which may have been migrated since
            candidate = await in_thread(upgrade.make_candidate, self._site, base.tree, base.dsh, dsh)
        except Refused:
            return None
        remedy = Remedy("config", [*self._mended, f"went back to {dsh}"], candidate)
        return remedy if await self._proves(remedy) else None

    # Suspects

    async def _changes(self, index: int = 0) -> list[Suspect]:
        found = await in_thread(suspects.changes, self._good[index][1], self._base.tree) if self._good else []
        return [each for each in found if self._may_blame(each.file)]

    async def _additions(self) -> list[Suspect]:
        clashing = [finding.subject for finding in self._failure.findings if finding.kind == "config"]
        found = await in_thread(suspects.additions, self._base.tree, clashing)
        return [each for each in found if self._may_blame(each.file)]

    def _may_blame(self, file: str) -> bool:
        """A trial has placeholders for credentials, so only main itself can accuse the real ones."""
        return file != CREDENTIALS or output.speaks_of_credentials(f"{self._fault} {self._fault.output}")

    async def _bisect(self, among: list[Suspect]) -> Remedy | None:
        async def proves(culprits: Sequence[Suspect]) -> bool:
            return await self._proves(await self._without(culprits))

        async def seems_to_work(some: Sequence[Suspect]) -> bool:
            return await self._prover.seems_to_work((await self._without(some)).candidate, f"without {_names(some)}")

        self._prover.has_guessed = False
        try:
            culprits = await bisection.find_culprits(among, seems_to_work, proves)
        finally:
            self._prover.rest()
        # One culprit is borne out by the two plain trials below and in its proof. Anything else is asked again.
        if self._prover.has_guessed and len(culprits or ()) != 1:
            culprits = await bisection.find_culprits(among, self._works_without, proves)
        if culprits and len(among) > 1:
            # Had the fault gone away meanwhile, whichever was tried last would look guilty.
            await self._prover.shows(self._base, "with every suspect again")
            if self._prover.latest.works:
                raise Vanished
        return replace(await self._without(culprits), among=among) if culprits else None

    async def _without(self, culprits: Sequence[Suspect]) -> Remedy:
        tree = await in_thread(suspects.without, self._base.tree, culprits)
        steps = [*self._mended, *(culprit.remedy for culprit in culprits)]
        return Remedy("config", steps, replace(self._base, tree=tree), culprits=culprits)

    async def _works_without(self, some: Sequence[Suspect]) -> bool:
        return await self._prover.works((await self._without(some)).candidate, f"without {_names(some)}")

    async def _proves(self, remedy: Remedy) -> bool:
        return await self._prover.proves(remedy.candidate, "; ".join(remedy.steps))


def _names(some: Sequence[Suspect]) -> str:
    return some[0].name + (f" and {len(some) - 1} more" if len(some) > 1 else "")
