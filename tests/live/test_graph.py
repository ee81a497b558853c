"""Task graphs."""

import json
import signal

import pytest
from rig.crew import REFUSE, Crew, Pause, call, steps, write_plan
from rig.deployment import Deployment, seat, states, works
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("graph")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("graph")) as deployment:
        yield deployment.furnish().start({"plans.resume_after": "50ms", "health.stable_after": "100ms"})


@pytest.fixture
def crew(shared):
    return Crew(shared.model)


def node(name, *needs, **more):
    return {"id": name, "title": name, "prompt": f"Do {name}", "dependsOn": needs, **more}


def orchestrate(*tasks):
    return tool("orchestrate_tasks", meta={"name": "demo", "description": "A demo"}, tasks=tasks)


def test_a_diamond_with_a_failing_branch_gives_the_seeds_result_and_a_retry_reruns_only_the_rest(shared, crew):
    count = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    crew.at("work top", call("task_result", value={"n": "one"}), call("task_result", value={"n": 1}))
    crew.at("work right", REFUSE)
    client = shared.client()
    chat = client.open_chat(shared.workspace)
    left = node("left", "top", model="deepseek-v4-pro")

    reply = client.ask(
        chat, orchestrate(node("end", "right", "left"), node("top", outputSchema=count), left, node("right", "top"))
    )

    assert json.loads(reply.partition("\n")[2]) == {
        "status": "partial",
        "counts": {"completed": 2, "failed": 1, "skipped": 1},
        "tasks": [
            {"id": "end", "status": "skipped", "blockedBy": ["right"]},
            {"id": "top", "status": "completed", "value": {"n": 1}},
            {"id": "left", "status": "completed", "value": "result of left"},
            {"id": "right", "status": "failed", "error": "subagent_failed"},
        ],
    }
    (request,) = crew.requests_at("work left")
    assert request["model"] == "deepseek-v4-pro" != crew.requests_at("work right")[0]["model"]
    assert json.dumps('{"top": {"n": 1}}')[1:-1] in json.dumps(request["messages"])

    before, number = len(crew.taken), shared.json("plan", "list")["plans"][-1]["id"]
    shared.ctl("plan", "retry", number)
    assert shared.await_plan(number)["outcome"] == "completed"
    assert [step for step, _, _ in crew.taken[before:]] == ["work right", "work end"]
    assert len(until(lambda: [text for text in client.said(chat, "user") if "has ended: " in text])) == 1


def test_a_graph_that_is_wrong_is_refused_with_every_problem_and_nothing_starts(shared, crew):
    client, before = shared.client(), shared.json("plan", "list")
    chat, chats = client.open_chat(shared.workspace), len(client.chats())
    wrong = [
        node("a", "b"),
        node("b", "a"),
        node("c", "nowhere"),
        node("Bad", "Bad"),
        node("d", model="none", prompt="x" * 32_769),
    ]

    refusal = client.ask(chat, orchestrate(*wrong))
    too_many = client.ask(chat, orchestrate(*(node(f"t{n}", *(f"t{m}" for m in range(n)[:17])) for n in range(65))))

    problems = (
        "a needs b needs a",
        "needs nowhere",
        "must match",
        "needs itself",
        "32769 characters",
        "the model none",
    )
    assert all(problem in refusal for problem in problems)
    assert "there are 65 tasks" in too_many and "t64: it needs 17 tasks" in too_many
    assert (shared.json("plan", "list"), len(client.chats()), crew.taken) == (before, chats, [])


def test_stopping_the_caller_cancels_the_run_and_its_turns(shared, crew):
    pause, client = crew.at("work a", Pause()), shared.client()
    number = shared.plan_made_by(chat := client.open_chat(shared.workspace), orchestrate(node("a"), node("b", "a")))
    pause.wait()

    client.session("cancel", sessionId=chat)

    plan = shared.await_plan(number)
    assert (plan["outcome"], states(plan)) == ("cancelled", ["waiting"] * 2)
    assert until(lambda: client.endings(seat(plan, "worker a")["session"])) == ["aborted"]
    pause.over.set()


def test_a_run_outlives_a_restart_and_a_kill_and_its_result_comes_as_a_message(shared, crew):
    first, second = crew.at("work a", Pause()), crew.at("work b", Pause())
    chat = shared.client().open_chat(shared.workspace)
    number = shared.plan_made_by(chat, orchestrate(node("a"), node("b", "a")))

    first.wait()
    shared.ctl("restart", "--now")
    second.wait()
    shared.stop_dshd(signal.SIGKILL)
    second.over.set()
    shared.launch().await_status(works)

    assert shared.await_plan(number)["result"]["counts"] == {"completed": 2, "failed": 0, "skipped": 0}
    (told,) = until(lambda: [text for text in shared.client().said(chat, "user") if "has ended: " in text])
    assert "result of b" in told and len(crew.requests_at("work b")) == 1
    first.over.set()


def test_a_graph_from_a_file_keeps_to_its_limit_and_waits_for_no_layer(shared, crew):
    slow, tasks = crew.at("work slow", Pause()), steps("slow", "quick", "next", "spare")
    following = crew.at("work next", Pause())
    tasks[2]["needs"], tasks[3]["needs"] = ["quick"], ["quick"]

    number = shared.json("plan", "create", write_plan(shared, kind="dag", concurrency=2, tasks=tasks))["id"]

    following.wait()
    assert states(shared.json("plan", "show", number)) == ["running", "succeeded", "running", "waiting"]
    following.over.set()
    slow.over.set()
    assert shared.await_plan(number)["outcome"] == "completed"


def test_a_home_without_the_standard_preset_runs_tasks_with_its_default(dshd):
    dshd.add_rows("- {id: preset-standard, disabled: true}\n- {id: agent-preset-registry, config: {default: cordis}}\n")
    Crew(dshd.model)
    client = dshd.start().client()

    assert "(1 completed" in client.ask(client.open_chat(dshd.workspace), orchestrate(node("only")))
