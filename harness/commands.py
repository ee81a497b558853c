"""dsh's one-shot commands: composing its configuration, and installing plugins."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.children import kill_group
from ..base.confinement import Confinement
from ..base.errors import DshdError, Refused
from . import output
from .home import Home
from .launch import environment_for
from .options import DshOptions
from .prelude import make_require_option
from .versions import Dsh

COMPOSE_SECONDS = 60
INSTALL_SECONDS = 600

_PLUGIN_VERBS = ("add", "update", "remove")


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str


async def compose(dsh: Dsh, home: Home, inherited: Mapping[str, str]) -> Finished:
    """Loads no plugin, but writes: it creates a missing profile, and rewrites the generated files of any."""
    arguments = ["--profile", home.profile, *DshOptions(home.extra_patch_files).patch_arguments, "--dump-config"]
    return await _run(dsh, home, arguments, inherited, COMPOSE_SECONDS, Confinement())


def also_parsing(files: Sequence[Path], inherited: Mapping[str, str]) -> dict[str, str]:
    """An environment in which dsh's own Node first leaves a `.error` beside each file that it cannot parse."""
    user_options = inherited.get("NODE_OPTIONS", "")
    options = f"--experimental-vm-modules --no-warnings {make_require_option('parse.cjs')} {user_options}"
    return {**inherited, **({"NODE_OPTIONS": options, "DSHD_PARSE": json.dumps([*map(str, files)])} if files else {})}


def plugin_arguments(spec: str, typed_in: str) -> list[str]:
    """`SPEC` adds; `update NAME` and `remove NAME` do as they say."""
    verb, _, rest = spec.strip().partition(" ")
    verb, package = (verb.lower(), rest.strip()) if verb.lower() in _PLUGIN_VERBS and rest else ("add", spec.strip())
    if not package or package.startswith("-"):
        raise Refused(f"cannot use {spec!r} as a plugin: give a package, a path, `update NAME` or `remove NAME`")
    protocol, path = package.split(":", 1) if package.startswith(("link:", "file:")) else ("", package)
    if protocol or path.startswith((".", "/", "~")) or (path.endswith(".tgz") and "://" not in path):
        absolute = os.path.abspath(os.path.join(typed_in, os.path.expanduser(path)))
        if not os.path.exists(absolute):
            raise Refused(f"cannot install {package}: {absolute} does not exist")
        package = f"{protocol}:{absolute}" if protocol else absolute
    return [verb, package]


def is_from_registry(spec: str, typed_in: str) -> bool:
    """A name, with a version at most: not a path or an address, behind which the files may change."""
    return re.fullmatch(r"(@[\w.-]+/)?\w[\w.-]*(@[^:/]+)?", plugin_arguments(spec, typed_in)[1]) is not None


async def manage_plugin(
    dsh: Dsh, home: Home, arguments: Sequence[str], inherited: Mapping[str, str], confinement: Confinement
) -> None:
    # Without a terminal, pnpm would wait for an answer before it rebuilds node_modules.
    quiet = {**inherited, "npm_config_confirm_modules_purge": "false", "npm_config_update_notifier": "false"}
    done = await _run(dsh, home, ["plugin", "--profile", home.profile, *arguments], quiet, INSTALL_SECONDS, confinement)
    if done.status:
        if path := confinement.find_denied_path(f"{done.stdout}\n{done.stderr}"):
            raise Refused(f"cannot {shlex.join(arguments)}: {output.describe_denial(path)}")
        lines = [line.strip() for line in (done.stdout + done.stderr).splitlines() if line.strip()]
        raise Refused(f"cannot {shlex.join(arguments)}: {output.last_words(done.stderr) or ' '.join(lines[-6:])}")


async def _run(
    dsh: Dsh, home: Home, arguments: list[str], inherited: Mapping[str, str], limit: float, confinement: Confinement
) -> Finished:
    confinement.create_directories()
    try:
        child = await asyncio.create_subprocess_exec(
            *confinement.wrap_command([*dsh.command, *arguments]),
            env=confinement.make_environment(environment_for(home, inherited)),
            cwd=Path(home.path.anchor),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise DshdError(f"cannot run {dsh.command[0]}: {error.strerror}") from error
    try:
        stdout, stderr = await asyncio.wait_for(child.communicate(), limit)
    except TimeoutError as error:
        raise DshdError(f"cannot run dsh {shlex.join(arguments)}: it did not end in {limit} s") from error
    finally:
        if child.returncode is None:
            kill_group(child.pid)
            await child.wait()
    return Finished(child.returncode or 0, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
