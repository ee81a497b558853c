import shlex

import pytest
from dshd.harness.command_line import make_portable, parse_command_line

DESKTOP = "'/Applications/DeepSeek Harness.app/Contents/MacOS/DeepSeek Harness'"
DESKTOP_HOST = "/app/node_modules/@deepseek-ai/dsh-desktop-host/lib"


@pytest.mark.parametrize(
    ("command", "profile"),
    [
        ("/lib/deepseek-harness-sdk-runtime-linux-x64 web", "web"),
        ("node /usr/bin/dsh --patch a.yml --profile=tui", "tui"),
        ("node /lib/@deepseek-ai/dsh/lib/bin.js web --dump-config", None),
        ("node /usr/bin/dsh plugin --profile web add a", None),
        ("node --report-on-fatalerror --import tsx/esm apps/cli/src/bin.ts web", "web"),
        ("node --require a.cjs /src/apps/cli/lib/bin.js web", "web"),
        (DESKTOP, "desktop"),
        ("/opt/app/deepseek-harness --type=renderer", "desktop"),
        (f"{DESKTOP} --expose-internals {DESKTOP_HOST}/index.js /runtime /project", "desktop"),
        (f"node --expose-internals {DESKTOP_HOST}/index.js /runtime /project", "desktop"),
        (f"{DESKTOP} --expose-internals {DESKTOP_HOST}/cli.js web", "web"),
    ],
)
def test_a_dsh_is_recognised_with_its_profile(command, profile):
    assert parse_command_line(shlex.split(command)).profile == profile


@pytest.mark.parametrize("command", ["", "dsh -a uptime", "node", "node app.js dsh web", "vim apps/cli/src/bin.ts"])
def test_another_program_is_not_a_dsh(command):
    assert parse_command_line(shlex.split(command)) is None


def test_a_dsh_is_recognised_behind_a_link_of_another_name(tmp_path):
    (tmp_path / "dsh-next").symlink_to("apps/cli/lib/bin.js")

    assert parse_command_line(["node", str(tmp_path / "dsh-next"), "web"]).profile == "web"


def test_a_dsh_run_from_source_is_made_independent_of_the_working_directory():
    command = make_portable(["/bin/node", "--import", "tsx/esm", "/my src/apps/cli/src/bin.ts"])

    assert command == (
        *("/usr/bin/env", "TSX_TSCONFIG_PATH=/my src/tsconfig.json", "/bin/node"),
        *("--import", "file:///my%20src/node_modules/tsx/dist/esm/index.mjs", "/my src/apps/cli/src/bin.ts"),
    )
    assert make_portable(command) == command
