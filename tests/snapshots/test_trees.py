import pytest
from dshd.base.errors import Refused
from dshd.snapshots import Entry

from .folders import Link, tree_of


def test_absent_paths_read_as_nothing(store):
    tree = tree_of(store, {"a/file": b"x"})
    assert store.entry(tree, "a/file/below") is store.entry(tree, "b") is None
    assert store.listing(tree, "a/file") == store.listing(tree, "b") == {}
    assert store.edit(tree, {"b/c": None, "a/file/below": None}) == tree


def test_a_subtree_can_be_grafted_and_edited_at_once(store):
    package = tree_of(store, {"index.js": b"code", "bin": Link("index.js"), "junk": b""})
    grafted = store.edit(store.empty, {"a/b/junk": None, "a/b": Entry("dir", 0o755, package, 0)})
    assert grafted == tree_of(store, {"a/b/index.js": b"code", "a/b/bin": Link("index.js")})
    assert store.links(grafted) == {"a/b/bin": "index.js"}


@pytest.mark.parametrize("path", ["../x", "/x", "a/../../x", "", "link/x", "file/x", "nul\0", "d/" * 200])
def test_an_edit_stays_inside_the_tree(store, path):
    tree = tree_of(store, {"link": Link("/tmp"), "file": b""})
    with pytest.raises(Refused):
        store.edit(tree, {path: store.put_file(b"")})
