import pytest
from dshd.harness import output

WARNING = """\
dsh: warning: 2 entries did not activate
ghost (absent): failed to import: Error [ERR_MODULE_NOT_FOUND]
title (@deepseek-ai/dsh-title): ValidationError: invalid config:
  - expected number
"""
READY = "dsh web: http://127.0.0.1:3080/?token=abc\n"
REQUIRED = """\
dsh: startup failed: 1 required plugin did not activate
  webserver (required)
    Package: @deepseek-ai/dsh-webserver
    Error: listen EADDRINUSE: address already in use 127.0.0.1:3080
"""
FATAL = "dsh: fatal uncaught exception: Error: late\n"


@pytest.mark.parametrize(
    ("printed", "url"),
    [
        (WARNING + READY, "http://127.0.0.1:3080/?token=abc"),
        ("dsh web: http://127.0.0.1:3080 (no login)\r\n", "http://127.0.0.1:3080"),
        (READY[:-2], None),
        (f"a plugin says {READY}", None),
    ],
)
def test_only_a_whole_line_of_dshs_own_announces_the_url(printed, url):
    assert output.announced_url(printed) == url


def test_each_row_that_failed_is_given_its_reason_on_one_line():
    assert output.row_failures(WARNING + READY) == {
        "ghost": "failed to import: Error [ERR_MODULE_NOT_FOUND]",
        "title": "ValidationError: invalid config: - expected number",
    }


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        (WARNING + READY, ""),
        (WARNING + READY + FATAL + "    at x.mjs:1\n", FATAL.strip()),
        (REQUIRED, "webserver: Error: listen EADDRINUSE: address already in use 127.0.0.1:3080"),
        ("Plugins waiting for services (1):\n  agent-loop (required)  llm\n", "agent-loop waits for llm"),
        ("Error: dsh: plugin tree failed to load: failed to apply loader entry a (./a.mjs): no\n", "a: no"),
        ("env: node: No such file or directory\n", "env: node: No such file or directory"),
        ("SyntaxError: " + "x" * 1000, "SyntaxError: " + "x" * 387),
    ],
    ids=["warnings", "uncaught", "required row", "waiting row", "old dsh", "no node", "long"],
)
def test_the_last_words_are_the_cause_and_not_the_warnings(printed, words):
    assert output.last_words(printed) == words


@pytest.mark.parametrize(
    ("code", "printed", "detail"),
    [
        (0, "", "dsh exited with status 0 {}"),
        (None, "", "dsh exited {}"),
        (1, FATAL, "dsh exited with status 1 {}: " + FATAL.strip()),
        (-9, "", "dsh was killed (SIGKILL: by a person, or by the system when it is out of memory) {}"),
        (-6, "JavaScript heap out of memory\n", "dsh ran out of memory {}: its JavaScript heap is full"),
    ],
)
@pytest.mark.parametrize(("was_ready", "when"), [(True, "3.0 s after its start"), (False, "during its boot")])
def test_an_exit_is_explained_with_how_and_when(code, printed, detail, was_ready, when):
    finding = output.explain_exit(code, printed, was_ready=was_ready, seconds=3)
    assert (finding.detail, finding.fatal) == (detail.format(when), True)


def test_one_fault_has_one_key_whatever_its_paths_and_ports():
    printed = ["Error: cannot open /home/a at 3080", "Error: cannot open /copy/a at 3082", "Error: something else"]
    main, trial, other = (output.explain_exit(1, each, was_ready=False, seconds=1).key for each in printed)
    assert main == trial != other


def test_what_dsh_passed_over_is_reported_once_each():
    printed = 'dsh: skipping profile bundle "pack": not installed\npatch: entry "ghost" not found\n'
    assert [(each.key, each.detail) for each in output.composition_warnings(printed * 2)] == [
        ("bundle:pack", "bundle pack is skipped: not installed"),
        ("config:ghost", 'patch: entry "ghost" not found'),
    ]


def test_a_port_that_only_an_optional_plugin_missed_is_not_the_cause():
    optional = "dsh: warning: 1 entry did not activate\nbot (x): Error: listen EADDRINUSE: in use :::9000\n"
    assert (output.taken_port(optional), output.taken_port(optional + REQUIRED)) == (None, 3080)


def test_a_data_file_is_named_by_its_unit_or_its_whole_path():
    files = ["storages/workspace.json", "storages/other.json", "sessions/a/log.jsonl", "sessions/a/log.jsonl.zst"]
    printed = "StorageError: unit 'workspace': not JSON; cannot read /home/sessions/a/log.jsonl.zst: corrupt"
    assert output.named_data_files(printed, files) == [files[0], files[3]]


@pytest.mark.parametrize(("printed", "ran"), [(READY, True), (FATAL, True), ("sh: 1: dsh: not found\n", False)])
def test_a_shells_complaint_is_not_dshs_own_output(printed, ran):
    assert output.got_going(printed) is ran


def test_the_last_words_are_those_of_the_row_that_ended_the_boot():
    optional = "  extra\n    Package: extra\n    Error: optional\n"
    old = "Error: dsh: 1 entry did not activate\ncredentials: TypeError: no\n    at parse\n"
    assert output.last_words(REQUIRED.replace("  webserver", f"{optional}  webserver")).startswith("webserver: Error")
    assert output.last_words(old) == "Error: dsh: 1 entry did not activate credentials: TypeError: no"
