"""Notifications, from a real dsh to a webhook and a command hook. One boot serves all of it."""

import json
import shlex

import pytest
from rig import plugins
from rig.crew import REFUSE, Crew, steps, write_plan
from rig.deployment import API_KEY, PATCH, Deployment
from rig.model import tool
from rig.receiver import SECRET_PATH, Receiver
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("notifications")

MARKUP = '<b>$(touch ran)</b> `touch ran`; "it\'s"'


class Inbox:
    def __init__(self, dshd, receiver):
        self.dshd, self.receiver, self._read = dshd, receiver, 0
        self._file = dshd.root / "hook.jsonl"
        self._file.touch()
        hook = ["sh", "-c", 'cat >> "$0"; [ ! -e "$0.sh" ] || . "$0.sh"', str(self._file)]
        self.settings = {"notify.webhook": receiver.url, "notify.command": shlex.join(hook), "notify.after": "300ms"}

    def next(self, event):
        """As the hook got it. Nothing else has come since the last, and the webhook got the same."""
        until(lambda: min(self._file.read_text().count("\n"), len(self.receiver.taken)) > self._read, 120)
        got, posted = json.loads(self._file.read_text().splitlines()[self._read]), self.receiver.taken[self._read]
        self._read += 1
        assert got["event"] == event and got | {"text": ""} == posted | {"text": ""}, got
        assert got["cause"] in got["text"] and got["action"] and API_KEY not in str(got)
        return got

    def hook_also_runs(self, script):
        self._file.with_suffix(".jsonl.sh").write_text(script)

    def undo(self, notice):
        done = self.dshd.run(self.dshd.program, *shlex.split(notice["undo"])[1:])
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Receiver() as receiver, Deployment(tmp_path_factory.mktemp("notifications")) as deployment:
        inbox = Inbox(deployment, receiver)
        deployment.furnish().start(inbox.settings)
        yield inbox


@pytest.fixture
def dshd(shared):
    return shared.dshd


@pytest.fixture
def inbox(shared, dshd):
    return shared


def test_a_user_can_try_the_sinks_and_the_hook_counts_as_an_agent(dshd, inbox):
    ctl = f"{shlex.quote(dshd.program)} ctl"
    inbox.hook_also_runs(f"{ctl} notify test 2> refusal; {ctl} stop; true")
    assert dshd.ctl("notify", "test").split() == ["webhook", "delivered", "command", "delivered"]
    inbox.next("test")
    assert "needs a person" in dshd.read("double/refusal")

    asked = inbox.next("approval_needed")
    until(lambda: len(dshd.poll("approvals")["approvals"]) == 2)  # the second is not told, or it would never end
    inbox.hook_also_runs("")
    assert "stop" in asked["cause"] and "dshd ctl approve 1" in asked["action"]
    dshd.ctl("reject", 2)
    inbox.undo(asked)


def test_a_plan_that_stops_and_ends_is_told_with_its_markup_as_data_and_a_new_dshd_repeats_nothing(dshd, inbox):
    Crew(dshd.model).at("start a", REFUSE)
    tasks = [steps("a")[0] | {"title": f"{MARKUP} {API_KEY}"}]
    inbox.receiver.statuses.append(503)
    number = dshd.json("plan", "create", write_plan(dshd, kind="pair", tasks=tasks))["id"]

    stopped = inbox.next("plan_stopped")
    assert "QUOTA" in stopped["cause"] and f"{MARKUP} [secret]" in stopped["cause"]
    assert not list(dshd.root.rglob("ran"))
    dshd.reload(inbox.settings)
    dshd.await_seat(number, "challenger", "stopped")
    dshd.client().ask(dshd.client().open_chat(dshd.workspace), tool("status_init", title="Ship it"))
    dshd.client().ask(dshd.client().open_chat(dshd.workspace), tool("status_block", reason="May I?", gate=True))
    gate = inbox.next("plan_stopped")
    assert "May I?" in gate["cause"]
    inbox.undo(gate)

    inbox.undo(stopped)
    assert "the operator owes the review" in inbox.next("approval_needed")["cause"]
    dshd.ctl("plan", "verify", number)
    assert inbox.next("plan_finished")["title"].endswith("completed")


def test_a_bad_edit_is_told_before_the_boot_and_then_the_outage_the_repair_and_its_end(dshd, inbox):
    dshd.write(PATCH, "[]\n- id: hmr\n  disabled: false\n")
    assert PATCH in inbox.next("next_boot_will_fail")["cause"]

    dshd.crash()
    inbox.next("down")
    repair, back = inbox.next("rolled_back"), inbox.next("recovered")
    assert PATCH in repair["cause"] and back["undo"] == repair["undo"] == f"dshd ctl undo --home {dshd.home}"


def test_a_crash_that_is_mended_in_time_is_told_once(dshd, inbox):
    dshd.reload(inbox.settings | {"notify.after": "2m", "notify.quiet": "0s"})
    dshd.crash()
    assert inbox.next("recovered")["title"] == "dsh went down, and is back"
    dshd.reload(inbox.settings)


@pytest.mark.exhaustive
def test_a_planned_restart_is_not_told_and_an_evolve_that_is_rolled_back_is_told_once(dshd, inbox):
    dshd.ctl("restart")
    dshd.reload(inbox.settings | {"notify.after": "2m", "notify.quiet": "0s"})
    change = dshd.plugin_change("sly", plugins.doing(f"if ({plugins.ON_MAIN}) process.exit(1)"))
    dshd.ctl("evolve", change, expect=1)
    assert "did not come up" in inbox.next("rolled_back")["cause"]
    dshd.reload(inbox.settings)


def test_a_stop_is_not_down_a_rollback_is_told_and_a_failing_sink_shows_without_its_url(dshd, inbox):
    before = dshd.json("snapshot")["id"]
    dshd.ctl("stop")
    dshd.write("AGENTS.md", "New rules")
    dshd.ctl("rollback", before)
    assert before in inbox.next("rolled_back")["action"]

    inbox.receiver.statuses += [404, 404]
    dshd.ctl("undo")
    notes = dshd.await_status(lambda status: "answered 404" in str(status["notes"]))
    tried = dshd.ctl("notify", "test", expect=1)
    assert "FAILED: it answered 404" in tried and SECRET_PATH not in f"{notes}{tried}{dshd.log}"
    dshd.ctl("notify", "test")
    assert "404" not in str(dshd.status()["notes"])
