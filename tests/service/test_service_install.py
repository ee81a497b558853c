import os
import plistlib
import pwd
from pathlib import Path

import pytest
from dshd.base.errors import Damaged, DshdError, Refused
from dshd.supervisor import service, units

both_managers = pytest.mark.parametrize("manager", ["systemd", "launchd"])


def service_files(machine):
    folders = (machine.user_units, machine.system_units, machine.agents, machine.daemons)
    return {path: path.read_text() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_systemd_install_and_uninstall(machine):
    unit = units.unit_name(machine.home)
    report = service.install(machine.request())
    assert f"loginctl --no-ask-password enable-linger {pwd.getpwuid(os.getuid()).pw_name}" in machine.calls()
    assert machine.calls().index("systemctl --user daemon-reload") < machine.calls().index(
        f"systemctl --user enable --now {unit}"
    )
    assert f"To undo: dshd service uninstall --home {machine.home}" in report
    assert "Warning" not in report

    service.uninstall(machine.request())
    assert machine.calls()[-2:] == [f"systemctl --user disable --now {unit}", "systemctl --user daemon-reload"]
    assert list(machine.user_units.iterdir()) == []


@pytest.mark.parametrize("system", [False, True])
def test_launchd_install_and_uninstall(machine, system):
    request = machine.request("launchd", system=system)
    label, domain = units.launchd_label(machine.home), "system" if system else f"gui/{os.getuid()}"
    plist = (machine.daemons if system else machine.agents) / f"{label}.plist"
    service.install(request)
    assert service_files(machine) == {plist: service.show(request)}
    assert machine.calls()[-1] == f"launchctl bootstrap {domain} {plist}"

    machine.fail(running=True)
    service.uninstall(request)
    assert machine.calls()[-1] == f"launchctl bootout {domain}/{label}"
    assert service_files(machine) == {}


@both_managers
def test_homes_leave_each_other_alone(machine, manager):
    service.install(machine.request(manager, arguments=("--port", "3080")))
    files, earlier_calls = service_files(machine), len(machine.calls())
    for port in ("4000", "5000"):
        service.install(machine.request(manager, home=machine.root / "other", arguments=("--port", port)))
    service.uninstall(machine.request(manager, home=machine.root / "other"))
    assert service_files(machine) == files
    names = (units.unit_name(machine.home), units.launchd_label(machine.home))
    assert not any(name in call for call in machine.calls()[earlier_calls:] for name in names)


@both_managers
def test_a_reinstall_does_not_stop_dsh(machine, manager):
    service.install(machine.request(manager))
    machine.fail(running=True)
    report = service.install(machine.request(manager, arguments=("--port", "4000")))
    assert "To apply changed settings" in report
    assert any("--port" in text for text in service_files(machine).values())
    assert not {"restart", "stop", "bootout", "kickstart"} & {word for call in machine.calls() for word in call.split()}


def test_a_link_to_a_home_is_the_same_home(machine):
    (machine.root / "link").symlink_to(machine.home)
    service.install(machine.request(home=machine.root / "link"))
    service.uninstall(machine.request())
    assert service_files(machine) == {}


def test_uninstall_keeps_what_a_person_added(machine):
    service.install(machine.request())
    override = machine.user_units / f"{units.unit_name(machine.home)}.d/override.conf"
    override.write_text("[Service]\n")
    template = machine.user_units / "dshd@.service"
    (machine.user_units / "default.target.wants").mkdir()
    (machine.user_units / "default.target.wants/dshd@srv-other.service").symlink_to(template)
    assert str(override.parent) in service.uninstall(machine.request())
    assert override.exists()
    assert template.exists()


def test_a_reinstall_keeps_variables_added_to_the_plist(machine, monkeypatch):
    service.install(machine.request("launchd"))
    (plist,) = service_files(machine)
    plist.write_bytes(plistlib.dumps({"EnvironmentVariables": {"NODE_OPTIONS": "mine", "PATH": "/old"}}))
    monkeypatch.setenv("NODE_OPTIONS", "the shell's")
    assert "NODE_OPTIONS" not in service.install(machine.request("launchd"))
    variables = plistlib.loads(plist.read_bytes())["EnvironmentVariables"]
    assert variables == {"NODE_OPTIONS": "mine", "PATH": str(machine.bin)}

    plist.write_text("<plist><dict>")
    with pytest.raises(Damaged):
        service.install(machine.request("launchd"))


@both_managers
def test_lacking_variables_are_named_and_never_copied(machine, monkeypatch, manager):
    for name in ("DEEPSEEK_API_KEY", "https_proxy", "GH_TOKEN", "DEEPSEEK_BASE_URL", "DSH_PERMISSION_MODE"):
        monkeypatch.setenv(name, "hush-hush")
    for name in ("KEPT_API_KEY", "STORED_API_KEY", "DSH_HOME", "KEYBOARD"):
        monkeypatch.setenv(name, "hush-hush")
    (machine.home / ".env").write_text("export KEPT_API_KEY=x\n# GH_TOKEN=x\nOLD_DEEPSEEK_API_KEY=x\n")
    (machine.home / ".credentials.yaml").write_text("STORED_API_KEY: x\n")
    report = service.install(machine.request(manager))
    for_env_file, launch_only = [line for line in report.splitlines() if line.startswith("Warning")]
    assert ": DEEPSEEK_API_KEY, GH_TOKEN, https_proxy." in for_env_file
    assert str(machine.home / ".env") in for_env_file
    assert ": DEEPSEEK_BASE_URL, DSH_PERMISSION_MODE." in launch_only
    assert "hush-hush" not in "".join([report, *service_files(machine).values(), *machine.calls()])


def test_variables_that_systemd_supplies_are_not_named(machine, monkeypatch):
    monkeypatch.setenv("IMPORTED_TOKEN", "x")
    monkeypatch.setenv("NODE_OPTIONS", "x")
    assert "NODE_OPTIONS" in service.install(machine.request())
    override = machine.user_units / f"{units.unit_name(machine.home)}.d/override.conf"
    override.write_text('[Service]\nEnvironment="NODE_OPTIONS=x"\n')
    assert "Warning" not in service.install(machine.request())


@both_managers
def test_under_sudo_the_service_runs_as_the_invoking_user(machine, monkeypatch, manager):
    monkeypatch.setenv("SUDO_USER", "nobody")
    report = service.install(machine.request(manager, system=True))
    assert "sudo may have reset PATH" in report
    assert not any("--user" in call or "linger" in call for call in machine.calls())
    for text in service_files(machine).values():
        assert "User=nobody\n" in text or plistlib.loads(text.encode())["UserName"] == "nobody"

    with pytest.raises(Refused, match="Leave out sudo"):
        service.install(machine.request(manager))
    with pytest.raises(Refused, match="Pass --home"):
        service.install(machine.request(manager, system=True, home=Path(pwd.getpwuid(0).pw_dir, ".dsh")))


def test_a_system_service_needs_root(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Refused, match=r"needs root\. Run: sudo .* --port 4000 --system"):
        service.install(machine.request(system=True, arguments=("--port", "4000")))


@both_managers
def test_a_home_has_one_service(machine, manager):
    assert "Nothing changed" in service.uninstall(machine.request(manager))
    service.install(machine.request(manager, system=True))
    for change in (service.install, service.uninstall):
        with pytest.raises(Refused, match=r"uninstall .* --system"):
            change(machine.request(manager))


@pytest.mark.parametrize(("manager", "program"), [("systemd", "systemctl"), ("launchd", "launchctl")])
def test_a_manager_out_of_reach_changes_nothing(machine, manager, program):
    machine.fail(program)
    with pytest.raises(DshdError, match=rf"cannot run `{program} .*`: the fake says no\. Nothing changed.*--system"):
        service.install(machine.request(manager))
    (machine.bin / program).unlink()
    with pytest.raises(DshdError, match=f"{program} is not on PATH"):
        service.install(machine.request(manager))
    assert service_files(machine) == {}


def test_a_failed_start_says_where_to_look(machine):
    machine.fail("enable --now")
    with pytest.raises(DshdError, match=r"the fake says no.*journalctl --user.*service uninstall"):
        service.install(machine.request())


def test_a_failed_stop_removes_nothing(machine):
    service.install(machine.request())
    files = service_files(machine)
    machine.fail("disable")
    with pytest.raises(DshdError, match="No file was removed"):
        service.uninstall(machine.request())
    assert service_files(machine) == files


def test_refused_lingering_is_a_warning(machine):
    machine.fail("loginctl")
    assert "sudo loginctl enable-linger" in service.install(machine.request())


def test_an_unwritable_unit_folder_is_explained(machine):
    (machine.user_folder / ".config").touch()
    with pytest.raises(DshdError, match=r"cannot install the service: .*\.config"):
        service.install(machine.request())
