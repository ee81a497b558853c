"""The installed `dshd` must read and use the state that commit 698060d wrote. See 698060d/README.md."""

import json
import re
import shutil
import sqlite3
import stat
import time
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import lz4.block
import pytest
from rig.deployment import Deployment
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("golden")

GOLDEN_DIRECTORY = Path(__file__).with_name("698060d")
GOLDEN_HOME = GOLDEN_DIRECTORY / "home"
GOLDEN_STATE = GOLDEN_HOME / "double"
RECORDED_ROOT = "/home/user"
RECORDED_HOME = f"{RECORDED_ROOT}/.dsh"
OUTPUT_NAMES = sorted(path.stem for path in GOLDEN_DIRECTORY.glob("outputs/*.json"))

# Compared by type only. The patterns match `<output name>.<key or index>...`.
VOLATILE_FIELDS = (
    "*.dshd_pid",
    "*.port",
    "*status.*evidence.1.detail",  # contains the port
    "overview.now",
    "overview.version",
    "overview.uptime.*.1",
)
# Compared by prefix: the daemon appends to the timeline, and the `testbed` commands to the transcript.
APPEND_ONLY_FIELDS = {"comm": ["entries"], "overview": ["timeline", "transcript"]}
# The keys of these stored objects are data, not field names.
MAPPING_FIELDS = {"arguments", "moved", "resumes", "spells"}

FORBIDDEN_PATTERNS = {
    "API key": rb"sk-[\w-]{16}",
    "login token": rb"(?i)token=[^*]|bearer ",  # dshd masks a token with asterisks
    "secret value": rb"(?i)secret\W{0,2}[:=]",
    "credentials file in a snapshot": rb"\.credentials\.yaml/",
    "machine path": rb"/(root|work|var|tmp|opt|mnt|srv|Users)/|/home/(?!user)|pytest-|\.venv",
}


def read_json(path):
    return json.loads(path.read_bytes())


