"""The names and texts of systemd units and launchd jobs. Nothing here looks at the machine."""

import hashlib
import os
import plistlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

from ..base.errors import Refused

STOP_SECONDS = 30  # dshd gives dsh 10 s to stop, and may have other instances to stop too
MOST_INSTANCE_CHARACTERS = 200  # a unit's name, and so its drop-in folder's, must fit in 255

# Not importlib.resources, which cannot read a package without __init__.py in an editable install.
_TEMPLATES = Path(__file__).parent.parent / "packaging"

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Service:
    """One home's dshd, as a service manager should run it."""

    home: Path
    run_arguments: tuple[str, ...]
    python: str
    search_path: str
    user: str
    user_folder: Path
    system: bool

    def __post_init__(self) -> None:
        for text in (*self.command, self.search_path, self.user, str(self.user_folder)):
            if _UNWRITABLE.search(text):
                raise Refused(
                    f"cannot put {text!r} in a service file: it holds a line break, a control character "
                    "or bytes that are not UTF-8. Use a name without them"
                )

    @property
    def program(self) -> tuple[str, ...]:
        # -P keeps a folder named dshd in the working directory from being imported instead.
        return (self.python, "-P", "-m", "dshd.supervisor")

    @property
    def command(self) -> tuple[str, ...]:
        return (*self.program, "run", "--home", str(self.home), *self.run_arguments)


def unit_name(home: Path) -> str:
    """The instance is what `systemd-escape --path` prints, unless that is too long for a unit's name."""
    path = os.fsencode(home).strip(b"/") or b"/"
    escaped = re.sub(rb"^\.|[^A-Za-z0-9:_./]", lambda found: rb"\x%02x" % found[0][0], path)
    instance = escaped.decode().replace("/", "-")
    return f"dshd@{instance if len(instance) <= MOST_INSTANCE_CHARACTERS else _short_name(home)}.service"


def standalone_unit(service: Service) -> str:
    """A whole unit for this home, valid under any name."""
    return _fill("dshd.service.in", service, _literal(str(service.home)), _command_line(service.command))


def template_unit(service: Service) -> str:
    """`dshd@.service`. Each installed home overrides all that is particular here, so homes can share it."""
    return _fill("dshd.service.in", service, "%f", f"{_command_line(service.program)} run --home %f")


def instance_drop_in(service: Service) -> str:
    return _fill("instance.conf.in", service, _literal(str(service.home)), _command_line(service.command))


def launchd_label(home: Path) -> str:
    return f"dshd.{_short_name(home)}"


def launchd_log(service: Service) -> Path:
    # Not in the home: the folder has to exist before dshd first runs.
    return service.user_folder / "Library/Logs" / f"{launchd_label(service.home)}.log"


def launchd_plist(service: Service, own_variables: Mapping[str, str]) -> str:
    job: dict[str, object] = {
        "Label": launchd_label(service.home),
        "ProgramArguments": service.command,
        "EnvironmentVariables": {**own_variables, "PATH": service.search_path},
        "WorkingDirectory": str(service.user_folder),
        "StandardOutPath": str(launchd_log(service)),
        "StandardErrorPath": str(launchd_log(service)),
        "RunAtLoad": True,
        "KeepAlive": True,
        "AbandonProcessGroup": True,  # dsh must outlive a crash of dshd
        "ExitTimeOut": STOP_SECONDS,
        "ProcessType": "Interactive",  # otherwise launchd throttles CPU and I/O, for dsh too
    }
    if service.system:
        job["UserName"] = service.user
    return plistlib.dumps(job).decode()


def _short_name(home: Path) -> str:
    readable = re.sub(r"[^A-Za-z0-9]", "", home.name)[:32] or "home"
    return f"{readable}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:12]}"


def _fill(template: str, service: Service, home_text: str, command_line: str) -> str:
    launch = [f"ExecStart={command_line}", f"Environment={_word(f'PATH={service.search_path}')}"]
    if service.system:
        launch.append(f"User={_literal(service.user)}")
    return Template((_TEMPLATES / template).read_text(encoding="utf-8")).substitute(
        # The home does not come last, where a backslash would join the next line to this one.
        description=f"dshd for {home_text} (DeepSeek Harness supervisor)",
        launch="\n".join(launch),
        stop_seconds=STOP_SECONDS,
        target="multi-user.target" if service.system else "default.target",
    )


def _command_line(command: tuple[str, ...]) -> str:
    if re.search(r"""["'\\$]""", command[0]):  # systemd takes these in an argument, but not in the program's path
        command = ("/usr/bin/env", *command)
    return " ".join(_word(argument.replace("$", "$$")) for argument in command)


def _word(text: str) -> str:
    """Quote as systemd.syntax(7) describes."""
    if re.fullmatch(r"[A-Za-z0-9_./:=-]+", text):
        return text
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _literal(text: str) -> str:
    return text.replace("%", "%%")
