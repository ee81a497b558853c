"""Recognising the command line of a dsh, however it is installed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import options
from .prelude import SCRIPT_PATTERN

DESKTOP_PROFILE = "desktop"
"""The profile of DSH Desktop, which only that application can boot."""

_WHEEL_PROGRAM = re.compile(r"deepseek-harness-sdk-runtime-[a-z]+-[a-z0-9]+")
_DESKTOP_PROGRAM = re.compile(r"deepseek.harness([ -]?desktop)?|dsh[ -]?desktop", re.IGNORECASE)
_INTERPRETER = re.compile(r"node(js)?|bun|[Pp]ython[\d.]*")
_INTERPRETER_VALUE_OPTIONS = ("--import", "--require", "-r", "--loader", "--experimental-loader", "--env-file", "-C")
_SCRIPT = re.compile(SCRIPT_PATTERN)
_DESKTOP_HOST_SCRIPT = "/dsh-desktop-host/lib/index.js"
_SOURCE_SCRIPT = "/apps/cli/src/bin.ts"
_TSX_MODULES = {"tsx": "loader.mjs", "tsx/esm": "esm/index.mjs"}
_ENV_PROGRAM = "/usr/bin/env"


@dataclass(frozen=True)
class CommandLine:
    program: Sequence[str]
    """The executable. For an interpreter, also its options and the script."""
    arguments: Sequence[str]
    """What dsh itself parses."""

    @property
    def profile(self) -> str | None:
        """The profile that it boots, or None for `dsh plugin` and other one-shot commands."""
        arguments = self.arguments
        if not arguments or arguments[0] == "plugin" or any(map(options.is_one_shot_option, arguments)):
            return None
        return options.get_option_value(arguments, "--profile") or (None if arguments[0][:1] == "-" else arguments[0])

    @property
    def port(self) -> int | None:
        value = options.get_option_value(self.arguments, "--port")
        return int(value) if value and value.isdecimal() else None


def parse_command_line(command: Sequence[str]) -> CommandLine | None:
    """Return the parts of `command` if it runs a dsh, else None."""
    name = os.path.basename(command[0]) if command else ""
    if _WHEEL_PROGRAM.fullmatch(name):
        return CommandLine(command[:1], command[1:])
    is_desktop = _DESKTOP_PROGRAM.fullmatch(name) is not None
    if not (is_desktop or _INTERPRETER.fullmatch(name)):
        return None
    index = _find_script_index(command)
    script = command[index] if index else ""
    if index and (_SCRIPT.search(f"/{script}") or (os.path.isabs(script) and _SCRIPT.search(os.path.realpath(script)))):
        return CommandLine(command[: index + 1], command[index + 1 :])
    if is_desktop or script.endswith(_DESKTOP_HOST_SCRIPT):
        return CommandLine(command, [DESKTOP_PROFILE])
    return None


def make_portable(program: Sequence[str]) -> tuple[str, ...]:
    """Return a command that starts the same dsh from any directory. The paths in `program` are absolute."""
    if program[-1].endswith(_SOURCE_SCRIPT) and program[0] != _ENV_PROGRAM:
        # Node looks for tsx, and tsx for the checkout's path aliases, in the working directory.
        checkout = Path(program[-1].removesuffix(_SOURCE_SCRIPT))
        modules = {name: (checkout / "node_modules/tsx/dist" / file).as_uri() for name, file in _TSX_MODULES.items()}
        modules |= {f"--import={name}": f"--import={url}" for name, url in modules.items()}
        variable = f"TSX_TSCONFIG_PATH={checkout / 'tsconfig.json'}"
        return _ENV_PROGRAM, variable, program[0], *(modules.get(argument, argument) for argument in program[1:])
    if _DESKTOP_PROGRAM.fullmatch(os.path.basename(program[0])) and len(program) > 1:
        return _ENV_PROGRAM, "ELECTRON_RUN_AS_NODE=1", *program
    return tuple(program)


def _find_script_index(command: Sequence[str]) -> int | None:
    for index in range(1, len(command)):
        if not command[index].startswith("-") and command[index - 1] not in _INTERPRETER_VALUE_OPTIONS:
            return index
    return None
