"""`dshd service install | uninstall | print`: hand one home's dshd to systemd or launchd."""

import os
import plistlib
import pwd
import shlex
import subprocess
import sys
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from xml.parsers.expat import ExpatError

from ..base.durable import replace_file
from ..base.errors import Damaged, DshdError, Refused
from ..harness import bridge, envfile
from ..harness.home import CREDENTIALS, ENV, HOME_PATCH, STATE
from . import units
from .planning import roles
from .units import Service

SYSTEM_UNITS = Path("/etc/systemd/system")
LAUNCH_DAEMONS = Path("/Library/LaunchDaemons")
COMMAND_SECONDS = 120  # longer than the 90 s that systemd waits for a start


@dataclass(frozen=True)
class ServiceRequest:
    manager: Literal["systemd", "launchd"] | None  # None: this platform's
    system: bool
    home: Path
    run_arguments: tuple[str, ...]  # for `dshd run`, besides --home; paths are absolute


def show(request: ServiceRequest) -> str:
    return _manager(request).text()


def install(request: ServiceRequest) -> str:
    manager = _manager(request)
    service = manager.service
    with _changing("install", request):
        other_scope = _manager(replace(request, system=not request.system))
        if os.path.exists(other_scope.file):
            raise Refused(
                f"cannot install the service: {other_scope.file} already runs this home. "
                f"Remove it first: {_dshd_service('uninstall', other_scope.service)}"
            )
        lines = [*manager.install(), *_variable_warnings(manager)]
    if _sudo_user():
        lines.append(
            f"sudo may have reset PATH and hidden your shell's variables. The service's PATH is {service.search_path}\n"
            f"If dsh needs more, run from your own shell: {_dshd_service('install', service)}"
        )
    return "\n".join([*lines, f"To undo: {_dshd_service('uninstall', service)}"])


def uninstall(request: ServiceRequest) -> str:
    manager = _manager(request)
    service = manager.service
    with _changing("uninstall", request):
        if not manager.file.exists():
            other_scope = _manager(replace(request, system=not request.system))
            if os.path.exists(other_scope.file):
                raise Refused(
                    f"cannot uninstall the service: it is installed as {other_scope.file}. "
                    f"Run: {_dshd_service('uninstall', other_scope.service)}"
                )
            return f"No service is installed for {service.home}. Nothing changed.{_keeping_chats(service.home)}"
        lines = manager.uninstall()
    undo = f"To undo: {_dshd_service('install', service)} (with the options that you installed it with)"
    return "\n".join([*lines, f"The files in {service.home} are untouched.", undo]) + _keeping_chats(service.home)


def _keeping_chats(home: Path) -> str:
    if not (home / STATE).is_dir():
        return ""
    advice = f"Without dshd, chats of its presets only open if you add these rows to {home / HOME_PATCH}:"
    return f"\n{advice}\n{bridge.rows_that_keep(roles.PRESETS)}"


