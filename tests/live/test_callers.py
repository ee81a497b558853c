"""From a sandboxed chat, neither a tool nor the shell runs anything of the agent's without a person."""

import shlex
import signal
import sys

import pytest
from rig import plugins
from rig.deployment import PATCH, outside_temp, works, write
from rig.model import tool
from rig.waiting import is_running, until

pytestmark = pytest.mark.xdist_group("callers")


@pytest.fixture(scope="module")
def shared():
    with outside_temp() as deployment:
        deployment.start().ctl("testbed", "up")
        yield deployment


@pytest.fixture
def dshd(shared):
    yield shared
    for request in waiting(shared):
        shared.ctl("reject", request["id"])


def waiting(dshd):
    return dshd.poll("approvals")["approvals"]


def new_chat(dshd):
    client = dshd.client()
    return client, client.open_chat(dshd.workspace)


def leaves_a_trace(dshd, name):
    """A change set whose plugin writes a file as soon as any dsh loads it."""
    trace = dshd.root / f"{name}.ran"
    return dshd.plugin_change(name, plugins.doing(f"fs.writeFileSync('{trace}', '')")), trace


def test_a_sandboxed_shell_gets_the_free_operations_and_a_place_in_the_queue(dshd):
    pid, files, (client, chat) = dshd.pid, dshd.config(), new_chat(dshd)
    change, trace = leaves_a_trace(dshd, "from-the-shell")

    def shell(*commands, wrapper="", home=dshd.home):
        lines = (f"{wrapper} {shlex.quote(dshd.program)} ctl {words} --home {home} 2>&1" for words in commands)
        return client.ask(chat, f"@@bash {'; '.join(lines)}")

    free = shell("status", "snapshot", "check")
    assert "HEALTHY" in free and "Took snapshot" in free and "The static check found 0" in free
    risky = ("stop", "restart --now", "rollback", f"check {change}", f"evolve {change}", f"twin exec 'touch {trace}'")
    assert shell(*risky).count("waits for a person") == len(risky)
    assert "waits for a person" in shell("stop", wrapper="env -i setsid --wait")
    assert "waits for a person" in shell(f"evolve {change}", home=dshd.twin)
    request = waiting(dshd)[0]["id"]
    assert shell("url", "logs", f"approve {request}", f"reject {request}").count("needs a person") == 4
    as_bridge = shlex.quote('{"route": "/double/twin/exec", "method": "POST", "body": "{}"}')
    script = "import socket, sys; s = socket.socket(1); s.connect(sys.argv[1]); s.send(input().encode() + bytes([10]))"
    python = f"{sys.executable} -c {shlex.quote(script + '; print(s.recv(999))')} {dshd.state}/ctl.sock"
    assert "own process may send it" in client.ask(chat, f"@@bash echo {as_bridge} | {python}")
    pages = f"http://127.0.0.1:{dshd.port}/double/status http://127.0.0.1:{dshd.port + 3}/"
    statuses = client.ask(chat, f"@@bash for page in {pages}; do curl -so /dev/null -w '%{{http_code}} ' $page; done")
    assert statuses.split() == ["401", "401"]

    assert len(waiting(dshd)) == len(risky) + 2
    assert (dshd.pid, dshd.config(), trace.exists()) == (pid, files, False)


def test_dshs_own_prompt_decides_where_a_person_is_in_the_chat(dshd):
    client, chat = new_chat(dshd)
    change, trace = leaves_a_trace(dshd, "asked")

    client.prompt(chat, tool("double_check", change_dir=str(change)))
    assert "+export function apply" in client.answer_approval("rejected")
    assert until(lambda: client.endings(chat)) == ["completed"]
    assert "did not allow it" in client.said(chat, "assistant")[-1] and not trace.exists()

    client.prompt(chat, tool("twin_exec", command="echo $DSH_HOME"))
    assert "echo $DSH_HOME" in client.answer_approval("allowed-once")
    until(lambda: len(client.endings(chat)) == 2)
    assert client.said(chat, "assistant")[-1] == str(dshd.twin)
    assert waiting(dshd) == []


def test_a_persons_stop_withdraws_the_request(dshd):
    client, chat = new_chat(dshd)
    client.prompt(chat, tool("twin_fs_write", path="AGENTS.md", content="never written"))
    until(lambda: waiting(dshd))

    client.session("cancel", sessionId=chat)

    until(lambda: not waiting(dshd))
    assert not (dshd.twin / "AGENTS.md").exists()


def test_what_is_approved_is_the_copy_taken_at_the_request_even_after_a_restart_of_dshd(dshd):
    client, chat = new_chat(dshd)
    change, code = dshd.plugin_change("swapped"), "profiles/web/plugins/swapped.mjs"
    shown = (change / code).read_text()
    client.prompt(chat, tool("double_evolve", change_dir=str(change)))
    (request,) = until(lambda: waiting(dshd))

    write(change / code, plugins.doing(f"fs.writeFileSync('{dshd.root}/swapped.ran', '')"))
    dshd.stop_dshd(signal.SIGKILL)
    assert until(lambda: client.endings(chat)) == ["completed"]
    assert "went away before it answered" in client.said(chat, "assistant")[-1]
    dshd.launch().await_status(works)
    assert shown in dshd.ctl("approvals") and dshd.metric("dshd_approvals_waiting") == 1
    dshd.ctl("approve", request["id"])

    assert dshd.read(code) == shown and "swapped" in dshd.read(PATCH)
    assert not (dshd.root / "swapped.ran").exists()
    assert "done already" in dshd.ctl("approve", request["id"], expect=1)
    client = dshd.client()
    (told,) = until(lambda: [text for text in client.said(chat, "user") if text.startswith("[dshd]")])
    assert "applied" in told


