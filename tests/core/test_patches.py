import pytest
from dshd.harness import yamltext
from dshd.harness.patches import DISABLED_NOTE, Patch, Piece, same_row
from hypothesis import given
from hypothesis import strategies as st

from .homes import BOM, SAVINGS, however_saved, inserting, quickly

SAMPLE = """\
# my plugins
- id: title
  config:
    id: nested
- insert:
    # the first
    - id: one
      name: ./one.mjs
    - name: two-plugin
"""
A, B = "- id: a\n", "- id: b\n"


def outline(patch):
    return [(row.kind, row.label) for row in patch.rows.values()]


def without(text, label):
    patch = Patch.unfolded(text)
    [key] = [key for key, row in patch.rows.items() if row.label == label]
    return str(patch.with_row(key, None))


@however_saved
def test_rows_are_found_however_the_file_was_saved(save):
    assert outline(Patch.parse(save(SAMPLE))) == [("row", "title"), ("inserted", "one"), ("inserted", "two-plugin")]


def test_a_row_knows_its_line():
    assert [row.line for row in Patch.parse(SAMPLE).rows.values()] == [2, 7, 9]


def test_rows_of_one_name_are_numbered_and_inserted_ones_are_counted_apart():
    assert list(Patch.parse(A + A + inserting("a")).rows) == [(False, "a", 0), (False, "a", 1), (True, "a", 0)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- id: a\n  config: {x: 1\n" + B, [("row", "a"), ("row", "b")]),
        (A + "oops\n" + B, [("row", "a"), ("stray", "at line 2"), ("row", "b")]),
        ("--- # rows\n" + A + "... # end\n", [("row", "a")]),
        ("- id: a\n  config: {\n    x: 1\n}\n" + B, [("row", "a"), ("row", "b")]),
        ("- id: a\n  config:\n    list:\n      []\n", [("row", "a")]),
        ("- insert:\n  - id: a\n  - id: b\n", [("inserted", "a"), ("inserted", "b")]),
        ("- insert:\n    - id: a\n      list:\n        - id: b\n", [("inserted", "a")]),
        ("- insert:\n    - id: a\n    - id: b\n  id: group\n", [("row", "group")]),
        ("- insert:\n    id: a\n", [("row", "at line 1")]),
    ],
)
def test_rows_are_told_apart_by_their_indentation(text, expected):
    assert outline(Patch.parse(text)) == expected


@pytest.mark.parametrize(
    ("text", "row_id"),
    [
        ("- id: a  # note\n", "a"),
        ("- 'id': \"a b\"\n", "a b"),
        ("- id: a#1,b\n", "a#1,b"),
        ("- id: # none\n", None),
        ("-\n  id: a\n", "a"),
        ("- # note\n  id: a\n", "a"),
        ("- config:\n    id: nested\n  id: a\n", "a"),
        ("- config:\n    id: nested\n", None),
        ("- {config: {id: nested}, id: a}\n", "a"),
        ("- {note: '}', id: a}\n", "a"),
    ],
)
def test_a_field_is_the_rows_own_and_not_a_nested_one(text, row_id):
    assert Piece("row", text).field("id") == row_id


@pytest.mark.parametrize(
    ("text", "label", "left"),
    [
        (A + "# about b\n" + B, "a", "# about b\n" + B),
        (A, "a", "[]\n"),
        (BOM + "- id: a\r\n# note\r\n", "a", BOM + "# note\r\n[]\r\n"),
        (inserting("a", "b"), "a", inserting("b")),
        (inserting("a") + B, "a", B),
        ("- insert: # mine\n    - id: a\n" + B, "a", "# mine\n" + B),
        ("- id: a\n  prompt: |\n    text\n    # a heading\n" + B, "a", B),
    ],
)
def test_removing_a_row_leaves_a_valid_patch_and_every_comment(text, label, left):
    assert without(text, label) == left


def test_a_comment_does_not_slide_into_the_block_text_above_it():
    left = without("- id: a\n  prompt: |\n    text\n" + B + "    # old setting\n", "b")
    assert left == "- id: a\n  prompt: |\n    text\n# old setting\n"


@pytest.mark.parametrize(
    ("text", "is_inserted", "expected"),
    [
        ("[]\n", False, B),
        ("[] # none yet\n", False, "# none yet\n" + B),
        ("- id: a", False, A + B),
        ("  - id: a\n", False, "  - id: a\n  - id: b\n"),
        (A, True, A + "- insert:\n    - id: b\n"),
    ],
)
def test_a_new_row_goes_last_at_the_files_own_margin(text, is_inserted, expected):
    row = Piece("inserted" if is_inserted else "row", B)
    assert str(Patch.parse(text).with_row((is_inserted, "b", 0), row)) == expected


