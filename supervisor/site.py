"""A home that dshd looks after: its settings, its state folder and its snapshots."""

import logging
import os
import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from ..base import processes
from ..base.durable import Record
from ..base.errors import Damaged, DshdError, Refused
from ..base.lenience import logging_errors
from ..harness import lint
from ..harness.home import DESKS, LINK_RECORDS, Home
from ..harness.options import DshOptions
from ..harness.places import HOME_VARIABLE, STATE, USUAL_HOME
from ..harness.secrets import Redactor
from ..harness.versions import Dsh
from ..snapshots import Scope, Snapshot, Store
from ..testbed.hometree import HomeTree
from ..testbed.linked_config import preserve_links
from ..testbed.links import MAX_SOURCE_ENTRIES
from ..testbed.live_home import HomeCapture, LiveHome, preserve_data_files, with_linked_sources
from . import settings
from .sd_notify import MANAGER_VARIABLES
from .settings import Settings

R = TypeVar("R", bound=Record)

log = logging.getLogger("dshd")

SAFE_PROFILE = "dshd-safe"
UNFINISHED_WRITE = "unfinished write"  # the topic of a warning that lasts until the write is complete
LAUNCH_SETTINGS = ("dsh", "workdir")
TESTBED_PORT_OFFSET, TRIAL_PORT_OFFSET, PAGE_PORT_OFFSET = 1, 2, 3

Side = Literal["main", "testbed"]


class LastRun(Record):
    """What `dshd run` was last started with: for commands without a daemon, and for when the settings are broken."""

    flags: dict[str, Any] = {}
    settings: Settings = Settings()
    launch: dict[str, str | None] = {}
    """Those that can only be tried by starting dsh, as they were when that last worked."""


class Intent(Record):
    """What a person, or a recovery, has asked for. It outlives dshd."""

    stopped: bool = False
    safe_mode: bool = False
    dsh: tuple[str, ...] | None = None
    """The dsh that an evolve moved to. It holds while the configured one stays `dsh_replaces`."""
    dsh_replaces: str | None = None
    hands_off: str | None = None
    """The tree that an undo brought back. Recovery does not redo what a person has undone."""
    adopted_args: list[str] = []
    adopted_port: int | None = None
    """These two are of the last dsh that was started by hand, and apply where the settings name none."""
    accepted_dsh: Dsh | None = None
    """The dsh that last ran on the home, or that the gate has passed for it."""
    accepted_setting: str | None = None
    """The setting `dsh` at that time."""


