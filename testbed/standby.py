"""The standby as a spare brain: a stock dsh with the user's model, for when main cannot repair itself."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..base.durable import replace_file
from ..base.errors import DshdError
from ..base.threads import in_thread
from ..harness import launch, lint, models
from ..harness.api.types import make_text_content
from ..harness.findings import fatal, summarise
from ..harness.home import Home
from ..harness.instance import Instance
from ..harness.logfile import LogFile
from ..harness.versions import Dsh
from ..probes import fitness
from .trial import kill_orphans

BOOT_SECONDS = 120


class Standby:
    """Dormant, it is only a folder. Its chats stay there from one waking to the next."""

    def __init__(self, folder: Path, main: Home, environment: Mapping[str, str]) -> None:
        self.home = Home(folder / "brain")
        self.desk = folder / "desk"
        self._main = main
        self._environment = environment
        self._marker = launch.marker("standby", main.path)
        self._log = LogFile(folder / "brain.log")
        self._instance: Instance | None = None
        self._active_at = 0.0
        self._newest_prompt = 0

    @property
    def instance(self) -> Instance | None:
        return self._instance if self._instance and not self._instance.exited.is_set() else None

    def clean_up(self) -> None:
        """After a dshd that died while it was awake. Blocks."""
        kill_orphans(self._marker)
        LogFile(self._log.path).blank_tokens()

    async def wake(self, choices: Iterable[tuple[Dsh, lint.Config]], port: int) -> Instance:
        """On the first choice of dsh and model settings that works: either may be what broke main."""
        why_not = "there is no dsh to run"
        for dsh, config in choices:
            await self.stop()
            await in_thread(self._furnish, config, dsh)
            plan = launch.Launch(dsh, self.home, port, self.desk, self._environment, self._marker, None, [])
            try:
                instance = self._instance = Instance.spawn(plan, self._log)
                await self._confirm(instance)
            except DshdError as error:
                why_not = str(error)
            else:
                self._active_at = time.monotonic()
                return instance
        await self.stop()
        raise DshdError(f"cannot wake the standby: {why_not}")

    async def brief(self, instance: Instance, title: str, briefing: str) -> str:
        """Open a chat that holds the briefing. Returns its id."""
        await in_thread(replace_file, self.desk / "INCIDENT.md", lint.encode(briefing))
        chat = await instance.client.create_session(str(self.desk))
        await instance.client.rename_session(chat, title)
        await instance.client.send_prompt(chat, make_text_content(briefing), f"dshd-briefing-{chat}")
        return chat

    async def idle_seconds(self) -> float:
        if instance := self.instance:
            self._log.keep_bounded()
            with suppress(DshdError):
                sessions = await instance.client.list_sessions()
                newest = max((session["updatedAt"] for session in sessions), default=0)
                if newest != self._newest_prompt or any(session["running"] for session in sessions):
                    self._active_at, self._newest_prompt = time.monotonic(), newest
        return time.monotonic() - self._active_at

    async def stop(self) -> None:
        if instance := self._instance:
            await instance.stop()
            await instance.close()
            await asyncio.to_thread(kill_orphans, self._marker)
            self._instance = None

    def _furnish(self, config: lint.Config, dsh: Dsh) -> None:
        files = models.model_settings(self._main, config, dsh)
        files[self.home.patch] = files.pop(self._main.patch)
        for path in self.home.config_files:
            if path in files:
                replace_file(self.home.path / path, lint.encode(files[path]))
            else:
                (self.home.path / path).unlink(missing_ok=True)

    async def _confirm(self, instance: Instance) -> None:
        await instance.wait(BOOT_SECONDS, or_for=instance.announced)
        if not instance.announced.is_set():
            raise DshdError(str(instance.explain_exit()) if instance.exited.is_set() else "it does not become ready")
        if faults := fatal((await fitness.examine(instance, self.home)).findings):
            raise DshdError(summarise(faults))
