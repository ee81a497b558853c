"""The sinks and their queues, with real processes and a server on loopback."""

import asyncio
import json
import socket
import sys
import time
from contextlib import contextmanager

import pytest
from dshd.base.errors import DshdError, Refused
from dshd.harness.secrets import Redactor
from dshd.supervisor.notify import outbox
from dshd.supervisor.notify.notice import MOST_CHARACTERS, Letter, Notice, Origin
from dshd.supervisor.notify.notifications import FILE, Notifications
from dshd.supervisor.notify.outbox import MOST_WAITING, Outbox
from dshd.supervisor.notify.sinks import Hook, Webhook
from dshd.supervisor.notify.watch import Main, Scene
from dshd.supervisor.settings import parse
from dshd.supervisor.site import Site
from rig.receiver import SECRET_PATH, Receiver
from rig.waiting import is_running, until

MARKUP = "<!channel> <b>$(touch ran)</b> `touch ran`; \"' & 打印 @everyone"


def letter(cause="why", redact=None):
    notice = Notice("down", "dsh is down", cause, "waiting", "dshd ctl undo")
    return Letter.of(notice, Origin("host", "/my home", False), redact or Redactor(), cause[:9], time.time())


def attempt(sink, sent=None, timeout=20):
    return asyncio.run(Outbox(sink, timeout, {}, Redactor()).attempt(sent or letter()))


def shell(script, folder):
    return Hook(["sh", "-c", script], folder, {"PATH": "/usr/bin:/bin"})


def site_with(folder, **notify):
    (folder / "double").mkdir(parents=True, exist_ok=True)
    (folder / "double/dshd.yaml").write_text(json.dumps({"workdir": str(folder / "work"), "notify": notify}))
    return Site(str(folder), {})


class Flaky:
    name = "webhook"

    def __init__(self, *errors):
        self.errors, self.tries = list(errors), []

    async def send(self, sent):
        self.tries.append(sent.cause)
        if self.errors:
            raise self.errors.pop(0)


class Crashed:
    """An observer, of a main that has crashed and is back."""

    is_booting = False

    def __init__(self, crash):
        self._crash = crash

    async def scene(self):
        return Scene(Main("healthy", self._crash))

    async def wait(self):
        await asyncio.sleep(0.01)


def run_until(holds, *loops):
    async def run():
        tasks = [asyncio.create_task(loop()) for loop in loops]
        async with asyncio.timeout(20):
            while not holds():
                await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(run())


def drain(box):
    run_until(lambda: not box.letters, lambda: box.run(lambda: asyncio.sleep(0)))


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", (0.001,) * 5)


def test_a_letter_holds_no_secret_no_control_character_and_no_second_line_of_a_field():
    (redact := Redactor()).learn({}, {"MY_TOKEN": "hunter2hunter2"})
    cut = letter("x" * (MOST_CHARACTERS - 10) + "hunter2hunter2" + "y" * 10_000, redact)
    assert "hunter" not in cut.text and len(cut.cause) == MOST_CHARACTERS
    odd = letter("a\0\x1b[2J\udcff password=swordfish99\nUndo: rm")
    assert odd.text.splitlines()[1:] == [
        "Cause: a\\x00\\x1b[2J? password=[secret] Undo: rm",
        "Action: waiting",
        "Undo: `dshd ctl undo --home '/my home'`",
    ]


def test_markup_and_shell_syntax_reach_the_hook_as_data(tmp_path):
    hook = shell('cat > input; printf %s "$DSHD_NOTIFY_CAUSE" > variable', tmp_path)
    assert attempt(hook, letter(MARKUP)) is None
    assert json.loads((tmp_path / "input").read_text())["cause"] == (tmp_path / "variable").read_text() == MARKUP
    assert not (tmp_path / "ran").exists()


def test_markup_is_escaped_in_the_webhooks_text_alone_and_loopback_takes_no_proxy(monkeypatch):
    with Receiver() as receiver, Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix(SECRET_PATH))
        assert attempt(Webhook(receiver.url), letter(MARKUP)) is None
    [body] = receiver.taken
    assert body["cause"] == MARKUP and "&lt;!channel&gt;" in body["text"] and "@everyone" not in body["text"]
    assert proxy.taken == []


@pytest.mark.parametrize(("status", "kind"), [(500, DshdError), (429, DshdError), (404, Refused), (302, Refused)])
def test_only_an_answer_that_may_pass_is_worth_a_retry(status, kind):
    with Receiver(status) as receiver:
        error = attempt(Webhook(receiver.url))
    assert (type(error), str(error)) == (kind, f"it answered {status}")


@contextmanager
def port(*, listening):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"http://127.0.0.1:{held.getsockname()[1]}{SECRET_PATH}"


def test_a_webhook_that_is_gone_silent_or_misspelt_is_explained_without_its_url():
    with port(listening=False) as gone, port(listening=True) as silent:
        assert str(attempt(Webhook(gone))) == "it cannot be reached (ConnectionRefusedError)"
        assert str(attempt(Webhook(silent), timeout=0.3)) == "it was not done within 0.3 s"
    error = attempt(Webhook(f"http://127.0.0.1:port{SECRET_PATH}"))
    assert isinstance(error, Refused) and SECRET_PATH not in str(error)


