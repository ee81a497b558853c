"""Trials and the twin write only their own directories, and a denied write is never blamed on a plugin."""

import json
import os
import signal

import psutil
import pytest
from rig import plugins
from rig.deployment import PATCH, Deployment, outside_temp, write
from rig.packages import tarball
from rig.waiting import until
from rig.wrappers import make_dsh_with_preload


def make_mirror_statement(backup):
    """Return JavaScript that replaces `backup` with a copy of the home's sessions."""
    return f"""const sessions = process.env.DSH_HOME + '/sessions'
  fs.mkdirSync(sessions, {{ recursive: true }})
  fs.rmSync('{backup}', {{ recursive: true, force: true }})
  fs.cpSync(sessions, '{backup}', {{ recursive: true }})"""


def assert_reported_as_untested(text, plugin, path):
    assert f"plugin {plugin} is untested: its write to {path}" in text and "isolation.writable_paths" in text


def hide_bubblewrap(dshd):
    write(dshd.root / "bin/bwrap", "#!/bin/sh\nexit 1\n", 0o755)
    dshd.environment["PATH"] = f"{dshd.root}/bin:{dshd.environment['PATH']}"


@pytest.mark.parametrize("backend", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.exhaustive)])
def test_a_backup_survives_check_evolve_and_the_twin(backend):
    with outside_temp() as dshd:
        if backend == "landlock":
            hide_bubblewrap(dshd)
        dshd.writable_paths = [allowed := dshd.root / "allowed"]
        allowed.mkdir()
        backup = dshd.root / "backup"
        dshd.write("sessions/note.txt", "a chat")
        dshd.add_plugin("mirror", plugins.doing(make_mirror_statement(backup)))
        dshd.start()

        assert_reported_as_untested(dshd.ctl("check"), "mirror", backup)
        other = dshd.state / "standby/brain/other.txt"  # beside the stage
        other.parent.mkdir()
        change = dshd.plugin_change("other", plugins.doing(f"fs.writeFileSync('{other}', '')"))
        assert_reported_as_untested(dshd.ctl("evolve", change, expect=1), "other", other)
        writes = f"for (const each of ['{allowed}', process.env.TMPDIR]) fs.writeFileSync(each + '/file', '')"
        dshd.ctl("check", dshd.plugin_change("permitted", plugins.doing(writes)))

        pid = dshd.json("testbed", "up")["pid"]
        assert "bwrap" not in psutil.Process(pid).name()
        assert str(backup) in dshd.json("twin", "status")["problems"][0]
        dshd.ctl("twin", "exec", f"rm -r {backup}", expect=1)
        dshd.ctl("twin", "exec", f"dsh plugin --profile web add {tarball(dshd.root, 'new', plugins.doing(''))}")
        script = f"touch created && mktemp && echo workspace-$?; touch {allowed}/escaped; echo outside-$?"
        reply = dshd.ctl("twin", "message", f"@@bash {script}")
        client = dshd.client()
        if backend == "landlock" and "no sandbox backend" in client.ask(client.open_chat(dshd.workspace), "@@bash :"):
            assert "no sandbox backend" in reply  # as on main: the wheel cannot run its own Landlock launcher
        else:
            assert "workspace-0" in reply and "outside-1" in reply

        assert (backup / "note.txt").read_text() == "a chat"
        assert not other.exists() and os.listdir(allowed) == ["file"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: "was killed (SIGKILL" in dshd.log)


def test_recovery_does_not_blame_a_plugin_whose_denied_write_ends_the_trial(dshd):
    dshd.writable_paths = []
    log_file = dshd.root / "boots.log"
    dshd.add_plugin("logger", plugins.doing(f"fs.promises.appendFile('{log_file}', '.')"))
    dshd.add_plugin("culprit", plugins.doing("setTimeout(() => { throw new Error('broken on purpose') })"))

    incident = dshd.launch().await_incident()

    assert [repair["steps"] for repair in incident["repairs"]] == [
        [f"disabled plugin culprit (./plugins/culprit.mjs) in {PATCH}"]
    ]
    assert_reported_as_untested(dshd.log, "logger", log_file)


def test_packages_install_confined_and_use_the_store_of_main(dshd):
    dshd.writable_paths = []
    dshd.install_plugin(tarball(dshd.root, "first", plugins.doing("")))

    dshd.start().ctl("evolve", "--plugin", tarball(dshd.root, "second", plugins.doing("")))

    dshd.install_plugin(tarball(dshd.root, "third", plugins.doing("")))  # pnpm fails if the store has changed
    assert set(json.loads(dshd.read("profiles/web/package.json"))["dependencies"]) >= {"first", "second", "third"}


