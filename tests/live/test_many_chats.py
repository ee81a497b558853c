"""dsh reads every chat to list them, which takes long and says much. Neither is a fault, nor a reason to cut work."""

import pytest
from dshd.harness.api.gateway import MAX_RESPONSE_BYTES
from rig import plugins
from rig.copies import copy_chat
from rig.waiting import until


def with_copies(dshd, count, title="A title"):
    client = dshd.start({"evolve.drain": "1s"}).client()
    client.session("rename", sessionId=(chat := client.open_chat(dshd.workspace)), title="Original")
    client.ask(chat, "@@say hello")
    dshd.ctl("stop")
    summary = f"storages/session_projcache/sessions/{chat}.json"
    dshd.write(summary, dshd.read(summary).replace("Original", title))
    copy_chat(dshd.home, chat, count)


def failing_late(cue):
    """On main, the list of chats fails once the file `cue` is there, and no sooner than after a second."""
    return plugins.doing(f"""if ({plugins.ON_MAIN}) ctx.inject(['sessionPersistence'], ({{ sessionPersistence }}) => {{
  sessionPersistence.list = async () => {{
    do await new Promise((go) => setTimeout(go, 1000)); while (!fs.existsSync('{cue}'))
    throw new Error('broken on purpose')
  }}
}})""")


def test_main_is_up_before_its_chats_are_listed_but_an_evolve_waits_for_that(dshd):
    (cue := dshd.root / "cue").touch()
    dshd.start()
    assert "broken on purpose" in dshd.ctl("evolve", dshd.plugin_change("late", failing_late(cue)), expect=1)
    assert dshd.json("evolutions")["evolutions"][-1]["outcome"] == "rolled-back"

    cue.unlink()
    dshd.ctl("stop")
    dshd.add_plugin("late", failing_late(cue))
    assert dshd.json("start")["state"] == "healthy" and "cannot be listed" not in dshd.ctl("status")
    cue.touch()
    until(lambda: "dsh is up, but cannot work" in dshd.log.rpartition("started dsh")[2])


def test_a_list_too_long_to_read_is_no_fault_and_a_restart_still_waits_and_resumes(dshd):
    with_copies(dshd, 70, title="x" * (MAX_RESPONSE_BYTES // 64))
    dshd.ctl("start")
    dshd.await_status(lambda status: "the response is longer" in str(status))
    client = dshd.client()
    client.prompt(chat := client.open_chat(dshd.workspace), "@@hold")
    assert dshd.model.holding.wait(30)
    client.prompt(chat, "@@say the queued prompt")

    assert chat in dshd.ctl("restart", expect=1)

    dshd.ctl("restart", "--now")
    dshd.model.release.set()
    client = dshd.client()
    until(lambda: "the queued prompt" in client.said(chat, "assistant"))
    assert dshd.json("incidents")["incidents"] == []


@pytest.mark.exhaustive
def test_one_damaged_log_among_thousands_is_found_and_moved_aside(dshd):
    with_copies(dshd, 4000)
    damaged = max(dshd.home.glob("sessions/*/*/*.zstd")).with_suffix("")
    damaged.write_text('{"type":"session"}\n')
    dshd.ctl("start", expect=None)

    moved = dshd.await_incident()["repairs"][0]["change"]["moved"]

    assert [dshd.home / path for path in moved] == [damaged]
