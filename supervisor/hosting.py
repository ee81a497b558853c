"""The command lines of `dshd run`, `dshd service` and `dshd completion`."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from ..base import loading
from ..base.errors import DshdError, Refused
from ..harness import locate
from ..harness.options import DshOptions
from ..harness.places import STATE
from . import address, locks


def main(words: list[str]) -> int:
    separator_index = words.index("--") if "--" in words else len(words)
    arguments = parser().parse_args(words[:separator_index])
    arguments.dsh_args = words[separator_index + 1 :] if "--" in words else None
    if arguments.command == "completion":
        print((Path(__file__).parent.parent / f"packaging/completion.{arguments.shell}").read_text(), end="")
        return 0
    home = address.resolve_home(arguments.home)
    try:
        return _run(home, _flags(arguments)) if arguments.command == "run" else _service(home, arguments)
    except DshdError as error:
        print(f"dshd: {error}", file=sys.stderr)
        return 1


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--home", metavar="DIR", help=address.HOME_HELP)
    options.add_argument("--dsh", metavar="COMMAND", help="the command that starts dsh, or `bundled`")
    options.add_argument(
        "--port", metavar="N", type=_port, help="main's port, 3080 by default; dshd uses the next three too"
    )
    options.add_argument("--profile", metavar="NAME", type=_profile, help="the profile to supervise; web by default")
    root = argparse.ArgumentParser(
        prog="dshd", description="Keeps DeepSeek Harness alive, and lets it change itself safely."
    )
    commands = root.add_subparsers(dest="command", required=True)
    epilog = "Everything after `--` is passed to dsh, as in: -- --host 10.0.0.7 --patch extra.yml"
    commands.add_parser("run", parents=[options], epilog=epilog, help="supervise dsh, in the foreground")
    service = commands.add_parser(
        "service", parents=[options], epilog=epilog, help="run as a systemd or launchd service"
    )
    service.add_argument("action", choices=["install", "uninstall", "print"])
    service.add_argument("--manager", choices=["systemd", "launchd"], help="this machine's by default")
    service.add_argument("--system", action="store_true", help="a system service that runs as you, not a user service")
    commands.add_parser("ctl", help="talk to a running dshd; `dshd ctl --help` lists the commands")
    completion = commands.add_parser("completion", help="print the completion script for a shell")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])
    return root


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= address.HIGHEST_PORT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to {address.HIGHEST_PORT}")
    return int(text)


def _profile(text: str) -> str:
    if not re.fullmatch(address.PROFILE_NAME, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a profile")
    return text


def _flags(arguments: argparse.Namespace) -> dict[str, Any]:
    dsh = arguments.dsh
    if dsh and dsh != locate.BUNDLED:
        dsh = shlex.join(locate.parse_command(dsh))
    flags = {"dsh": dsh, "port": arguments.port, "profile": arguments.profile}
    flags = {name: value for name, value in flags.items() if value}
    if arguments.dsh_args is None:
        return flags
    return {**flags, "dsh_args": DshOptions.parse(arguments.dsh_args, os.getcwd()).arguments}


def _run(home: str, flags: dict[str, Any]) -> int:
    if address.is_twin(home):
        raise Refused(f"cannot start: {home} is a twin, which its main's dshd looks after. See `dshd ctl testbed up`")
    if locks.take(home, locks.DAEMON) is None:
        raise Refused(f"cannot start: another dshd already looks after {home}. See `dshd ctl status`")
    locks.take(home, locks.STATE_OWNER, wait=True)
    try:
        listener = address.open_socket(home, listen=True)  # callers queue here while the rest is loaded
    except OSError as error:
        raise DshdError(f"cannot listen in {os.path.join(home, STATE)}: {error.strerror}") from error
    with loading.for_good():
        from . import daemon

    return daemon.run(home, flags, listener)


def _service(home: str, arguments: argparse.Namespace) -> int:
    from . import service

    run_arguments: list[str] = []
    for name, value in _flags(arguments).items():
        run_arguments += ["--", *value] if name == "dsh_args" else [f"--{name}", str(value)]
    request = service.ServiceRequest(arguments.manager, arguments.system, Path(home), tuple(run_arguments))
    act = {"print": service.show, "install": service.install, "uninstall": service.uninstall}[arguments.action]
    print(act(request).rstrip("\n"))
    return 0
