"""The command line, environment and overlay that a dsh is started with."""

import json
import re
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.confinement import Confinement
from ..base.durable import replace_file
from . import prelude
from .home import DATA_ROWS, Home
from .options import DshOptions
from .places import HOME_VARIABLE
from .prelude import EntryPoint
from .versions import Dsh

MARKER = "DSHD_LAUNCH"
"""Names the role and home of a dsh that dshd started. Its children inherit it, which is how orphans are found."""

BRIDGE_ROW = "dshd-bridge"
PANEL_ROW = "dshd-panel"
"""Also the name of its package."""
OWN_ROWS = (BRIDGE_ROW, PANEL_ROW)
"""A fault in one of these is no fault of the home."""

_BOOT_CALL = "runProfile"
# The entries of dsh's own packages, as published or as built in a checkout, without its command line.
_OWN_MODULE = re.compile(r"/(@deepseek-ai/(?!dsh/lib/)|packages/[^/]+/|vendor/)[^/]+/lib/[\w./-]+\.js$")

_PICKER = "@deepseek-ai/dsh-host-directory-picker"
_WHEEL_FIXES = {
    "0.2.1-rc.2": {
        # The wheel ships this package where its importer cannot find it, and without it the browser UI does not load.
        "modules": {
            _PICKER: f"file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/{_PICKER}-browse"
            f"/node_modules/{_PICKER}/lib/index.js"
        },
        # Without this, the worker that migrates a chat of dsh 0.1 does not start.
        "workersByPath": True,
    }
}

Row = dict[str, Any]


def own_row(row_id: str, script: str, config: Mapping[str, Any]) -> Row:
    return {"id": row_id, "name": str(prelude.JS_DIRECTORY / script), "config": config}


def marker(role: str, home: Path) -> str:
    return f"{role}:{home}"


def environment_for(home: Home, inherited: Mapping[str, str]) -> dict[str, str]:
    return {**inherited, HOME_VARIABLE: str(home.path)}


@dataclass(frozen=True)
class HeadStart:
    """What makes one build of dsh boot sooner."""

    folder: Path

    @property
    def cache(self) -> Path:
        """Node's, of compiled code."""
        return self.folder / "cache"

    @property
    def modules(self) -> Path:
        """Lists those of dsh's own that can be imported ahead."""
        return self.folder / "modules.json"


@dataclass(frozen=True)
class Launch:
    dsh: Dsh
    home: Home
    port: int
    workdir: Path
    inherited: Mapping[str, str]
    marker: str
    overlay: Path | None
    """Where `rows` are written for `--patch`, so that nothing is installed into the user's profile."""
    rows: list[Row]
    stand_in_ports: dict[int, int] | None = field(default=None)
    """When given, dsh listens on no port that it asks for: it gets the one named here, or any free one."""
    data_at_home: Collection[str] = ()
    """Rows that keep their data in this home whatever any patch says, so that a copy never opens the original's."""
    head_start: HeadStart | None = None
    record_to: Path | None = None
    """Where it lists the modules that it has loaded."""
    held_on: int | None = None
    """The descriptor on which it waits, with its code imported, for the word to boot."""
    options: DshOptions = field(default_factory=DshOptions)
    overrides: Sequence[Row] = ()
    """Patch entries that apply after all of the user's."""
    entry_point: EntryPoint | None = None
    """When given, dsh exits before its boot if the command now runs another file."""
    confinement: Confinement = field(default_factory=Confinement)
    data_markers: Path | None = None
    """When given, the directory in which dsh marks the files that plugins write inside the profile."""

    @property
    def origin(self) -> str:
        return self.options.get_origin(self.port)

    @property
    def overlay_text(self) -> bytes:
        roots = [{"id": row, "config": {"root": str(self.home.path / DATA_ROWS[row])}} for row in self.data_at_home]
        insertions = [{"insert": self.rows}] if self.rows else []
        return json.dumps([*insertions, *roots, *self.overrides], indent=1, ensure_ascii=False).encode()

    @property
    def arguments(self) -> list[str]:
        overlay = ["--patch", str(self.overlay)] if self.overlay else []
        boot_arguments = ["--profile", self.home.profile, *self.options.patch_arguments, *overlay]
        return [*self.dsh.command, *boot_arguments, "--no-open", "--port", str(self.port), *self.options.web_arguments]

    @property
    def environment(self) -> dict[str, str]:
        hold = {"script": prelude.BOOT_SCRIPT_PATTERN, "call": _BOOT_CALL, "line": self.held_on}
        writes = self.data_markers and {
            "profile": str(self.home.path / self.home.folder),
            "markers": str(self.data_markers / self.home.folder),
        }
        instructions = {
            **_WHEEL_FIXES.get(self.dsh.version, {}),
            "guard": self.entry_point and self.entry_point.make_guard(),
            "ports": self.stand_in_ports,
            "writes": writes,
            "cache": self.head_start and str(self.head_start.cache),
            "record": self.record_to and str(self.record_to),
            "hold": self.head_start and self.held_on and hold | {"list": str(self.head_start.modules)},
        }
        environment = {**environment_for(self.home, self.inherited), MARKER: self.marker}
        return prelude.make_environment(self.confinement.make_environment(environment), instructions)

    def start(self, output: int) -> "subprocess.Popen[bytes]":
        self.workdir.mkdir(parents=True, exist_ok=True)
        confinement = self.confinement
        if self.head_start:
            confinement = confinement.with_directories(self.head_start.cache)
        if self.record_to:
            confinement = confinement.with_directories(self.record_to.parent)
        confinement.create_directories()
        return subprocess.Popen(
            confinement.wrap_command(self.arguments),
            env=self.environment,
            cwd=self.workdir,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            pass_fds=[self.held_on] if self.held_on else [],
        )

    def write_overlay(self) -> None:
        if self.overlay and not (self.overlay.is_file() and self.overlay.read_bytes() == self.overlay_text):
            replace_file(self.overlay, self.overlay_text)


def importable_ahead(loaded: list[str]) -> list[str]:
    """The entries of dsh's own packages, less its command line. Whatever else they need, they import themselves."""
    return [url for url in loaded if _OWN_MODULE.search(url)]
