"""What a restart, a log rotation or an upgrade must not lose."""

import json
import re
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.client import Client
from rig.deployment import Deployment, works
from rig.waiting import until

FLOOD_LINE_COUNT = 150_000


@pytest.mark.parametrize("is_forced", cases({"waits": False, "forced": True}, usually=["waits"]))
def test_a_restart_of_a_busy_dsh_keeps_its_queued_prompts(dshd, is_forced):
    cue, busy_flag = dshd.root / "cue", dshd.root / "busy"
    dshd.add_plugin("busy", plugins.on_cue(cue, f"while (fs.existsSync('{busy_flag}'));"))
    pid, client = dshd.start().pid, dshd.client()
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)
    client.prompt(chat, "@@say the queued prompt")
    dshd.settled_files()
    busy_flag.touch()
    cue.touch()
    dshd.await_main("down")

    if is_forced:
        dshd.ctl("restart", "--now")
    else:
        restart = dshd.spawn(dshd.program, "ctl", "restart", stdout=PIPE, stderr=STDOUT)
        assert b"waiting for dsh to respond" in restart.stdout.readline()
        busy_flag.unlink()
        assert chat.encode() in restart.stdout.readline()
        assert dshd.pid == pid
    dshd.model.release.set()

    if not is_forced:
        assert b"was restarted" in restart.communicate(timeout=120)[0]
    assert dshd.pid != pid
    client = dshd.client()
    until(lambda: "the queued prompt" in client.said(chat, "assistant"))
    assert client.said(chat, "user").count("@@say the queued prompt") == 1


def test_a_rotation_loses_no_output_and_an_emptied_plan_database_is_reported(dshd):
    flood = f"""for (let index = 0; index < {FLOOD_LINE_COUNT}; index++) {{
      fs.writeSync(1, `flood ${{String(index).padStart(73)}}\\n`)
      if (index % 50 === 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2)
    }}"""  # 12 MB over some seconds of the boot, so that the one rotation falls inside it
    dshd.add_plugin("flood", plugins.doing(flood))
    dshd.write("double/plans/plans.db", "")

    dshd.launch().await_main()

    output = dshd.read("double/main.log.1") + dshd.read("double/main.log").lstrip("\0")
    indexes = [int(line.removeprefix("flood")) for line in output.splitlines() if line.startswith("flood")]
    assert indexes == list(range(FLOOD_LINE_COUNT))
    assert any("plans.db: it is damaged" in note for note in dshd.status()["notes"])
    assert "plans.db: it is damaged" in dshd.ctl("plan", "list", expect=1)
    assert dshd.read("double/plans/plans.db") == ""


def test_an_adopted_dsh_is_drained_and_keeps_its_environment_and_working_directory(dshd):
    report = "JSON.stringify([process.env.BOT_TOKEN, process.cwd()])"
    dshd.add_plugin("reporter", plugins.doing(f"fs.writeFileSync(`${{process.env.DSH_HOME}}/context.json`, {report})"))
    own_directory, project_directory = dshd.workspace, dshd.root / "project"
    project_directory.mkdir()
    dshd.workspace, dshd.environment["BOT_TOKEN"] = project_directory, "token-from-the-shell"
    by_hand, login_url = dshd.start_dsh_by_hand()
    dshd.workspace = own_directory
    del dshd.environment["BOT_TOKEN"]
    assert dshd.launch({"evolve.drain": "1s"}).await_main()["pid"] == by_hand.pid
    client = Client(login_url)
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)
    client.prompt(chat, "@@say the queued prompt")
    dshd.settled_files()

    assert chat in dshd.ctl("restart", expect=1)
    dshd.ctl("restart", "--now")
    dshd.model.release.set()
    client = dshd.client()
    until(lambda: "the queued prompt" in client.said(chat, "assistant"))
    dshd.reload({})
    (dshd.home / "context.json").unlink()
    dshd.await_main(other_than=dshd.crash())

    assert json.loads(dshd.read("context.json")) == ["token-from-the-shell", str(project_directory)]
    assert not any(b"token-from-the-shell" in path.read_bytes() for path in dshd.state.glob("*.*") if path.is_file())
    dshd.stop_dshd()
    assert any("no longer has BOT_TOKEN" in note for note in dshd.launch().await_status(works)["notes"])
    assert json.loads(dshd.read("context.json")) == [None, str(project_directory)]


@pytest.mark.exhaustive
def test_an_upgrade_samples_and_copies_the_chats_under_a_custom_root(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        chats_directory = tmp_path / "chats"
        dshd.furnish().add_rows(f"- id: session-persistence-jsonl\n  config:\n    root: {chats_directory}\n")
        dshd.add_rows("- id: storage-json\n  config:\n    root: !!js dshHomePath('my-storage')\n")
        chat = dshd.start().completes_a_turn()
        (log_path,) = until(lambda: list(chats_directory.glob("*/*/session*")))

        output = dshd.ctl("evolve", "--dsh", "bundled")

        backup = Path(re.search(r"A copy of them from before is in (.*)\.", output)[1])
        assert (backup / "sessions" / log_path.relative_to(chats_directory)).stat().st_size
        assert (backup / "storages/workspace.json").is_file()
        assert list(dshd.state.glob(f"standby/home/sessions/*chat-0*/{chat}"))
        assert chat in dshd.client().chats()