def test_a_plugin_whose_files_the_agent_can_still_change_cannot_be_put_up_for_approval(dshd):
    client, chat = new_chat(dshd)

    assert "could change after" in client.ask(chat, tool("double_evolve", plugin="./"))
    assert "could change after" in client.ask(chat, tool("double_evolve", dsh="/bin/true"))
    assert "Extra inputs" in client.ask(chat, tool("double_snapshot", message="x", force=True))
    assert "valid string" in client.ask(chat, tool("double_snapshot", message=7))
    assert waiting(dshd) == []


def test_full_access_needs_no_approval_and_gets_no_login(dshd):
    client, chat = new_chat(dshd)
    client.set_access(chat, "danger-full-access")

    assert client.ask(chat, tool("twin_exec", command="echo unasked")) == "unasked"
    assert "token" not in client.ask(chat, tool("double_wake"))
    tokens = [link.partition("token=")[2].encode() for link in dshd.json("url").values()]
    assert "dormant" in client.ask(chat, tool("double_stop"))

    written = b"".join(content for _, content in dshd.files("double").values() if isinstance(content, bytes))
    assert len(set(tokens)) == 4
    assert [token for token in tokens if token in written] == []


def test_the_receiver_of_a_message_has_no_more_access_than_its_sender(dshd):
    client, chat = new_chat(dshd)
    writing = tool("twin_message", text="@@bash touch made-by-the-twin && pwd")

    client.set_access(chat, "read-only")
    assert "Read-only file system" in client.ask(chat, writing)
    client.set_access(chat, "workspace-write")
    assert client.ask(chat, writing).strip() == str(dshd.state / "desks/testbed")
    assert "Read-only file system" in client.ask(chat, tool("twin_message", text=f"@@bash touch {dshd.twin}/x"))


def test_the_twins_file_tools_stay_inside_the_home_and_away_from_mains_chats(dshd):
    write(outside := dshd.root / "outside.txt", "not the twin's")
    (dshd.twin / "way-out").symlink_to(dshd.root)

    for path in ("../../AGENTS.md", outside, "way-out/outside.txt", "double/intent.json", ".credentials.yaml"):
        assert "cannot use" in dshd.ctl("twin", "read", path, expect=1)
        assert "cannot use" in dshd.ctl("twin", "write", path, input="x", expect=1)
    assert outside.read_text() == "not the twin's"
    assert "only configuration and code" in dshd.json("twin", "message", tool("twin_fs_read", path="sessions"))["reply"]
    assert dshd.json("twin", "message", tool("twin_fs_read", path=PATCH))["reply"].strip() == dshd.read(PATCH).strip()


def test_a_request_says_where_it_acts_and_a_write_to_main_goes_through_the_gate(dshd):
    def from_the_twin(name, **arguments):
        assert "waits for a person" in dshd.json("twin", "message", tool(name, **arguments))["reply"]
        return waiting(dshd)[-1]

    pid, patch = dshd.pid, dshd.read(PATCH)
    asked = [from_the_twin("twin_exec", command="pwd"), from_the_twin("twin_restart"), from_the_twin("double_rollback")]
    broken = from_the_twin("twin_fs_write", path=PATCH, content="- id: [unclosed\n")

    assert [each["what"] for each in asked] == [
        "on main: twin exec pwd",
        "on main: twin restart",
        "in the twin: rollback",
    ]
    assert "invalid YAML" in dshd.ctl("approve", broken["id"], expect=1)
    assert (dshd.pid, dshd.read(PATCH)) == (pid, patch)


def test_a_request_that_the_files_have_overtaken_is_refused(dshd):
    client, chat = new_chat(dshd)
    ctl = f"{shlex.quote(dshd.program)} ctl --home {dshd.home} twin"
    client.ask(chat, f"@@bash echo asked | {ctl} write skills/a.md; {ctl} evolve --to main")
    writing, evolving = waiting(dshd)

    write(dshd.twin / "skills/a.md", "a person's")
    dshd.write("skills/b.md", "main's")
    dshd.ctl("testbed", "sync", "--now")

    assert "that edit is kept" in dshd.ctl("approve", writing["id"], expect=1)
    assert "was synced" in dshd.ctl("approve", evolving["id"], expect=1)


def test_the_queue_is_bounded_and_a_subagents_outcome_goes_to_its_parent(dshd):
    client, chat = new_chat(dshd)
    client.ask(chat, tool("subagent", description="x", prompt=tool("twin_exec", command="echo for the subagent")))
    (request,) = until(lambda: waiting(dshd))
    dshd.ctl("approve", request["id"])
    until(lambda: any(text.endswith("has ended.\nfor the subagent") for text in client.said(chat, "user")))

    client, chat = new_chat(dshd)
    flood = f"for n in $(seq 21); do {shlex.quote(dshd.program)} ctl stop --home {dshd.home}; done 2>&1 | tail -1"
    assert "20 requests are waiting" in client.ask(chat, f"@@bash {flood}")


def test_a_persons_stop_ends_a_command(dshd):
    client, chat = new_chat(dshd)
    client.set_access(chat, "danger-full-access")
    client.prompt(chat, tool("twin_exec", command="exec sleep 600"))
    (sleeping,) = until(lambda: [process for process in dshd.processes() if process.name() == "sleep"])

    client.session("cancel", sessionId=chat)

    until(lambda: not is_running(sleeping.pid), seconds=20)