def find_differences(expected, actual, path):
    """Yield a message for each value in `expected` that `actual` lacks or changes. Additional keys are allowed."""
    if any(fnmatchcase(path, pattern) for pattern in VOLATILE_FIELDS):
        if type(actual) is not type(expected):
            yield f"{path}: expected type {type(expected).__name__}, got {actual!r}"
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(value, actual[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}: missing"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, value in enumerate(expected):
            yield from find_differences(value, actual[index], f"{path}.{index}")
    elif (type(actual), actual) != (type(expected), expected):
        yield f"{path}: expected {expected!r}, got {actual!r}"


def find_missing_fields(expected, actual, path):
    for key, value in expected.items():
        if key not in actual:
            yield f"{path}.{key}"
        elif isinstance(value, dict) and isinstance(actual[key], dict) and key not in MAPPING_FIELDS:
            yield from find_missing_fields(value, actual[key], f"{path}.{key}")


def assert_rewritten_with_same_fields(deployment, *names):
    """Detect a renamed field that has a default value: it loads without an error, and no command may print it."""
    for name in names:
        expected, actual = read_json(GOLDEN_STATE / name), read_json(deployment.state / name)
        assert actual != expected, f"{name} was not rewritten"
        assert list(find_missing_fields(expected, actual, name)) == []


def shift_timestamps(value, offset_seconds):
    if isinstance(value, dict):
        return {key: shift_timestamps(item, offset_seconds) for key, item in value.items()}
    if isinstance(value, list):
        return [shift_timestamps(item, offset_seconds) for item in value]
    return value + offset_seconds if isinstance(value, float) else value


class GoldenDeployment(Deployment):
    """A deployment whose home is a copy of the golden home, with main stopped."""

    def __init__(self, root):
        super().__init__(root.resolve(), home_name=".dsh")
        self.home.mkdir()
        for name, mode in read_json(GOLDEN_DIRECTORY / "modes.json").items():
            if name.endswith("/"):
                (self.home / name).mkdir()
            else:
                shutil.copyfile(GOLDEN_HOME / name, self.home / name)
            (self.home / name).chmod(int(mode, 8))

        # Timeline entries expire after seven days, and unsent notifications after one day.
        self.offset_seconds = int(time.time() - read_json(GOLDEN_STATE / "timeline.json")["until"]) - 1
        for name in ("timeline.json", "notifications.json"):
            (self.state / name).write_text(json.dumps(self.read_shifted_record(name)))

        # The stored dshd.yaml sets `notify.command: notify-hook`.
        self.notification_log = self.root / "notifications.jsonl"
        hook_path = self.root / "bin/notify-hook"
        hook_path.parent.mkdir()
        hook_path.write_text('#!/bin/sh\nprintf "%s\\n" "$(cat)" >> "$HOME/notifications.jsonl"\n')
        hook_path.chmod(0o755)
        self.notification_log.touch()
        search_path = f"{hook_path.parent}:{self.environment['PATH']}"
        self.environment |= {"HOME": str(self.root), "PATH": search_path, "TZ": "UTC"}

    def read_shifted_record(self, name):
        return shift_timestamps(read_json(GOLDEN_STATE / name), self.offset_seconds)


@contextmanager
def start_deployment(root):
    with GoldenDeployment(root) as deployment:
        deployment.launch().await_main("stopped")
        yield deployment


@pytest.fixture(scope="module")
def read_only_deployment(tmp_path_factory):
    with start_deployment(tmp_path_factory.mktemp("golden")) as deployment:
        yield deployment


@pytest.fixture
def deployment(tmp_path):
    with start_deployment(tmp_path) as deployment:
        yield deployment


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_read_only_command_prints_recorded_values(read_only_deployment, name):
    deployment, recording = read_only_deployment, read_json(GOLDEN_DIRECTORY / f"outputs/{name}.json")
    arguments = [argument.replace(RECORDED_HOME, str(deployment.home)) for argument in recording["arguments"]]

    output = deployment.json(*arguments, expect=recording["exit_code"])

    expected = recording["output"]
    actual = json.loads(json.dumps(output).replace(str(deployment.root), RECORDED_ROOT))
    if name == "overview":  # the last timeline entry is the start of the daemon that printed the output
        expected["timeline"] = shift_timestamps(expected["timeline"][:-1], deployment.offset_seconds)
    for key in APPEND_ONLY_FIELDS.get(name, ()):
        del actual[key][len(expected[key]) :]
    assert list(find_differences(expected, actual, name)) == []


def test_startup_reports_no_damage_and_resets_no_record(deployment):
    notes = deployment.status()["notes"]
    assert deployment.stop_dshd() == 0

    assert not re.search("damaged|cannot read|Traceback", "\n".join([*notes, deployment.log]))
    rewritten_names = {"intent.json", "last-run.json", "timeline.json", "notifications.json"}
    for path in GOLDEN_STATE.rglob("*"):
        if path.is_file() and path.suffix != ".db" and path.name not in rewritten_names:
            assert (deployment.state / path.relative_to(GOLDEN_STATE)).read_bytes() == path.read_bytes(), path
    assert_rewritten_with_same_fields(deployment, *rewritten_names)
    expected, actual = (read_json(state / "last-run.json") for state in (GOLDEN_STATE, deployment.state))
    del expected["flags"]
    assert list(find_differences(expected, actual, "last-run")) == []
    expected, actual = (read_json(state / "intent.json") for state in (GOLDEN_STATE, deployment.state))
    assert list(find_differences(expected, actual, "intent")) == []


def test_rollback_restores_stored_bytes_and_undo_reverts_it(deployment):
    (snapshot,) = (item for item in deployment.json("snapshots")["snapshots"] if "greeter" in (item["label"] or ""))
    shutil.rmtree(deployment.home / "skills/greet")
    edited_files = deployment.files()

    deployment.ctl("rollback", snapshot["id"])

    assert deployment.read("AGENTS.md") == "Keep answers short.\n"
    assert deployment.read("skills/greet/SKILL.md").endswith("Say hello, 你好.\r\n")
    for name in ("skills/greet/SKILL.md", "skills/greet/run.sh"):
        assert (deployment.home / name).read_bytes() == (GOLDEN_HOME / name).read_bytes()
    assert stat.S_IMODE((deployment.home / "skills/greet/run.sh").stat().st_mode) == 0o755
    assert not (deployment.home / "skills/approved").exists()
    baseline_path = "testbed/double/baseline.json"
    assert deployment.json("testbed", "baseline")["id"] == read_json(GOLDEN_STATE / baseline_path)["moves"][0][1]
    assert_rewritten_with_same_fields(deployment, "last-change.json", baseline_path)

    deployment.ctl("undo")

    assert deployment.files() == edited_files


def test_undo_of_stored_data_repair_restores_set_aside_file(deployment):
    deployment.ctl("undo")

    expected = (GOLDEN_STATE / "incidents/2/set-aside/storages/workspace.json").read_text()
    assert deployment.read("storages/workspace.json") == expected
    assert_rewritten_with_same_fields(deployment, "intent.json")


def test_repeated_undo_of_a_data_repair_keeps_every_file_that_it_replaces(deployment):
    for content in ("first", "second"):
        deployment.write("storages/workspace.json", content)  # as dsh creates it again after the repair
        deployment.ctl("undo")
        deployment.ctl("undo")

    saved_files = (deployment.state / "incidents/2/set-aside/storages").glob("*.replaced*")
    assert sorted(file.read_text() for file in saved_files) == ["first", "second"]


def test_a_damaged_record_is_named_in_status(deployment):
    deployment.write("double/evolutions/1/record.json", "{")

    assert 1 not in [evolution["id"] for evolution in deployment.json("evolutions")["evolutions"]]
    assert any("evolutions/1/record.json: it is damaged" in note for note in deployment.status()["notes"])


def test_waiting_approval_can_be_rejected(deployment):
    deployment.ctl("reject", 3)

    assert deployment.json("approvals", 3)["approvals"][0]["state"] == "rejected"
    assert_rewritten_with_same_fields(deployment, "approvals/3/record.json")


def test_plan_log_and_scan_store_accept_writes(deployment):
    plan_path = deployment.root / "plan.json"
    task = {"title": "Export", "instructions": "Write it", "validation": "It works", "writes": "src"}
    plan_path.write_text(json.dumps({"title": "New", "kind": "party", "review": True, "tasks": [task]}))

    deployment.ctl("plan", "cancel", 4)
    plan_id = deployment.json("plan", "create", plan_path)["id"]

    assert deployment.json("plan", "show", 4)["outcome"] == "cancelled"
    assert plan_id == 7
    with closing(sqlite3.connect(deployment.state / "plans/scans/store.db")) as connection:
        assert (bytes(deployment.workspace),) in connection.execute("SELECT root FROM roots").fetchall()


def test_unsent_notification_is_delivered_and_alert_states_are_kept(deployment):
    record = deployment.read_shifted_record("notifications.json")

    until(lambda: deployment.notification_log.read_text().endswith("\n"), seconds=30)
    deployment.stop_dshd()

    delivered = json.loads(deployment.notification_log.read_text().splitlines()[0])
    assert list(find_differences(record["unsent"]["command"][0], delivered, "notification")) == []
    alert_states = read_json(deployment.state / "notifications.json")["memory"]["spells"]
    assert list(find_differences(record["memory"]["spells"]["request/3"], alert_states["request/3"], "alert")) == []


@pytest.mark.slow
def test_main_starts_and_stored_prompt_is_resent(deployment):
    # The stored patch puts the credentials file under RECORDED_ROOT, where dsh must not write.
    deployment.write("cordis.patch.yml", "[]\n")
    ((session_id, _, _),) = read_json(GOLDEN_STATE / "cut-work.json")["prompts"]
    (golden_verdict_path,) = GOLDEN_STATE.glob("preload/*/verdict.json")

    assert deployment.json("start")["state"] == "healthy"

    until(lambda: not (deployment.state / "cut-work.json").exists())
    assert session_id in deployment.log  # dsh rejects the prompt, because the golden home has no sessions
    # The directory name is a hash of the dsh executable's path and file status, so this build gets its own verdict.
    copied_paths = {deployment.state / golden_verdict_path.relative_to(GOLDEN_STATE)}
    (verdict_path,) = until(lambda: set(deployment.state.glob("preload/*/verdict.json")) - copied_paths, seconds=180)
    assert list(find_missing_fields(read_json(golden_verdict_path), read_json(verdict_path), "verdict")) == []
    until(lambda: read_json(deployment.state / "last-known-good") != read_json(GOLDEN_STATE / "last-known-good"))
    assert_rewritten_with_same_fields(deployment, "main.json", "turns.json", "last-known-good")


def read_database_values(path):
    """Yield every text and blob value, with LZ4 chunks decompressed."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in connection.execute(f"SELECT * FROM {table}"):
                yield from (value for value in row if isinstance(value, bytes))
                yield from (value.encode() for value in row if isinstance(value, str))
            if table == "chunks":
                # A free page could hold a compressed chunk that neither a query nor a raw scan finds.
                assert connection.execute("PRAGMA freelist_count").fetchone() == (0,)
                for (data,) in connection.execute("SELECT data FROM chunks WHERE is_packed"):
                    yield lz4.block.decompress(data, uncompressed_size=1 << 20)


def test_golden_files_contain_no_secret_and_no_machine_path():
    paths = [path for path in GOLDEN_DIRECTORY.rglob("*") if path.is_file()]
    contents = [(path, path.read_bytes()) for path in paths]
    contents += [(path, value) for path in paths if path.suffix == ".db" for value in read_database_values(path)]

    matches = [
        (str(path.relative_to(GOLDEN_DIRECTORY)), description, match[0])
        for path, content in contents
        for description, pattern in FORBIDDEN_PATTERNS.items()
        if (match := re.search(pattern, content))
    ]

    assert matches == []
    assert (GOLDEN_STATE / "snapshots/store.db", (GOLDEN_HOME / "profiles/web/package.json").read_bytes()) in contents
