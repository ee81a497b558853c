import pytest
from dshd.harness.home import ENV, HOME_PATCH, SETTINGS, STOCK_BUNDLES
from dshd.harness.lint import ConfigFile
from dshd.testbed.hometree import carry_over

from .homes import MANIFEST, MODULES, PATCH, Link, inserting

A, B, C = (f"- id: {name}\n" for name in "abc")
EDIT, OTHER_EDIT = "  x: 1\n", "  x: 2\n"


def test_an_edit_gives_a_new_tree_and_keeps_the_mode_and_any_bytes(tree_of):
    before = tree_of({ENV: ConfigFile("A=1", 0o640)})
    after = before.with_text(ENV, "A=\udcff").with_text(SETTINGS, "")
    assert before.config == {ENV: ConfigFile("A=1", 0o640)}
    assert after.config == {ENV: ConfigFile("A=\udcff", 0o640), SETTINGS: ConfigFile("", 0o600)}
    assert not before.home.path.exists()


def test_a_file_is_read_through_links_inside_the_tree_and_out_of_it(tree_of, tmp_path):
    (tmp_path / "dotfile").write_text("outside")
    (tmp_path / "home").mkdir()
    tree = tree_of({PATCH: Link(f"../../{HOME_PATCH}"), HOME_PATCH: Link("skills/x"), "skills/x": "inside"})
    assert tree.text(PATCH) == "inside"
    assert tree.with_text(PATCH, "inside") == tree
    assert tree_of({ENV: Link("../dotfile")}).text(ENV) == "outside"


@pytest.mark.parametrize(
    "files", [{}, {f"{ENV}/x": ""}, {ENV: Link("nowhere")}, {ENV: Link(SETTINGS), SETTINGS: Link(ENV)}]
)
def test_a_folder_a_dangling_link_or_a_loop_is_no_file(tree_of, files):
    assert tree_of(files).file(ENV) is None


def test_what_exists_is_asked_of_the_tree_inside_its_scope_and_of_the_disk_outside(tree_of):
    tree = tree_of({"skills/held": "", "skills/linked": Link("/code")})
    (tree.home.path / "skills/only-live").mkdir(parents=True)
    (tree.home.path / "unheld").touch()
    there, missing = ["skills/held", "skills/linked/x", "unheld"], ["skills/only-live", "skills/held/x", "../gone"]
    assert [path for path in there + missing if tree.exists(tree.home.path / path)] == there


def test_changed_paths_name_files_and_links_but_not_their_folders(tree_of):
    before, after = tree_of({ENV: "1", SETTINGS: ""}), tree_of({ENV: "2", SETTINGS: "", "skills/a/b": Link("x")})
    assert before.changed_paths(after) == [ENV, "skills/a/b"]


def test_a_pristine_home_holds_only_the_stock_bundles(tree_of):
    pristine = tree_of({PATCH: A, ENV: "A=1", f"{MODULES}/x/index.js": "", "skills/x": ""}).pristine()
    assert tree_of({}).changed_paths(pristine) == [MANIFEST]
    assert pristine.manifest.bundles == list(STOCK_BUNDLES)


@pytest.mark.parametrize(
    ("old", "new", "onto", "merged", "conflicts"),
    [
        ({"d/a": "1"}, {"d/a": "2"}, {"d/a": "1", "d/b": "1"}, {"d/a": "2", "d/b": "1"}, []),
        ({"d/a": "1"}, {}, {"d/a": "1", "d/b": "1"}, {"d/b": "1"}, []),
        ({}, {"d/a": "1"}, {"d/b": "1"}, {"d/a": "1", "d/b": "1"}, []),
        ({"a": "1"}, {"a": "2"}, {"a": "2"}, {"a": "2"}, []),
        ({"a": "1"}, {"a": "2", "b": "2"}, {"a": "3"}, {"a": "3", "b": "2"}, ["a"]),
        ({"d/a": "1"}, {}, {"d/a": "3"}, {"d/a": "3"}, ["d/a"]),
        ({}, {"d/a": "1"}, {"d": "a file"}, {"d": "a file"}, ["d"]),
    ],
)
def test_a_change_is_carried_over_and_never_overwrites_another(tree_of, old, new, onto, merged, conflicts):
    assert carry_over(*map(tree_of, (old, new, onto)), by_row=False) == (tree_of(merged), conflicts)


@pytest.mark.parametrize(
    ("old", "new", "onto", "merged"),
    [
        (A + B, A + EDIT + B, A + B + OTHER_EDIT, A + EDIT + B + OTHER_EDIT),
        ("[]\n", A, B, B + A),
        (A + B, A, "# note\n" + A + B + C, "# note\n" + A + C),
        (A + A + EDIT, "[]\n", A + A + EDIT + B, B),
        (A + B, B, "- id: a\r\n- id: b\r\n", "- id: b\r\n"),
        (inserting("a"), "[]\n", inserting("a", "b"), inserting("b")),
        ("[{id: a}]\n", "[]\n", "[{id: a}, {id: b}]\n", B),
    ],
)
def test_edits_to_different_rows_of_one_patch_are_merged(tree_of, old, new, onto, merged):
    trees = [tree_of({PATCH: text}) for text in (old, new, onto)]
    tree, conflicts = carry_over(*trees, by_row=True)
    assert (tree.text(PATCH), conflicts) == (merged, [])
    assert carry_over(*trees, by_row=False) == (trees[2], [PATCH])


@pytest.mark.parametrize("new", [A + EDIT + B, B])
def test_two_edits_to_one_row_conflict_and_none_of_that_file_changes(tree_of, new):
    trees = [tree_of({PATCH: text}) for text in (A, new, A + OTHER_EDIT)]
    assert carry_over(*trees, by_row=True) == (trees[2], [PATCH])
