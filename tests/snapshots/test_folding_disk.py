"""Writes on a disk that treats names alike whatever their letter case or normal form, as a Mac's does."""

import unicodedata

import pytest
from dshd.base.errors import Conflict
from rig.disks import folding_disk

from .folders import EVERYTHING, build, read, spelled_out, tree_of

NFC, NFD = (unicodedata.normalize(form, "café.md") for form in ("NFC", "NFD"))
RENAMES = {
    "case": ({"Notes.md": b"text"}, {"notes.md": b"text"}),
    "case and content": ({"Notes.md": b"old"}, {"notes.md": b"new"}),
    "normal form": ({NFC: b"text"}, {NFD: b"text"}),
    "directory": ({"Skills/a/b": b"text", "Skills/c": b"old"}, {"skills/a/b": b"text", "skills/c": b"new"}),
    "file to directory": ({"Name": b"text"}, {"name/a": b"text"}),
}


@pytest.fixture
def disk(tmp_path):
    with folding_disk(tmp_path / "disk") as mount_point:
        yield mount_point


@pytest.mark.parametrize("layouts", RENAMES.values(), ids=RENAMES)
@pytest.mark.parametrize("method", ["write", "mirror"])
def test_a_rename_to_an_equivalent_name_keeps_the_file_in_both_directions(store, disk, layouts, method):
    first, second = layouts
    root = build(disk / "home", first)

    for old, new in ((first, second), (second, first)):
        if method == "write":
            store.write(root, tree_of(store, old), tree_of(store, new))
        else:
            store.mirror(tree_of(store, new), root, EVERYTHING)

        assert read(root) == spelled_out(new)


@pytest.mark.parametrize(
    ("on_disk", "old", "new"),
    [
        pytest.param({"A": b"mine"}, {"A": b"mine"}, {"A": b"mine", "a": b"other"}, id="a file that stays"),
        pytest.param({"A": b"mine"}, {}, {"a": b"other"}, id="an untracked file"),
        pytest.param({"D/a": b"1", "D/b": b"mine"}, {"D/a": b"1"}, {"d/a": b"1"}, id="a directory that stays"),
    ],
)
def test_a_write_that_would_replace_something_of_an_equivalent_name_is_refused(store, disk, on_disk, old, new):
    root = build(disk / "home", on_disk)

    with pytest.raises(Conflict):
        store.write(root, tree_of(store, old), tree_of(store, new))

    assert read(root) == spelled_out(on_disk)
