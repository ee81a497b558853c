"""Tab, pressed in real shells on a terminal."""

import json
import os
import pty
import re
import select
import subprocess
import sys

import pytest
from dshd.supervisor import ctl
from dshd.supervisor.completion import offer_for
from rig import programs

OPERATIONS = json.loads((programs.CHECKOUT / "supervisor/operations.json").read_text())

# How each starts without the machine's settings, and then loads the script as the docs say.
SHELLS = {
    "bash": ("bash --norc -i", 'eval "$(dshd completion bash)"'),
    "zsh": ("zsh -f -i", 'autoload compinit; compinit -u -D; eval "$(dshd completion zsh)"'),
    "zsh-fpath": ("zsh -f -i", "dshd completion zsh > ~/_dshd; fpath+=(~); autoload compinit; compinit -u -D"),
    "fish": ("fish --no-config -i", "dshd completion fish | source"),
}

# What is typed after `dshd`, and the last word after Tab.
TABS = {
    "ser": "service",
    "completion z": "zsh",
    "service --system un": "uninstall",
    "service install --manager l": "launchd",
    "service --manager=s": "--manager=systemd",
    "run --pro": "--profile",
    "run --dsh bun": "bundled",
    "run --dsh ./pl": "./plan.yaml",
    "run --port pl": "pl",
    "ctl rol": "rollback",
    "ctl testbed ba": "baseline",
    "ctl --home 'my change' twin thr": "threads",
    "ctl rollback --n": "--now",
    "ctl twin evolve --to t": "testbed",
    "ctl board res": "resume",
    "ctl board my": "my change",
    "ctl evolve --now my": "my change",
    "ctl evolve 'my c": "my change",
    "ctl evolve pl": "pl",
    "ctl status --home=my": "--home=my change",
    "ctl plan create pl": "plan.yaml",
    "ctl plan create plan.yaml pl": "pl",
    "ctl snapshot -m pl": "pl",
    "ctl nonsense sta": "sta",
}


@pytest.fixture(params=SHELLS)
def shell(request, tmp_path):
    """Types a line, has `printf` put in front of it, and gives the last word."""
    start, load = SHELLS[request.param]
    name, *options = start.split()
    command = [programs.system_program(name), *options]
    (tmp_path / "my change").mkdir()
    (tmp_path / "plan.yaml").touch()
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish reads every manual
    path = f"{os.path.dirname(programs.DSHD)}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb", "LANG": "C.UTF-8"}
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    child = subprocess.Popen([sys.executable, "-c", login, *command], stdin=theirs, cwd=tmp_path, env=environment)

    def enter(keys):
        os.write(ours, keys.encode() + b"\n")
        seen = b""
        while not (found := re.search(rb"<([^<>%]*)><END>", seen)):
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)
        return found[1].decode()

    try:
        enter(f"{load}; printf '<%s>' loaded END")
        # fish leaves a quote open after a folder.
        yield lambda line: enter(
            f"dshd {line}\t" + "'" * (line.count("'") % 2 and name != "bash") + " END\x01printf '<%s>' "
        )
    finally:
        child.kill()
        child.wait()
        os.close(ours)
        os.close(theirs)


def test_tab_completes_commands_flags_choices_and_paths(shell):
    assert {line: shell(line).rstrip("/") for line in TABS} == TABS


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_command_is_offered_with_the_flags_that_its_parser_has(name, capsys):
    *group, last = name.split()
    assert offer_for(" ".join(["dshd ctl", *group, ""])).words[last]
    with pytest.raises(SystemExit):
        ctl.main([*name.split(), "--help"])
    flags = re.findall(r"^  (?:-h, )?(-[\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert offer_for(f"dshd ctl {name} -").words.keys() == set(flags)


@pytest.mark.parametrize("line", ["dshd ctl twin read ", "dshd ctl twin message -- -", "dshd run --no=", "dshd no \\"])
def test_nothing_is_offered_where_nothing_fits(line):
    offer = offer_for(line)
    assert not offer.words and not offer.paths


def test_ctl_loads_none_of_it():
    done = subprocess.run([sys.executable, "-X", "importtime", programs.DSHD, "ctl", "--help"], capture_output=True)
    assert b"dshd.supervisor.terminal" in done.stderr
    assert not re.search(rb"completion|hosting|dshd\.harness\.(?!places)", done.stderr)
