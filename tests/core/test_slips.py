import pytest
from dshd.harness.home import CREDENTIALS, HOME_PATCH
from dshd.harness.lint import ConfigFile, find_rejected_boms
from dshd.harness.slips import mend

from .homes import BOM, HOME, MANIFEST, PATCH, config_of

BESIDE, EMPTY = "removed the `[]` beside the rows of", "added `[]` to the empty"


@pytest.mark.parametrize(
    ("path", "text", "mended", "done"),
    [
        (PATCH, "[]\n- id: a\n", "- id: a\n", BESIDE),
        (PATCH, BOM + "# top\r\n[]\r\n- id: a\r\n", BOM + "# top\r\n- id: a\r\n", BESIDE),
        (HOME_PATCH, "- id: a\n[] # stock\n", "- id: a\n# stock\n", BESIDE),
        (PATCH, "", "[]\n", EMPTY),
        (PATCH, BOM, BOM + "[]\n", EMPTY),
        (PATCH, "# - id: a", "# - id: a\n[]\n", EMPTY),
        (MANIFEST, BOM + "{}\r\n", "{}\r\n", "removed the byte order mark from"),
    ],
)
def test_a_known_slip_is_mended_in_place(path, text, mended, done):
    assert list(mend(HOME, {path: ConfigFile(text, 0o640)})) == [(path, ConfigFile(mended, 0o640), f"{done} {path}")]


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o602])
def test_credentials_that_others_can_reach_are_made_private(mode):
    assert list(mend(HOME, {CREDENTIALS: ConfigFile("a: 1\n", mode)})) == [
        (CREDENTIALS, ConfigFile("a: 1\n", 0o600), "made .credentials.yaml private (mode 600)")
    ]


@pytest.mark.parametrize(
    "files",
    [
        {PATCH: "[]\n", MANIFEST: "{}", CREDENTIALS: ConfigFile("", 0o400)},
        {PATCH: BOM + "- id: a\r\n"},
        {PATCH: "- insert:\n"},
        {PATCH: "- id: a\n  config: {\n"},
        {PATCH: "- insert:\n- id: a\n  config: {\n"},
    ],
)
def test_a_file_that_is_fine_or_broken_in_another_way_is_left_alone(files):
    assert list(mend(HOME, config_of(files))) == []


def test_a_patch_loses_its_byte_order_mark_only_if_dsh_cannot_parse_it():
    config = config_of({PATCH: BOM + "- id: a\n", HOME_PATCH: BOM + "- id: b\n"})
    errors = f"Error: dsh: failed to parse overlay {HOME.path / PATCH}: YAMLParseError: Unexpected scalar at node end"

    paths = [finding.subject for finding in find_rejected_boms(HOME, config, errors)]

    assert [(path, file.text) for path, file, _ in mend(HOME, config, paths)] == [(PATCH, "- id: a\n")]
