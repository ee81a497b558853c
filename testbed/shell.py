"""One shell command in a home, with that home's dsh on the PATH."""

import asyncio
import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.children import Tails, kill_group
from ..base.confinement import Confinement
from ..base.races import first_of
from ..harness.home import Home
from ..harness.launch import environment_for
from ..harness.versions import Dsh

MOST_OUTPUT_BYTES = 64 << 10  # of each stream: its end is kept
LINGER_SECONDS = 0.5


@dataclass(frozen=True)
class Ran:
    status: int | None
    """None if its time ran out."""
    stdout: str
    stderr: str


async def run(
    command: str, home: Home, dsh: Dsh, inherited: Mapping[str, str], seconds: float, confinement: Confinement
) -> Ran:
    """What it leaves running in its process group is killed."""
    with tempfile.TemporaryDirectory(prefix="dshd-") as programs:
        (shim := Path(programs, "dsh")).write_text(f'#!/bin/sh\nexec {shlex.join(dsh.command)} "$@"\n')
        shim.chmod(0o700)
        path = os.pathsep.join([programs, *os.get_exec_path(inherited)])
        confinement.create_directories()
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: Tails(MOST_OUTPUT_BYTES),
            *confinement.wrap_command(["/bin/sh", "-c", command]),
            env=confinement.make_environment(environment_for(home, inherited)) | {"PATH": path},
            cwd=home.path,
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            await first_of(output.exited.wait(), seconds=seconds)
            status = transport.get_returncode()
        finally:
            kill_group(transport.get_pid())
            await first_of(output.closed.wait(), seconds=LINGER_SECONDS)
            transport.close()
    return Ran(status, _text(output.of[1]), _text(output.of[2]))


def _text(end: bytes) -> str:
    # From a whole word on: half of one could be half a secret, which no one would recognise.
    whole = b"[...]" + re.sub(rb"\A\S{0,256}", b"", end) if len(end) == MOST_OUTPUT_BYTES else end
    return whole.decode(errors="replace")
