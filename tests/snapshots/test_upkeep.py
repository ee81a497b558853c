"""The catalogue, pruning and verifying."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from dshd.base.errors import Damaged, NewerFormat, NotFound
from dshd.snapshots import Scope, Store, disk
from dshd.snapshots.retention import DAY_SECONDS, expired
from dshd.snapshots.trees import encode

from .folders import EVERYTHING, Link, build, settle, snapshot, tamper


def prune(store, spare=(), keep_last=0):
    return store.prune(spare=spare, keep_last=keep_last, keep_days=0, now=0)


def test_a_snapshot_reads_back_after_a_restart(store, home, tmp_path):
    scope = Scope(("a", "b"), ("*.lock",))
    tree = store.capture(build(home, {"a/x": b"123", "b": Link("a")}), scope).tree
    made = store.record(tree, scope, reason="manual", label="升级前", dsh_version="1", dsh_command=("npx", "dsh"))
    assert (made.files, made.size) == (2, 4)
    with closing(Store(tmp_path / "store")) as restarted:
        assert restarted.snapshots() == [made]
        assert restarted.get(made.id[:4].upper()) == made
        assert (restarted.stats().count, restarted.stats().newest) == (1, made.created)


def test_an_unknown_or_ambiguous_id_is_explained(store, home):
    with pytest.raises(NotFound, match="none yet"):
        store.get("abc")
    ids = [snapshot(store, home).id for _ in range(17)]  # two must share their first digit
    for typed in ("", "%", "zz"):
        with pytest.raises(NotFound, match=f"The newest are {ids[-1]}"):
            store.get(typed)
    initials = [id[0] for id in ids]
    with pytest.raises(NotFound, match="Type more"):
        store.get(max(initials, key=initials.count))


def test_the_store_is_private(store, home, tmp_path):
    snapshot(store, home)
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "store", *tmp_path.glob("store/*")]} == {0}


def test_a_newer_format_is_refused(store, tmp_path):
    tamper(tmp_path / "store", "PRAGMA user_version = 4")
    with pytest.raises(NewerFormat):
        Store(tmp_path / "store")


def test_a_store_of_format_1_opens_whole(home, tmp_path):
    old, new = random.Random(1).randbytes(3000), b"text " * 600
    with closing(Store(tmp_path / "store")) as store:
        first = snapshot(store, build(home, {"old": old}))
        listing = encode(store.listing(first.tree))
    tamper(tmp_path / "store", "UPDATE chunks SET data = ? WHERE digest = ?", listing, first.tree)
    tamper(tmp_path / "store", "ALTER TABLE chunks DROP COLUMN is_packed")
    tamper(tmp_path / "store", "PRAGMA user_version = 1")

    with closing(Store(tmp_path / "store")) as store:
        second = snapshot(store, build(home, {"new": new}))

        assert store.snapshots() == [first, second] and store.verify() == []
        assert [store.content(store.entry(second.tree, name)) for name in ("old", "new")] == [old, new]


def test_text_takes_less_room_than_it_has(store, home):
    text = b"".join(b"export const value%d = true\n" % number for number in range(100_000))
    taken = snapshot(store, build(home, {"a.js": text}))

    assert store.stats().disk_bytes < len(text) / 3 and store.content(store.entry(taken.tree, "a.js")) == text


def test_a_corrupt_database_is_reported_and_kept(tmp_path):
    build(tmp_path, {"store/store.db": b"junk" * 5000})
    with pytest.raises(Damaged, match=r"store\.db"):
        Store(tmp_path / "store")
    assert (tmp_path / "store/store.db").read_bytes() == b"junk" * 5000


def test_verify_reports_a_broken_page(home, tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        snapshot(store, build(home, {"a": random.Random(1).randbytes(100_000)}))
    with open(tmp_path / "store/store.db", "r+b") as database:
        database.seek(-5 * 8192, 2)
        database.write(b"\xff" * 8192)
    with closing(Store(tmp_path / "store")) as store:
        assert "damaged" in store.verify()[0]


@pytest.mark.parametrize(
    "harm", ["UPDATE chunks SET data = x'00'", "UPDATE chunks SET data = x'ff', is_packed = 1", "DELETE FROM chunks"]
)
@pytest.mark.parametrize(("victim", "named"), [("a/b", "a/b"), ("a", "a/")])
def test_verify_names_damage_and_the_next_capture_heals_it(store, home, tmp_path, harm, victim, named):
    unaffected = snapshot(store, build(home, {"c": b"fine"}))
    build(home, {"a/b": b"precious"})
    settle()
    first, second = snapshot(store, home), snapshot(store, home)
    tamper(tmp_path / "store", f"{harm} WHERE digest = ?", store.entry(first.tree, victim).digest)
    assert store.verify() == [f"{named} is damaged or missing in snapshots {first.id}, {second.id}"]
    assert prune(store, keep_last=2) == [unaffected.id]
    store.capture(home, EVERYTHING)
    assert store.verify() == []
    assert store.content(store.entry(first.tree, "a/b")) == b"precious"


def test_the_retention_policy(store, home):
    days = {"old": 1.5, "labelled": 2.1, "spared": 2.2, "too-old": 7.9, "am": 8.1, "pm": 8.9, "x": 10.1, "y": 10.2}
    model = snapshot(store, home)
    snapshots = [
        replace(model, id=id, created=day * DAY_SECONDS, label="mine" if id == "labelled" else None)
        for id, day in days.items()
    ]

    def dropped(**policy):
        return expired(snapshots, spare={"spared"}, now=10.5 * DAY_SECONDS, **policy)

    assert dropped(keep_last=2, keep_days=3) == ["old", "too-old", "am"]
    assert dropped(keep_last=0, keep_days=0) == ["old", "too-old", "am", "pm", "x", "y"]
    assert dropped(keep_last=99, keep_days=0) == []


def test_pruning_gives_the_space_back(store, home):
    randomness = random.Random(1)
    made = [snapshot(store, build(home, {"a": randomness.randbytes(1_500_000), "b": b"shared"})) for _ in range(4)]
    assert prune(store, spare=[made[0].id], keep_last=1) == [made[1].id, made[2].id]
    assert store.snapshots() == [made[0], made[3]]
    assert store.stats().disk_bytes < 3_300_000
    assert store.verify() == []
    shutil.rmtree(home)
    prune(store)
    assert store.stats().disk_bytes < 200_000


def test_the_stat_cache_never_points_at_collected_content(store, home):
    build(home, {"a/file": b"1", "b/file": b"2"})
    settle()
    snapshot(store, home)
    store.record(store.capture(home, Scope(("a",))).tree, Scope(("a",)), reason="test")
    prune(store)
    snapshot(store, home)
    assert store.verify() == []


def test_a_capture_outlives_a_prune_until_it_is_recorded(store, home):
    pending = store.capture(build(home, {"a": b"1"}), EVERYTHING).tree
    snapshot(store, build(home, {"a": b"2"}))
    prune(store)
    assert store.content(store.entry(store.record(pending, EVERYTHING, reason="test").tree, "a")) == b"1"


def test_threads_may_snapshot_while_another_prunes(store, tmp_path):
    def work(name):
        for number in range(15):
            snapshot(store, build(tmp_path / name, {"a": f"{name} {number}".encode()}), label="kept")
            prune(store)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "xyz"))
    assert len({store.content(store.entry(made.tree, "a")) for made in store.snapshots()}) == 45
    assert store.verify() == []


def test_versions_of_a_large_file_share_their_unchanged_parts(store, home):
    first = random.Random(1).randbytes(10 * disk.CHUNK_BYTES)
    second = first[:5] + b"!" + first[6:]
    snapshot(store, build(home, {"large": first}))
    size = store.stats().disk_bytes

    kept = snapshot(store, build(home, {"large": second}))

    assert store.stats().disk_bytes - size < 1.1 * disk.CHUNK_BYTES
    assert len(prune(store, keep_last=1)) == 1
    assert store.content(store.entry(kept.tree, "large")) == second
    assert store.stats().disk_bytes < size + disk.CHUNK_BYTES / 2


def test_a_damaged_part_of_a_large_file_is_named_and_healed(store, home, tmp_path):
    content = random.Random(1).randbytes(2 * disk.CHUNK_BYTES + 1)
    taken = snapshot(store, build(home, {"large": content}))
    tamper(tmp_path / "store", "UPDATE chunks SET data = x'00' WHERE length(data) = ?", disk.CHUNK_BYTES)

    assert store.verify() == [f"large is damaged or missing in snapshot {taken.id}"]
    store.capture(home, EVERYTHING)
    assert store.verify() == []
