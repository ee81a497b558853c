"""Faults that are not the configuration's: the machine, the data, memory, and dsh itself."""

import os
import re
import shutil

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import PATCH, Deployment, works, write
from rig.disks import fill, small_disk
from rig.packages import bundle


def await_rest(dshd):
    return dshd.await_status(lambda status: "changes nothing" in (status["advice"] or ""))


def test_a_missing_dsh_is_waited_for_and_no_file_changes(dshd):
    (link := dshd.root / "dsh").symlink_to(dshd.dsh)
    dshd.dsh = link
    dshd.start()
    with dshd.crashing():
        dshd.add_plugin("edit-since-last-known-good")
        link.unlink()
        files = dshd.files()

    assert f"cannot run {link}" in await_rest(dshd)["advice"]

    assert dshd.files() == files
    link.symlink_to(programs.WHEEL)
    assert dshd.await_incident()["kind"] == "environment"


def test_a_missing_node_is_waited_for_and_no_file_changes(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        node_folder = programs.PATH.partition(os.pathsep)[0]
        (link := tmp_path / "node").symlink_to(node_folder)
        dshd.environment["PATH"] = str(link)
        dshd.furnish().start()
        with dshd.crashing():
            dshd.add_plugin("edit-since-last-known-good")
            link.unlink()
            files = dshd.files()

        assert "node" in await_rest(dshd)["advice"]

        assert dshd.files() == files
        link.symlink_to(node_folder)
        assert dshd.await_incident()["kind"] == "environment"


def test_a_full_disk_changes_no_file_and_the_repair_comes_with_the_room(empty):
    with small_disk(empty.home, megabytes=16):
        dshd = empty.furnish().start()
        text = dshd.read(PATCH)
        with dshd.crashing():
            dshd.add_rows("- id: [unclosed\n")
            filler = fill(dshd.home)
            files = dshd.files(PATCH, "cordis.patch.yml", ".credentials.yaml", "storages")

        assert "is full" in await_rest(dshd)["advice"]

        assert dshd.files(PATCH, "cordis.patch.yml", ".credentials.yaml", "storages") == files
        assert (
            "cannot start dsh: the disk is full" in dshd.ctl("status", expect=1) and dshd.log.count("started dsh") == 1
        )
        filler.unlink()
        assert dshd.await_incident()["repairs"]
        assert dshd.read(PATCH) == text


def second_log(log):
    write(log.with_suffix(""), '{"type":"session"}\n')
    return log.with_suffix("")


def headless_log(log):
    frames = log.read_bytes()
    log.write_bytes(frames[frames.index(frames[:4], 4) :])
    return log


DAMAGE = {
    "plain beside zstd": (programs.WHEEL, second_log),
    "plain beside zstd, npm": (programs.NPM_PINNED, second_log),
    "no header, npm": (programs.NPM_PINNED, headless_log),
}


@pytest.mark.parametrize("case", cases(list(DAMAGE), usually=["no header, npm"]))
def test_a_damaged_chat_log_is_moved_aside_and_no_config_changes(tmp_path, case):
    build, damage = DAMAGE[case]
    with Deployment(tmp_path, build) as dshd:
        damaged, whole = dshd.furnish().start().completes_a_turn(), dshd.completes_a_turn()
        dshd.settled_files()
        with dshd.crashing():
            dshd.add_plugin("edit-since-last-known-good")
            file = damage(next(dshd.home.glob(f"sessions/*/{damaged}/*.zstd")))
            content, config = file.read_bytes(), dshd.config()

        incident = dshd.await_incident()

        ((source, aside),) = incident["repairs"][0]["change"]["moved"].items()
        assert (incident["kind"], dshd.home / source, (dshd.home / aside).read_bytes()) == ("data", file, content)
        assert dshd.config() == config
        assert whole in dshd.client().chats()
        dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_many_damaged_chat_logs_are_all_moved_aside(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        dshd.furnish().start()
        chats = [dshd.completes_a_turn() for _ in range(7)]
        dshd.settled_files()
        with dshd.crashing():
            damaged = {second_log(next(dshd.home.glob(f"sessions/*/{chat}/*.zstd"))) for chat in chats[1:]}

        moved = dshd.await_incident()["repairs"][0]["change"]["moved"]

        assert {dshd.home / path for path in moved} == damaged


@pytest.mark.exhaustive
def test_dshs_own_stale_lock_is_moved_aside(dshd):
    stranger = dshd.spawn("sleep", 600, env={"TEST_DEPLOYMENT": dshd.environment["TEST_DEPLOYMENT"]}, cwd="/")
    dshd.write(".credentials.yaml.lock", f"{stranger.pid}\n")

    incident = dshd.launch().await_incident()

    assert list(incident["repairs"][0]["change"]["moved"]) == [".credentials.yaml.lock"]


@pytest.mark.exhaustive
def test_a_stale_lock_is_moved_aside(dshd):
    refuses = "if (fs.existsSync(`${process.env.DSH_HOME}/board/ledger.lock`)) process.exit(1)"
    dshd.add_plugin("board", plugins.doing(refuses))
    dshd.write("board/ledger.json", "the plugin's data")
    dshd.start()
    with dshd.crashing():
        dshd.write("board/ledger.lock", f"{os.getpid()}\n")  # after a power loss, the pid is a stranger's
        config = dshd.config()

    incident = dshd.await_incident()

    assert list(incident["repairs"][0]["change"]["moved"]) == ["board/ledger.lock"]
    assert dshd.config() == config


@pytest.mark.exhaustive
def test_out_of_memory_is_named_and_its_plugin_found(dshd):
    dshd.environment["NODE_OPTIONS"] = "--max-old-space-size=256"
    dshd.start({"health.stable_after": "5s"})
    with dshd.crashing():
        dshd.add_plugin("wanted")
        dshd.add_plugin("glutton", plugins.after(1, "for (const all = []; ;) all.push(new Array(1e6).fill(0.5))"))

    incident = dshd.await_incident()

    assert "ran out of memory" in incident["cause"]
    assert "plugin glutton" in incident["repairs"][0]["steps"][0]
    assert dshd.metric("dshd_restarts_total", reason="memory") >= 1


def test_a_second_copy_of_a_core_package_is_taken_out(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        package = "node_modules/@deepseek-ai/dsh-tools"
        dshd.furnish().start()
        with dshd.crashing():
            shutil.copytree(programs.TOOLS / "pinned" / package, dshd.home / "profiles/web" / package)

        assert "a second copy of the core package @deepseek-ai/dsh-tools" in dshd.await_incident()["cause"]

        dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_a_dsh_that_was_replaced_by_a_broken_one_gives_way_to_the_last_that_worked(tmp_path):
    with Deployment(tmp_path) as dshd:
        dshd.furnish().start().stop_dshd()
        dshd.dsh, config = programs.old_wheel(), dshd.files(PATCH)

        status = dshd.launch().await_status(works)

        assert status["main"]["version"] == "0.2.1-rc.2"
        assert any("session-title-llm" in note and "stays in force" in note for note in status["notes"])
        assert dshd.files(PATCH) == config
        dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_a_broken_linked_plugin_is_disabled_and_its_folder_left_alone(dshd):
    dshd.install_plugin(linked := bundle(dshd.root / "linked", "linked", plugins.doing("")))
    dshd.start()
    with dshd.crashing():
        write(linked / "index.js", plugins.EXITS_SILENTLY)

    assert re.match("disabled bundle linked", dshd.await_incident()["repairs"][0]["steps"][0])

    assert (linked / "index.js").read_text() == plugins.EXITS_SILENTLY
    assert "bundle linked" in dshd.await_status(works)["disabled"][0]