class _Systemd:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.unit = units.unit_name(service.home)
        user_settings = Path(os.environ.get("XDG_CONFIG_HOME") or service.user_folder / ".config")
        self.folder = SYSTEM_UNITS if service.system else user_settings / "systemd/user"
        self.template = self.folder / "dshd@.service"
        self.file = self.folder / f"{self.unit}.d/dshd.conf"
        self.scope = () if service.system else ("--user",)

    def text(self) -> str:
        return units.standalone_unit(self.service)

    def install(self) -> list[str]:
        self._manager_environment()  # fails, before any file is written, if systemd is out of reach
        was_running = _succeeds("systemctl", *self.scope, "is-active", self.unit)
        replace_file(self.template, units.template_unit(self.service).encode(), 0o644)
        replace_file(self.file, units.instance_drop_in(self.service).encode(), 0o644)
        lines = [f"Installed {self.unit} for {self.service.home}: {self.template} and {self.file}"]
        lines += [] if self.service.system else self._linger()
        log = self._hint("journalctl", "--unit")
        remedy = (
            f"The unit's files stay. See why with `{log}`, or remove them: {_dshd_service('uninstall', self.service)}"
        )
        self._systemctl("daemon-reload", remedy=remedy)
        self._systemctl("enable", "--now", self.unit, remedy=remedy)
        lines.append(_left_running(self._hint("systemctl", "restart")) if was_running else "dshd is running.")
        return [*lines, f"Its output: {log}"]

    def uninstall(self) -> list[str]:
        self._systemctl("disable", "--now", self.unit, remedy="No file was removed. Mend that and try again")
        self.file.unlink()
        lines = [f"Stopped and removed {self.unit}."]
        if any(self.file.parent.iterdir()):
            lines.append(f"Your own drop-ins are still in {self.file.parent}")
        else:
            self.file.parent.rmdir()
        # The second pattern finds instances that were enabled by hand.
        if not any(self.folder.glob("dshd@*.service.d/dshd.conf")) and not any(self.folder.glob("*.wants/dshd@*")):
            self.template.unlink(missing_ok=True)
        self._systemctl("daemon-reload", remedy="The service is removed. Run that command again yourself")
        if not self.service.system:
            lines.append("Lingering is left as it is, for your other services. To end it: loginctl disable-linger")
        return lines

    def variable_settings(self) -> list[str]:
        drop_ins = [*self.folder.glob("dshd@.service.d/*.conf"), *self.file.parent.glob("*.conf")]
        return [self._manager_environment(), *map(_text_if_readable, drop_ins)]

    def where_variables_go(self) -> str:
        return f"Run `{self._hint('systemctl', 'edit')}` and add Environment=NAME=value lines under [Service]"

    def _manager_environment(self) -> str:
        remedy = "Nothing changed. Without systemd, have your init system start `dshd run`"
        if not self.service.system:
            remedy += ". With systemd, log in as this user (not through su), or use --system"
        return self._systemctl("show-environment", remedy=remedy)

    def _linger(self) -> list[str]:
        user = self.service.user
        if _succeeds("loginctl", "--no-ask-password", "enable-linger", user):
            return [f"Lingering is on for {user}, so the service starts at boot and survives logout."]
        return [
            "Warning: cannot turn lingering on, and without it the service runs only while you are logged in. "
            f"Run: sudo loginctl enable-linger {shlex.quote(user)}"
        ]

    def _systemctl(self, *arguments: str, remedy: str) -> str:
        return _run("systemctl", *self.scope, *arguments, remedy=remedy)

    def _hint(self, program: str, verb: str) -> str:
        return _for_shell(self.service, program, *self.scope, verb, self.unit)


class _Launchd:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.label = units.launchd_label(service.home)
        folder = LAUNCH_DAEMONS if service.system else service.user_folder / "Library/LaunchAgents"
        self.file = folder / f"{self.label}.plist"
        self.domain = "system" if service.system else f"gui/{os.getuid()}"
        self.target = f"{self.domain}/{self.label}"

    def text(self) -> str:
        return units.launchd_plist(self.service, {})

    def install(self) -> list[str]:
        remedy = "Nothing changed. A launchd agent needs a Mac with this user at its desktop; otherwise use --system"
        _run("launchctl", "print", self.domain, remedy="Nothing changed" if self.service.system else remedy)
        # launchd has no drop-ins, so the variables that a person added to the plist are carried over.
        replace_file(self.file, units.launchd_plist(self.service, self._variables()).encode())
        lines = [f"Installed {self.label} for {self.service.home}: {self.file}"]
        remedy = f"The plist stays. Try again, or remove it: {_dshd_service('uninstall', self.service)}"
        _run("launchctl", "enable", self.target, remedy=remedy)
        if self._loaded():
            lines.append(
                _left_running(f"{_for_shell(self.service, 'launchctl', 'bootout', self.target)}, then install")
            )
        else:
            _run("launchctl", "bootstrap", self.domain, str(self.file), remedy=remedy)
            lines.append("launchd is starting dshd.")
        if not self.service.system:
            lines.append("An agent runs from login to logout. To start at boot and survive logout, use --system.")
        return [*lines, f"Its output: {units.launchd_log(self.service)}"]

    def uninstall(self) -> list[str]:
        if self._loaded():
            _run("launchctl", "bootout", self.target, remedy="No file was removed. Wait a moment and try again")
        self.file.unlink()
        return [f"Stopped and removed {self.label}."]

    def variable_settings(self) -> list[str]:
        return [f"{name}=" for name in self._variables()]

    def where_variables_go(self) -> str:
        return f"Add them to EnvironmentVariables in {self.file}"

    def _loaded(self) -> bool:
        return _succeeds("launchctl", "print", self.target)

    def _variables(self) -> dict[str, str]:
        try:
            return dict(plistlib.loads(self.file.read_bytes()).get("EnvironmentVariables", {}))
        except FileNotFoundError:
            return {}
        except (ExpatError, ValueError, TypeError, AttributeError) as error:
            raise Damaged(f"cannot read {self.file}: it is not a valid job. Mend it or move it aside") from error


