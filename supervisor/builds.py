"""Which builds of dsh may be preloaded: those that have passed a trial both ways, and were the same dsh in both."""

import hashlib
import json
import logging
import shutil
import time
from pathlib import Path

from ..base.durable import Record, replace_file
from ..base.errors import DshdError
from ..base.threads import in_thread
from ..harness import launch, locate, prelude
from ..harness.findings import summarise
from ..harness.launch import HeadStart
from ..harness.versions import Dsh
from ..testbed.gate import Candidate, Gate, Manner
from ..testbed.trial import Limits, Trial
from .site import Site

log = logging.getLogger("dshd")

FILE = "verdict.json"
MOST_STRIKES = 3  # a busy machine or a flaky plugin can raise a doubt too, so a build gets further chances
RETRY_SECONDS = 3600


class Verdict(Record):
    doubt: str | None
    strikes: int = 0
    time: float = 0.0

    def is_due(self, now: float) -> bool:
        return bool(self.doubt) and self.strikes < MOST_STRIKES and now - self.time >= RETRY_SECONDS


def doubt_of(plain: Trial, preloaded: Trial, loaded: list[str], loaded_ahead: list[str]) -> str | None:
    if not preloaded.was_preloaded:
        return "it cannot be held before its boot"
    if {each.key for each in preloaded.findings} != {each.key for each in plain.findings}:
        return f"its trial ends otherwise than a plain one: {summarise(preloaded.findings) or 'with fewer faults'}"
    if odd := sorted(set(loaded) ^ set(loaded_ahead)):
        return f"it loads other modules than a plain one, such as {odd[0]}"
    return None


def name_of(dsh: Dsh) -> str:
    """A verdict is on one build, held in one way."""
    tried = locate.get_fingerprint(dsh), prelude.read_source()
    return hashlib.sha256(repr(tried).encode()).hexdigest()[:16]


class Builds:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._folder = site.main_state / "preload"

    def head_start_of(self, dsh: Dsh) -> HeadStart | None:
        verdict = self.verdict_on(dsh) if self._site.settings.preload != "off" else None
        return HeadStart(self._folder_of(dsh)) if verdict and not verdict.doubt else None

    def verdict_on(self, dsh: Dsh) -> Verdict | None:
        try:
            return Verdict.load(self._folder_of(dsh) / FILE)
        except (DshdError, OSError) as error:
            return Verdict(doubt=str(error))

    def is_due(self, dsh: Dsh) -> bool:
        return (verdict := self.verdict_on(dsh)) is None or verdict.is_due(time.time())

    def condemn(self, dsh: Dsh, doubt: str) -> None:
        log.warning("%s is not preloaded: %s", dsh, doubt)
        self._decide(dsh, doubt)

    async def examine(self, dsh: Dsh, gate: Gate) -> None:
        """Two trials of a stock home, so that the modules to import ahead are dsh's own and none of the user's."""
        site, head_start = self._site, HeadStart(self._folder_of(dsh))
        record = head_start.folder / "loaded.json"
        limits = Limits(site.settings.health.busy_after, site.settings.health.busy_after, soak=0)

        async def attempt(manner: Manner) -> tuple[Trial, list[str]]:
            tried = await gate.try_out(candidate, limits, manner=manner)
            return tried, await in_thread(_taken, record)

        for earlier in set(self._folder.glob("*")) - {head_start.folder}:
            await in_thread(shutil.rmtree, earlier, ignore_errors=True)
        await in_thread(replace_file, head_start.modules, b"[]")
        with site.holding_trees():
            candidate = Candidate(await in_thread(site.make_pristine_tree), dsh)
            plain, loaded = await attempt(Manner(head_start, "never", record))  # each fills a compile cache
            if not (plain.works and (ahead := launch.importable_ahead(loaded))):
                return self.condemn(dsh, f"a trial does not show what it loads. {summarise(plain.findings)}".strip())
            await in_thread(replace_file, head_start.modules, json.dumps(ahead).encode())
            preloaded, loaded_ahead = await attempt(Manner(head_start, "always", record))
        if doubt := doubt_of(plain, preloaded, loaded, loaded_ahead):
            return self.condemn(dsh, doubt)
        await in_thread(self._decide, dsh, None)
        return log.info("%s has passed its trial both plain and preloaded, so restarts are preloaded from now on", dsh)

    def _decide(self, dsh: Dsh, doubt: str | None) -> None:
        strikes = (before.strikes if (before := self.verdict_on(dsh)) else 0) + bool(doubt)
        verdict = Verdict(doubt=doubt and self._site.redact(doubt), strikes=strikes, time=time.time())
        self._site.try_to_save(verdict, str(self._folder_of(dsh) / FILE))

    def _folder_of(self, dsh: Dsh) -> Path:
        return self._folder / name_of(dsh)


def _taken(record: Path) -> list[str]:
    try:
        return json.loads(record.read_bytes())
    except (OSError, ValueError):
        return []
    finally:
        record.unlink(missing_ok=True)
