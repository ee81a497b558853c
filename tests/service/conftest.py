"""A machine made of temporary folders, whose service managers only record what they are asked."""

import os
import shutil
import subprocess

import pytest
from dshd.supervisor import service

SYSTEMD_ANALYZE = shutil.which("systemd-analyze")
IN_CI = bool(os.environ.get("CI"))

FAKE_MANAGER = """#!/bin/sh
call="${0##*/} $*"
printf '%s\\n' "$call" >> "$FAKE_FOLDER/calls"
while read -r failing; do
    case "$call" in *"$failing"*) echo "the fake says no" >&2; exit 1;; esac
done < "$FAKE_FOLDER/failing"
case "$call" in *show-environment) echo "IMPORTED_TOKEN=imported";; esac
"""


class Machine:
    def __init__(self, root):
        self.root = root
        self.bin = root / "bin"
        self.user_folder = root / "user"
        self.home = self.user_folder / ".dsh"
        self.user_units = self.user_folder / ".config/systemd/user"
        self.system_units = root / "system-units"
        self.agents = self.user_folder / "Library/LaunchAgents"
        self.daemons = root / "daemons"
        self.home.mkdir(parents=True)
        self.bin.mkdir()
        for name in ("systemctl", "loginctl", "launchctl"):
            (self.bin / name).write_text(FAKE_MANAGER)
            (self.bin / name).chmod(0o755)
        (root / "calls").touch()
        self.fail()

    def request(self, manager="systemd", *, system=False, home=None, arguments=()):
        return service.ServiceRequest(manager, system, home or self.home, arguments)

    def fail(self, *calls, running=False):
        """Make the calls that contain one of these texts fail."""
        status_queries = () if running else ("is-active", f"print gui/{os.getuid()}/", "print system/")
        (self.root / "failing").write_text("".join(f"{call}\n" for call in (*calls, *status_queries)))

    def calls(self):
        return (self.root / "calls").read_text().splitlines()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path.resolve())
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(machine.user_folder))
    monkeypatch.setenv("PATH", str(machine.bin))  # nothing else, so that a real manager cannot be reached
    monkeypatch.setenv("FAKE_FOLDER", str(machine.root))
    monkeypatch.setattr(service, "SYSTEM_UNITS", machine.system_units)
    monkeypatch.setattr(service, "LAUNCH_DAEMONS", machine.daemons)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return machine


@pytest.fixture
def verify(machine):
    """Run systemd's own check of a unit file. With `dump`, stdout holds the unit as systemd understood it."""
    if SYSTEMD_ANALYZE is None:
        (pytest.fail if IN_CI else pytest.skip)("systemd-analyze is not installed")

    def verify(unit, *, system, dump=False):
        environ = {"HOME": str(machine.user_folder), "XDG_RUNTIME_DIR": str(machine.root)}
        return subprocess.run(
            [SYSTEMD_ANALYZE, "--system" if system else "--user", "verify", "--recursive-errors=no", unit],
            env=environ | ({"SYSTEMD_LOG_LEVEL": "debug"} if dump else {}),
            capture_output=True,
            errors="replace",
        )

    return verify
