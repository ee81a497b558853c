"""The checks that fail on a pristine home of a dsh build, and therefore say nothing about the user's files."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from pathlib import Path

from ..base.durable import Record
from ..base.errors import DshdError
from ..base.lenience import logging_errors
from ..base.threads import in_thread
from ..harness import locate
from ..harness.findings import MISSING_API_KEY, Finding
from ..harness.versions import Dsh
from .trial import Trial

log = logging.getLogger("dshd")

FILE = "pristine.json"
MAX_STORED_BUILDS = 16
MAX_TRIALS = 5  # a fatal finding ends a trial, so each trial can reveal checks that the previous one did not reach

_ALWAYS_COUNTED_KINDS = ("exit", "memory", "hang", "bom", "code", "shadow", "port", "session")

FailedChecks = Mapping[str, str]
"""The details of findings, by key."""
RunPristineTrial = Callable[[Dsh, Collection[str]], Awaitable[Trial]]
"""Runs a trial of a pristine home on a dsh, ignoring the findings with the given keys."""


class PassingBuilds(Record):
    """Only passes are stored. A failure can have a cause outside dsh, so each dshd process proves it again."""

    fingerprints: list[str] = []


def may_fail_on_pristine_home(finding: Finding) -> bool:
    """Return False for a finding that only the user's files can cause, or that is never excused."""
    if finding.kind == "syntax":
        return finding.file is None
    return finding.kind not in _ALWAYS_COUNTED_KINDS and finding.key != MISSING_API_KEY


def get_fingerprint(dsh: Dsh) -> str:
    """Identify `dsh` together with this installation of dshd, because another dshd has other checks."""
    return f"{locate.get_fingerprint(dsh)}-{os.stat(__file__).st_mtime_ns}"


async def find_failed_checks(dsh: Dsh, run_trial: RunPristineTrial) -> FailedChecks | None:
    """Return the checks that failed in two trials, or None if `dsh` does not boot and stay responsive."""
    suspected_keys: set[str] = set()
    for _ in range(MAX_TRIALS):
        trial = await run_trial(dsh, suspected_keys)
        new_keys = {finding.key for finding in trial.findings if may_fail_on_pristine_home(finding)}
        if not new_keys:
            return {finding.key: finding.detail for finding in trial.ignored} if trial.works else None
        suspected_keys |= new_keys
    return None


class PristineChecks:
    """Runs the pristine trials once for each build, and caches the result."""

    def __init__(self, state_directory: Path, run_trial: RunPristineTrial) -> None:
        self._path = state_directory / FILE
        self._run_trial = run_trial
        self._lock = asyncio.Lock()
        self._results: dict[str, FailedChecks] = {}
        with logging_errors(OSError):
            self._results = {fingerprint: {} for fingerprint in self._load_passing_builds().fingerprints}

    def get_cached(self, dsh: Dsh | None) -> FailedChecks:
        """Return the failed checks of `dsh`, or none if it has not been tested yet."""
        return self._results.get(get_fingerprint(dsh), {}) if dsh else {}

    async def get(self, dsh: Dsh) -> FailedChecks:
        """Return the failed checks of `dsh`, running the trials if necessary. A dsh that does not boot has none."""
        fingerprint = get_fingerprint(dsh)
        async with self._lock:
            if fingerprint not in self._results:
                try:
                    failed_checks = await find_failed_checks(dsh, self._run_trial)
                except DshdError as error:
                    log.debug("cannot try %s on a pristine home: %s", dsh, error)
                    return {}
                self._results[fingerprint] = failed_checks or {}
                if failed_checks:
                    log.warning("%s fails these checks on a pristine home: %s", dsh, "; ".join(failed_checks.values()))
                elif failed_checks is not None:
                    await in_thread(self._record_pass, fingerprint)
        return self._results[fingerprint]

    def _load_passing_builds(self) -> PassingBuilds:
        return PassingBuilds.load(self._path) or PassingBuilds()

    def _record_pass(self, fingerprint: str) -> None:
        with logging_errors(OSError):
            fingerprints = [*self._load_passing_builds().fingerprints, fingerprint]
            PassingBuilds(fingerprints=fingerprints[-MAX_STORED_BUILDS:]).save(self._path)