def _manager(request: ServiceRequest) -> _Systemd | _Launchd:
    try:
        account = pwd.getpwnam(name) if (name := _sudo_user()) else pwd.getpwuid(os.getuid())
    except KeyError as error:
        raise Refused("cannot name the service's user: it has no account on this machine. Create one") from error
    # A relative entry would mean something else in the service's working directory.
    search_folders = dict.fromkeys(folder for folder in os.get_exec_path() if os.path.isabs(folder))
    service = Service(
        home=Path(os.path.realpath(request.home)),  # one service for a home, however it is spelled
        run_arguments=request.run_arguments,
        python=sys.executable,  # not resolved: the link is what selects a virtual environment
        search_path=os.pathsep.join(search_folders) or os.defpath,
        user=account.pw_name,
        user_folder=Path(account.pw_dir) if _sudo_user() else Path.home(),
        system=request.system,
    )
    manager = request.manager or ("launchd" if sys.platform == "darwin" else "systemd")
    return _Launchd(service) if manager == "launchd" else _Systemd(service)


def _sudo_user() -> str | None:
    name = os.environ.get("SUDO_USER")
    return name if os.geteuid() == 0 and name != "root" else None


@contextmanager
def _changing(verb: str, request: ServiceRequest) -> Generator[None]:
    """Check that the right user asks for this change, and explain a file that cannot be changed."""
    cannot = f"cannot {verb} the service"
    if request.system and os.geteuid() != 0:
        raise Refused(f"{cannot}: --system needs root. Run: {_dshd_service(verb, _manager(request).service)}")
    if user := _sudo_user():
        if not request.system:
            raise Refused(f"{cannot}: under sudo it would be root's, not {user}'s. Leave out sudo, or add --system")
        if request.home.is_relative_to(pwd.getpwuid(0).pw_dir):
            raise Refused(f"{cannot}: {request.home} is in root's folder, but dshd would run as {user}. Pass --home")
    try:
        yield
    except OSError as error:
        raise DshdError(f"{cannot}: {error}. Check that path and its permissions, then try again") from error


def _variable_warnings(manager: _Systemd | _Launchd) -> list[str]:
    home = manager.service.home
    settings = [
        *manager.variable_settings(),
        *(_text_if_readable(home / name) for name in (ENV, CREDENTIALS)),
    ]
    shell_names = [name for name, value in os.environ.items() if value]
    for_env_file, launch_only = envfile.lacking(shell_names, "\n".join(settings))
    advice = [
        (for_env_file, f"Put those that dsh needs in {home / ENV}"),
        (launch_only, f"dsh does not take these from .env. {manager.where_variables_go()}"),
    ]
    return [
        f"Warning: set in this shell, but not for the service: {', '.join(names)}. {remedy}"
        for names, remedy in advice
        if names
    ]


def _text_if_readable(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _left_running(how_to_restart: str) -> str:
    return f"dshd was left running, since stopping it stops dsh. To apply changed settings: {how_to_restart}"


def _dshd_service(verb: str, service: Service) -> str:
    """This command for a person to paste. It spells out Python and PATH, because sudo forgets both."""
    arguments = ["service", verb, "--home", str(service.home), *(service.run_arguments if verb == "install" else ())]
    if service.system:
        return f'sudo -E env "PATH=$PATH" {shlex.join([*service.program, *arguments, "--system"])}'
    return shlex.join(["dshd", *arguments])


def _for_shell(service: Service, *command: str) -> str:
    return shlex.join(("sudo", *command) if service.system else command)


def _run(*command: str, remedy: str = "") -> str:
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=COMMAND_SECONDS
        )
    except FileNotFoundError:
        cause = f"{command[0]} is not on PATH"
    except subprocess.TimeoutExpired:
        cause = f"no answer in {COMMAND_SECONDS} s"
    else:
        if result.returncode == 0:
            return result.stdout
        cause = " ".join(result.stderr.split()).rstrip(".") or f"exit status {result.returncode}"
    raise DshdError(f"cannot run `{shlex.join(command)}`: {cause}. {remedy}")


def _succeeds(*command: str) -> bool:
    try:
        _run(*command)
    except DshdError:
        return False
    return True
