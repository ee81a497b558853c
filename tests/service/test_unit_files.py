import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dshd.base.errors import Refused
from dshd.supervisor import hosting, service, units

SYSTEMD_ESCAPE = shutil.which("systemd-escape")
ODD_NAMES = [
    ".dsh",
    "a b",
    'it\'s "so"',
    "100%h %",
    "$HOME ${USER}",
    "back\\nslash\\",
    "深度求索",
    "x" * 150,
    "深" * 80,
]
odd_names = pytest.mark.parametrize("name", ODD_NAMES, ids=lambda name: name[:12])
both_scopes = pytest.mark.parametrize("system", [False, True], ids=["user", "system"])


def command_for(request):
    return [sys.executable, "-P", "-m", "dshd.supervisor", "run", "--home", str(request.home), *request.run_arguments]


def printed_unit(machine, request):
    unit = machine.root / "printed.service"
    unit.write_text(service.show(request))
    return unit


def installed_unit(machine, request):
    service.install(request)
    return (machine.system_units if request.system else machine.user_units) / units.unit_name(request.home)


def started_command(dump):
    """The one start command in systemd's dump, after the `$` expansion that it does at launch."""
    (line,) = re.findall(r"Command Line: (.*dshd\.supervisor.*)", dump)
    words = [word.replace("\\$", "$") for word in shlex.split(line)]
    assert not any("$" in word.replace("$$", "") for word in words)
    return [word.replace("$$", "$") for word in words]


@odd_names
@both_scopes
@pytest.mark.parametrize("make_unit", [printed_unit, installed_unit])
def test_systemd_accepts_the_unit_and_reads_text_as_text(machine, verify, monkeypatch, make_unit, system, name):
    monkeypatch.setenv("PATH", f"{machine.bin}:relative::{machine.root / name}")
    request = machine.request(system=system, home=machine.root / name, arguments=("--dsh", name, ";", "--profile", ""))
    unit = make_unit(machine, request)
    result = verify(unit, system=system)
    assert (result.returncode, result.stderr) == (0, "")
    dump = verify(unit, system=system, dump=True).stdout
    assert started_command(dump) == command_for(request)
    assert f"Environment: PATH={machine.bin}:{machine.root / name}\n" in dump


@both_scopes
def test_the_check_can_fail(machine, verify, system):
    unit = printed_unit(machine, machine.request(system=system))
    unit.write_text(unit.read_text().replace("KillMode=", "KillMood="))
    assert verify(unit, system=system).returncode != 0

    unit = installed_unit(machine, machine.request(system=system))
    drop_in = Path(f"{unit}.d/dshd.conf")
    drop_in.write_text(drop_in.read_text().replace(sys.executable, str(machine.root / "no-python")))
    assert verify(unit, system=system).returncode != 0


def test_the_template_serves_a_home_by_its_name_alone(machine, verify):
    service.install(machine.request(arguments=("--port", "4000")))
    other = machine.request(home=Path("/srv/other home"))
    dump = verify(machine.user_units / units.unit_name(other.home), system=False, dump=True).stdout
    assert started_command(dump) == command_for(other)


@odd_names
def test_python_may_be_in_an_odd_folder(machine, verify, monkeypatch, name):
    python = machine.root / name / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    result = verify(printed_unit(machine, machine.request()), system=False, dump=True)
    assert result.returncode == 0
    assert str(python) in started_command(result.stdout)[:2]


def test_the_unit_restarts_dshd_for_ever_and_spares_dsh(machine):
    assert {
        "Type=notify",
        "WatchdogSec=60",
        "Restart=always",
        "StartLimitIntervalSec=0",
        "KillMode=process",
        "OOMPolicy=continue",
        "WantedBy=default.target",
    } <= set(service.show(machine.request()).splitlines())


@pytest.mark.skipif(SYSTEMD_ESCAPE is None, reason="systemd-escape is not installed")
@pytest.mark.parametrize("home", ["/", "/.hidden/a-b", *(f"/srv/{name}" for name in ODD_NAMES[:-1])])
def test_the_instance_is_the_escaped_home(home):
    expected = subprocess.check_output([SYSTEMD_ESCAPE, "--path", "--template=dshd@.service", home], text=True)
    assert units.unit_name(Path(home)) == expected.strip()


@pytest.mark.parametrize("name_of", [units.unit_name, units.launchd_label])
def test_long_homes_get_short_distinct_names(name_of):
    names = {name_of(Path("/", "深" * 80, parent, ".dsh")) for parent in "ab"}
    assert len(names) == 2
    assert all(len(name) < 250 for name in names)


@odd_names
def test_the_plist_round_trips(machine, name):
    request = machine.request("launchd", home=machine.root / name, arguments=("--dsh", f"<{name}> &amp;"))
    job = plistlib.loads(service.show(request).encode())
    assert job["ProgramArguments"] == command_for(request)
    assert job["EnvironmentVariables"] == {"PATH": os.environ["PATH"]}
    assert job["KeepAlive"] is job["RunAtLoad"] is job["AbandonProcessGroup"] is True
    assert "UserName" not in job


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
@pytest.mark.parametrize("text", ["a\nUser=root", "a\rb", "not-utf8-\udcff"], ids=ascii)
def test_text_that_a_file_cannot_hold_is_refused(machine, manager, text):
    for request in (machine.request(manager, home=machine.root / text), machine.request(manager, arguments=(text,))):
        with pytest.raises(Refused, match="line break"):
            service.install(request)
    assert machine.calls() == []


def test_options_of_dsh_reach_the_service_with_absolute_paths(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = ["--manager", "launchd", "--home", "home", "--port", "4000", "--", "--patch=a b.yml", "--host", "::1"]

    assert hosting.main(["service", "print", *options]) == 0

    arguments = plistlib.loads(capsys.readouterr().out.encode())["ProgramArguments"]
    assert arguments[-7:] == ["--port", "4000", "--", "--patch", f"{tmp_path}/a b.yml", "--host", "::1"]
