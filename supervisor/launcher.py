"""Getting a main: adopting the one that is there, or starting one."""

import asyncio
import hashlib
import logging
import os
import stat
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import psutil

from ..base import processes
from ..base.durable import Record, is_disk_full, naming_full_disk
from ..base.errors import DiskFull, DshdError
from ..base.processes import Identity
from ..harness import bridge, census, launch, lint, prelude
from ..harness.address_overrides import make_address_overrides
from ..harness.bridge import Offer
from ..harness.command_line import DESKTOP_PROFILE
from ..harness.home import DATA_ROWS, Home
from ..harness.instance import Instance
from ..harness.logfile import LogFile
from ..harness.reserve import Reserve
from ..harness.versions import Dsh
from ..testbed.plugin_data import MARKER_DIRECTORY
from .address import SOCKET
from .builds import Builds
from .chosen import ChosenDsh
from .confinement import make_confinement_and_environment
from .life import Life
from .lifesupport import StartRefusedError
from .site import TESTBED_PORT_OFFSET, Site
from .ui import FILES as UI_FILES

log = logging.getLogger("dshd")

LONGEST_SOCKET_PATH = 100  # bytes; 103 on macOS, 107 on Linux


class MainRecord(Record):
    """How the next dshd finds this main."""

    identity: Identity
    profile: str
    port: int
    dsh: Dsh | None
    is_ours: bool
    started_ns: int
    log_start: int
    is_ready: bool
    booted_from: str | None
    changed_at_boot: tuple[str, ...]


class DshAdmission(Protocol):
    """The part of `admission.Admission` that starting dsh needs."""

    async def admit_dsh(self) -> Dsh | None: ...

    def forget_refusal(self) -> None: ...


class RivalIsBooting(DshdError):
    """Not a fault yet: that dsh is adopted once it listens."""


class PortIsTaken(DshdError):
    pass


def _attach(process: psutil.Process, port: int, log_file: LogFile | None) -> Instance:
    """Return an instance for the running dsh `process`, at the scheme and address that it really serves `port` on."""
    options, host = census.read_options(process), None
    with suppress(psutil.Error):
        listener = processes.listener_among(processes.family(process), port)
        host = processes.listening_addresses(listener).get(port) if listener else None
    instance = Instance(process, options.get_origin(port, host), log_file)
    instance.gateway.advertised_url = options.public_url
    return instance