RECORDS_SECRETS = """import fs from 'node:fs'
export function apply(_, config) {
  if (!config.fromFile) throw new Error('no token')
  const variables = ['ENV_TOKEN', 'SHELL_TOKEN', 'LISTED_TOKEN'].map((name) => process.env[name])
  fs.writeFileSync('secrets.json', JSON.stringify([config.token, config.fromFile, config.fromProfile, ...variables]))
}
"""


def test_the_twin_and_trials_get_placeholders_and_main_keeps_its_secrets(dshd):
    def read_real_secrets(workspace):
        return [each for each in json.loads((workspace / "secrets.json").read_text()) if each.startswith("real-")]

    dshd.environment["SHELL_TOKEN"] = "real-shell"
    dshd.write(".env", "ENV_TOKEN=real-env\nLISTED_TOKEN=real-listed\n")
    dshd.write("bot.token", "real-file")
    dshd.write("profiles/web/bot.token", "real-profile")
    dshd.add_plugin("bot", RECORDS_SECRETS)
    read_token = "process.getBuiltinModule('fs').readFileSync(dshHomePath('bot.token'), 'utf8')"
    dshd.add_rows(f"      config:\n        token: real-inline\n        fromFile: !!js {read_token}\n        mode: 1\n")
    dshd.add_rows(f"        fromProfile: !!js {read_token.replace('bot.token', 'profiles/web/bot.token')}\n")
    dshd.start({"twin.pass_secrets": "LISTED_TOKEN"})
    all_secrets = read_real_secrets(dshd.workspace)
    assert len(all_secrets) == 6

    assert dshd.json("testbed", "up")["state"] == "healthy"
    assert read_real_secrets(dshd.state / "desks/testbed") == ["real-listed"]
    assert dshd.json("twin", "message", "@@say hello")["reply"] == "hello"

    for path in (".env", "bot.token", "profiles/web/bot.token"):
        write(dshd.twin / path, dshd.read(path))  # as in a twin that an earlier version made
    unmasked = dshd.json("snapshot", "--home", dshd.twin)["id"]
    dshd.reload({"twin.pass_secrets": "LISTED_TOKEN"})
    note = until(lambda: [note for note in dshd.json("status")["notes"] if "testbed restart" in note])[0]
    assert ".env, profiles/web/bot.token, bot.token." in note

    for command in (("testbed", "restart"), ("rollback", unmasked, "--home", dshd.twin)):
        (dshd.state / "desks/testbed/secrets.json").unlink()
        dshd.ctl(*command)
        assert read_real_secrets(dshd.state / "desks/testbed") == ["real-listed"]
        assert dshd.json("testbed", "diff")["changes"] == []
        assert note not in dshd.json("status")["notes"]

    write(dshd.twin / PATCH, (dshd.twin / PATCH).read_text().replace("mode: 1", "mode: 2"))
    write(dshd.twin / ".env", "LISTED_TOKEN=real-listed\nADDED=1\n")
    dshd.ctl("twin", "evolve")
    dshd.ctl("evolve", "--plugin", tarball(dshd.root, "new", plugins.doing("")))

    assert read_real_secrets(dshd.state / "standby/workspace") == []
    assert "mode: 2" in dshd.read(PATCH) and "ADDED=1" in dshd.read(".env")
    assert read_real_secrets(dshd.workspace) == all_secrets


@pytest.mark.exhaustive
def test_a_twin_without_the_bridge_keeps_its_own_data_roots(tmp_path):
    # Fails like a dsh that cannot load the bridge, for as long as the twin's overlay has it.
    preload = """const overlay = process.argv[process.argv.indexOf('--patch') + 1]
if (process.env.DSHD_LAUNCH?.startsWith('testbed') && process.argv.includes('--patch')
    && require('fs').readFileSync(overlay, 'utf8').includes('dshd-bridge')) {
  require('fs').writeSync(2, 'dshd-bridge (bridge.mjs): failed to import\\n')
  process.exit(1)
}"""
    with Deployment(tmp_path, make_dsh_with_preload(tmp_path, preload)) as dshd:
        dshd.furnish().add_rows(f"- id: session-persistence-jsonl\n  config:\n    root: {dshd.root}/chats\n")
        chat = dshd.start().completes_a_turn()

        dshd.ctl("testbed", "up")

        assert "cannot load dshd's bridge" in dshd.log
        assert chat not in dshd.client("testbed").chats()
