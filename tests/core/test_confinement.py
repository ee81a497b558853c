import asyncio
import signal
import subprocess
import sys

import pytest
from dshd.base import confinement as confinement_module
from dshd.base.confinement import Bubblewrap, Confinement, Landlock, Seatbelt, is_usable
from dshd.base.errors import Refused
from dshd.harness.findings import Finding
from dshd.supervisor import settings
from dshd.testbed import denials
from dshd.testbed.trial import Trial
from dshd.testbed.verdict import weigh
from rig import programs
from rig.deployment import plugin_row, write

from .homes import PATCH


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    backend = Bubblewrap(programs.system_program("bwrap")) if request.param == "bubblewrap" else Landlock()
    if not is_usable(backend):
        programs.lacking(f"{request.param} does not work on this kernel")
    return backend


def run_confined(confinement, script, directory):
    confinement.create_directories()
    command = confinement.wrap_command(["/bin/sh", "-c", script])
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, env={"PATH": programs.PATH})


@pytest.mark.parametrize(
    "script", ["rm {}", "echo new > {}", "truncate -s 0 {}", "mv {} own/", "ln -s {} own/link; echo new > own/link"]
)
def test_a_write_outside_is_denied(backend, tmp_path, script):
    write(file := tmp_path / "backup/file", "kept")

    result = run_confined(Confinement(backend).with_directories(tmp_path / "own"), script.format(file), tmp_path)

    assert result.returncode != 0 and file.read_text() == "kept"


def test_own_directories_and_listed_paths_are_writable(backend, tmp_path):
    write(listed := tmp_path / "listed.log", "")
    confinement = Confinement(backend, (listed, tmp_path / "missing"), (tmp_path / "own",))
    script = f"mkdir own/a && echo 1 > own/a/x && mv own/a/x own/x && echo 2 > {listed} && echo 3 > /dev/null"

    assert run_confined(confinement, script, tmp_path).returncode == 0
    assert ((tmp_path / "own/x").read_text(), listed.read_text()) == ("1\n", "2\n")


def test_the_denied_path_and_a_fatal_signal_are_reported(backend, tmp_path):
    confinement = Confinement(backend)

    result = run_confined(confinement, f"echo > {tmp_path}/file; kill -KILL $$", tmp_path)

    assert confinement.find_denied_path(result.stderr) == f"{tmp_path}/file"
    assert confinement.translate_exit_code(result.returncode) == -signal.SIGKILL


def test_an_error_inside_a_writable_path_or_of_another_kind_is_no_denial(tmp_path):
    confinement = Confinement(Landlock(), (tmp_path,))

    assert confinement.find_denied_path(f"EACCES: permission denied, open '{tmp_path}/file'") is None
    assert confinement.find_denied_path(f"ENOENT: no such file, open '{tmp_path.parent}/file'") is None


def test_the_seatbelt_profile_quotes_its_paths():
    program, _, profile, _ = Seatbelt().make_prefix(['/Users/a "b"'])

    assert program == "/usr/bin/sandbox-exec"
    assert '(deny file-write*)\n(allow file-write* (subpath "/dev") (subpath "/Users/a \\"b\\""))' in profile


def test_no_backend_is_found_if_none_can_run_a_command(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(sys, "executable", "/bin/false")
    monkeypatch.setenv("PATH", "")

    assert confinement_module.find_backend.__wrapped__() is None


def test_a_relative_writable_path_is_refused():
    with pytest.raises(Refused, match=r"isolation\.writable_paths: 'backup' must be an absolute path"):
        settings.parse(b"isolation.writable_paths: ~/notes, backup", "dshd.yaml")


def test_a_denied_plugin_and_its_dependents_are_untested_and_others_are_blamed(tmp_path):
    output = f"mirror (./mirror.mjs): Error: Command failed\nrm: cannot remove '{tmp_path}/a': Permission denied\n"
    reasons = {"mirror": "Error: Command failed", "user": "pending (waiting for service: backup)", "bad": "TypeError"}
    findings = [Finding("plugin", row, reason) for row, reason in reasons.items()]

    trial = denials.separate_denials(Trial(findings, f"{output}bad (./bad.mjs): TypeError\n"), Confinement(Landlock()))

    verdict = weigh([*trial.findings, *trial.untested], (), [])
    assert [each.subject for each in verdict.blocking] == ["bad"]
    assert [each.subject for each in verdict.untested] == ["mirror", "user"]
    assert f"{tmp_path}/a" in verdict.untested[0].detail


@pytest.mark.parametrize(
    ("detail", "is_fatal", "expected"),
    [
        ("attempt to write a readonly database", True, denials.SQLITE_DATABASE),
        ("unable to open database file", False, denials.SQLITE_DATABASE),
        ("unable to open database file", True, None),
    ],
)
def test_sqlite_errors_count_as_denials_only_under_confinement(detail, is_fatal, expected):
    finding = Finding("plugin", "notes", detail, is_fatal)

    assert denials.find_denied_path(finding, "", Confinement(Landlock())) == expected
    assert denials.find_denied_path(finding, "", Confinement()) is None


def test_each_plugin_whose_denied_write_is_fatal_is_excluded(tree_of):
    tree = tree_of({PATCH: "".join(map(plugin_row, "abcde"))})

    async def run_trial(tree):
        denied_rows = [row for row in "bd" if row not in tree.patch(PATCH).disabled_by_dshd()]
        if not denied_rows:
            return Trial()
        return Trial([Finding("exit", "dsh", "exited", fatal=True)], denied_path=f"/{denied_rows[0]}")

    async def run():
        return await denials.exclude_denied_plugins(tree, await run_trial(tree), run_trial)

    trial = asyncio.run(run())

    assert trial.works and [each.subject for each in trial.untested] == ["b", "d"]


def test_a_rename_between_two_writable_directories_counts_as_denied(tmp_path):
    confinement = Confinement(Bubblewrap("bwrap")).with_directories(tmp_path / "tmp", tmp_path / "home")
    confinement.create_directories()
    error = f"EXDEV: cross-device link not permitted, rename '{tmp_path}/tmp/file' -> '{tmp_path}/home/file'"

    assert confinement.find_denied_path(error) == f"{tmp_path}/home/file"