class Site:
    side: Side = "main"
    name = "main"

    def __init__(self, named_home: str, flags: dict[str, Any] | None) -> None:
        """Without `flags`, those of the last `dshd run` apply."""
        path = Path(named_home).resolve()
        self.state = self.main_state = path / STATE
        self.settings_file = self.state / "dshd.yaml"
        self.troubles: dict[str, str] = {}
        """What is wrong with dshd itself, by topic, for `status`."""
        last_run = self.load(LastRun, "last-run.json") or LastRun()
        self._written = self.read_settings() or last_run.settings
        self._launch = last_run.launch
        self._flags = last_run.flags if flags is None else flags
        self.settings = self._written.model_copy(update=self._flags)
        self.intent = self.load(Intent, "intent.json") or Intent()
        self._home = Home(path, self.settings.profile).with_patch_files(self.dsh_options.patches)
        spellings = (named_home, os.environ.get(HOME_VARIABLE, ""), os.path.expanduser(USUAL_HOME))
        self.aliases = tuple(
            each.rstrip("/") for each in spellings if os.path.isabs(each) and Path(each).resolve() == path
        )
        self.environment = {name: value for name, value in os.environ.items() if name not in MANAGER_VARIABLES}
        self.trial_port = self.settings.port + TRIAL_PORT_OFFSET
        self.main_ports = {self.port}
        """Every port that main has used. Nothing else takes one while main restarts."""
        self.tree_holders: set[object] = set()
        self.redact = Redactor()
        self.learn_secrets(lint.read_config(self.home))

    # Settings and records

    def read_settings(self) -> Settings | None:
        """None, and a trouble, if the file cannot be used."""
        self.troubles.pop("settings", None)
        try:
            return settings.parse(self.settings_file.read_bytes(), str(self.settings_file))
        except FileNotFoundError:
            return Settings()
        except (Refused, OSError) as error:
            self.troubles["settings"] = f"{error}\nThe last settings that worked stay in force"
            return None

    def note_changed_settings(self) -> None:
        if self.read_settings() not in (None, self._written):
            self.troubles["settings"] = f"{self.settings_file} has changed. `kill -HUP {os.getpid()}` puts it in force"

    def remember_run(self) -> None:
        self.try_to_save(LastRun(flags=self._flags, settings=self._written, launch=self._launch), "last-run.json")

    def note_settings_worked(self) -> None:
        launch = {name: getattr(self.settings, name) for name in LAUNCH_SETTINGS}
        if launch != self._launch:
            self._launch = launch
            self.remember_run()

    def fall_back(self, why: str) -> bool:
        """After a failure to start dsh. False if these settings are not new."""
        changed = {
            name: value
            for name, value in self._launch.items()
            if name not in self._flags and value != getattr(self.settings, name)
        }
        if changed:
            self.settings = self.settings.model_copy(update=changed)
            self.__dict__.pop("workdir", None)
            self.troubles["launch"] = f"{why}. The last {' and '.join(changed)} that worked stays in force"
        return bool(changed)

    @contextmanager
    def minding(self, topic: str) -> Generator[None]:
        """For work that life support can do without. Its error shows in `status` until it next succeeds."""
        try:
            yield
        except DshdError as error:
            if self.troubles.get(topic) != str(error):
                log.warning("%s", error)
            self.troubles[topic] = str(error)
        else:
            self.troubles.pop(topic, None)

    @property
    def home(self) -> Home:
        return self._home

    @property
    def scope(self) -> Scope:
        return self.live_home.get_scope()

    @property
    def dsh_options(self) -> DshOptions:
        arguments = self.intent.adopted_args if self.settings.dsh_args is None else self.settings.dsh_args
        return DshOptions.from_arguments(arguments, str(Path.home()))

    @property
    def port(self) -> int:
        """The port that dsh is asked to listen on."""
        is_configured = "port" in self._flags or self.settings.port != Settings().port
        return self.settings.port if is_configured else self.intent.adopted_port or self.settings.port

    def choose_free_port(self, preferred_port: int) -> int:
        return processes.free_port(preferred_port, self.main_ports)

    def adopt_options(self, options: DshOptions, port: int | None) -> None:
        """Keep the `options` and `port` of a dsh that was started by hand, for its restarts."""
        patches = tuple(
            file for file in options.patches if not Path(file).is_relative_to(self.state)
        )  # not the overlay
        self.intend(adopted_args=replace(options, patches=patches).arguments, adopted_port=port)
        self._home = self._home.with_patch_files(self.dsh_options.patches)

    def intend(self, **changes: Any) -> None:
        intent = self.intent.model_copy(update=changes)
        if intent != self.intent:
            self.intent = intent
            with self.minding("intent"):  # a full disk must not keep anyone from stopping dsh
                intent.save(self.state / "intent.json")

    def load(self, kind: type[R], name: str) -> R | None:
        """A damaged record must not keep dsh down. A newer one still raises."""
        try:
            return kind.load(self.state / name)
        except Damaged as error:
            self.troubles[name] = str(error)
            return None

    def try_to_save(self, record: Record, name: str) -> None:
        """For records that life support can do without."""
        with logging_errors(OSError):
            record.save(self.state / name)
            self.troubles.pop(name, None)

    def learn_secrets(self, config: lint.Config) -> None:
        self.redact.learn({path: file.text for path, file in config.items()}, self.environment)

    @cached_property
    def workdir(self) -> Path:
        if self.settings.workdir:
            return Path.home() / os.path.expanduser(self.settings.workdir)
        return Path.cwd() if self.is_safe_workspace(Path.cwd()) else Path.home() / "dsh-workspace"

    def is_safe_workspace(self, directory: Path) -> bool:
        """Return True if an agent that may write in `directory` can change neither the home nor dshd's code."""
        holds_guarded_path = any(path.is_relative_to(directory) for path in (self.home.path, Path(__file__).resolve()))
        return not (holds_guarded_path or directory.is_relative_to(self.home.path))

    @property
    def desk(self) -> Path:
        """The workspace of the chats that dshd opens. It holds no home."""
        return self.home.path / DESKS / self.side

    def command(self, words: str) -> str:
        return f"`dshd ctl {words}`"

    @property
    def running_home(self) -> Home:
        return Home(self.home.path, SAFE_PROFILE) if self.intent.safe_mode else self.home

    # Snapshots. These block.

    @cached_property
    def store(self) -> Store:
        return Store(self.state / "snapshots")

    @contextmanager
    def holding_trees(self) -> Generator[None]:
        """Trees that are in no snapshot yet are in use, so pruning must wait."""
        self.tree_holders.add(holder := object())
        try:
            yield
        finally:
            self.tree_holders.remove(holder)

    def scope_of(self, home: Home) -> Scope:
        return Scope((*home.belongings, *self.settings.snapshots.include), tuple(f"/{each}" for each in home.generated))

    @property
    def live_home(self) -> LiveHome:
        return self._make_live_home(self.home)

    def tree(self, tree_id: str) -> HomeTree:
        return self.live_home.get_tree(tree_id)

    def capture(self) -> HomeTree:
        return self._capture_home(None).tree

    def capture_safe_mode(self) -> HomeTree:
        """Return the home as it is, with safe mode's profile in place of the user's."""
        return self._make_live_home(Home(self.home.path, SAFE_PROFILE)).capture().tree

    def capture_with_changes(self, since_ns: int) -> tuple[HomeTree, list[str]]:
        """Return the home as it is, and the paths in it that were written after the time `since_ns`."""
        capture = self._capture_home(since_ns)
        return capture.tree, capture.touched_paths

    def _make_live_home(self, home: Home) -> LiveHome:
        return LiveHome(self.store, home, self.scope_of(home), list(dict.fromkeys((self.state, self.main_state))))

    def _capture_home(self, since_ns: int | None) -> HomeCapture:
        if UNFINISHED_WRITE in self.troubles:
            with self.minding(UNFINISHED_WRITE):
                self.store.finish_write()
        capture = self.live_home.capture(since_ns)
        self.troubles.pop("links", None)
        if capture.oversized_links:
            self.troubles["links"] = (
                f"no snapshot holds the code behind {', '.join(capture.oversized_links)}: "
                f"it has more than {MAX_SOURCE_ENTRIES:,} files and directories"
            )
        return capture

    def make_pristine_tree(self) -> HomeTree:
        return self.capture().pristine()

    def restored(self, snapshot: Snapshot, onto: HomeTree, *, restores_linked_code: bool = False) -> HomeTree:
        """`onto` with all that the snapshot speaks of. It says nothing of paths that were included later."""
        if self.home.folder not in snapshot.scope.include:
            raise Refused(f"cannot use snapshot {snapshot.id}: it is of another profile than {self.home.profile}")
        stored = onto.at(snapshot.tree).without_omitted()
        scope = self.scope_of(self.home)
        shared = [path for path in snapshot.scope.include if path in scope.include]
        target = stored if snapshot.scope == scope else onto.with_paths_of(stored, *shared, LINK_RECORDS)
        target = preserve_links(preserve_data_files(target, onto), onto)
        return with_linked_sources(target, onto, stored if restores_linked_code else onto)

    def keep(
        self, tree: HomeTree, reason: str, dsh: Dsh | None, label: str | None = None, *, anew: bool = False
    ) -> Snapshot:
        """A snapshot of `tree`: the newest one, if that is the same, so that a crash loop adds none."""
        version, command = (dsh.version, dsh.command) if dsh else (None, ())
        newest = None if anew else next(reversed(self.store.snapshots()), None)
        if newest and (newest.tree, newest.dsh_version, newest.dsh_command) == (tree.id, version, command):
            return newest
        return self.store.record(
            tree.id, self.scope, reason=reason, label=label, dsh_version=version, dsh_command=command
        )


def dsh_of(snapshot: Snapshot) -> Dsh | None:
    return Dsh(snapshot.dsh_command, snapshot.dsh_version) if snapshot.dsh_version else None


def local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
