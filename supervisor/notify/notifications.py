"""The loops that watch and deliver, and what they keep for the next dshd."""

import asyncio
import logging
import re
import shutil
import socket
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial

from ...base.durable import Record
from ...base.errors import DshdError
from ...base.threads import in_thread
from ...harness.places import is_usual_home
from ..site import Site
from .notice import Letter, Notice, Origin
from .observer import Observer
from .outbox import Outbox
from .sinks import Hook, Sink, Webhook
from .watch import Memory, Patience, Watch

log = logging.getLogger("dshd")

FILE = "notifications.json"
STALE_SECONDS = 86400  # an unsent letter that a new dshd finds

_URL = re.compile(r"https?://(?:[^\s/]*@)?(?P<bare>[^\s/?]+/?(?P<path>[^\s'\"]*))", re.IGNORECASE)
_SHORTEST_SECRET_PATH = 16  # a shorter one is a word like `notify`, which must stay readable elsewhere


class Kept(Record):
    memory: Memory
    unsent: dict[str, list[Letter]]


class Notifications:
    def __init__(self, site: Site, observer: Callable[[], Observer]) -> None:
        settings = site.settings.notify
        self._site = site
        self._observer = observer
        self._hook = Hook(settings.command, site.state, site.environment) if settings.command else None
        sinks: list[Sink | None] = [Webhook(settings.webhook) if settings.webhook else None, self._hook]
        self.outboxes = [Outbox(sink, settings.timeout, site.troubles, site.redact) for sink in sinks if sink]
        self._patience = Patience(settings.after, settings.quiet, site.settings.health.stable_after)
        self._watch = Watch(None, self._patience)
        self._saved: Kept | None = None
        self._saving = asyncio.Lock()
        self._hide_urls(" ".join([settings.webhook or "", *settings.command]))

    def take_up(self) -> None:
        """What the last dshd left. Blocks."""
        if not self.outboxes:
            with suppress(OSError):  # or a sink that is set up next year would be told of all since
                (self._site.state / FILE).unlink()
        elif kept := self._site.load(Kept, FILE):
            self._watch = Watch(kept.memory, self._patience)
            for outbox in self.outboxes:
                unsent = kept.unsent.get(outbox.sink.name, [])
                outbox.add(each for each in unsent if time.time() - each.time < STALE_SECONDS)
        self._warn_of_a_writable_hook()

    def loops(self) -> list[Callable[[], Awaitable[None]]]:
        if not self.outboxes:
            return []
        return [partial(self._keep_watch, self._observer()), *(partial(each.run, self._save) for each in self.outboxes)]

    async def test(self) -> dict[str, DshdError | None]:
        """One try at each sink, past its queue."""
        letter = self._letter(Notice("test", "Notifications work", "`dshd ctl notify test` was run", "None is needed."))
        errors = await asyncio.gather(*(outbox.attempt(letter) for outbox in self.outboxes))
        return {outbox.sink.name: error for outbox, error in zip(self.outboxes, errors, strict=True)}

    async def _keep_watch(self, observer: Observer) -> None:
        try:
            while True:
                letters = [self._letter(each) for each in self._watch.see(await observer.scene(), time.time())]
                for letter in letters:
                    log.info("notifying: %s", letter.title)
                for outbox in self.outboxes:
                    outbox.add(letters)
                if letters or not observer.is_booting:  # the disk is not kept busy while dsh boots
                    await self._save()
                await observer.wait()
        finally:
            await self._save()

    async def _save(self) -> None:
        async with self._saving:
            unsent = {outbox.sink.name: list(outbox.letters) for outbox in self.outboxes}
            if (kept := Kept(memory=self._watch.memory, unsent=unsent)) != self._saved:
                self._saved = kept.model_copy(deep=True)
                await in_thread(self._site.try_to_save, self._saved, FILE)

    def _letter(self, notice: Notice) -> Letter:
        return Letter.of(notice, self._origin, self._site.redact, str(uuid.uuid4()), time.time())

    @cached_property
    def _origin(self) -> Origin:
        home = str(self._site.home.path)
        return Origin(socket.gethostname(), home, is_usual_home(home))

    def _hide_urls(self, text: str) -> None:
        """Wherever else they turn up: in a hook's complaint, or in a file that an agent has copied them to."""
        for url in _URL.finditer(text):
            parts = [url[0], url["bare"]] if url["path"] else [url[0]]
            for part in parts + [url["path"]] * (len(url["path"]) >= _SHORTEST_SECRET_PATH):
                self._site.redact.learn({}, {"webhook": part})

    def _warn_of_a_writable_hook(self) -> None:
        site = self._site
        program, *arguments = self._hook.command if self._hook else [""]
        for word in filter(None, (program and (shutil.which(program) or program), *arguments)):
            with suppress(OSError, RuntimeError):  # most words are not paths
                if (path := (site.state / word).resolve()).is_relative_to(site.workdir.resolve()) and path.is_file():
                    site.troubles["notify hook"] = (
                        f"notify.command names {path}, which dsh's agent can rewrite, and runs outside its sandbox. "
                        "Move that out of the workspace"
                    )
