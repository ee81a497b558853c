"""Ordinary chats, and dsh's own goals, after a crash."""

from rig.waiting import until


def cut_short(dshd, begin):
    dshd.model.holding.clear()
    client = dshd.client()
    begin(client, chat := client.open_chat(dshd.workspace))
    assert dshd.model.holding.wait(60)
    until(lambda: chat in dshd.read("double/turns.json"))
    dshd.await_main(other_than=dshd.crash())
    return chat


def test_an_interrupted_chat_is_listed_and_with_resume_all_it_goes_on_as_does_a_goal(dshd):
    dshd.start({"health.stable_after": "100ms"})

    chat = cut_short(dshd, lambda client, chat: client.prompt(chat, "@@hold"))

    dshd.await_status(lambda status: status["interrupted"] == [chat])
    assert chat in dshd.ctl("status") and dshd.client().endings(chat) == ["interrupted"]
    dshd.model.actor = lambda *_: ("say", "ok")
    dshd.reload({"resume": "all", "health.stable_after": "100ms"})
    until(lambda: dshd.client().endings(chat) == ["interrupted", "completed"])
    dshd.await_status(lambda status: not status["interrupted"])

    dshd.model.actor = lambda *_: ("hold", "")
    goal = {"line": "/goal Keep going", "submittedAttachments": []}
    chat = cut_short(dshd, lambda client, chat: client.call("commands/execute", {"agentId": chat, **goal}))

    def goal_now():
        found = dshd.client().call("goals/get", {"agentId": chat})
        return found["activation"], found["roundsStarted"]

    until(lambda: goal_now() == ("armed", 2))
