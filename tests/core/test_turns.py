import pytest
from dshd.harness.turns import BrokenTurns, Ending, ending_of, is_under_way, replay


def event(kind, **data):
    return {"type": kind, "time": 1500, "data": data}


def words(text):
    return [{"type": "text", "text": text}]


def queued(request):
    return event("agent/inbox/spliced", inserted=[{"source": {"kind": "user", "rpcId": request}}])


def asked(request):
    return event("user/message", source={"kind": "user", "rpcId": request}, content=words(request))


def answered(text):
    return event("assistant/message", message={"content": [{"type": "reasoning", "text": "hm"}, *words(text)]})


START, DONE = event("turn/start"), event("turn/end", reason={"kind": "completed"})
FAILED = event("turn/end", reason={"kind": "error", "error": {"message": "no key", "code": "AUTH"}})
STOPPED = event("turn/end", reason={"kind": "aborted", "reason": {"kind": "user"}})
CONTEXT = event("user/message", source={"kind": "plugin"}, content=words("context"))
MINE = [queued("mine"), START, asked("mine"), CONTEXT]


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([*MINE, answered("early")], None),
        ([*MINE, answered("early"), answered("last"), answered(""), DONE], Ending("last")),
        ([*MINE, answered("half"), FAILED], Ending("half", "no key (AUTH)")),
        ([*MINE, STOPPED], Ending("", "a person stopped it")),
        ([*MINE, event("turn/end", reason={"kind": "max-tokens"})], Ending("", "it ended as max-tokens")),
        ([*MINE, event("approval/asked")], Ending("", "it waits for a person to answer in its chat")),
        ([*MINE, event("approval/asked"), event("approval/decided")], None),
        ([queued("mine"), START, FAILED], Ending("", "no key (AUTH)")),
        ([START, queued("mine"), FAILED], None),
        ([queued("mine"), START, asked("theirs"), answered("not mine"), FAILED], None),
        ([queued("mine"), START, asked("theirs"), answered("no"), DONE, *MINE[1:], DONE], Ending("")),
    ],
)
def test_a_prompt_ends_with_its_own_turn_and_no_other(events, ending):
    assert ending_of("mine", events) == ending


@pytest.mark.parametrize(
    ("events", "under_way"),
    [
        ([], False),
        ([answered("x")], True),
        ([answered("x"), DONE, event("session/title")], False),
        ([DONE, START], True),
    ],
)
def test_a_turn_is_under_way_until_its_end(events, under_way):
    assert is_under_way(events) == under_way


def test_a_replay_has_what_was_said_and_done_without_dshs_own_context():
    call, result = (
        event("tool/call", name="read", arguments="{}"),
        event("tool/result", message={"content": words("r")}),
    )
    said = replay([*MINE, call, result, answered("done"), FAILED])
    assert [(each.time, each.kind, each.text) for each in said] == [
        (1.5, "message", "mine"),
        (1.5, "tool call", "read {}"),
        (1.5, "tool result", "r"),
        (1.5, "reply", "done"),
        (1.5, "failure", "no key (AUTH)"),
    ]


def test_an_error_inside_dsh_is_a_fault_in_one_chat_and_fatal_in_two_until_a_turn_completes():
    inside = event("turn/end", reason={"kind": "error", "error": {"message": "no", "code": "UNKNOWN"}})
    broken, gravity = BrokenTurns(), []
    for chat, ending in [("a", FAILED), ("a", inside), ("a", inside), ("b", STOPPED), ("b", inside), ("c", DONE)]:
        broken.note(chat, ending)
        gravity.append([finding.fatal for finding in broken.findings])
    assert gravity == [[], [False], [False], [False], [True], []]
