"""Main and its twin, and what they share. The twin is looked after by the same parts as main, less recovery."""

import asyncio

from ..base.errors import Refused
from ..base.lenience import logging_errors
from ..testbed.transcript import Transcript
from ..testbed.twin import Crossing
from .baseline import Baseline
from .errands import Errands
from .messenger import Messenger
from .notify.notifications import Notifications
from .notify.observer import Observer
from .parts import Parts
from .planning.audits import Audits
from .planning.conductor import Conductor
from .planning.registry import Registry
from .planning.resumer import Resumer
from .site import Side
from .timeline import Timeline
from .twin_masking import TwinMasking
from .twinsite import TwinSite

NO_TWIN = "there is none yet. `dshd ctl testbed up`, or twin_up, makes it"


class Pair:
    def __init__(self, main: Parts) -> None:
        site = main.site
        self.main = main
        self.testbed = Parts(TwinSite(site), is_daemon=main.is_daemon)
        """Its loops only run once there is a twin."""
        self.baseline = main.writer.baseline = self.testbed.writer.baseline = Baseline(self.testbed.site)
        self.masking = TwinMasking(site, self.testbed, self.baseline, lambda: self.crossing)
        self.testbed.launcher.prepare_home = self.masking.mask_before_start
        self.merging = asyncio.Lock()
        """Held from reading the baseline until it has moved on."""
        self.transcript = Transcript(site.state / "comm" / "transcript.jsonl")
        self.errands = Errands(site, main.pulse)
        self.messenger = Messenger(site.settings.twin.messages_per_hour)
        self.timeline = Timeline(main)
        self.plans = Registry(site, main.pulse)
        self.audits = Audits(site, self.plans)
        self.conductor = Conductor(main, self.plans, self.audits)
        self.resumer = Resumer(main, self.conductor)
        self.notifications = Notifications(site, lambda: Observer(main, self.errands, self.plans, self.conductor))
        main.drain.has_a_plan = self.conductor.minds

    @property
    def crossing(self) -> Crossing:
        site = self.main.site
        return Crossing(site.home, self.testbed.site.home, site.aliases, site.settings.twin.pass_secrets)

    @property
    def twin(self) -> Parts:
        if not self.baseline.is_set:
            raise Refused(f"cannot reach the twin: {NO_TWIN}")
        return self.testbed

    def on(self, side: Side) -> Parts:
        return self.main if side == "main" else self.twin

    def parts_of(self, side: Side) -> Parts:
        """Unlike `on`, also while there is no twin."""
        return self.main if side == "main" else self.testbed

    def note(self, who: str, what: str, outcome: str, *, ok: bool = True) -> None:
        """What has been done stays done, even if the transcript cannot be written."""
        hide = self.main.site.redact.foreign_text
        with logging_errors(OSError):
            self.transcript.append(who, hide(what), hide(outcome), ok=ok)
