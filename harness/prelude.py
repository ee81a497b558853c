"""The prelude: a script that Node runs before dsh's own code, and the environment that loads it."""

import functools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

JS_DIRECTORY = Path(__file__).with_name("js")

_CLI_MODULE = r"/(@deepseek-ai/dsh|apps/cli)/lib/bin"  # as published, or as built in a checkout
BOOT_SCRIPT_PATTERN = rf"{_CLI_MODULE}(-[\w-]+)?\.js$"
"""The modules of dsh's command line. In 0.4, the entry point only imports a chunk that does the work."""
SCRIPT_PATTERN = rf"{_CLI_MODULE}\.js$|/apps/cli/src/bin\.ts$|/dsh-desktop-host/lib/cli\.js$|/dsh$"
"""Every script that starts a dsh."""

REPLACED_MESSAGE = "dshd: this is not the dsh that was checked, so it was not started"

_SCRIPT = "prelude.cjs"
_ENTRY_POINT_PATTERN = rf"{SCRIPT_PATTERN}|/deepseek-harness-sdk-runtime-[^/]*$"
_ENTRY_POINT_PREFIX = "dshd: entry point "
_REPORTED_ENTRY_POINT = re.compile(rf"^{_ENTRY_POINT_PREFIX}(.+)$", re.MULTILINE)

REPORT_ENTRY_POINT = {"report": _ENTRY_POINT_PREFIX}
"""The instruction to print what `EntryPoint.parse` reads."""


@dataclass(frozen=True)
class EntryPoint:
    """The file that really runs behind a command, which can be a launcher such as npx or a shell script."""

    path: str
    ctime_ns: int

    @classmethod
    def parse(cls, output: str) -> Self | None:
        """Read it from the `output` of a dsh that got `REPORT_ENTRY_POINT`."""
        match = _REPORTED_ENTRY_POINT.search(output)
        return cls(match[1], _get_ctime_ns(match[1])) if match else None

    @property
    def is_replaced(self) -> bool:
        return _get_ctime_ns(self.path) != self.ctime_ns

    def make_guard(self) -> dict[str, str]:
        """Return the instruction to exit with `REPLACED_MESSAGE` before the boot, if another file runs."""
        return {"path": self.path, "ctimeNs": str(self.ctime_ns), "message": REPLACED_MESSAGE}


def _get_ctime_ns(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def remove_report(output: str) -> str:
    return _REPORTED_ENTRY_POINT.sub("", output)


def make_require_option(script: str) -> str:
    return f"--require {json.dumps(str(JS_DIRECTORY / script), ensure_ascii=False)}"


@functools.cache
def read_source() -> bytes:
    return (JS_DIRECTORY / _SCRIPT).read_bytes()


def make_environment(inherited: Mapping[str, str], instructions: Mapping[str, Any]) -> dict[str, str]:
    """Return `inherited` with the variables that make the prelude follow `instructions`, if there are any."""
    if not any(instructions.values()):
        return dict(inherited)
    user_options = inherited.get("NODE_OPTIONS", "")
    return {
        **inherited,
        "NODE_OPTIONS": f"{make_require_option(_SCRIPT)} {user_options}".strip(),
        "DSHD_PRELUDE": json.dumps({**instructions, "entryPoint": _ENTRY_POINT_PATTERN, "nodeOptions": user_options}),
    }
