"""The twin's home, as a site."""

import os
import shlex
from functools import cached_property
from pathlib import Path

from ..harness.home import STATE, Home
from ..harness.options import DshOptions
from ..snapshots import Store
from .address import TWIN
from .site import TESTBED_PORT_OFFSET, Intent, Site


class TwinSite(Site):
    """It has main's settings, and a shelf in main's store."""

    side = "testbed"
    name = "the twin"

    def __init__(self, main: Site) -> None:
        self._main = main
        self.state, self.main_state = main.state / TWIN / STATE, main.state
        self.settings_file = main.settings_file
        self.troubles = {}
        own = {"port": main.settings.port + TESTBED_PORT_OFFSET, "workdir": str(self.desk)}
        self.settings = main.settings.model_copy(update=own)
        self.aliases, self.environment, self.main_ports = (), main.environment, main.main_ports
        self.intent = self.load(Intent, "intent.json") or Intent(stopped=True)
        self.trial_port, self.tree_holders, self.redact = main.trial_port, main.tree_holders, main.redact

    @property
    def home(self) -> Home:
        return self._main.home.make_copy_at(self.state.parent)

    @property
    def dsh_options(self) -> DshOptions:
        """Its own copies of main's `--patch` files, and none of the options for main's address."""
        return DshOptions(tuple(filter(os.path.exists, self.home.extra_patch_files)))

    @property
    def port(self) -> int:
        return self.settings.port

    def adopt_options(self, options: DshOptions, port: int | None) -> None:
        """Ignore them: the twin's options follow main's."""

    def note_changed_settings(self) -> None:
        """Main does."""

    def note_settings_worked(self) -> None:
        """Main does."""

    def fall_back(self, why: str) -> bool:
        return False

    @property
    def desk(self) -> Path:
        return self._main.desk.with_name(self.side)

    def command(self, words: str) -> str:
        return f"`dshd ctl {words} --home {shlex.quote(str(self.home.path))}`"

    @cached_property
    def store(self) -> Store:
        return self._main.store.shelf(self.side)
