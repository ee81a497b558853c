import itertools
import json
import os
from pathlib import Path

import pytest
import zstandard
from dshd.base.errors import Refused
from dshd.harness import data_versions, output, session_logs
from dshd.harness.data_locations import find_data_locations
from dshd.harness.home import Home
from dshd.harness.versions import Dsh
from dshd.supervisor import data_backups
from dshd.supervisor.site import Site
from dshd.testbed.session_checks import choose_samples
from rig.deployment import write

WORKSPACES, SCHEDULES = "storages/workspace.json", "storages/schedule.json"
OLD, NEW = Dsh((), "0.2.1-rc.2"), Dsh((), "0.4.0-rc.2")


def write_storage(directory, path, version):
    write(directory / path, json.dumps({"unit": {"name": "any", "version": version}}))


def write_log(directory, session_id, name, *events, **header):
    lines = [{"type": "session", "id": session_id, "cwd": "/", **header}, *events]
    frames = [f"{json.dumps(line)}\n".encode() for line in lines]
    content = b"".join(map(zstandard.compress, frames) if name.endswith(".zstd") else frames)
    write(log := directory / "sessions/--root--" / session_id / name, content)
    return log


def test_versions_are_ordered_by_semver():
    versions = ["0.1.7", "0.4.0-alpha.3", "0.4.0-alpha.10", "0.4.0-rc.2", "0.4.0", "0.4.1-alpha.2", "0.10.0"]

    for older, newer in itertools.combinations((Dsh((), version) for version in versions), 2):
        assert older.is_older_than(newer)
        assert not newer.is_older_than(older)


@pytest.mark.parametrize(
    ("version", "dsh_version", "expected"),
    [
        (2, "0.1.0-rc.8", []),
        (3, "0.3.0-rc.5", ["dsh 0.4.0-alpha.1 or later"]),
        (3, "0.4.0-alpha.1", []),
        (99, "0.4.0-rc.2", ["a dsh newer than 0.4.1-alpha.2"]),
        (99, "0.5.0", []),
        ("3", "0.2.1", []),
    ],
)
def test_a_storage_version_names_the_dsh_that_it_needs(tmp_path, version, dsh_version, expected):
    write_storage(tmp_path, WORKSPACES, version)

    assert [file.required_dsh for file in data_versions.find_newer_files(tmp_path, Dsh((), dsh_version))] == expected


@pytest.mark.parametrize("content", ["", "[]", "{}", "\0", '{"unit": null}'])
def test_a_damaged_file_is_not_a_newer_one(tmp_path, content):
    write(tmp_path / WORKSPACES, content)

    assert data_versions.find_newer_files(tmp_path, OLD) == []


def test_credentials_and_chats_have_versions_too(tmp_path):
    write(tmp_path / ".credentials.yaml", "version: 1\r\nrefs: {}\r\n")
    write_log(tmp_path, "a", "session.v4.jsonl")

    newer_data = data_versions.find_newer_data(Home(tmp_path), Dsh((), "0.1.0-rc.8"))

    assert [(item.path, item.version) for item in newer_data] == [(".credentials.yaml", 1), ("a chat's log", 4)]


@pytest.mark.parametrize("wording", ["!= expected 3", "is not accepted by version 3"])
def test_a_version_mismatch_is_found_in_either_wording(wording):
    assert list(output.find_version_mismatches(f"unit 'workspace': stored version 4 {wording}")) == [WORKSPACES]


def test_one_chat_with_a_turn_is_sampled_for_each_format_and_preset(tmp_path):
    turn, title = {"type": "turn/start"}, {"type": "session/title", "data": {"title": "Hi"}}
    selection = {"type": "agent-preset/selected", "data": {"agentPreset": "minimal"}}
    write_log(tmp_path, "old", "session.jsonl.zstd", turn, title, agentPreset="standard")
    write_log(tmp_path, "migrated", "session.jsonl.zstd", turn, agentPreset="standard")
    write_log(tmp_path, "migrated", "session.v4.jsonl.zstd", turn, agentPreset="standard")
    write_log(tmp_path, "switched", "session.v4.jsonl", selection, turn, agentPreset="standard")
    os.utime(write_log(tmp_path, "earlier", "session.v4.jsonl", turn, agentPreset="standard"), (1, 1))
    write_log(tmp_path, "blank", "session.v3.jsonl")
    write_log(tmp_path, "subagent", "session.v3.jsonl", turn, origin="subagent")
    write(tmp_path / "sessions/project/damaged/session.v3.jsonl.zstd", "not zstd")
    write(tmp_path / "sessions/project/empty/session.v3.jsonl", "")

    samples = choose_samples(session_logs.read_sessions(Home(tmp_path)))

    assert sorted((session.format, session.preset, str(session)) for session in samples) == [
        (0, "standard", '"Hi" (old)'),
        (4, "minimal", "switched"),
        (4, "standard", "migrated"),
    ]


