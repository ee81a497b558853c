import pytest
from dshd.base.errors import NotFound

from .folders import build, snapshot


def test_a_shelf_has_its_own_snapshots_and_pruning_another_spares_their_content(store, home):
    shelf = store.shelf("other")
    theirs = snapshot(shelf, build(home, {"a": b"theirs"}))
    ours = snapshot(store, build(home, {"a": b"ours"}))

    assert store.prune(spare=(), keep_last=1, keep_days=0, now=0) == []

    assert (store.snapshots(), shelf.snapshots(), store.stats().count) == ([ours], [theirs], 1)
    assert store.content(store.entry(theirs.tree, "a")) == b"theirs"
    with pytest.raises(NotFound):
        store.get(theirs.id)
    shelf.forget([theirs.id])
    assert shelf.snapshots() == []
