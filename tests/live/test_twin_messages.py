"""A twin message ends with a reply or a reason, and is never delivered twice."""

import os
import signal

import pytest
from rig.deployment import Deployment, finish
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("messages")

THREAD = "dshd-twin"


@pytest.fixture(scope="module")
def dshd(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("messages")) as deployment:
        deployment.furnish().start({"twin.messages_per_hour": 4}).ctl("testbed", "up")
        yield deployment


def send(dshd, text, *options, expect=0):
    answer = dshd.json("twin", "message", text, *options, expect=expect)
    return answer["error" if expect else "reply"]


@pytest.fixture
def held(dshd):
    dshd.model.holding.clear()
    dshd.model.release.clear()
    yield
    dshd.model.release.set()


def test_messages_sent_at_once_each_get_their_own_reply(dshd):
    words = ["one", "两个\nlines", "three"]

    commands = [dshd.begin("twin", "message", f"@@say {word}") for word in words]

    assert [finish(command)[1]["reply"] for command in commands] == words
    assert "come through dshd" in str(dshd.model.requests[-1]["system"])


def test_a_model_error_is_the_reason(dshd):
    assert "(QUOTA)" in send(dshd, "@@refuse", expect=1)
    assert send(dshd, "@@say still here") == "still here"


def test_a_receiver_that_waits_for_a_person_says_so_and_takes_no_more_until_then(dshd):
    question = {"id": "q", "question": "Go on?", "options": [{"label": "yes"}, {"label": "no"}]}

    assert "waits for a person" in send(dshd, tool("ask_user_question", questions=[question]), expect=1)
    assert "Nothing was sent" in send(dshd, "@@say never sent", expect=1)

    twin = dshd.client("testbed")
    twin.session("cancel", sessionId=THREAD)
    until(lambda: twin.endings(THREAD)[-1] == "aborted")
    assert send(dshd, "@@say free again") == "free again"
    assert "@@say never sent" not in twin.said(THREAD, "user")


@pytest.mark.parametrize("reason", ["crashed", "restarted"])
def test_a_receiver_that_goes_down_is_the_reason_and_gets_the_message_once(dshd, held, reason):
    message = dshd.begin("twin", "message", text := f"@@hold until it is {reason}")
    assert dshd.model.holding.wait(30)

    if reason == "crashed":
        os.kill(dshd.status()["testbed"]["pid"], signal.SIGKILL)
    else:
        dshd.ctl("testbed", "restart", "--now")

    assert reason in finish(message)[1]["error"]
    assert send(dshd, "@@say back") == "back"
    assert dshd.client("testbed").said(THREAD, "user").count(text) == 1


def test_a_slow_turn_ends_the_wait_and_not_the_turn(dshd, held):
    assert "has not ended after 4 s" in send(dshd, "@@hold", "--timeout", 4, expect=1)
    assert "is still at work" in send(dshd, "@@say too early", expect=1)

    dshd.model.release.set()
    until(lambda: dshd.json("twin", "message", "@@say done", expect=None).get("reply") == "done")


def test_two_agents_that_keep_messaging_each_other_neither_deadlock_nor_go_on_for_ever(dshd):
    text = "@@say too deep"
    for _ in range(2):
        text = tool("twin_message", text=text)

    assert "it is waiting for your reply" in send(dshd, text)
    assert send(dshd, tool("twin_message", text="@@say from main")) == "from main"
    assert "within an hour" in send(dshd, text)