def test_a_sample_is_moved_to_a_workspace_of_its_own_unless_it_lies_behind_a_link(tmp_path):
    home = Home(tmp_path).make_copy_at(tmp_path / "copy")
    turn = {"type": "turn/start", "data": {"path": "/"}}
    write_log(home.path, "own", "session.v4.jsonl.zstd", turn)
    linked_log = write_log(tmp_path / "live", "linked", "session.v4.jsonl.zstd", turn)
    (home.path / "sessions/--root--/linked").symlink_to(linked_log.parent)
    write(home.path / WORKSPACES, '{"path": "/"}')
    sessions = {session.id: session for session in session_logs.read_sessions(home)}

    assert session_logs.move_session(home, sessions["own"], Path("/a b/家"))
    assert not session_logs.move_session(home, sessions["linked"], Path("/c"))

    moved = {session.id: (session.directory, session.workspace) for session in session_logs.read_sessions(home)}
    assert moved == {"own": ("sessions/--a~0020b-~5BB6--/own", "/a b/家"), "linked": ("sessions/--root--/linked", "/")}
    assert json.loads((home.path / WORKSPACES).read_bytes()) == {"path": "/a b/家"}


def test_a_downgrade_restores_storage_from_the_newest_backup_that_it_can_read_and_keeps_the_newer_files(tmp_path):
    site = Site(str(tmp_path), {})
    write_storage(tmp_path, WORKSPACES, 2)
    old_content = (tmp_path / WORKSPACES).read_bytes()
    data_backups.create_backup(site, site.state / "evolutions/9", OLD)
    write_storage(tmp_path, WORKSPACES, 3)
    write_storage(tmp_path, SCHEDULES, 3)
    new_content = (tmp_path / WORKSPACES).read_bytes()
    data_backups.create_backup(site, site.state / "evolutions/10", NEW)
    assert data_backups.plan_restore(site, NEW) is None

    restore = data_backups.plan_restore(site, OLD)
    restore.apply(tmp_path)

    assert (tmp_path / WORKSPACES).read_bytes() == old_content
    assert not (tmp_path / SCHEDULES).exists()
    assert [(restore.set_aside_directory / path).read_bytes() for path in (WORKSPACES, SCHEDULES)] == [new_content] * 2

    write_storage(tmp_path, SCHEDULES, 1)
    data_backups.plan_reapply(site, NEW).apply(tmp_path)

    assert (tmp_path / WORKSPACES).read_bytes() == new_content
    assert data_versions.read_version(tmp_path / SCHEDULES) == 1  # the older dsh has written it since


def test_an_upgrade_of_a_home_without_data_can_be_taken_back(tmp_path):
    site = Site(str(tmp_path), {})
    assert data_backups.create_backup(site, site.state / "evolutions/1", OLD) is None
    write_storage(tmp_path, WORKSPACES, 3)

    assert data_backups.plan_restore(site, OLD).sources == {WORKSPACES: None}


def test_a_downgrade_without_a_backup_is_refused(tmp_path):
    write_storage(tmp_path, WORKSPACES, 3)

    with pytest.raises(Refused, match=r"has version 3, .* no copy from before"):
        data_backups.plan_restore(Site(str(tmp_path), {}), OLD)


def test_a_backup_and_a_downgrade_follow_a_custom_storage_root(tmp_path):
    home_directory, custom_root = tmp_path / "home", tmp_path / "storage"
    write(home_directory / "cordis.patch.yml", f"- id: storage-json\n  config:\n    root: {custom_root}\n")
    site = Site(str(home_directory), {})
    write_storage(custom_root, "workspace.json", 2)
    backup = data_backups.create_backup(site, site.state / "evolutions/1", OLD)
    write_storage(custom_root, "workspace.json", 3)
    assert [file.path for file in data_versions.find_newer_data(site.home, OLD)] == [WORKSPACES]

    data_backups.plan_restore(site, OLD).apply(home_directory)

    assert (
        data_versions.read_version(backup / WORKSPACES)
        == data_versions.read_version(custom_root / "workspace.json")
        == 2
    )
    assert not (home_directory / "storages").exists()


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        ("/data/chats", "/data/chats"),
        ("chats", "/work/chats"),
        ("!!js dshHomePath('mine')", "{home}/mine"),
        ("!!js dshHomePath('sessions')", "{home}/sessions"),
        ("!!js process.env.CHATS", None),
    ],
)
def test_a_custom_root_is_resolved_or_named_as_unresolved(tmp_path, root, expected):
    write(tmp_path / "cordis.patch.yml", f"- id: session-persistence-jsonl\n  config:\n    root: {root}\n")

    locations = find_data_locations(Home(tmp_path), Path("/work"))

    assert locations.unresolved_rows == (() if expected else ("session-persistence-jsonl",))
    assert str(locations.get_location("sessions")) == (expected or "{home}/sessions").format(home=tmp_path)


def test_open_turns_are_read_from_the_logs_written_since_the_start(tmp_path):
    start, end = {"type": "turn/start"}, {"type": "turn/end"}
    write_log(tmp_path, "idle", "session.v4.jsonl.zstd", start, end)
    os.utime(write_log(tmp_path, "crashed-earlier", "session.v4.jsonl.zstd", start), ns=(1, 1))
    with write_log(tmp_path, "running", "session.v4.jsonl", start, end, start).open("a") as log:
        log.write('{"type": "half a rec')

    assert session_logs.read_open_turns(Home(tmp_path), tmp_path, since_ns=2) == {"running": [start]}
