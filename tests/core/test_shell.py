import asyncio
import os

from dshd.base.confinement import Confinement
from dshd.harness.home import Home
from dshd.harness.versions import ANY_RECENT
from dshd.testbed import shell


def run(command, folder, seconds=30):
    return asyncio.run(shell.run(command, Home(folder), ANY_RECENT, os.environ, seconds, Confinement()))


def test_the_result_stands_where_a_group_of_zombies_may_not_be_signalled(tmp_path, monkeypatch):
    def as_on_macos(*_):
        raise PermissionError

    monkeypatch.setattr(os, "killpg", as_on_macos)
    assert run("echo out; echo err >&2; exit 3", tmp_path) == shell.Ran(3, "out\n", "err\n")


def test_a_command_whose_time_runs_out_has_no_status(tmp_path):
    assert run("sleep 60", tmp_path, seconds=0.05).status is None
