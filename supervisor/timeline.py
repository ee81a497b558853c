"""Main's states over the last days, for the page."""

import time
from itertools import pairwise
from typing import Literal

from ..base.durable import Record
from ..base.threads import in_thread
from .lifesupport import WORKING, State
from .parts import Parts

FILE = "timeline.json"
KEPT_SECONDS = 7 * 86400  # the longest view on the page
WINDOWS = (3600, 86400, KEPT_SECONDS)
MOST_SPANS = 2000  # changes of state; a crash loop would make more, and the file is written whole
VOUCH_SECONDS = 600  # how much of the last state is lost to `unknown` if dshd is killed


class Spans(Record):
    starts: list[tuple[float, State | Literal["unknown"]]] = []
    """Each lasts until the next. `unknown` is while dshd was not running."""
    until: float = 0.0

    def note(self, now: float, state: State | Literal["unknown"]) -> None:
        now = self.until = max(now, self.until)  # the clock may be set back
        if not self.starts or self.starts[-1][1] != state:
            self.starts.append((now, state))
        over = sum(start <= now - KEPT_SECONDS for start, _ in self.starts[1:])
        self.starts = self.starts[over:][-MOST_SPANS:]

    def uptime(self, now: float, seconds: float) -> float | None:
        """The share of the last `seconds` in which main worked, of the time that it was watched and meant to run."""
        up = wanted = 0.0
        for (start, state), (end, _) in pairwise([*self.starts, (now, "unknown")]):
            length = max(0, min(end, now) - max(start, now - seconds))
            up += length * (state in WORKING)
            wanted += length * (state not in ("stopped", "unknown"))
        return up / wanted if wanted else None


class Timeline:
    def __init__(self, parts: Parts) -> None:
        self.spans = Spans()
        self._parts = parts

    async def run(self) -> None:
        parts = self._parts
        self.spans = spans = parts.site.load(Spans, FILE) or Spans()
        if spans.starts:
            spans.note(spans.until, "unknown")
        try:
            while True:
                spans.note(time.time(), state := parts.state)
                if state != "starting":  # the disk is not kept busy while dsh boots
                    await in_thread(parts.site.try_to_save, spans.model_copy(deep=True), FILE)
                await parts.pulse.until(lambda state=state: parts.state != state, VOUCH_SECONDS)
        finally:
            spans.until = time.time()
            parts.site.try_to_save(spans, FILE)
