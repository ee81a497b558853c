"""The pair, and noticing that it has stopped."""

import json
import signal
import time
from contextlib import suppress

import pytest
from rig.client import Client
from rig.crew import END, REFUSE, Crew, Pause, call, steps
from rig.deployment import PATCH, Deployment, seat, states, works, write
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("pair")

PAIR_TOOLS = {"endeavour_plan", "endeavour_verify"}, {"challenger_start_task", "challenger_report"}
PATIENT = {"plans.resume_after": "1h", "health.stable_after": "100ms"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """It resumes nothing by itself, so that a stop stays to be seen."""
    with Deployment(tmp_path_factory.mktemp("pair")) as deployment:
        yield deployment.furnish().start(PATIENT)


@pytest.fixture
def crew(shared):
    return Crew(shared.model)


def hand_over(dshd, *ids, chat=None, **more):
    """The plan's number, and its planner."""
    chat = chat or dshd.client().open_chat(dshd.workspace, "endeavour")
    prompt = tool("endeavour_plan", title="Demo", brief="Why", tasks_json=json.dumps(steps(*ids)), **more)
    return dshd.plan_made_by(chat, prompt), chat


def from_dshd(client, chat):
    return [text for text in client.said(chat, "user") if text.startswith("[dshd]")]


def names(request):
    return {each["name"] for each in request["tools"]}


def test_a_plan_goes_to_all_confirmed_and_the_next_has_the_same_challenger_and_model(shared, crew):
    default = shared.client().call("session/modelCatalog", {})["default"], shared.read(PATCH)
    working, review = crew.at("report b", Pause()), crew.at("verify a", Pause())

    number, planner = hand_over(shared, "a", "b", "c", model="deepseek-v4-pro", effort="low")

    working.wait()
    early, late = shared.json("plan", "show", number), shared.json("plan", "show", number)
    assert [task["stage"] for task in late["tasks"]] == ["Finished", "Working", "Waiting to start"]
    assert (
        early["tasks"][0]["seconds"] == late["tasks"][0]["seconds"]
        and early["tasks"][1]["seconds"] < late["tasks"][1]["seconds"]
    )
    assert "frozen" in shared.ctl("plan", "model", number, "deepseek-flash", expect=1)
    working.over.set()
    review.wait()
    assert states(shared.json("plan", "show", number)) == ["reported"] * 3
    review.over.set()
    first = shared.await_plan(number)
    assert first["outcome"] == "completed" and shared.ctl("plan", "show", number).count("Confirmed") == 3

    second = shared.await_plan(hand_over(shared, "d", chat=planner)[0])
    challenger = seat(first, "challenger")["session"]
    assert (second["outcome"], seat(second, "challenger")["session"]) == ("completed", challenger)
    assert len(from_dshd(shared.client(), challenger)) == 2
    assert [each["route"]["model"] for each in second["seats"]] == ["deepseek-flash", "deepseek-v4-pro"]
    routes = {step: (body["model"], body["output_config"]["effort"]) for step, _, body in crew.taken}
    assert routes["start a"] == routes["report d"] == ("deepseek-v4-pro", "low") != routes["verify a"]

    assert "next plan: deepseek-flash, max" in shared.ctl("plan", "model", number, "deepseek-flash", "--effort", "max")
    shared.await_plan(hand_over(shared, "e", chat=planner)[0])
    assert crew.requests_at("start e")[0]["model"] == "deepseek-flash"
    assert "deepseek-v4-pro" in shared.ctl("plan", "model", number, "no-such-model", expect=1)
    assert (shared.client().call("session/modelCatalog", {})["default"], shared.read(PATCH)) == default


def test_a_blocker_opens_review_at_once_and_only_the_planner_can_confirm(shared, crew):
    crew.at("report a", call("challenger_report", task_id="a", report_json={"summary": "Half", "blocker": "No key"}))
    review, client = crew.at("verify a", Pause()), shared.client()

    number, _ = hand_over(shared, "a", "b")

    review.wait()
    plan = shared.json("plan", "show", number)
    assert states(plan) == ["reported", "waiting"] and "No key" in str(crew.requests_at("verify a")[0]["messages"])
    confirm, challenger = (
        tool("endeavour_verify", task_id="a", outcome="succeeded"),
        seat(plan, "challenger")["session"],
    )
    until(lambda: client.endings(challenger))
    assert "Error" in client.ask(challenger, confirm)
    assert "no seat" in client.ask(client.open_chat(shared.workspace, "endeavour"), confirm)
    assert "no seat" in client.ask(
        client.open_chat(shared.workspace, "challenger"), tool("challenger_start_task", task_id="b")
    )
    assert "Error" in client.ask(client.open_chat(shared.workspace), confirm)
    ordinary = next(each for each in reversed(shared.model.requests) if each.get("tools"))
    assert not names(ordinary) & set.union(*PAIR_TOOLS)
    assert "only the reviewer" in shared.ctl("plan", "verify", number, expect=1)
    assert shared.json("plan", "show", number)["tasks"] == plan["tasks"]
    offered = [names(crew.requests_at(step)[0]) for step in ("verify a", "start a")]
    assert [each & set.union(*PAIR_TOOLS) for each in offered] == list(PAIR_TOOLS) and "bash" in offered[1]

    review.over.set()
    assert shared.await_plan(number)["outcome"] == "completed"


@pytest.mark.parametrize("how", ["stop", "error", "end", "kill"])
def test_a_stop_is_reported_with_its_reason_before_within_and_between_tasks_and_clears_by_itself(shared, crew, how):
    reason = {"stop": "a person stopped it", "error": "(QUOTA)", "end": "the turn ended", "kill": "dsh went down"}[how]
    then = {"error": REFUSE, "end": END}.get(how)
    places = {"start a": ["waiting"] * 2, "report a": ["running", "waiting"], "start b": ["reported", "waiting"]}
    pauses = {step: crew.at(step, Pause(then)) for step in places}
    number, _ = hand_over(shared, "a", "b")

    for step, pause in pauses.items():
        pause.wait()
        chat = shared.await_seat(number, "challenger", "working")["session"]
        if how == "stop":
            shared.client().session("cancel", sessionId=chat)
        elif how == "kill":
            shared.crash()
        pause.over.set()

        assert reason in shared.await_seat(number, "challenger", "stopped")["reason"]
        assert states(shared.poll("plan show", id=number)) == places[step]
        assert f"challenger stopped: {seat(shared.poll('plan show', id=number), 'challenger')['reason']}" in shared.ctl(
            "status"
        )
        assert shared.metric("dshd_plan_seats", liveness="stopped") == shared.metric("dshd_plan_seats_stopped") == 1
        shared.ctl("plan", "resume", number)

    assert shared.await_plan(number)["outcome"] == "completed"
    assert shared.metric("dshd_plan_seats", liveness="stopped") == 0


def test_a_planner_that_stops_in_its_review_is_noticed_too(shared, crew):
    crew.at("verify a", END)
    number, planner = hand_over(shared, "a")

    assert "the turn ended" in shared.await_seat(number, "endeavour", "stopped")["reason"]

    shared.client().prompt(planner, tool("endeavour_verify", task_id="a", outcome="failed", note="Wrong"))
    assert shared.await_plan(number)["outcome"] == "failed"
    shared.ctl("plan", "retry", number)
    assert shared.await_plan(number)["outcome"] == "completed" and "Wrong" in str(crew.requests_at("start a")[-1])


def test_an_older_plan_can_be_retried_and_an_archived_challenger_is_replaced(shared, crew):
    crew.at("verify a", call("endeavour_verify", task_id="a", outcome="failed"))
    first, planner = hand_over(shared, "a")
    challenger = seat(shared.await_plan(first), "challenger")["session"]
    shared.await_plan(hand_over(shared, "b", chat=planner)[0])
    shared.ctl("plan", "retry", first)
    assert shared.await_plan(first)["outcome"] == "completed"

    until(lambda: len(shared.client().endings(challenger)) == 3)
    shared.client().call("workspace/archiveSession", {"request": {"sessionId": challenger}})
    plan = shared.await_plan(hand_over(shared, "c", chat=planner)[0])
    assert plan["outcome"] == "completed" and seat(plan, "challenger")["session"] != challenger


def test_access_that_a_person_has_taken_away_is_not_given_back(shared, crew):
    client, pause = shared.client(), crew.at("start a", Pause(END))
    client.set_access(planner := client.open_chat(shared.workspace, "endeavour"), "danger-full-access")
    number, _ = hand_over(shared, "a", chat=planner)
    pause.wait()
    challenger = seat(shared.json("plan", "hold", number), "challenger")["session"]

    def access():
        return client.session("projections", sessionId=challenger)["values"]["permissions"]["currentValue"]

    assert access() == "danger-full-access"
    client.set_access(challenger, "read-only")
    pause.over.set()
    shared.ctl("plan", "resume", number)
    assert (shared.await_plan(number)["outcome"], access()) == ("completed", "read-only")


@pytest.mark.exhaustive
def test_the_presets_follow_an_edit_of_the_standard_one_and_do_without_it(shared, crew):
    def tools():
        client = shared.client()
        with suppress(AssertionError):  # dsh is in the middle of loading the edit
            client.ask(client.open_chat(shared.workspace, "endeavour"), "@@say hello")
        return names(next(each for each in reversed(shared.model.requests) if each.get("tools")))

    before, files = shared.read(PATCH), "[{id: fs, name: '@deepseek-ai/dsh-tool-fs'}]"
    shared.add_rows(f"- id: preset-standard\n  config: {{id: standard, plugins: {files}}}\n")
    until(lambda: "bash" not in tools(), every=1)
    shared.add_rows(
        "- {id: preset-standard, disabled: true}\n- {id: agent-preset-registry, config: {default: cordis}}\n"
    )
    assert "endeavour_plan" in until(lambda: "bash" in (found := tools()) and found, every=1)
    shared.write(PATCH, before)
    shared.ctl("restart")


def test_waiting_on_a_person_on_a_job_or_on_dsh_is_not_a_stop(shared, crew):
    cue, seen = shared.workspace / "job-may-end", set()
    job = call(
        "bash", command="until [ -e job-may-end ]; do sleep 0.1; done", description="job", run_in_background=True
    )
    wider = {"sandbox_permissions": "danger-full-access", "justification": "To test"}
    crew.at("report a", call("bash", command="true", description="asks", **wider), job, END)
    pause = crew.at("start b", Pause())
    number, _ = hand_over(shared, "a", "b")

    def until_seat(holds):
        def look(plan):
            seen.add(seat(plan, "challenger")["liveness"])
            return holds(seat(plan, "challenger"))

        return seat(shared.await_plan(number, look), "challenger")

    until_seat(lambda found: found["liveness"] == "waiting")
    shared.client().answer_approval("rejected")
    chat = until_seat(lambda found: "background job" in found["reason"])["session"]
    turns = len(shared.client().endings(chat))
    cue.touch()
    until_seat(lambda _: pause.reached.is_set())
    assert seen == {"working", "waiting"} and len(shared.client().endings(chat)) == turns

    shared.ctl("stop")
    assert seat(shared.json("plan", "show", number), "challenger")["liveness"] == "unknown"
    pause.over.set()
    shared.ctl("start")
    assert "dsh went down" in shared.await_seat(number, "challenger", "stopped")["reason"]
    assert shared.json("plan", "cancel", number)["outcome"] == "cancelled"


def test_the_operator_plans_from_a_file_and_a_challenger_opens_while_dshd_is_down(shared, crew):
    text = "\ufefftitle: 整理文档\r\ntasks:\r\n- id: 1\r\n  title: 写说明\r\n  instructions: 写下来\r\n"
    write(file := shared.root / "plan.yaml", text)

    number = shared.json("plan", "create", file)["id"]

    assert "operator" in shared.await_seat(number, "endeavour", "waiting")["reason"]
    plan = shared.json("plan", "verify", number)
    assert (plan["outcome"], plan["tasks"][0]["id"], plan["title"]) == ("completed", "1", "整理文档")
    write(file, "title: x\ntasks:\n- id: a\n  needs: b\n- titel: y\n")
    errors = shared.ctl("plan", "create", file, expect=1)
    assert all(part in errors for part in ("line 4", "no such task", "line 5", "titel"))

    chat = seat(plan, "challenger")["session"]
    shared.ctl("restart")
    client = shared.client()
    shared.stop_dshd(signal.SIGKILL)
    assert client.ask(chat, "@@say still here") == "still here"
    assert "cannot be reached" in client.ask(chat, tool("challenger_start_task", task_id="1"))
    shared.launch().await_status(works)


def test_a_persons_stop_gets_no_message_and_a_model_that_makes_no_progress_ends_in_a_hold(dshd):
    crew, client = Crew(dshd.model), dshd.start({"plans.resume_after": "50ms"}).client()
    pause = crew.at("start a", Pause())
    crew.at("start idle", *[END] * 3)
    stopped, _ = hand_over(dshd, "a")
    pause.wait()
    client.session("cancel", sessionId=(chat := dshd.await_seat(stopped, "challenger", "working")["session"]))
    dshd.await_seat(stopped, "challenger", "stopped")
    dshd.crash()
    dshd.await_main()

    idle, _ = hand_over(dshd, "idle")

    held = dshd.await_plan(idle, lambda plan: plan["hold"])
    client = dshd.client()
    assert "no progress in 2 further turns" in held["hold"] and dshd.metric("dshd_plans", state="held") == 1
    assert client.endings(seat(held, "challenger")["session"]) == ["completed"] * 3
    assert "is on hold" in until(lambda: from_dshd(client, seat(held, "endeavour")["session"]))[0]
    assert (
        "a person" in dshd.await_seat(stopped, "challenger", "stopped")["reason"] and len(from_dshd(client, chat)) == 1
    )
    dshd.ctl("plan", "resume", idle)
    assert dshd.await_plan(idle)["outcome"] == "completed"

    dshd.stop_dshd()
    printed = dshd.run(dshd.program, "service", "uninstall", "--manager", "systemd").stdout
    dshd.add_rows(printed[printed.index("- insert:") :], "cordis.patch.yml")
    assert Client(dshd.start_dsh_by_hand()[1]).ask(chat, "@@say without dshd") == "without dshd"


EVERY_STEP = ("start a", "report a", "start b", "report b", "verify a", "verify b")


@pytest.mark.parametrize(
    "victims",
    [
        pytest.param(("dsh", "dshd", "both", "both", "dshd", "dsh"), id="in turn"),
        *(pytest.param((each,) * 6, id=each, marks=pytest.mark.exhaustive) for each in ("dsh", "dshd", "both")),
    ],
)
@pytest.mark.parametrize("after", [pytest.param(0, marks=pytest.mark.exhaustive), 0.012])
def test_a_plan_finishes_whatever_is_killed_at_each_step(dshd, victims, after):
    """With `after`, the kill comes while the step's tool call is on its way, or its answer."""
    crew = Crew(dshd.model)
    dshd.start({"plans.resume_after": "50ms", "health.stable_after": "100ms"})
    pauses = [crew.at(step, Pause()) for step in EVERY_STEP]
    number, planner = hand_over(dshd, "a", "b")

    for pause, victim in zip(pauses, victims, strict=True):
        pause.wait()
        (pid,) = dshd.servers()
        if after:
            pause.over.set()
            time.sleep(after)
        if victim != "dsh":
            dshd.stop_dshd(signal.SIGKILL)
        if victim != "dshd":
            next(each for each in dshd.processes() if each.pid == pid).kill()
        pause.over.set()
        if victim != "dsh":
            dshd.launch()
        dshd.await_status(lambda status, lost=victim != "dshd" and pid: works(status) and status["main"]["pid"] != lost)

    plan, client = dshd.await_plan(number), dshd.client()
    assert plan["outcome"] == "completed" and [task["attempts"] for task in plan["tasks"]] == [1, 1]
    log = dshd.plan_events(number)
    assert [each["task"] for each in log if each["type"] == "evidence.report"] == ["a", "b"]
    delivered = [each["id"] for each in log if each["type"] == "message.settled" and each["was_delivered"]]
    queued = [each["message"]["id"] for each in log if each["type"] == "message.queued"]
    chats = planner, seat(plan, "challenger")["session"]
    sources = [
        each["data"]["source"] for chat in chats for each in client.events(chat) if each["type"] == "user/message"
    ]
    shown = [each["rpcId"] for each in sources if each.get("rpcId", "").startswith("dshd")]
    assert len(shown) == len(set(shown)) and set(delivered) <= set(shown) <= set(queued) and len(delivered) >= 2
    told = [text for chat in chats for text in from_dshd(client, chat)]
    nudges = [text for text in told if text.startswith("[dshd] Go on")]
    assert len(nudges) <= len(victims) and len(told) - len(nudges) == 2  # the plan, and the review
