"""The status board, in a real dsh. One boot serves all of it."""

import json
import time

import pytest
from rig.deployment import API_KEY, Deployment
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("board")

MOST_TOOL_BYTES = 2560
INJECT = ".dsh/task-status-inject.md"
RESUME_SECONDS = 0.1


@pytest.fixture(scope="module")
def dshd(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("board")) as deployment:
        yield deployment.furnish().start({"plans.resume_after": RESUME_SECONDS})


class Chat:
    def __init__(self, dshd, folder, access="workspace-write"):
        self.client = dshd.client()
        self.id = self.client.open_chat(folder)
        self.client.set_access(self.id, access)

    def __call__(self, name, /, **arguments):
        return self.client.ask(self.id, tool(f"status_{name}", **arguments))

    @property
    def nudges(self):
        return [text for text in self.client.said(self.id, "user") if text.startswith("[dshd]")]


def test_the_tools_keep_the_board_and_its_files(dshd, tmp_path):
    (tmp_path / "STATUS.md").write_bytes(b"my notes\r\n\xff")
    (tmp_path / "AGENTS.md").write_bytes(b"my rules")
    chat = Chat(dshd, tmp_path)

    assert "has no board" in chat("get") and "status_init" in chat("set_phase", phase="early")
    assert (tmp_path / "AGENTS.md").read_bytes() == b"my rules"
    assert "STATUS.kept-1.md" in chat("init", title="Ship it", verifyHint="make test")
    assert "takes 3" in chat("set_next", next=["a", "b", "c", "d"])
    chat("set_next", next=["parse", "打印\n## Done", f"use {API_KEY}"])
    chat("set_inflight", summary="parse")
    assert "how you checked" in chat("mark_done", summary="parse")
    chat("mark_done", summary="parse", verify="3 passed")
    chat("set_phase", phase="M2")
    chat("block", reason="no disk")

    assert (tmp_path / INJECT).read_text() == "BLOCKED: no disk | Next: 打印 ## Done; use [secret] | Phase: M2\n"
    assert (tmp_path / "STATUS.md").read_text().count("- parse (verified: 3 passed)") == 1
    assert (tmp_path / "STATUS.kept-1.md").read_bytes() == b"my notes\r\n\xff"
    assert (tmp_path / "AGENTS.md").read_text().startswith("my rules\n\n## Long horizon\n")
    shown = dshd.json("board", tmp_path)
    assert (len(shown["done"]), shown["blocked"]["reason"], shown["keeper"]) == (1, "no disk", None)
    assert chat.client.route("GET", "/double/board", params={"dir": str(tmp_path)}).json() == shown

    other = Chat(dshd, tmp_path)
    assert "Another chat wrote" in other("unblock") and "DISABLED" in other("set_enabled", enabled=False)
    assert "turned off" in chat("clear_inflight") and "M2" in chat("get") and "answers" in chat("ping")
    assert chat.nudges == []

    offered = next(request["tools"] for request in dshd.model.requests if request.get("tools"))
    ours = [each for each in offered if each["name"].startswith("status_")]
    assert len(ours) == 11 and len(json.dumps(ours, separators=(",", ":"))) < MOST_TOOL_BYTES


def test_dshd_writes_only_where_the_chat_could(dshd, tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    for folder in (inside / "sub", outside):
        folder.mkdir(parents=True)

    assert "read-only" in Chat(dshd, inside, "read-only")("init")
    assert [each.name for each in inside.iterdir()] == ["sub"]

    chat = Chat(dshd, inside)
    (inside / ".dsh").symlink_to(outside)
    assert all("may write only in" in chat("init", cwd=cwd) for cwd in (str(outside), ".dsh"))
    assert f"{INJECT} was not written" in chat("init")
    assert "own workspace" in chat("init", cwd="sub", quota=5)
    assert list(outside.iterdir()) == []
    assert str(inside) in dshd.ctl("board", outside, expect=1)

    Chat(dshd, inside, "danger-full-access")("init", cwd=str(outside), title="Theirs")
    assert "may write only in" in chat("block", cwd=str(outside), reason="mine")
    assert "Theirs" in chat("get", cwd=str(outside)) and (outside / "STATUS.md").exists()


def test_a_gate_waits_for_a_person_and_a_quota_ends_in_a_hold(dshd, tmp_path):
    chat = Chat(dshd, tmp_path, "danger-full-access")
    chat("init", goal="ship it")
    chat("block", reason="may I deploy?", gate=True)
    chat("init", quota=2)

    assert "own terminal" in chat("unblock")
    assert "needs a person" in chat.client.ask(chat.id, f"@@bash {dshd.program} ctl board resume --home {dshd.home}")
    assert (tmp_path / INJECT).read_text().startswith("BLOCKED until a person answers: may I deploy?")
    assert chat.nudges == []

    dshd.ctl("board", "resume", tmp_path)

    assert "used up its 2" in until(lambda: dshd.json("board", tmp_path)["hold"])
    assert len(chat.nudges) == 2 and all("Goal: ship it" in text for text in chat.nudges)
    assert (tmp_path / INJECT).read_text() == "Goal: ship it\n"
    assert "ON HOLD" in chat("init", quota=50) and "own terminal" in chat("unblock")
    assert len(chat.nudges) == 2


def test_no_other_chat_outweighs_a_persons_stop(dshd, tmp_path):
    chat, other = Chat(dshd, tmp_path), Chat(dshd, tmp_path)
    chat("init", quota=1)
    chat.client.prompt(chat.id, "@@hold")
    assert dshd.model.holding.wait(60)
    other("set_next", next=["go on"])
    chat.client.session("cancel", sessionId=chat.id)
    until(lambda: dshd.json("board", tmp_path)["keeper"]["cause"] == "person")
    dshd.model.release.set()  # the stopped prompt has no reply, so the model would play it again

    other("block", reason="wait")
    other("unblock")
    other("set_enabled", enabled=False)
    other("set_enabled", enabled=True)
    time.sleep(10 * RESUME_SECONDS)

    assert "a person stopped it" in dshd.ctl("board", tmp_path) and chat.nudges == other.nudges == []
    dshd.ctl("board", "resume", tmp_path)
    until(lambda: dshd.json("board", tmp_path)["hold"])
    assert len(chat.nudges) == 1
