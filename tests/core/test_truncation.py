import pytest
from dshd.harness import yamltext
from dshd.harness.home import CREDENTIALS, ENV
from dshd.testbed.truncation import find_truncated_files, find_wiped_entries, restore_text

from .homes import BOM, HOME, PATCH, config_of

GOOD = "- id: a\n- id: 'b'\n"


@pytest.mark.parametrize("path", [PATCH, ENV])
@pytest.mark.parametrize(
    ("text", "is_parsable", "expected"),
    [
        ("", True, True),
        (f"{BOM}\r\n", True, True),
        ("\0" * 4096, True, True),
        ("- id: a\n\0\0\0", True, True),
        ("- id: edited\n\0\0\0", True, True),
        ("- id: a\n- id: 'b", False, True),
        ("- id: a\n", True, False),
        ("# - id: a\n", False, False),
        (f"{GOOD}- id: [new\n", False, False),
        (GOOD, False, False),
    ],
)
def test_a_file_is_truncated_if_it_is_blank_or_a_damaged_start_of_the_good_one(path, text, is_parsable, expected):
    paths = find_truncated_files(config_of({path: GOOD}), config_of({path: text}), [] if is_parsable else [path])

    assert paths == ([path] if expected else [])


def format_credentials(signing_secret, **keys):
    records = {"client-connection/browser-session": {"kind": "grant", "payload": {"secret": signing_secret}}}
    return yamltext.dump({"version": 1, "records": records, **({"refs": keys} if keys else {})})


GOOD_ENV = "A=1\nB=22\nC=3\n"
GOOD_CREDENTIALS = format_credentials("old", A="1", B="2")


@pytest.mark.parametrize(
    ("path", "good_text", "text", "expected_names"),
    [
        (ENV, GOOD_ENV, "", ["A", "B", "C"]),
        (ENV, GOOD_ENV, "A=1\n\0\0\0", ["B", "C"]),
        (ENV, GOOD_ENV, "A=1\nB=2", ["C"]),
        (ENV, GOOD_ENV, "A=1\nB=22", []),
        (ENV, GOOD_ENV, "A=1\n", []),
        (ENV, GOOD_ENV, "# empty\n", []),
        (ENV, "# no variables\n", "", []),
        (PATCH, GOOD, "", ["a", "b"]),
        (PATCH, GOOD, "[]\n", []),
        (CREDENTIALS, GOOD_CREDENTIALS, "", ["A", "B"]),
        (CREDENTIALS, GOOD_CREDENTIALS, format_credentials("new"), ["A", "B"]),
        (CREDENTIALS, GOOD_CREDENTIALS, format_credentials("new", A="1"), ["B"]),
        (CREDENTIALS, GOOD_CREDENTIALS, format_credentials("old"), []),
        (CREDENTIALS, GOOD_CREDENTIALS, "# empty\n" + format_credentials("new"), []),
        (CREDENTIALS, format_credentials("old"), "", []),
        (CREDENTIALS, "A: flat\n", format_credentials("new", A="flat"), []),
    ],
)
def test_entries_count_as_wiped_only_if_no_edit_explains_their_loss(path, good_text, text, expected_names):
    wiped_entries = find_wiped_entries(HOME, config_of({path: good_text}), config_of({path: text}))

    assert wiped_entries == ({path: expected_names} if expected_names else {})


@pytest.mark.parametrize(
    ("path", "good_text", "wiped_text", "expected_text"),
    [
        (ENV, GOOD_ENV, "A=1\nB=2", GOOD_ENV),
        (ENV, GOOD_ENV, "\0\0\0D=4\n", GOOD_ENV + "D=4\n"),
        (ENV, GOOD_ENV, "\0\0\0B=new\n", "A=1\nB=new\nC=3\n"),
        (CREDENTIALS, GOOD_CREDENTIALS, "\0\0", GOOD_CREDENTIALS),
        (
            CREDENTIALS,
            GOOD_CREDENTIALS,
            format_credentials("new", B="changed", C="3"),
            format_credentials("new", A="1", B="changed", C="3"),
        ),
        (CREDENTIALS, "A: flat\n", format_credentials("new"), format_credentials("new", A="flat")),
    ],
)
def test_a_restore_keeps_the_entries_written_after_the_wipe(path, good_text, wiped_text, expected_text):
    assert restore_text(path, good_text, wiped_text) == expected_text
