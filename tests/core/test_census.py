import subprocess
import sys

import pytest
from dshd.harness import census
from dshd.harness.home import Home


@pytest.mark.parametrize(("named", "home"), [(" ", ".dsh"), ("~", ""), ("~/a", "a"), ("a", "work/a"), ("../link", "a")])
def test_a_dsh_is_found_however_its_home_is_spelled(tmp_path, named, home):
    homes = ["", ".dsh", "a", "work/a"]
    for each in homes:
        (tmp_path / each).mkdir(parents=True, exist_ok=True)
    (tmp_path / "link").symlink_to("a")
    (script := tmp_path / "dsh").write_text("print(flush=True); open(0).read()")
    environment, pipe = {"HOME": str(tmp_path), "DSH_HOME": named}, subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, script, "web"], env=environment, cwd=tmp_path / "work", stdin=pipe, stdout=pipe
    ) as dsh:
        dsh.stdout.readline()
        assert [each for each in homes if census.on_home(Home(tmp_path / each))] == [home]
