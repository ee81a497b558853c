import random
from contextlib import closing

import pytest
from dshd.base.errors import DiskFull
from dshd.snapshots import Store
from rig import disks
from rig.disks import fill

from .folders import EVERYTHING, Folder, build, read, snapshot, spelled_out, tree_of

LARGE = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def small_disk(tmp_path):
    with disks.small_disk(tmp_path / "disk") as disk:
        yield disk


@pytest.mark.parametrize("room", [0, 200_000, 1_500_000])
def test_a_snapshot_on_a_full_disk_loses_nothing(small_disk, home, room):
    with closing(Store(small_disk / "store")) as store:
        first = snapshot(store, build(home, {"a": b"1"}))
    fill(small_disk, leaving=room)
    with closing(Store(small_disk / "store")) as store:
        size = store.stats().disk_bytes
        with pytest.raises(DiskFull, match="the disk is full"):
            snapshot(store, build(home, {"large": LARGE}))
        assert store.stats().disk_bytes <= size
        assert store.snapshots() == [first]
        assert store.verify() == []
        (small_disk / "filler").unlink()
        assert store.content(store.entry(snapshot(store, home).tree, "large")) == LARGE


def test_a_new_store_on_a_full_disk(small_disk):
    fill(small_disk)
    with pytest.raises(DiskFull):
        Store(small_disk / "store")
    (small_disk / "filler").unlink()
    with closing(Store(small_disk / "store")) as store:
        assert store.snapshots() == []


@pytest.mark.parametrize("room", [0, 200_000])
def test_a_write_on_a_full_disk_leaves_the_old_state(small_disk, room):
    old, new = {"a": b"1", "gone": b"1", "ro": Folder(0o555)}, {"a": b"2", "ro/new/large": LARGE}
    home = build(small_disk / "home", old)
    with closing(Store(small_disk / "store")) as store:
        before, after = tree_of(store, old), tree_of(store, new)
        fill(small_disk, leaving=room)
        with pytest.raises(DiskFull):
            store.write(home, before, after)
        with pytest.raises(DiskFull):
            store.mirror(after, small_disk / "copy", EVERYTHING)
        assert read(home) == spelled_out(old)
        assert not store.finish_write()
        (small_disk / "filler").unlink()
        store.write(home, before, after)
        assert read(home) == spelled_out(new)


def test_pruning_frees_more_space_than_it_needs(small_disk, home):
    with closing(Store(small_disk / "store")) as store:
        first = snapshot(store, build(home, {"a": LARGE}))
        snapshot(store, build(home, {"a": LARGE[::-1]}))
        fill(small_disk, leaving=100_000)
        size = store.stats().disk_bytes
        assert store.prune(spare=(), keep_last=1, keep_days=0, now=0) == [first.id]
        assert store.stats().disk_bytes < size - 0.9 * len(LARGE)
        assert store.verify() == []
