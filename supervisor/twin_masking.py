"""Masking main's secrets in the twin before each start, and reporting a running twin that still has some."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from ..base import processes
from ..base.errors import NotFound, Refused
from ..base.lenience import logging_errors
from ..base.threads import in_thread
from ..harness import twin_secrets
from ..snapshots.paths import some
from ..testbed.hometree import HomeTree
from ..testbed.twin import Crossing
from .baseline import Baseline
from .confinement import make_confinement_and_environment
from .life import Life
from .parts import Parts
from .site import Site

log = logging.getLogger("dshd")

TOPIC = "unmasked secrets"


class TwinMasking:
    """The twin's files can date from an earlier dshd or another `twin.pass_secrets`, also after a rollback."""

    def __init__(self, main: Site, twin: Parts, baseline: Baseline, get_crossing: Callable[[], Crossing]) -> None:
        self._main = main
        self._twin = twin
        self._baseline = baseline
        self._get_crossing = get_crossing

    async def mask_before_start(self) -> bool:
        """Return False if a change was applied to the twin meanwhile, so that it has to be masked again.

        This bypasses the writer, whose lock can be held by a caller that waits for this start. It is therefore no
        change that `undo` would revert.
        """
        last_change = self._twin.writer.last
        with self._main.holding_trees():
            await in_thread(self._mask_files)
        return self._twin.writer.last is last_change

    async def report_unmasked_secrets(self) -> None:
        """Keep a note in `status` while a twin runs that this dshd did not start, and that has withheld secrets."""
        keeper, pulse, site = self._twin.keeper, self._twin.pulse, self._twin.site
        while True:
            await pulse.until(lambda: keeper.life and not keeper.life.was_spawned)
            if life := keeper.life:
                with logging_errors(), self._main.holding_trees():
                    if locations := await in_thread(self._find_unmasked_locations, life):
                        site.troubles[TOPIC] = (
                            f"the twin runs with secrets of main that it may not have, in {some(locations)}. "
                            "`dshd ctl testbed restart` replaces them with placeholders"
                        )
                await pulse.until(lambda life=life: keeper.life is not life)
                site.troubles.pop(TOPIC, None)

    def _mask_files(self) -> None:
        site, crossing = self._twin.site, self._get_crossing()
        main, present = self._main.capture(), site.capture()
        masked = crossing.mask_secrets(present, main)
        if paths := present.changed_paths(masked):
            if external_paths := site.live_home.find_external_writes(paths):
                raise Refused(
                    f"cannot mask main's secrets in the twin: that would write {some(external_paths)} through a link. "
                    f"Replace the link in {site.home.path} with a copy"
                )
            site.keep(present, "before masking secrets", self._twin.chosen.known)
            site.live_home.write(present, masked)
            log.info("applied twin.pass_secrets to %s in the twin", some(paths))
        crossing.mask_companions(main)
        self._mask_baseline(main)

    def _mask_baseline(self, main: HomeTree) -> None:
        """Mask the baseline like the twin, so that a placeholder is no part of the twin's delta."""
        if not self._baseline.is_set:
            return
        with suppress(NotFound):  # the store was moved aside, and only a reset gives the twin a baseline again
            snapshot = self._baseline.get()
            common = self._twin.site.tree(snapshot.tree)
            masked = self._get_crossing().mask_secrets(common, main)
            if masked != common and self._baseline.get().id == snapshot.id:  # else an evolve has just moved it
                self._baseline.move_to(self._baseline.propose(masked, "secrets"), time.time())

    def _find_unmasked_locations(self, life: Life) -> list[str]:
        site = self._twin.site
        locations = self._get_crossing().find_unmasked_paths(site.capture(), self._main.capture())
        _, masked = make_confinement_and_environment(site)
        with suppress(psutil.Error):
            actual = processes.environment_of(life.instance.process)
            withheld_names = (name for name, value in masked.items() if twin_secrets.has_placeholder(value))
            locations += [f"${name}" for name in withheld_names if actual.get(name) == site.environment[name]]
        return locations