class Launcher:
    def __init__(self, site: Site, chosen: ChosenDsh, builds: Builds, admission: DshAdmission) -> None:
        self.log_path = site.state / "main.log"
        self.reserve = Reserve(LogFile(self.log_path))
        self.builds = builds
        self.marker = launch.marker(site.side, site.home.path)
        self.use_bridge = True
        self.offer: Offer | None = None
        self.prepare_home: Callable[[], Awaitable[bool]] | None = None
        """Runs before each start. If it returns False, the home has changed meanwhile, and the start is retried."""
        self._site = site
        self._chosen = chosen
        self.admission = admission
        self._was_replaced = False
        self._twin_port: int | None = None

    def remember(self, life: Life) -> None:
        """Blocks."""
        instance = life.instance
        if self._site.side == "main":
            self._site.main_ports.add(instance.port)
        with suppress(psutil.Error, OSError):  # it has exited already
            record = MainRecord(
                identity=Identity.of(instance.pid),
                profile=life.home.profile,
                port=instance.port,
                dsh=life.dsh,
                is_ours=life.is_ours,
                started_ns=life.started_ns,
                log_start=instance.log_start,
                is_ready=life.ready_at is not None,
                booted_from=life.booted_from,
                changed_at_boot=life.changed_at_boot,
            )
            if processes.is_alive(instance.process):
                self._site.try_to_save(record, "main.json")

    def adopt_recorded(self) -> Life | None:
        LogFile(self.log_path).blank_tokens()  # dsh may have printed one while no dshd was reading
        record = self._site.load(MainRecord, "main.json")
        if record and record.dsh and self._chosen.accepted is None:
            self._chosen.accept(record.dsh)
        if not record or not (process := record.identity.find()):
            return None
        log_file = LogFile(self.log_path, record.log_start) if record.is_ours else None
        instance = _attach(process, record.port, log_file)
        instance.started -= max(0, time.time() - record.started_ns / 1e9)
        if record.is_ready or not record.is_ours:
            instance.announced.set()
        self._chosen.prefer(record.dsh.command if record.dsh else census.program_of(process))
        log.info("adopted dsh (pid %d), which outlived the last dshd", process.pid)
        life = Life(instance, record.dsh, Home(self._site.home.path, record.profile), record.is_ours, record.started_ns)
        life.booted_from, life.changed_at_boot = record.booted_from, record.changed_at_boot
        return life

    def adopt_sighted(self) -> Life | None:
        """A dsh on this home and profile that no record tells of: started by hand, or by a plugin's restart button."""
        site = self._site
        profiles = (site.home.profile, site.running_home.profile)
        for rival in census.on_home(site.home):
            if rival.profile not in profiles or rival.profile == DESKTOP_PROFILE:
                continue
            try:
                ports, started = processes.listening_addresses(rival.process), rival.process.create_time()
            except psutil.Error:
                ports, started = {}, 0.0
            is_ours = rival.marker == self.marker
            if not ports:
                raise RivalIsBooting(f"{rival} is on this home and does not listen yet. dshd never runs a second one")
            requested_port = rival.command_line.port
            expected = [port for port in (self._pinned_port(), requested_port, site.port) if port in ports]
            from_now = LogFile(self.log_path, LogFile(self.log_path).size())
            instance = _attach(rival.process, [*expected, *ports][0], from_now if is_ours else None)
            instance.announced.set()
            if not is_ours:
                self._chosen.prefer(census.program_of(rival.process))
                site.adopt_options(census.read_options(rival.process), requested_port or None)
            log.info("adopted %s on port %d", rival, instance.port)
            home = Home(site.home.path, rival.profile)
            return Life(instance, self._chosen.known if is_ours else None, home, is_ours, int(started * 1e9))
        return None

    async def spawn(self, is_still_wanted: Callable[[], bool]) -> Life | None:
        """From the reserve, if one is there that fits."""
        try:
            return await self._spawn(is_still_wanted)
        except (PortIsTaken, DiskFull, StartRefusedError):
            raise
        except DshdError as error:
            if not self._site.fall_back(str(error)):
                raise
            self._chosen.forget()
            return await self._spawn(is_still_wanted)

    async def _spawn(self, is_still_wanted: Callable[[], bool]) -> Life | None:
        site = self._site
        if self._was_replaced:
            await self._chosen.ask_again()
        dsh = await self.admission.admit_dsh()
        if dsh is None:
            return None
        if site.side == "testbed":
            # Fills the caches, so that `launch_of` does not block.
            await asyncio.to_thread(make_confinement_and_environment, site)
            self._twin_port = site.choose_free_port(site.port)
        elif pinned_port := self._pinned_port():
            site.main_ports.add(pinned_port)
        port = self._twin_port or site.port
        if processes.port_is_taken(port, site.dsh_options.host) and self._pinned_port() in (None, port):
            holder = await asyncio.to_thread(processes.describe_listener, port)
            raise PortIsTaken(f"port {port} is held by {holder}, which dshd leaves alone. Stop it, or use --port")
        if dsh.locks_files_at_boot and is_disk_full(site.state):
            with naming_full_disk("start dsh"), tempfile.TemporaryFile(dir=site.state, buffering=0) as probe:
                probe.write(b"\n")
        if self.prepare_home and not (is_still_wanted() and await self.prepare_home()):
            return None
        if not is_still_wanted():
            return None
        plan, started_ns = self.launch_of(dsh), time.time_ns()
        instance = await self.reserve.release(plan) or Instance.spawn(plan, LogFile(self.log_path))
        self._was_replaced = False
        log.info("started %s (pid %d) on port %d%s", dsh, instance.pid, port, ", preloaded" * instance.was_preloaded)
        return Life(instance, dsh, plan.home, True, started_ns, was_spawned=True)

    def detect_replacement(self, boot_output: str) -> bool:
        """Return True if the run with `boot_output` exited because its command now runs another dsh."""
        self._was_replaced = prelude.REPLACED_MESSAGE in boot_output
        return self._was_replaced

    def launch_of(self, dsh: Dsh) -> launch.Launch:
        site = self._site
        home, port, is_twin = site.running_home, self._twin_port or site.port, site.side == "testbed"
        options = replace(site.dsh_options, patches=()) if site.intent.safe_mode else site.dsh_options
        panels = bridge.panel_rows(UI_FILES) if dsh.loads_panels and not is_twin else []
        confinement, environment = make_confinement_and_environment(site)
        return launch.Launch(
            dsh=dsh,
            home=home,
            port=port,
            workdir=site.workdir,
            inherited=environment,
            marker=self.marker,
            overlay=site.state / "overlay.yml" if self.use_bridge or is_twin else None,
            rows=[bridge.row(self.bridge_socket, self.offer), *panels] if self.use_bridge else [],
            # The twin has main's patches and plugins, and must take neither main's ports nor its chats.
            stand_in_ports={port: port, site.port - TESTBED_PORT_OFFSET: port} if is_twin else None,
            data_at_home=DATA_ROWS if is_twin else (),
            head_start=self.builds.head_start_of(dsh),
            options=options,
            data_markers=site.state / MARKER_DIRECTORY,
            # A launcher that installs dsh anew at each start would otherwise never get past the guard.
            entry_point=None if self._was_replaced else self._chosen.entry_point,
            overrides=make_address_overrides(home, lint.read_config(home)) if is_twin else (),
            confinement=confinement,
        )

    @cached_property
    def bridge_socket(self) -> Path | None:
        """A path to the control socket that is short enough for Node, which cannot step into its folder first."""
        state = self._site.state
        if len(bytes(state / SOCKET)) <= LONGEST_SOCKET_PATH:
            return state / SOCKET
        private = Path(f"/tmp/dshd-{os.getuid()}")  # not $TMPDIR: every dshd of this home must find the same place
        shortcut = private / hashlib.sha256(bytes(state)).hexdigest()[:16]
        with suppress(OSError):
            private.mkdir(mode=0o700, exist_ok=True)
            if (found := private.lstat()).st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
                shortcut.unlink(missing_ok=True)
                shortcut.symlink_to(state)
                return shortcut / SOCKET
        return None

    def _pinned_port(self) -> int | None:
        home = self._site.running_home
        return lint.pinned_port(file.text for path in home.patches if (file := lint.read_file(home.get_location(path))))
