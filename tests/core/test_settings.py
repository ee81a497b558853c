import pytest
from dshd.base.errors import Refused
from dshd.supervisor.settings import MOST_BYTES, MOST_PROBLEMS, Settings, parse

from .homes import BOM, SAVINGS

SAMPLE = """\
# my settings
dsh: bundled
port: 4080
approval: always
health:
  interval: 2s
  frozen_after: 1.5m
snapshots:
  include: [notes, tools/bin]
"""
VALUES = Settings(
    dsh="bundled",
    port=4080,
    approval="always",
    health={"interval": 2, "frozen_after": 90},
    snapshots={"include": ["notes", "tools/bin"]},
)
TYPINGS = {
    "old-mac": lambda text: text.replace("\n", "\r"),
    "mixed-line-ends": lambda text: text.replace("\n", "\r\n", 5),
    "document-marker": lambda text: f"---\n{text}",
    "comments": lambda text: text.replace("\n", " # 配置 ✅\n"),
    "capitals": lambda text: text.upper().replace("NOTES, TOOLS/BIN", "notes, tools/bin"),
    "dashes": lambda text: text.replace("_", "-"),
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t"),
    "no-break-spaces": lambda text: text.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
    "full-width": lambda text: text.replace("  ", "\u3000").replace(": ", "\uff1a"),
    "no-space-after-colon": lambda text: text.replace(": ", ":"),
    "number-as-text": lambda text: text.replace("4080", "'4080'"),
    "dotted-keys": lambda text: text.replace("health:\n", "").replace("  ", "health.", 2),
    "list-without-brackets": lambda text: text.replace("[", "").replace("]", ","),
}


def read(text):
    return parse(text.encode(), "dshd.yaml")


def refusal(text):
    with pytest.raises(Refused) as caught:
        parse(text if isinstance(text, bytes) else text.encode(), "dshd.yaml")
    return str(caught.value)


@pytest.mark.parametrize("save", (SAVINGS | TYPINGS).values(), ids=SAVINGS | TYPINGS)
def test_settings_are_the_same_however_they_were_typed_or_saved(save):
    assert read(save(SAMPLE)) == VALUES


@pytest.mark.parametrize("text", ["", BOM, "# nothing yet\n", "health:\nport:\n"])
def test_what_is_not_set_has_its_default(text):
    assert read(text) == Settings()


def test_false_means_off():
    assert read("preload: false\n").preload == "off"


def test_the_defaults_are_those_that_scripts_rely_on():
    defaults = read("")
    assert defaults.health.model_dump() == {"interval": 1, "frozen_after": 10, "busy_after": 120, "stable_after": 60}
    assert (defaults.port, defaults.profile, defaults.evolve.soak, defaults.evolve.notice) == (3080, "web", 5, 8)


def test_a_command_keeps_its_letter_case_and_colons():
    assert read("dsh: npx My:Dsh\n").dsh == "npx My:Dsh"


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("0", 0),
        ("'2.5'", 2.5),
        ("500ms", 0.5),
        (".5s", 0.5),
        ("5 Seconds", 5),
        ("2M", 120),
        ("1h30m", 5400),
        ("2 hrs 1 min", 7260),
        ("7d", 604800),
    ],
)
def test_a_duration_is_read_in_seconds(written, seconds):
    assert read(f"evolve.soak: {written}").evolve.soak == seconds


@pytest.mark.parametrize("written", ["soon", "5x", "-5s", "1,5s", "1.2.3s", "1m30", "1:30"])
def test_a_duration_that_could_be_misread_is_refused(written):
    problem = f"evolve.soak: '{written}' is not a duration such as 500ms, 5s, 2m or 1h"
    assert refusal(f"evolve.soak: {written}") == f"cannot use dshd.yaml: line 1: {problem}"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("health:\n  intervall: 1s", "line 2: unknown key health.intervall; did you mean health.interval?"),
        ("soak: 1s", "line 1: unknown key soak; did you mean evolve.soak?"),
        ("helth:\n  interval: 1s", "line 1: unknown key helth; did you mean health?"),
        ("health: 1s", "line 1: health is a section, and takes `key: value` lines under it"),
        ("health.interval: 1s\nHealth:\n  interval: 2s", "line 3: health.interval is set twice"),
        ("port: true", "line 1: port: it must be a whole number"),
        ("snapshots.keep_last: true", "line 1: snapshots.keep_last: it must be a whole number"),
        ("port: 65533", "line 1: port: Input should be less than or equal to 65532"),
        ("health.interval: 0", "line 1: health.interval: Input should be greater than or equal to 0.05"),
        ("evolve.soak: true", "line 1: evolve.soak: it must be a duration such as 5s or 2m"),
        ("evolve.soak: " + "9" * 400, "line 1: evolve.soak: Input should be less than or equal to 31536000"),
        ("resume: some", "line 1: resume: Input should be 'plans' or 'all'"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_setting_is_named_with_its_line(text, problem):
    assert refusal(text) == f"cannot use dshd.yaml: {problem}"


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        *((path, "must be a path inside the home, written relative to it") for path in ["/etc", "a/../..", "~/a", "."]),
        *((path, "is data, and data is never rolled back") for path in ["sessions", "./storages/a", "double/"]),
    ],
)
def test_snapshots_cannot_include_data_or_anything_outside_the_home(path, problem):
    expected = f"cannot use dshd.yaml: line 1: snapshots.include: '{path}' {problem}"
    assert refusal(f"snapshots.include: ['{path}']") == expected


def test_all_problems_are_reported_together_in_the_order_of_their_lines():
    assert refusal("port: true\nprot: 1\n") == (
        "cannot use dshd.yaml: line 1: port: it must be a whole number; line 2: unknown key prot; did you mean port?"
    )


def test_the_wrong_file_altogether_gives_a_bounded_message():
    assert refusal("".join(f"key{number}: 1\n" for number in range(100))).count("unknown key") == MOST_PROBLEMS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAMPLE.encode("utf-16"), "it is not UTF-8. Save it as that"),
        ("#" * (MOST_BYTES + 1), "it is longer than 64 KiB"),
        ("port = 4080", "it must hold `key: value` lines"),
        ("port: 1\nport: 2", 'line 2: found duplicate key "port"'),
        (f"```yaml\n{SAMPLE}```\n", "line 1: found character '`' that cannot start any token"),
        (
            SAMPLE.replace("  interval", "\tinterval"),
            "line 7: expected <block end>, but found '<block mapping start>'. Indent with tabs or spaces, not both",
        ),
    ],
    ids=["utf-16", "too long", "ini", "duplicate", "code fence", "one tab among spaces"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    assert refusal(content) == f"cannot read dshd.yaml: {cause}"
