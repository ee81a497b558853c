"""The standby: a spare dsh with the user's model, and the incident in a ready chat."""

import pytest
from rig import programs
from rig.client import Client
from rig.deployment import Deployment
from rig.waiting import is_free, until

MODEL_ROW = "- id: agent-default-model\n  config: {provider: deepseek-official, model: deepseek-v4-pro}\n"


@pytest.mark.exhaustive
def test_it_wakes_with_the_users_model_keeps_its_chats_and_leaves_nothing_when_dormant(dshd):
    dshd.add_rows(MODEL_ROW)
    pid = dshd.start().pid
    assert dshd.processes("standby") == [] and is_free(dshd.port + 2)

    awake = dshd.json("standby", "wake")

    assert awake["port"] == dshd.port + 2
    chat = dshd.completes_a_turn(Client(awake["url"]))
    assert dshd.model.requests[-1]["model"] == "deepseek-v4-pro"
    assert dshd.json("check")["ok"]  # on another port
    dshd.ctl("standby", "stop")
    assert dshd.processes("standby") == [] and is_free(dshd.port + 2)
    assert chat in Client(dshd.json("standby", "wake")["url"]).chats()
    assert dshd.pid == pid and chat not in dshd.client().chats()


def test_it_wakes_by_itself_when_nothing_works_and_sleeps_once_main_is_back(tmp_path):
    with Deployment(tmp_path, programs.NPM_DRIFTED) as dshd:
        config = dshd.furnish().files("profiles/web/cordis.patch.yml", "profiles/web/package.json")

        dshd.launch({"standby.idle_after": "1s"})
        status = dshd.await_status(lambda status: "standby is awake" in (status["advice"] or ""))

        assert status["main"]["state"] == "down"
        assert dshd.files(*config) == config
        client = Client(dshd.json("url")["standby"])
        (chat,) = client.chats()
        briefing = until(lambda: client.said(chat, "user"))[0]
        assert "requires the Cordis HMR service" in briefing and "dshd ctl evolve" in briefing
        assert until(lambda: client.endings(chat)) == ["completed"]

        dshd.ctl("evolve", "--dsh", programs.NPM_PINNED)
        dshd.await_status(lambda status: status["standby"] is None)
        assert dshd.processes("standby") == []
