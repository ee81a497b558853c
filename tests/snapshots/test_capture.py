import os
import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from dshd.base.errors import Refused
from dshd.snapshots import Scope, Store, disk
from dshd.snapshots.paths import MAX_DEPTH
from dshd.snapshots.statcache import is_settled

from .folders import EVERYTHING, Folder, Link, build, read, settle, snapshot, spelled_out, tree_of

PROFILE = Scope(("profiles/web", ".env"), ("/profiles/web/cordis.yml", "/profiles/web/*.lock"))


def held(store, tree):
    return [change.path for change in store.diff(store.empty, tree) if change.after.kind != "dir"]


def before_opening(monkeypatch, action):
    read_small = disk.read_small  # the first step in reading any file
    monkeypatch.setattr(disk, "read_small", lambda path, size: (action(path), read_small(path, size))[1])


def test_only_the_scope_is_captured(store, home):
    inside = [".env", "profiles/web/a.yml", "profiles/web/node_modules/cordis.yml", "profiles/web/node_modules/x.lock"]
    outside = ["sessions/chat", "profiles/webby/a", "profiles/web/cordis.yml", "profiles/web/x.lock/pid"]
    build(home, dict.fromkeys(inside + outside, b""))
    assert held(store, store.capture(home, PROFILE).tree) == inside
    assert [path for path in inside + outside if PROFILE.holds(path)] == inside
    assert not PROFILE.holds("profiles")


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        (("*.log",), ["a/cache/z", "cache"]),
        (("/*.log",), ["a/b/y.log", "a/cache/z", "cache"]),
        (("cache/",), ["a/b/y.log", "cache", "x.log"]),
        (("/a/**/*.log",), ["a/cache/z", "cache", "x.log"]),
        (("/*/b",), ["a/cache/z", "cache", "x.log"]),
        (("*.log", "!/a/b/y.log"), ["a/b/y.log", "a/cache/z", "cache"]),
    ],
)
def test_patterns_mean_what_they_do_in_git(store, home, patterns, left):
    everything, scope = ["a/b/y.log", "a/cache/z", "cache", "x.log"], Scope((".",), patterns)
    build(home, dict.fromkeys(everything, b""))
    assert held(store, store.capture(home, scope).tree) == left
    assert list(filter(scope.holds, everything)) == left


def test_anchored_patterns_are_not_tried_deep_down():
    assert PROFILE.may_exclude_in("profiles/web")
    assert not PROFILE.may_exclude_in("profiles/web/node_modules")


def test_an_ancestor_is_no_part_of_the_tree(store, home):
    bare = store.capture(home, PROFILE).tree
    build(home, {"profiles": Folder(0o700), "profiles/other": b"theirs"})
    assert store.capture(home, PROFILE).tree == bare
    assert store.diff(store.empty, bare) == []

    filled = store.edit(bare, {"profiles/web/a": store.put_file(b"a")})
    store.write(home, bare, filled)
    assert store.capture(home, PROFILE).tree == filled
    (home / "profiles/other").unlink()
    store.write(home, filled, store.empty)
    assert read(home) == {"profiles": Folder(0o700)}


def test_a_linked_ancestor_is_recorded_as_a_link(store, home):
    build(home, {"elsewhere/web/a": b"a", "profiles": Link("elsewhere")})
    tree = store.capture(home, PROFILE).tree
    assert held(store, tree) == ["profiles"]
    assert store.links(tree) == {"profiles": "elsewhere"}


def test_a_pipe_is_skipped(store, home):
    os.mkfifo(home / "pipe")
    assert store.capture(home, EVERYTHING).tree == store.empty


def test_unchanged_files_are_not_read_again_even_after_a_restart(store, home, tmp_path, monkeypatch):
    build(home, {"a/same": b"1", "a/edited": b"2", "b/same": b"3"})
    settle()
    store.capture(home, EVERYTHING)
    (home / "a/edited").write_bytes(b"4")
    opened = []
    before_opening(monkeypatch, opened.append)
    with closing(Store(tmp_path / "store")) as restarted:
        assert restarted.capture(home, EVERYTHING).tree == tree_of(store, read(home))
    assert opened == [str(home / "a/edited")]