def test_a_hook_that_hangs_is_killed_with_its_children_even_one_that_has_left(tmp_path):
    leaver = f"{sys.executable} -S -c 'import os, time; os.setsid(); time.sleep(60)'"
    script = f"trap '' TERM; env -i sleep 60 & echo $! > pids; ({leaver} & echo $! >> pids); echo $$ >> pids; wait"
    assert "not done within" in str(attempt(shell(script, tmp_path), timeout=1))
    pids = [int(each) for each in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 3 and until(lambda: not any(map(is_running, pids)), 5)


def test_a_hook_may_ignore_its_input_and_leave_something_running(tmp_path):
    assert attempt(shell("(until [ -e go ]; do sleep 0.05; done; touch later) &", tmp_path), timeout=5) is None
    (tmp_path / "go").touch()
    until((tmp_path / "later").exists, 5)


def test_a_hook_that_fails_is_quoted_by_its_last_line(tmp_path):
    noisy = shell("yes | head -c 1000000 >&2; echo no such room >&2; exit 3", tmp_path)
    assert str(attempt(noisy)) == "it exited with 3: no such room"
    assert str(attempt(Hook(["./missing"], tmp_path, {}))) == "it cannot be started: No such file or directory"


def test_retries_keep_the_order_and_are_bounded_and_a_failing_sink_is_a_trouble_until_it_works(pauses):
    box = Outbox(sink := Flaky(*[DshdError("no")] * 6, Refused("never")), 1, troubles := {}, Redactor())
    box.add(map(letter, "ab"))
    drain(box)
    assert "".join(sink.tries) == "aaaaaab" and "never. 2 notification(s) did not" in troubles["notify webhook"]
    sink.errors = [RuntimeError()]
    box.add(map(letter, "cd"))
    drain(box)
    assert "".join(sink.tries[7:]) == "ccd" and troubles == {}


def test_a_full_queue_keeps_the_newest():
    box = Outbox(Flaky(), 1, troubles := {}, Redactor())
    box.add(letter(str(number)) for number in range(MOST_WAITING + 5))
    assert [each.cause for each in box.letters] == ["0", *map(str, range(6, MOST_WAITING + 5))]
    assert "5 notification(s)" in troubles["notify webhook"]


def test_a_slow_sink_holds_up_no_other_and_the_next_dshd_sends_only_what_is_owed(tmp_path):
    def dshd(command, crash, is_done):
        site = site_with(tmp_path, webhook=receiver.url, command=command, timeout=60)
        (notifications := Notifications(site, lambda: Crashed(crash))).take_up()
        run_until(lambda: is_done([len(each.letters) for each in notifications.outboxes]), *notifications.loops())

    with Receiver() as receiver:
        dshd("sleep 60", (1.0, "killed"), lambda waiting: waiting == [0, 1])
        dshd("tee got", None, lambda waiting: waiting == [0, 0])
    assert [each["id"] for each in receiver.taken] == [json.loads((tmp_path / "double/got").read_text())["id"]]


def test_without_a_sink_nothing_runs_listens_or_is_kept(tmp_path):
    notifications = Notifications(site := site_with(tmp_path), observer=None)
    (site.state / FILE).write_text("{}")
    notifications.take_up()
    assert notifications.loops() == [] and not (site.state / FILE).exists()


def test_the_urls_of_both_sinks_become_secrets(tmp_path):
    webhook, other = f"https://me:swordfish@hooks.invalid{SECRET_PATH}", "https://push.invalid/notify"
    Notifications(site := site_with(tmp_path, webhook=webhook, command=f"curl -d @- {other}"), observer=None)
    hidden = site.redact(f"{webhook} POST {SECRET_PATH} {other} notify")
    assert "swordfish" not in hidden and hidden.endswith("[secret] POST /[secret] [secret] notify")


def test_a_hook_that_the_agent_could_rewrite_is_warned_of(tmp_path):
    (script := tmp_path / "work/hook.sh").parent.mkdir()
    script.touch()
    for command, is_warned in ((f"sh {script}", True), (f"sh hook.sh {'x' * 5000}", False)):
        Notifications(site := site_with(tmp_path, command=command), observer=None).take_up()
        assert ("notify hook" in site.troubles) == is_warned


@pytest.mark.parametrize("written", ["tell 'a b' $HOME 5", "[tell, a b, $HOME, 5]"])
def test_the_command_is_split_once(written):
    assert parse(f"notify.command: {written}".encode(), "f").notify.command == ["tell", "a b", "$HOME", "5"]


@pytest.mark.parametrize(
    "written",
    [
        "notify.webhook: hooks.invalid/s3cret",
        "notify.webhook: [https://hooks.invalid/s3cret]",
        "notify: https://hooks.invalid/s3cret",
        "notify: {webhook:https://hooks.invalid/s3cret}",
        "notify.webhook: https://hooks.invalid/s3cret\nnotify.webhook: https://hooks.invalid/s3cret",
        "notify.command: curl 'https://hooks.invalid/s3cret",
        "notify.command: jq . | curl https://hooks.invalid/s3cret",
        "notify.command: 5",
    ],
)
def test_a_wrong_setting_is_refused_by_its_line_and_not_quoted(written):
    with pytest.raises(Refused, match=r"line \d") as refusal:
        parse(written.encode(), "f")
    assert "s3cret" not in str(refusal.value)
