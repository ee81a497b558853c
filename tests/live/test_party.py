"""The party."""

import signal

import pytest
from dshd.supervisor.ops import OPERATIONS
from rig.crew import END, Pause, call, make_crew_in_new_workspace, steps, submission, write_plan
from rig.deployment import outside_temp, seat, states, works, write
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("party")

OURS = {each.tool for each in OPERATIONS.values()}
SETTINGS = {"plans.resume_after": "50ms", "health.stable_after": "100ms"}


@pytest.fixture(scope="module")
def shared():
    with outside_temp() as deployment:
        yield deployment.start(SETTINGS)


@pytest.fixture
def crew(shared):
    return make_crew_in_new_workspace(shared)


@pytest.fixture
def hurried(shared):
    yield lambda more: shared.reload(SETTINGS | more)
    shared.reload(SETTINGS)


def form(dshd, *ids, access=None, **more):
    criteria, client = [{"description": "It works"}], dshd.client()
    orders = [
        {"id": each, "title": each, "objective": "Do", "acceptanceCriteria": criteria, "writeScopes": [each]}
        for each in ids
    ]
    commander = client.open_chat(dshd.workspace, "party")
    if access:
        client.set_access(commander, access)
    return dshd.plan_made_by(commander, tool("party_start", objective="Build it", workOrders=orders, **more))


def writing(path):
    return call("write", file_path=path, content="text")


def running(command):
    return call("bash", command=command, description="scripted")


def heard(crew, step):
    return "\n".join(text for name, chat, _ in crew.taken if name == step for text in crew.heard[chat])


def test_three_executors_at_once_a_failed_validation_a_repair_and_completion(shared, crew):
    pauses = [crew.at(f"submit {each}", Pause(writing(f"{each}/file.txt"))) for each in "abc"]
    finding = {"taskId": "b", "severity": "major", "description": "It lacks the fix"}
    commands = ["cat a/file.txt", "seq 100000", f"touch {shared.root}/escaped", "echo $HOME"]
    runs = [call("verification_run", command=each) for each in (*commands, "cat b/file.txt")]
    crew.at(
        "validate",
        *runs,
        writing("a/by-validator"),
        call("validation_submit", verdict="fail", summary="No", findings=[finding]),
    )

    number = form(shared, "a", "b", "c", verificationCommands=commands, validatorModel="deepseek-v4-pro")

    for pause in pauses:
        pause.wait()
    plan = shared.json("plan", "show", number)
    assert states(plan) == ["running"] * 3 and [each["liveness"] for each in plan["seats"]].count("working") == 3
    for pause in pauses:
        pause.over.set()
    plan = shared.await_plan(number)
    assert (plan["outcome"], plan["summary"], [task["repairs"] for task in plan["tasks"]]) == (
        "completed",
        "All done",
        [0, 1, 0],
    )
    assert plan["tasks"][0]["report"]["files"] == ["a/file.txt"] and "It lacks the fix" in heard(crew, "claim b")
    checks = [each["check"] for each in shared.plan_events(number) if each["type"] == "evidence.check"]
    assert [each["exit_code"] for each in checks] == [0, 0, 1, 0] and (checks[0]["output"], checks[3]["output"]) == (
        "text",
        "$HOME\n",
    )
    assert (
        len(checks[1]["output"]) < 4010
        and checks[1]["output"].endswith("100000\n")
        and not (shared.root / "escaped").exists()
    )
    assert "the allowed commands are" in heard(crew, "validate") and not (shared.workspace / "a/by-validator").exists()
    assert crew.requests_at("validate")[0]["model"] == "deepseek-v4-pro"

    def own(step):
        tools = [each for each in crew.requests_at(step)[0]["tools"] if each["name"] in OURS]
        assert all(each["input_schema"]["additionalProperties"] is False for each in tools)
        return {each["name"] for each in tools}

    assert own("claim a") == {"party_status", "work_claim", "member_checkpoint", "work_submit"}
    assert own("validate") == {"party_status", "validation_manifest", "verification_run", "validation_submit"}
    commanders = {each["name"] for each in crew.requests_at("finish")[0]["tools"]}
    assert "party_finish" in commanders and commanders & (own("claim a") | own("validate")) == {"party_status"}


def test_a_write_outside_scope_is_stopped_and_one_through_bash_is_caught(shared, crew):
    write(shared.workspace / "other.txt", "mine")
    write(shared.workspace / "a/test_it.py", "assert 1")
    (shared.workspace / "a/link").symlink_to("..")
    edit = call("edit", file_path="other.txt", old_string="mine", new_string="theirs")
    wrong = [writing("b/x"), writing("a/../x"), writing("a/link/x"), call("read", file_path="other.txt"), edit]

    def disclose():
        return call(
            "work_submit",
            **submission("a", crew.leases["a"]),
            modifiedAssertions=[{"file": "./a/test_it.py", "reason": "Why"}],
        )

    crew.at("submit a", *wrong, running("echo x > stray.txt; echo > a/test_it.py"), None, disclose)
    review = crew.at("clear a", Pause())

    number = form(shared, "a")

    review.wait()
    plan = shared.json("plan", "show", number)
    assert plan["tasks"][0]["quarantine"] == ["stray.txt"] and seat(plan, "validator")["liveness"] == "idle"
    assert sorted(each.name for each in shared.workspace.iterdir()) == ["a", "other.txt", "stray.txt"]
    assert (shared.workspace / "other.txt").read_text() == "mine"
    told = crew.heard[seat(plan, "executor-1")["session"]]
    assert sum("task a may write a" in text for text in told) == 4 and any(
        "these tests: a/test_it.py" in text for text in told
    )
    review.over.set()
    assert shared.await_plan(number)["outcome"] == "completed"


