"""Snapshots through `dshd ctl`, with and without a daemon."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest
from rig.deployment import API_KEY, PATCH
from rig.disks import fill, mounted_file, small_disk
from rig.packages import signing_in, tarball


def test_rollback_restores_bytes_modes_links_deleted_files_and_installed_code_offline(dshd):
    def install(version):
        dshd.install_plugin(tarball(dshd.root, "greeter", signing_in(version), version))

    install("1.0.0")
    dshd.write("skills/deploy/run.sh", "#!/bin/sh\n", 0o750)
    dshd.write("skills/deploy/logo.bin", bytes(range(256)))
    (dshd.home / "skills/latest").symlink_to("deploy")
    files, taken = dshd.config(), dshd.json("snapshot", "-m", "version one")["id"]

    install("2.0.0")
    (dshd.home / "skills/deploy/run.sh").chmod(0o600)
    (dshd.home / "skills/deploy/logo.bin").unlink()
    (dshd.home / "skills/latest").unlink()
    dshd.write("skills/latest/SKILL.md", "now a folder")
    dshd.write("sessions/chat.txt", "written after the snapshot")
    sources = (*dshd.root.glob("greeter-*"), dshd.root / "package", dshd.root / "user/.local")
    for source in sources:  # nothing is left to install from
        shutil.rmtree(source) if source.is_dir() else source.unlink()
    restored = dshd.json("rollback", taken)

    assert {path: file for path, file in dshd.config().items() if ".plugin-manager" not in path} == {
        path: file for path, file in files.items() if ".plugin-manager" not in path
    }
    assert dshd.read("sessions/chat.txt") == "written after the snapshot"
    assert dshd.json("verify")["ok"]
    dshd.start()
    assert (dshd.workspace / "loaded.txt").read_text() == "1.0.0"
    dshd.ctl("rollback", restored["before"])
    assert (dshd.workspace / "loaded.txt").read_text() == "2.0.0"


def test_rollback_of_a_running_dsh_restarts_it_and_keeps_a_newer_key(dshd):
    pid, text = dshd.start().pid, dshd.read(PATCH)
    taken = dshd.json("snapshot")["id"]
    dshd.add_plugin("unwanted")
    dshd.write(".credentials.yaml", dshd.read(".credentials.yaml") + "refs:\n  NEW_KEY: added-after-the-snapshot\n")

    assert "dshd ctl undo" in dshd.ctl("rollback", taken.upper()[:6])

    assert dshd.read(PATCH) == text
    assert "added-after-the-snapshot" in dshd.read(".credentials.yaml")
    assert dshd.await_main()["pid"] != pid


def test_rollback_restores_wiped_credentials(dshd):
    dshd.write(".credentials.yaml", text := "version: 1\nrefs:\n  OTHER_KEY: a-stored-key\n", 0o600)
    taken = dshd.json("snapshot")["id"]
    dshd.write(".credentials.yaml", "")

    assert dshd.json("rollback", taken)["changed"] == [".credentials.yaml"]
    assert dshd.read(".credentials.yaml") == text


def test_offline_rollback_is_refused_beside_a_running_dsh(dshd):
    taken = dshd.json("snapshot")["id"]
    dshd.add_plugin("loaded")
    by_hand, _ = dshd.start_dsh_by_hand()
    files = dshd.config()

    assert f"(pid {by_hand.pid}) is running" in dshd.ctl("rollback", taken, expect=1)
    assert dshd.config() == files


def test_no_secret_shows_in_any_output_or_log_and_no_login_rests_on_disk(dshd):
    secrets = ["env-secret-4711", "patch-secret-4712", "stored-secret-4713", API_KEY]
    before = dshd.json("snapshot")["id"]
    dshd.write(".env", f"BOT_TOKEN={secrets[0]}\n")
    dshd.write(".credentials.yaml", f"version: 1\nrefs:\n  OTHER_KEY: {secrets[2]}\n", 0o600)
    leak = "throw new Error([process.env.BOT_TOKEN, process.env.DEEPSEEK_API_KEY, config.apiKey].join(' '))"
    dshd.add_plugin("leaky", f"export function apply(ctx, config) {{ {leak} }}")
    dshd.add_rows(f"      config:\n        apiKey: {secrets[1]}\n")
    dshd.start()

    commands = [["status"], ["status", "--json"], ["logs"], ["diff", before], ["diff", before, "--json"], ["check"]]
    shown = "".join(dshd.ctl(*words, expect=None) for words in commands)
    shown += dshd.log + dshd.read("double/supervisor.log") + dshd.page("/metrics").text

    assert "[secret]" in shown and "BOT_TOKEN" in shown
    assert [secret for secret in secrets if secret in shown] == []
    tokens = [link.partition("token=")[2].encode() for link in dshd.json("url").values() if link]
    written = b"".join(content for _, content in dshd.files("double").values() if isinstance(content, bytes))
    assert len(tokens) == 2
    assert [token for token in tokens if token in written + dshd.log.encode()] == []


def test_pruning_spares_last_known_good_and_labelled_snapshots(dshd):
    dshd.start(
        {"snapshots.every": "500ms", "snapshots.keep_last": 1, "snapshots.keep_days": 0, "health.stable_after": 0}
    )
    following = dshd.spawn(dshd.program, "ctl", "logs", "-f", stdout=subprocess.PIPE)  # which must not defer pruning
    following.stdout.readline()
    dshd.write("profiles/web/code.js", "only a boot can vouch for code")
    labelled, plain = dshd.json("snapshot", "-m", "keep me")["id"], dshd.json("snapshot")["id"]
    dshd.write("profiles/web/code.js", "second version")

    def kept():
        return {snapshot["id"] for snapshot in dshd.json("snapshots")["snapshots"]}

    dshd.await_status(lambda _: plain not in kept())
    assert {labelled, dshd.status()["last_known_good"]} <= kept()
    assert dshd.json("verify")["ok"]


def test_a_full_disk_gives_a_clear_error_and_loses_nothing(empty):
    with small_disk(empty.home):
        dshd = empty.furnish()
        dshd.write("AGENTS.md", old := os.urandom(200_000))
        taken = dshd.json("snapshot")["id"]
        dshd.write("AGENTS.md", new := os.urandom(200_000))
        filler = fill(dshd.home)

        assert "the disk is full" in dshd.ctl("snapshot", expect=1)
        assert "the disk is full" in dshd.ctl("rollback", taken, expect=1)
        assert (dshd.home / "AGENTS.md").read_bytes() == new

        filler.unlink()
        assert dshd.json("verify")["ok"]
        dshd.ctl("rollback", taken)
        assert (dshd.home / "AGENTS.md").read_bytes() == old


KILLED_AT_A_STEP = """
import itertools, os, sys
from dshd.supervisor.cli import main
steps, last = itertools.count(1), int(sys.argv.pop())
sys.addaudithook(lambda event, _: event == "os.rename" and next(steps) == last and os.kill(os.getpid(), 9))
sys.exit(main())
"""


def test_a_rollback_killed_at_any_rename_ends_in_the_old_state_or_the_new(dshd):
    def state(text):
        for name in ("AGENTS.md", ".env", f"skills/{text}/SKILL.md"):
            dshd.write(name, text)
        return dshd.json("snapshot")["id"], dshd.config()

    (old, old_files), (new, new_files) = state("old"), state("new")
    ended_as = []
    for step in itertools.count(1):
        if dshd.run(sys.executable, "-Pc", KILLED_AT_A_STEP, "ctl", "rollback", old, step).returncode != -9:
            break
        assert dshd.json("verify")["ok"]
        ended_as.append([new_files, old_files].index(dshd.config()))
        if ended_as[-1]:
            dshd.ctl("rollback", new)

    assert set(ended_as) == {0, 1} and dshd.config() == old_files


def test_ctl_works_from_a_folder_that_is_gone(dshd):
    assert dshd.run("sh", "-c", f"mkdir gone; cd gone; rmdir ../gone; {dshd.program} ctl snapshots").returncode == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["rollback"], 1, "no last known good yet"),
        (["rollback", "ffffffff"], 1, "ffffffff"),
        (["snapshots", "--home", "/no/such/home"], 1, "cannot find the home"),
        (["restart"], 3, "dshd is not running"),
        (["statsu"], 2, "there is no command 'statsu'"),
        (["snapshot", "extra"], 2, "unrecognized arguments"),
    ],
)
def test_a_command_that_cannot_be_done_says_why(empty, words, status, message):
    empty.home.mkdir()

    assert message in empty.ctl(*words, expect=status)


def test_a_write_that_fails_after_its_commit_point_is_reported_as_unfinished_and_can_be_undone(dshd):
    dshd.write("AGENTS.md", "old")
    dshd.write("skills/a/SKILL.md", "old")
    change = dshd.start().change_set({"AGENTS.md": "new", "skills/a/SKILL.md": "new"})

    def read_files():
        return [dshd.read("AGENTS.md"), dshd.read("skills/a/SKILL.md")]

    with mounted_file(dshd.home / "skills/a/SKILL.md"):
        evolution = dshd.json("evolve", change, expect=1)
        assert evolution["outcome"] == "unfinished"
        assert "cannot finish a write" in dshd.ctl("status", expect=None)
        assert read_files() == ["new", "old"]

    dshd.ctl("snapshot")
    assert read_files() == ["new", "new"]
    dshd.ctl("undo")
    assert read_files() == ["old", "old"]