def test_an_edit_that_restores_size_and_mtime_is_noticed(store, home):
    old = (build(home, {"a": b"old"}) / "a").stat()
    settle()
    store.capture(home, EVERYTHING)
    (home / "a").write_bytes(b"new")
    os.utime(home / "a", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert store.capture(home, EVERYTHING).tree == tree_of(store, {"a": b"new"})


def test_an_edit_in_the_same_instant_is_noticed(store, home, monkeypatch):
    frozen = disk.scan(str(build(home, {"a": b"old"})))
    monkeypatch.setattr(disk, "scan", lambda _: frozen)  # the clock stands still, so no timestamp moves
    monkeypatch.setattr("dshd.snapshots.walk.time", SimpleNamespace(time_ns=lambda: frozen["a"].st_ctime_ns + 1))
    store.capture(home, EVERYTHING)
    (home / "a").write_bytes(b"new")
    assert store.capture(home, EVERYTHING).tree == tree_of(store, {"a": b"new"})


def test_whole_second_timestamps_take_longer_to_settle():
    assert is_settled(5_000_000_001, now_ns=6_000_000_000)
    assert not is_settled(5_000_000_000, now_ns=6_000_000_000)


def test_touched_lists_what_changed_since_a_moment(store, home):
    build(home, {"old": b"", "a/rewritten": b"same"})
    since = time.time_ns()
    settle()
    build(home, {"a/rewritten": b"same", "link": Link("old")})
    settle()
    assert store.capture(home, EVERYTHING).touched == ()
    assert store.capture(home, EVERYTHING, since_ns=since).touched == ("a/rewritten", "link")


def test_a_file_may_vanish_during_a_capture(store, home, monkeypatch):
    build(home, {"brief": b"1", "link": Link("x")})
    before_opening(monkeypatch, os.unlink)
    assert held(store, store.capture(home, EVERYTHING).tree) == ["link"]


def test_a_large_file_needs_little_memory(store, home, tmp_path):
    content = random.Random(1).randbytes(20 * disk.CHUNK_BYTES + 5)
    build(home, {"large": content})
    tracemalloc.start()
    tree = store.capture(home, EVERYTHING).tree
    store.write(tmp_path / "copy", store.empty, tree)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * disk.CHUNK_BYTES
    assert (tmp_path / "copy/large").read_bytes() == content
    assert store.put_file(content) == store.entry(tree, "large")


def test_a_large_file_may_change_while_it_is_read(store, home, monkeypatch):
    build(home, {"large": bytes(2 * disk.CHUNK_BYTES)})
    digest_of, edited = disk.digest_of, b"x" * 2 * disk.CHUNK_BYTES
    monkeypatch.setattr(disk, "digest_of", lambda chunks: (digest_of(chunks), build(home, {"large": edited}))[0])
    assert store.content(store.entry(snapshot(store, home).tree, "large")) == edited
    assert store.verify() == []


def test_nesting_has_a_limit(store, home, tmp_path):
    deepest = "d/" * (MAX_DEPTH - 1) + "f"
    store.mirror(snapshot(store, build(home, {deepest: b""})).tree, tmp_path / "copy", EVERYTHING)
    assert read(tmp_path / "copy") == spelled_out({deepest: b""})
    assert store.verify() == []
    with pytest.raises(Refused, match=f"more than {MAX_DEPTH} levels"):
        store.capture(build(home, {"d/" + deepest: b""}), EVERYTHING)


def test_reads_do_not_wait_for_a_capture(store, home, monkeypatch):
    first = snapshot(store, build(home, {"a": b"1"}))
    build(home, {"b": b"2"})
    started, may_go_on = threading.Event(), threading.Event()
    before_opening(monkeypatch, lambda _: (started.set(), may_go_on.wait(10)))
    with ThreadPoolExecutor() as pool:
        capture = pool.submit(store.capture, home, EVERYTHING)
        assert started.wait(10)
        assert store.content(store.listing(store.get(first.id).tree)["a"]) == b"1"
        assert store.stats().count == 1
        assert not capture.done()
        may_go_on.set()
        assert held(store, capture.result().tree) == ["a", "b"]


@pytest.mark.parametrize("edited", [b"", b"less", b"a good deal more than before"])
def test_a_file_may_change_size_between_the_scan_and_the_read(store, home, monkeypatch, edited):
    build(home, {"a": b"as it was"})
    before_opening(monkeypatch, lambda _: build(home, {"a": edited}))
    taken = snapshot(store, home)
    assert store.content(store.entry(taken.tree, "a")) == edited
    assert store.verify() == []
