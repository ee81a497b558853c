"""dshd as users install it: outside the checkout, from a wheel or from a git URL."""

import shutil
import subprocess
import sys

import pytest
from rig import programs
from rig.cases import cases


def sh(*command, cwd=None):
    return subprocess.run([*map(str, command)], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the files as they are now, committed or not."""
    git, copy = programs.system_program("git"), tmp_path / "source"
    listed = sh(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=programs.CHECKOUT)
    for name in listed.split("\0"):
        if (programs.CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(programs.CHECKOUT / name, copy / name)
    sh(git, "init", "--quiet", cwd=copy)
    sh(git, "add", ".", cwd=copy)
    sh(git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "-m", "source", cwd=copy)
    return copy


def as_wheel(source):
    sh(sys.executable, "-m", "build", source)  # by way of the source archive, so that is tried too
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", cases({"wheel": as_wheel, "git": as_git_url}, usually=["wheel"]))
def test_it_does_its_main_job_and_adds_no_top_level_name_but_dshd(dshd, source, packaged):
    venv = dshd.root / "venv"
    sh(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    sh(*pip, "install", "--constraint", programs.CHECKOUT / "constraints.txt", packaged(source))
    shutil.rmtree(source)
    dshd.program = str(venv / "bin/dshd")

    (record,) = venv.glob("lib/*/site-packages/dshd-*.dist-info/RECORD")
    assert {line.partition("/")[0] for line in record.read_text().splitlines()} == {"..", "dshd", record.parent.name}
    assert "Type=notify" in dshd.run(dshd.program, "service", "print", "--manager", "systemd").stdout
    dshd.start().add_rows("- id: [unclosed\n")
    dshd.crash()
    assert dshd.await_incident()["repairs"]
    dshd.completes_a_turn()
