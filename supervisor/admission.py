"""Whether dsh may start on the home: never on a newer dsh's data, and after a change of version only past the gate."""

import logging
import math
import shlex
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..base.lenience import logging_errors
from ..base.threads import in_thread
from ..harness import data_versions, locate
from ..harness.data_locations import find_data_locations
from ..harness.findings import summarise
from ..harness.versions import Dsh
from ..testbed.gate import Gate
from ..testbed.hometree import HomeTree
from ..testbed.trial import Limits, Trial
from . import upgrade
from .chosen import ChosenDsh, if_still_installed
from .evolutions import Evolution
from .ledger import Ledger
from .lifesupport import Fault, StartRefusedError
from .site import Site

log = logging.getLogger("dshd")

FIRST_RETRY_SECONDS = 15.0
MAX_RETRY_SECONDS = 900.0


@dataclass
class _CachedTrial:
    key: tuple[str, str]
    """The fingerprint of its dsh, and the id of its tree."""
    trial: Trial
    retry_seconds: float
    expires_at: float
    """A failure can be transient, so it is tried again, at doubling intervals."""


class Admission:
    def __init__(self, site: Site, chosen: ChosenDsh, gate: Gate, evolutions: Ledger[Evolution]) -> None:
        self._site = site
        self._chosen = chosen
        self._gate = gate
        self._evolutions = evolutions
        self._cached: _CachedTrial | None = None
        self._was_refused = False
        self._generation = 0
        """Incremented by `forget_refusal`, which follows each change to the home."""

    async def admit_dsh(self) -> Dsh | None:
        """Return the dsh to start now. Raises `StartRefusedError` if there is none.

        Returns None after the slow steps of a version change, its trial and its backup, and if a change that was
        applied meanwhile has outdated a refusal. The caller then looks again for a running dsh, and calls again.
        """
        previous, cached, generation = self._chosen.accepted, self._cached, self._generation
        try:
            dsh = await self.check_dsh(is_safe_mode=self._site.intent.safe_mode)
        except StartRefusedError:
            if self._generation != generation:
                return None
            raise
        if self._cached is not cached or self._chosen.accepted != previous:
            return None
        if not (previous and cached and self._needs_gate(previous, dsh)):
            self._chosen.accept(dsh)
            return dsh
        notes = [*map(str, cached.trial.findings), *(f"Unchecked: {finding}" for finding in cached.trial.ignored)]
        async with self.recording_upgrade(dsh, f"{dsh} replaced {previous}", notes):
            if (self._chosen.known, self._chosen.accepted) == (dsh, previous):  # else an evolve has moved on meanwhile
                self._chosen.accept(dsh)
        return None

    async def check_dsh(self, tree: HomeTree | None = None, *, is_safe_mode: bool = False) -> Dsh:
        """Return the dsh that may start on `tree`, by default the home as it is. Raises `StartRefusedError` if none."""
        if self._was_refused:
            await self._chosen.refresh_launcher()  # it can have switched to an acceptable dsh since the refusal
        self._was_refused = False
        dsh, previous = await self._chosen.get(), self._chosen.accepted
        try:
            self.check_data(dsh)
            if previous and self._needs_gate(previous, dsh):
                self._check_order(previous, dsh)
                with self._site.holding_trees():
                    tree = tree or await in_thread(self._site.capture_safe_mode if is_safe_mode else self._site.capture)
                    _check_trial(previous, dsh, await self._get_trial(previous, dsh, tree))
        except StartRefusedError as error:
            can_fall_back = previous and previous.command != dsh.command and await if_still_installed(previous)
            if not (previous and can_fall_back) or self._chosen.accepted != previous:  # an evolve has moved on
                self._was_refused = True
                raise
            self.check_data(previous)
            await in_thread(self._chosen.fall_back_to, previous, str(error))
            return previous
        return dsh

    def check_data(self, dsh: Dsh) -> None:
        """Raise `StartRefusedError` if `dsh` is too old for the home's data."""
        locations = find_data_locations(self._site.home, self._site.workdir)
        if newer_files := data_versions.find_newer_files_at(locations, dsh):
            raise _make_refusal(
                dsh, f"{newer_files[0]}. Install that, or move to it with `dshd ctl evolve --dsh COMMAND`"
            )

    def forget_refusal(self) -> None:
        """Have the next check repeat a failed trial, because its cause may be gone."""
        self._generation += 1
        if self._cached and self._cached.expires_at != math.inf:
            self._cached = None

    @asynccontextmanager
    async def recording_upgrade(self, dsh: Dsh | None, source: str, notes: Sequence[str] = ()) -> AsyncGenerator[None]:
        """Back up the data, and record the move to `dsh` that the block makes. For moves that are not an evolve."""
        site, previous = self._site, self._chosen.current
        if not (dsh and previous and previous.is_older_than(dsh)):
            yield
            return
        evolution = Evolution(id=self._evolutions.new_id(), source=source, started=time.time(), phase="done", dsh=dsh)
        evolution.notes = [site.redact(note) for note in notes]
        await in_thread(upgrade.back_up_data, site, self._evolutions, evolution, previous)
        snapshot = await in_thread(lambda: site.keep(site.capture(), "before upgrade", previous))
        evolution.snapshot_before = snapshot.id
        try:
            yield
        finally:
            evolution.outcome = "applied" if self._chosen.accepted == dsh else "refused"
            with logging_errors(OSError):
                self._evolutions.save(evolution)
            log.info("%s", evolution)

    def _needs_gate(self, previous: Dsh, dsh: Dsh) -> bool:
        """The twin follows main's dsh, which has passed already."""
        return self._site.side == "main" and dsh.version != previous.version

    def _check_order(self, previous: Dsh, dsh: Dsh) -> None:
        """Refuse an older `dsh`, unless a person has named it since `previous` ran."""
        if dsh.is_older_than(previous) and not self._chosen.is_newly_named:
            reason = (
                f"the home was last used with {previous}. Install that again, or go back with {_format_evolve(dsh)}"
            )
            raise _make_refusal(dsh, reason)

    async def _get_trial(self, previous: Dsh, dsh: Dsh, tree: HomeTree) -> Trial:
        site, key = self._site, (locate.get_fingerprint(dsh), tree.id)
        cached = self._cached if self._cached and self._cached.key == key else None
        if cached and time.monotonic() < cached.expires_at:
            return cached.trial
        log.info("%s has replaced %s: trying it on a copy of the home", dsh, previous)
        candidate = await in_thread(upgrade.make_candidate, site, tree, previous, dsh)
        timeout_seconds = site.settings.health.busy_after
        trial = await self._gate.try_out(candidate, Limits(timeout_seconds, timeout_seconds, site.settings.evolve.soak))
        retry_seconds = min(2 * cached.retry_seconds, MAX_RETRY_SECONDS) if cached else FIRST_RETRY_SECONDS
        has_passed = trial.works and not _has_failed_every_session(trial)
        self._cached = _CachedTrial(
            key, trial, retry_seconds, math.inf if has_passed else time.monotonic() + retry_seconds
        )
        return trial


def _check_trial(previous: Dsh, dsh: Dsh, trial: Trial) -> None:
    if not trial.works:
        raise StartRefusedError(Fault(tuple(trial.findings), trial.output), f"{dsh} fails its trial")
    if _has_failed_every_session(trial):
        failures = summarise(finding for finding in trial.findings if finding.kind == "session")
        raise _make_refusal(dsh, f"{failures}. Install {previous} again, or accept that with {_format_evolve(dsh)}")


def _has_failed_every_session(trial: Trial) -> bool:
    """There may be no old dsh left to compare with, so a chat that fails among others is taken as damaged."""
    return 0 < trial.continued_session_count == sum(finding.kind == "session" for finding in trial.findings)


def _make_refusal(dsh: Dsh, reason: str) -> StartRefusedError:
    return StartRefusedError(Fault.of_environment(f"cannot start {dsh}: {reason}"))


def _format_evolve(dsh: Dsh) -> str:
    return f"`dshd ctl evolve --dsh {shlex.quote(shlex.join(dsh.command))}`"