def test_a_replaced_row_keeps_its_place_and_depth():
    patch = Patch.parse("- insert:\n  - id: a\n  - id: b\n")
    row = Piece("inserted", "    - id: a\n      x: 1\n")
    assert str(patch.with_row((True, "a", 0), row)) == "- insert:\n  - id: a\n    x: 1\n  - id: b\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[{id: a}, {id: b}]\n", A + B),
        ('[\n  {"id": "a"},\n  {"id": "b"}\n]\n', '- "id": "a"\n- "id": "b"\n'),
        ("- insert: [{id: a}, {id: b}]\n", "- insert:\n  - id: a\n  - id: b\n"),
        ("- {insert: [{id: a}]}\r\n", "- insert:\r\n  - id: a\r\n"),
        ('[{"insert": [{id: a}]}]', "- insert:\n  - id: a\n"),
        ("- id:   odd\n  x: {\n- insert: [{id: a}]\n", "- id:   odd\n  x: {\n- insert:\n  - id: a\n"),
    ],
)
def test_a_list_on_one_line_is_unfolded_and_no_other_row_is_touched(text, expected):
    assert str(Patch.unfolded(text)) == expected


@pytest.mark.parametrize("text", ["[{id: a}]\n" + B, "[{id: a\n", "- id: a\n  config:\n    insert: [1, 2]\n"])
def test_unfolding_neither_mends_an_error_nor_touches_a_plugins_config(text):
    assert str(Patch.unfolded(text)) == text


@pytest.mark.parametrize("row_id", ["plain", "@scope/name", "it's", "true", "Null", "123", "a: b"])
def test_a_disabling_row_names_exactly_the_id(row_id):
    assert yamltext.load(str(Patch.parse("[]\n").disabling(row_id))) == [{"id": row_id, "disabled": True}]


def test_a_disabling_row_follows_the_files_margin_and_line_ends():
    expected = f"  - id: a\r\n  - id: b\r\n    disabled: true  {DISABLED_NOTE}\r\n"
    assert str(Patch.parse("  - id: a\r\n").disabling("b")) == expected


def test_only_rows_that_dshd_disabled_and_that_still_are_count_as_its_own():
    text = str(Patch.parse("- id: mine\n  disabled: true\n").disabling("@scope/a").disabling("b"))
    assert Patch.parse(text).disabled_by_dshd() == ["@scope/a", "b"]
    assert Patch.parse("false".join(text.rsplit("true", 1))).disabled_by_dshd() == ["@scope/a"]


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("- id: a\r\n  x: 1\r\n", True),
        ("    - id: a\n      x: 1", True),
        ("- id: a\n  x: 2\n", False),
        ("- id: a\n    x: 1\n", False),
        (None, False),
    ],
)
def test_line_ends_and_depth_are_not_edits(other, is_same):
    assert same_row(Piece("row", "- id: a\n  x: 1\n"), other and Piece("row", other)) is is_same


@pytest.mark.timeout(10)
@pytest.mark.parametrize("filling", [" ", "- ", "#", "'", "| "])
def test_a_very_long_line_is_read_in_linear_time(filling):
    assert outline(Patch.unfolded(f"- id: a\n  x: {filling * 50_000}x\n")) == [("row", "a")]


SCRAPS = ["- id: a", "- insert:", "    - id: b", "  id: g", "[]", "x: |", "# c", "---", "}", " ", "\t", BOM]
SCRAPS += ["\n", "\n", "\r\n", "\n  ", "\r", "\u2028"]
BODIES = [
    [],
    ["name: ./x.mjs  # mine"],
    ["config: {id: other, list: [1, 2]}"],
    ["config:", "  list:", "  - id: other", "# between", "  more: 1"],
    ["prompt: |", "  - id: other", "", "  # a heading"],
]


@st.composite
def valid_patches(draw):
    lines, margin, is_open = [], " " * draw(st.sampled_from([0, 2])), False
    for number in range(draw(st.integers(1, 5))):
        is_inserted = draw(st.booleans())
        lines += draw(st.sampled_from([[], [""], ["# note"], ["# note", "        # deep note"]]))
        lines += [f"{margin}- insert:"] * (is_inserted and not is_open)
        indent, is_open = margin + "    " * is_inserted, is_inserted
        lines += [f"{indent}- id: row{number}", *(f"{indent}  {line}" for line in draw(st.sampled_from(BODIES)))]
    return SAVINGS[draw(st.sampled_from(["clean", "bom", "crlf"]))]("\n".join(lines) + "\n")


def as_yaml_reads_it(text):
    return [row for entry in yamltext.load(text) for row in entry.get("insert", [entry])]


@quickly
@given(st.lists(st.sampled_from(SCRAPS), max_size=25).map("".join))
def test_any_text_at_all_survives_being_split_into_rows(text):
    assert Patch.parse(text).rewritten(lambda row: row.text) == text


@quickly
@given(valid_patches(), st.data())
def test_a_valid_patch_round_trips_and_loses_only_the_row_that_is_removed(text, data):
    assert str(Patch.unfolded(text)) == text
    rows = as_yaml_reads_it(text)
    gone = rows.pop(data.draw(st.integers(0, len(rows) - 1)))
    assert as_yaml_reads_it(without(text, gone["id"])) == rows
