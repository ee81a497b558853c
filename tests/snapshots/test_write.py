import os
import shutil
import tempfile
from pathlib import Path

import pytest
from dshd.base.errors import Conflict, Damaged, DshdError
from dshd.snapshots import Scope, Store
from dshd.snapshots.writer import MANY_CHANGES

from .folders import EVERYTHING, File, Folder, Link, build, in_child, read, spelled_out, tamper, tree_of

NOBODY = 65534


def write(store, home, old, new):
    store.write(home, tree_of(store, old), tree_of(store, new))


def as_ordinary_user(check):
    """Permissions do not bind root."""

    def work():
        if os.getuid() == 0:
            os.chown(scratch, NOBODY, NOBODY)
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        check(Store(Path(scratch, "store")), Path(scratch, "home"))

    with tempfile.TemporaryDirectory() as scratch:
        assert in_child(work) == 0


@pytest.mark.parametrize("new", [File(b"new"), File(b"old", 0o755)])
def test_a_hard_linked_file_is_not_changed_in_place(store, home, tmp_path, new):
    shared = build(tmp_path / "shared", {"a": b"old"})
    for root in (home, build(tmp_path / "copy", {})):
        os.link(shared / "a", root / "a")
    write(store, home, {"a": b"old"}, {"a": new})
    store.mirror(tree_of(store, {"a": new}), tmp_path / "copy", EVERYTHING)
    assert read(home) == read(tmp_path / "copy") == {"a": new}
    assert read(shared) == {"a": File(b"old")}


@pytest.mark.parametrize(
    ("old", "found", "new", "named"),
    [
        ({"a": b"1", "b": b"1"}, {"a": b"x", "b": b"x"}, {"a": b"2"}, "a, b"),
        ({"a": b"1"}, {}, {"a": b"2"}, "a"),
        ({"a": b"1"}, {"a": File(b"1", 0o600)}, {"a": b"2"}, "a"),
        ({}, {"a": b"x"}, {"a": b"2"}, "a"),
        ({"a/b/c": b"1"}, {"a/b/c": b"1", "a/b/stranger": b"x"}, {"a": b"2"}, "a/b/stranger"),
        ({"a": Folder()}, {"a": Link("b"), "b": Folder()}, {"a/new": b"2"}, "a"),
    ],
)
def test_a_path_that_changed_meanwhile_stops_the_whole_write(store, home, old, found, new, named):
    build(home, found)
    with pytest.raises(Conflict, match=f"changed meanwhile: {named}\\."):
        write(store, home, old, new | {"innocent": b""})
    assert read(home) == spelled_out(found)


def test_paths_that_are_done_or_foreign_are_left_alone(store, home):
    build(home, {"done": b"2", "same": b"edited", "gone/ours": b"1", "gone/theirs": b"x"})
    inode = (home / "done").stat().st_ino
    write(store, home, {"done": b"1", "same": b"1", "gone/ours": b"1"}, {"done": b"2", "same": b"1", "new": b"2"})
    assert read(home) == spelled_out({"done": b"2", "same": b"edited", "gone/theirs": b"x", "new": b"2"})
    assert (home / "done").stat().st_ino == inode
    assert not store.finish_write()


def test_nothing_is_removed_through_a_link(store, home):
    found = {"a": Link("b"), "b/file": b"1"}
    write(store, build(home, found), {"a/file": b"1"}, {"a": Folder()})
    assert read(home) == spelled_out(found)


def test_an_ancestor_turns_into_a_link_and_back(store, home):
    scope, linked = Scope(("profiles/web",)), {"profiles": Link("elsewhere")}
    real = store.capture(build(home, {"profiles/web/a": b"1"}), scope).tree
    store.write(home, real, tree_of(store, linked))
    assert read(home) == linked
    store.write(home, store.capture(home, scope).tree, real)
    assert read(home) == spelled_out({"profiles/web/a": b"1"})


def test_a_large_write(store, home):
    layout = {f"package/{number}": b"%d" % number for number in range(MANY_CHANGES)}
    write(store, home, {}, layout)
    assert read(home) == spelled_out(layout)


def test_damaged_content_replaces_nothing(store, home, tmp_path):
    old = {"a": b"1", "z": b"1"}
    before, after = tree_of(store, old), tree_of(store, {"a": b"2", "z": b"precious"})
    tamper(tmp_path / "store", "UPDATE chunks SET data = ? WHERE data = ?", b"previous", b"precious")
    with pytest.raises(Damaged, match="cannot read z "):
        store.write(build(home, old), before, after)
    assert read(home) == spelled_out(old)


def test_read_only_folders_as_an_ordinary_user():
    locked = Folder(0o555)
    old = {"kept": locked, "kept/a": File(b"1", 0o444), "gone": locked, "gone/in": locked, "gone/in/a": b"1"}
    new = {"kept": locked, "kept/a": File(b"2", 0o400), "new": locked, "new/in": locked, "new/in/a": b"2"}

    def check(store, home):
        build(home, old).chmod(0o555)
        for start, end in [(old, new), (new, old)]:
            write(store, home, start, end)
            store.mirror(tree_of(store, end), home.with_name("copy"), EVERYTHING)
            assert read(home) == read(home.with_name("copy")) == spelled_out(end)
        assert home.stat().st_mode & 0o777 == 0o555

    as_ordinary_user(check)


def test_a_folder_of_another_user_stops_the_write_before_it_starts(store, home, monkeypatch):
    old = {"a": b"1", "theirs/b": b"1"}
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith("theirs"))
    with pytest.raises(DshdError, match="theirs: Permission denied"):
        write(store, build(home, old), old, {"a": b"2", "theirs": Folder()})
    assert read(home) == spelled_out(old)
    assert not store.finish_write()


@pytest.mark.parametrize("closed", [File(b"", 0), Folder(0)])
def test_an_unreadable_path_is_named_by_capture_and_cleared_by_mirror(closed):
    def check(store, home):
        build(home, {"a/secret": closed})
        with pytest.raises(DshdError, match="a/secret: Permission denied"):
            store.capture(home, EVERYTHING)
        store.mirror(tree_of(store, {"a/secret": b"1"}), home, EVERYTHING)
        assert read(home) == spelled_out({"a/secret": b"1"})

    as_ordinary_user(check)


def test_mirror_undoes_whatever_happened_inside_the_scope(store, home, tmp_path):
    scope, layout = Scope(("top/web",), ("*.lock",)), {"top/web/a": b"1", "top/web/b/c": b"2", "top/web/d": b"3"}
    tree, copy = store.capture(build(home, layout), scope).tree, tmp_path / "copy"
    outside = build(tmp_path / "outside", {"c": b"theirs"})
    store.mirror(tree, copy, scope)
    shutil.rmtree(copy / "top/web/b")
    (copy / "top/web/d").unlink()
    os.mkfifo(copy / "top/web/d")
    spared = {"top/data": b"x", "top/web/x.lock": b"x"}
    build(copy, {"top/web/a": b"9", "top/web/b": Link(str(outside)), "top/web/junk/x.lock": b""} | spared)
    store.mirror(tree, copy, scope)
    assert read(copy) == spelled_out(layout | spared)
    assert read(outside) == {"c": File(b"theirs")}