def test_writes_without_a_lease_are_caught_too_and_a_cancel_ends_a_seats_subagents(shared, crew):
    crew.at("claim a", running("echo x > before-claim"))
    crew.at("submit a", writing("a/file"))
    crew.at("manifest", running("echo mended > a/file"))
    number = form(shared, "a")
    assert shared.await_plan(number)["outcome"] == "completed"
    events = shared.plan_events(number)
    assert [each["files"] for each in events if each.get("files")] == [["before-claim"], ["a/file"]]

    def sleepers():
        return [each for each in shared.processes() if each.name() == "sleep"]

    crew.at("submit b", call("subagent", description="Helps", prompt="@@bash sleep 100"), END)
    number = form(shared, "b")
    until(sleepers)
    shared.ctl("plan", "cancel", number)
    until(lambda: not sleepers(), seconds=30)


def test_no_seat_has_more_access_than_the_commander(shared, crew):
    crew.at("submit a", running("mkdir a; echo x > a/file"))
    assert shared.await_plan(form(shared, "a", access="read-only"))["outcome"] == "completed"
    assert "Read-only file system" in heard(crew, "submit a") and not list(shared.workspace.iterdir())

    client = shared.client()
    assert "holds dsh's home" in client.ask(client.open_chat(shared.root, "party"), tool("party_start", objective="x"))


def test_a_report_on_an_expired_lease_is_refused(shared, crew, hurried):
    hurried({"party.lease": "3s"})
    crew.at("submit a", running("sleep 100"))
    crew.at("claim a", None, second := Pause())
    number, client = form(shared, "a"), shared.client()

    second.wait()

    chat = seat(plan := shared.json("plan", "show", number), "executor-1")["session"]
    assert plan["tasks"][0]["seat"] == "executor-2" and client.endings(chat)[0] == "aborted"
    assert not [each for each in shared.processes() if each.name() == "sleep"]
    assert "has ended, or is not yours" in client.ask(chat, tool("work_submit", **submission("a", crew.leases["a"])))
    assert "you hold no lease" in client.ask(chat, tool("write", file_path="a/late", content="x"))
    second.over.set()
    assert shared.await_plan(number)["outcome"] == "completed"


def test_a_stalled_executor_is_interrupted_and_its_task_reassigned_and_a_long_command_is_no_stall(
    shared, crew, hurried
):
    hurried({"plans.stalled_after": "2s"})
    crew.at("submit a", writing("a/half.txt"), stall := Pause())
    crew.at("submit b", running("sleep 4"))
    crew.at("interrupt a", call("party_interrupt", taskId="a", turnId=7))

    plan = shared.await_plan(form(shared, "a", "b"))

    stall.over.set()
    assert plan["outcome"] == "completed" and [task["attempts"] for task in plan["tasks"]] == [2, 1]
    assert "not stalled in turn 7" in heard(crew, "interrupt a") and "a/half.txt" in heard(crew, "clear a")
    first, second = (chat for step, chat, _ in crew.taken if step == "claim a")
    assert first != second and shared.client().endings(first) == ["aborted"]


def test_a_file_that_changes_during_completion_aborts_it(shared, crew):
    crew.at("finish", lambda: write(shared.workspace / "late.txt", "x"))

    plan = shared.await_plan(form(shared, "a"))

    assert "The completion is aborted" in heard(crew, "finish") and plan["outcome"] == "completed"
    assert [step for step, _, _ in crew.taken][2:] == ["manifest", "validate", "finish"] * 2


def test_a_run_from_a_file_is_not_lost_when_dsh_and_dshd_are_killed(shared, crew):
    tasks = [each | {"writes": each["id"]} for each in steps("a", "b", "c")]
    crew.at("submit a", running("mkdir a; echo x > a/before; echo x > stray"), first := Pause())
    second = crew.at("validate", Pause())
    number = shared.json("plan", "create", write_plan(shared, kind="party", review=True, tasks=tasks))["id"]
    assert shared.json("plan", "show", number)["hold"] and not crew.taken
    shared.ctl("plan", "resume", number)

    first.wait()
    (pid,) = shared.servers()
    shared.stop_dshd(signal.SIGKILL)
    next(each for each in shared.processes() if each.pid == pid).kill()
    shared.launch().await_status(works)
    plan = shared.await_plan(number, lambda plan: states(plan) == ["reported"] * 3)
    assert [path for task in plan["tasks"] for path in task["quarantine"]] == ["stray"]
    assert plan["tasks"][0]["report"]["files"] == ["a/before"]  # so the baseline has outlived them both
    shared.ctl("plan", "retry", number)
    second.wait()
    shared.crash()

    plan = shared.await_plan(number)
    assert plan["outcome"] == "completed" and [task["attempts"] for task in plan["tasks"]] == [1] * 3
    until(lambda: not shared.status()["plans"])
    first.over.set()
    second.over.set()
