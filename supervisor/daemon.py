"""`dshd run`: start the loops, and end them on a signal."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

from ..base.errors import DshdError, NewerFormat
from ..base.threads import in_thread
from . import courier, logs, offer, web
from .control import MOST_REQUEST_BYTES, Control
from .ops import dispatch
from .pair import Pair
from .parts import Parts
from .sd_notify import Notifier
from .site import UNFINISHED_WRITE, Site
from .supervision import Supervision, persist

log = logging.getLogger("dshd")

STANDBY_POLL_SECONDS = 5


def run(home: str, flags: dict[str, Any], listener: socket.socket) -> int:
    site = Site(home, flags)
    logs.begin(site, to_stderr=True)
    if asyncio.run(Daemon(site).run(listener)) == signal.SIGHUP:
        # The same pid goes on with fresh code and settings, and adopts dsh as any new dshd would.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    return 0


class Daemon:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._parts = Parts(site, is_daemon=True)
        self._pair = Pair(self._parts)
        self._notifier = Notifier(os.environ)
        self._supervisions: list[Supervision] = []
        self._controls: list[Control] = []
        self._keeping: list[asyncio.Task[None]] = []
        self._others: list[asyncio.Task[None]] = []
        self._closers: list[Callable[[], None]] = []

    async def run(self, listener: socket.socket) -> signal.Signals:
        parts, pair, signals = self._parts, self._pair, asyncio.Queue[signal.Signals]()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        log.info("dshd (pid %d) looks after %s", os.getpid(), self._site.home.path)
        await in_thread(self._clean_up)
        for side in (parts, pair.testbed):
            side.keeper.life = side.launcher.adopt_recorded()
        # If a keeper or the tick fails, dshd ends, and its service manager restarts it.
        async with asyncio.TaskGroup() as group:
            await self._listen(parts, sock=listener)
            self._supervise(group, parts)
            self._keeping.append(group.create_task(self._tick()))
            loops = (parts.recovery.run, self._mind_standby, lambda: web.serve(pair), lambda: courier.run(pair))
            loops += (pair.conductor.run, pair.resumer.run, pair.timeline.run, *pair.notifications.loops())
            loops += (pair.masking.report_unmasked_secrets,)
            self._others += [group.create_task(persist(each)) for each in (*loops, lambda: self._await_twin(group))]
            self._notifier.ready()
            received = await signals.get()
            await self._stop(reloading=received == signal.SIGHUP)
        return received

    async def _listen(self, parts: Parts, **address: Any) -> None:
        self._controls.append(control := Control(self._pair, parts))
        server = await asyncio.start_unix_server(control.serve, limit=MOST_REQUEST_BYTES, **address)
        self._closers.append(server.close)

    def _supervise(self, group: asyncio.TaskGroup, parts: Parts) -> None:
        if any(each.parts is parts for each in self._supervisions):
            return
        supervision = Supervision(parts)
        parts.launcher.offer = parts.gate.offer = offer.offer_on(parts.site)
        self._closers.append(parts.upkeep.schedule())
        self._supervisions.append(supervision)
        self._keeping.append(group.create_task(supervision.keep()))
        self._others += [group.create_task(persist(loop)) for loop in supervision.loops]

    async def _await_twin(self, group: asyncio.TaskGroup) -> None:
        twin, baseline = self._pair.testbed, self._pair.baseline
        await self._parts.pulse.until(lambda: baseline.is_set)
        logs.SIDE.set(twin.site.side)
        self._supervise(group, twin)
        while True:
            made = baseline.beginnings
            await self._listen(twin, path=twin.launcher.bridge_socket)
            # Its folder may be deleted, and made anew.
            await self._parts.pulse.until(lambda made=made: baseline.beginnings != made)

    async def _stop(self, *, reloading: bool) -> None:
        self._notifier.reloading() if reloading else self._notifier.stopping()
        log.info("reloading" if reloading else "stopping")
        for close in self._closers:
            close()
        # Whatever is cut short here is journalled, as for a crash.
        cut = [*self._others, *dispatch.RUNNING, *(call for control in self._controls for call in control.calls)]
        for task in cut:
            task.cancel()
        keepers = [] if reloading else [self._parts.keeper, self._pair.testbed.keeper]
        for keeper in keepers:
            keeper.hold()
        await asyncio.gather(*cut, return_exceptions=True)
        for side in (self._parts, self._pair.testbed):
            side.keeper.preloader.discard()
        await asyncio.gather(self._parts.spare.stop(), *(keeper.stop_own() for keeper in keepers))
        for task in self._keeping:
            task.cancel()

    def _clean_up(self) -> None:
        """After a dshd that died. Only state from a newer dshd is a reason not to go on."""
        site, parts = self._site, self._parts
        site.remember_run()
        parts.gate.clean_up()
        parts.spare.standby.clean_up()
        if self._pair.baseline.is_set:
            self._pair.testbed.gate.clean_up()
        self._pair.errands.take_up()
        self._pair.plans.take_up()
        self._pair.notifications.take_up()
        for trouble in site.troubles.values():
            log.warning("%s", trouble)
        try:
            store = site.store
        except NewerFormat:
            raise
        except DshdError as error:
            site.troubles["snapshot"] = str(error)  # until one has been taken
            log.error("%s", error)
        else:
            with site.minding(UNFINISHED_WRITE):
                if store.finish_write():
                    log.info("finished a write to the home that was interrupted")

    async def _tick(self) -> None:
        parts, notifier = self._parts, self._notifier
        interval, told = self._site.settings.health.interval, None
        while True:
            notifier.feed()
            for supervision in self._supervisions:
                supervision.tick()
            if parts.state != told:
                notifier.status(f"main is {(told := parts.state)}")
            await asyncio.sleep(min(interval, 1.0, notifier.watchdog_interval or interval))

    async def _mind_standby(self) -> None:
        parts = self._parts
        while True:
            await parts.pulse.until(lambda: parts.spare.standby.instance)
            await parts.spare.sleep_if_unneeded(main_works=parts.main_works and not self._site.intent.safe_mode)
            await asyncio.sleep(min(STANDBY_POLL_SECONDS, max(self._site.settings.standby.idle_after, 0.5)))
