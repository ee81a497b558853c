"""The dsh that main runs on. Asking one for its version takes a third of a boot, so the answer is kept."""

from contextlib import suppress

import psutil

from ..base.errors import DshdError
from ..base.threads import in_thread
from ..harness import census, locate
from ..harness.locate import Installation
from ..harness.prelude import EntryPoint
from ..harness.versions import Dsh
from .site import Site, dsh_of

FALLBACK_TOPIC = "dsh version"
UNKNOWN_VERSION = "0.0.0-unknown"


class ChosenDsh:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._installation: Installation | None = None
        self._adopted: tuple[str, ...] | None = None

    @property
    def known(self) -> Dsh | None:
        """What the command ran when it was last asked. After an update on disk, that differs from `accepted`."""
        return self._installation.dsh if self._installation else None

    @property
    def accepted(self) -> Dsh | None:
        """The dsh that last ran on the home, or that the gate has passed for it."""
        return self._site.intent.accepted_dsh

    @property
    def current(self) -> Dsh | None:
        """The dsh that the home's data belongs to, as far as is known."""
        return self.accepted or self.known

    @property
    def is_newly_named(self) -> bool:
        """Whether `--dsh` or the setting has been given a new value since `accepted` ran."""
        return self._site.settings.dsh not in (None, self._site.intent.accepted_setting)

    @property
    def entry_point(self) -> EntryPoint | None:
        return self._installation.entry_point if self._installation else None

    @property
    def is_replaced(self) -> bool:
        """Whether the program has changed on disk since it was asked."""
        return self._installation is not None and self._installation.is_replaced

    async def get(self) -> Dsh:
        """Waits for nothing, unless the program has changed on disk."""
        if self.known is None or self.is_replaced:
            return await self.ask_again()
        return self.known

    async def get_or_none(self) -> Dsh | None:
        try:
            return await self.get()
        except DshdError:
            return None

    async def get_current(self) -> Dsh | None:
        return self.accepted or await self.get_or_none()

    async def last_seen(self) -> Dsh | None:
        """Without a daemon, the newest snapshot tells sooner than dsh does, if the program is older than it."""
        snapshots = await in_thread(self._site.store.snapshots) if self.known is None else []
        if (
            snapshots
            and (dsh := dsh_of(snapshots[-1]))
            and 0 < max(locate.stamp_of(dsh), default=0) < snapshots[-1].created * 1e9
        ):
            return dsh
        return await self.get_or_none()

    async def ask_again(self) -> Dsh:
        """A dsh that has gone missing is waited for. Another would migrate its chats."""
        site, before = self._site, self._installation
        evolved_to = site.intent.dsh if site.intent.dsh_replaces == site.settings.dsh else None
        command = before.dsh.command if before else evolved_to or self._adopted
        if command or site.settings.dsh:
            installation = await in_thread(
                locate.inspect_command, command or locate.parse_command(site.settings.dsh or "")
            )
        else:
            installation = await in_thread(locate.choose_installation, site.home, self.accepted)
        if self._installation is before or self._installation is None:
            self._installation = installation
        return self._installation.dsh

    async def refresh_launcher(self) -> None:
        """Ask again if the command is a launcher such as npx, which can change its dsh without any file changing."""
        if self._installation and self._installation.is_launcher:
            await self.ask_again()

    def forget(self) -> None:
        """Choose again at the next `get`, because the setting `dsh` has changed."""
        self._installation = None

    def prefer(self, adopted: tuple[str, ...] | None) -> None:
        """Unless a person has named one, the dsh that was found running is the home's: it has written its chats."""
        if adopted and not self._site.settings.dsh:
            self._adopted, self._installation = adopted, None

    def accept(self, dsh: Dsh) -> None:
        """Record that the home's data is that of `dsh` from now on. Blocks only if that is a change."""
        self._site.intend(accepted_dsh=dsh, accepted_setting=self._site.settings.dsh)

    def accept_running(self, process: psutil.Process) -> None:
        """Accept the dsh of `process`, which was started by hand. Blocks."""
        program = census.program_of(process)
        if program is None:
            return
        installation = locate.inspect_command(program)
        with suppress(psutil.Error):
            if installation.predates(process.create_time()):
                self.accept(installation.dsh)
            elif self.accepted is None:  # the version on disk is not the one that runs, so it must pass the gate
                self.accept(Dsh(program, UNKNOWN_VERSION))

    def fall_back_to(self, dsh: Dsh, reason: str) -> None:
        """Run `dsh` in place of the chosen one until dshd exits. Blocks."""
        self._use(dsh)
        self._site.troubles[FALLBACK_TOPIC] = f"{reason}. The last dsh that worked, {dsh.version}, stays in force"

    def switch_to(self, dsh: Dsh) -> None:
        """Run `dsh` from now on, also after dshd restarts. Blocks."""
        if dsh != self.known:
            self._site.intend(dsh=dsh.command, dsh_replaces=self._site.settings.dsh)
            self._site.troubles.pop(FALLBACK_TOPIC, None)
            self._use(dsh)
        self.accept(dsh)

    def _use(self, dsh: Dsh) -> None:
        try:
            self._installation = locate.inspect_command(dsh.command)
        except DshdError:
            self._installation = Installation(dsh, locate.stamp_of(dsh), None)  # the next start reports the error


async def if_still_installed(dsh: Dsh | None) -> Dsh | None:
    try:
        return dsh if dsh and await in_thread(locate.identify, dsh.command) == dsh else None
    except DshdError:
        return None
