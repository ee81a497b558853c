"""Finding the dsh to run, and asking it for its version."""

import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from semver import Version

from ..base.errors import Refused
from . import data_versions, prelude, session_logs
from .command_line import make_portable
from .home import Home
from .places import HOME_VARIABLE
from .prelude import EntryPoint
from .versions import Dsh

BUNDLED = "bundled"
WHEEL_MODULE = "deepseek_harness_runtime"
BUNDLED_CHAT_FORMAT = 4
COMMAND_TIMEOUT_SECONDS = 60  # npx may have to download first


@dataclass(frozen=True)
class Installation:
    """A dsh, and the state of its files when it was asked for its version."""

    dsh: Dsh
    stamp: list[int]
    entry_point: EntryPoint | None

    @property
    def is_launcher(self) -> bool:
        """Whether the command starts dsh indirectly."""
        return self.entry_point is None or self.entry_point.path not in map(os.path.realpath, self.dsh.command)

    def predates(self, start_time: float) -> bool:
        """Return True if dsh's files are older than a process with `start_time`, which is exact to a second."""
        return self.entry_point is None or self.entry_point.ctime_ns / 1e9 < start_time + 1

    @property
    def is_replaced(self) -> bool:
        return self.stamp != stamp_of(self.dsh) or bool(self.entry_point and self.entry_point.is_replaced)


def choose_installation(home: Home, previous: Dsh | None) -> Installation:
    """Return the first dsh on PATH, in npx's cache or in the wheel that is new enough for the data in `home`.

    `previous` is the dsh that last ran on `home`, if that is known.
    """
    reasons: list[str] = []
    for installation in _find_installations(home):
        dsh = installation.dsh
        if previous and dsh.version == previous.version:
            return installation
        if previous and dsh.is_older_than(previous):
            reasons.append(f"{home.path} was last used with {previous}, and {shlex.join(dsh.command)} is {dsh}")
        elif newer_data := data_versions.find_newer_data(home, dsh):
            reasons.append(f"{newer_data[0]}, and {shlex.join(dsh.command)} is {dsh}")
        else:
            return installation
    if not reasons:
        bundled_command()  # raises if that is not installed either
        reasons.append(
            f"{home.path} holds chats of another dsh, which the bundled one would migrate for good. "
            f"--dsh {BUNDLED} accepts that"
        )
    raise Refused(f"cannot choose a dsh: {reasons[0]}. Install the right one, or name it with --dsh COMMAND")


def _find_installations(home: Home) -> Iterator[Installation]:
    if program := _find_on_path():
        yield inspect_command((program,))
    npm_cache = Path(os.environ.get("npm_config_cache") or Path.home() / ".npm")  # noqa: SIM112, as npm spells it
    cached: list[Installation] = []
    for package in npm_cache.glob("_npx/*/node_modules/@deepseek-ai/dsh"):
        with suppress(Refused):  # an interrupted download, or no Node on PATH
            cached.append(inspect_command((str(package.parents[1] / ".bin/dsh"),)))
    yield from sorted(cached, key=lambda installation: Version.parse(installation.dsh.version), reverse=True)
    has_older_chats = any(version < BUNDLED_CHAT_FORMAT for version in session_logs.find_current_logs(home).values())
    if importlib.util.find_spec(WHEEL_MODULE) and not has_older_chats:
        yield inspect_command(bundled_command())


def parse_command(text: str, typed_in: str = "") -> tuple[str, ...]:
    """A command as typed, with its files made absolute so that it means the same from any folder."""

    def absolute(word: str) -> str:
        return os.path.abspath(os.path.join(typed_in, os.path.expanduser(word)))

    if text == BUNDLED:
        return bundled_command()
    try:
        program, *arguments = [text] if os.path.isfile(absolute(text)) else shlex.split(text)
    except ValueError as error:
        raise Refused(f"cannot read the dsh command {text!r}: {error}") from error
    found = program if os.sep in program else shutil.which(program)
    files = (absolute(each) if os.sep in each and os.path.isfile(absolute(each)) else each for each in arguments)
    return make_portable([absolute(found) if found else program, *files])


def bundled_command() -> tuple[str, ...]:
    if importlib.util.find_spec(WHEEL_MODULE) is None:
        raise Refused("cannot find dsh: none is on PATH. Name it with --dsh COMMAND, or install the extra dshd[dsh]")
    return importlib.import_module(WHEEL_MODULE).resolve_bundled_launch_args("exe")


def inspect_command(command: tuple[str, ...]) -> Installation:
    """Run `command --version`, and return what it is. Raises `Refused` if it prints no SemVer version."""
    output = _run_with_flag(command, "--version")
    version = next(filter(Version.is_valid, output.splitlines()), None)
    if version is None:
        shown = prelude.remove_report(output).strip()[-300:]
        raise Refused(f"cannot run {shlex.join(command)}: asked for its version, it said {shown!r}")
    dsh = Dsh(command, version)
    return Installation(dsh, stamp_of(dsh), EntryPoint.parse(output))


def identify(command: tuple[str, ...]) -> Dsh:
    return inspect_command(command).dsh


def _find_on_path() -> str | None:
    for directory in os.get_exec_path():
        program = shutil.which("dsh", path=directory)
        if program and not _launches_our_wheel(program) and _is_deepseek_harness(program):
            return os.path.abspath(program)
    return None


def _launches_our_wheel(program: str) -> bool:
    """Installing dshd[dsh] puts a `dsh` beside `dshd`. Finding that one is not the user's choice."""
    spec = importlib.util.find_spec(WHEEL_MODULE)
    return bool(
        spec and spec.origin and Path(program).resolve().parent.parent in Path(spec.origin).resolve().parents[:5]
    )


def _is_deepseek_harness(program: str) -> bool:
    try:
        return "DeepSeek Harness" in _run_with_flag((program,), "--help")  # Dancer's shell is named dsh too
    except Refused:
        return False


def _run_with_flag(command: tuple[str, ...], flag: str) -> str:
    environment = {**os.environ, HOME_VARIABLE: os.path.join(tempfile.gettempdir(), "dshd-no-home")}
    try:
        return subprocess.run(
            [*command, flag],
            env=prelude.make_environment(environment, prelude.REPORT_ENTRY_POINT),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
        ).stdout
    except OSError as error:
        raise Refused(f"cannot run {command[0]}: {error.strerror}. Install it, or name dsh with --dsh") from error
    except subprocess.TimeoutExpired as error:
        raise Refused(f"cannot run {command[0]}: no answer to {flag} in {COMMAND_TIMEOUT_SECONDS} s") from error


def stamp_of(dsh: Dsh) -> list[int]:
    """It differs once the program has been replaced on disk."""
    return [os.stat(word).st_ctime_ns for word in dsh.command if os.path.isabs(word) and os.path.isfile(word)]


def get_fingerprint(dsh: Dsh) -> str:
    """Return an id of the installed build, which changes when the program is replaced."""
    return hashlib.sha256(repr((dsh.command, dsh.version, stamp_of(dsh))).encode()).hexdigest()[:16]
