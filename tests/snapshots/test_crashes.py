"""Kill a child at step 1, 2, 3... until it survives. A step is any call that reaches the disk or the database."""

import itertools
import os
import signal
import sys
from contextlib import closing

from dshd.snapshots import Store

from .folders import EVERYTHING, File, Folder, Link, build, in_child, read, snapshot, spelled_out, tree_of

STEPS = {"open", "flush", "fsync", "chmod", "fchmod", "mkdir", "rmdir", "symlink", "unlink", "rename", "replace"}
STEPS |= {"execute", "executescript", "commit"}

OLD = {"edited": b"1", "gone/a": b"1", "to-folder": Link("gone"), "to-file/a": b"1", "ro": Folder(0o555), "ro/a": b"1"}
NEW = {"edited": b"2", "link": Link("ro"), "to-folder/a": b"2", "to-file": b"2", "ro": Folder(0o500), "ro/a": b"2"}


def killed_at(step, folder, work):
    """False if `work` had fewer steps."""
    steps = itertools.count(1)

    def count(_frame, event, function):
        if event == "c_call" and function.__name__ in STEPS and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def child():
        sys.setprofile(count)
        work(Store(folder))

    outcome = in_child(child)
    assert outcome in (0, -signal.SIGKILL)
    return outcome != 0


def crashes(tmp_path, old, prepare):
    """Yields the reopened store and the home after each crash. `prepare` returns the work to be killed."""
    for step in itertools.count(1):
        folder, home = tmp_path / f"store-{step}", build(tmp_path / f"home-{step}", old)
        with closing(Store(folder)) as store:
            work = prepare(store, home)
        if not killed_at(step, folder, work):
            return
        with closing(Store(folder)) as store:
            yield store, home


def writing(old, new):
    def prepare(store, home):
        before, after = tree_of(store, old), tree_of(store, new)
        store.record(before, EVERYTHING, reason="test")
        return lambda store: store.write(home, before, after)

    return prepare


def test_a_killed_write_leaves_the_old_state_or_the_new(tmp_path):
    outcomes = []
    for store, home in crashes(tmp_path, OLD, writing(OLD, NEW)):
        interrupted = store.finish_write()
        assert read(home) in (spelled_out(OLD), spelled_out(NEW))
        assert store.verify() == []
        assert not store.finish_write()
        outcomes.append((read(home) == spelled_out(NEW), interrupted))
    phases = [phase for phase, _ in itertools.groupby(outcomes)]
    assert phases == [(False, False), (False, True), (True, True), (True, False)]
    assert not list(tmp_path.glob("store-*/*write*"))


def test_an_edit_after_a_crash_stays(tmp_path):
    old, new = {"a": b"1", "b": b"1", "c": b"1"}, {"a": b"2", "c": b"2", "d": b"2"}
    by_hand = dict.fromkeys("abd", File(b"by hand"))
    seen = set()
    for store, home in crashes(tmp_path, old, writing(old, new)):
        build(home, by_hand)
        store.finish_write()
        layout = read(home)
        seen.add(layout.pop("c"))
        assert layout == by_hand
    assert seen == {File(b"1"), File(b"2")}


def test_a_killed_snapshot_is_whole_or_absent(tmp_path):
    def prepare(store, home):
        snapshot(store, home)
        build(home, {"a/b": b"2", "c": Link("a")})
        return lambda store: (snapshot(store, home), store.stats())

    counts = set()
    for store, home in crashes(tmp_path, {"a/b": b"1"}, prepare):
        assert store.verify() == []
        trees = [recorded.tree for recorded in store.snapshots()]
        again = snapshot(store, home).tree
        assert store.verify() == []
        old, new = tree_of(store, {"a/b": b"1"}), tree_of(store, read(home))
        assert trees in ([old], [old, new])
        assert again == new
        counts.add(len(trees))
    assert counts == {1, 2}


def test_a_killed_prune_keeps_what_it_should(tmp_path):
    def prepare(store, home):
        snapshot(store, home)
        snapshot(store, build(home, {"a": b"2"}))
        return lambda store: store.prune(spare=(), keep_last=1, keep_days=0, now=0)

    counts = set()
    for store, _ in crashes(tmp_path, {"a": b"1"}, prepare):
        assert store.verify() == []
        assert store.content(store.entry(store.snapshots()[-1].tree, "a")) == b"2"
        counts.add(store.stats().count)
    assert counts == {1, 2}
