"""Capturing and writing a home on disk: around plugins' data, and through links."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from dshd.base.errors import Conflict, DshdError, Refused
from dshd.harness.home import ENV, LINKED
from dshd.snapshots import Scope, disk, lay_over
from dshd.supervisor.site import Site
from dshd.testbed import links, plugin_data
from dshd.testbed.plugin_data import DataMarkers
from dshd.testbed.twin import Crossing
from rig.deployment import write
from rig.links import move_behind_link

from .homes import MODULES, PATCH

PLUGIN = "profiles/web/plugins/notes"


@pytest.fixture
def site(tmp_path):
    write(tmp_path / "home" / PATCH, "[]\n")
    write(tmp_path / "home" / PLUGIN / "index.mjs", "version 1")
    site = Site(str(tmp_path / "home"), {})
    yield site
    site.store.close()


@pytest.fixture
def home(site):
    return site.home.path


def take_snapshot(site):
    return site.keep(site.capture(), "test", None, anew=True)


def roll_back(site, snapshot, *, restores_linked_code=True):
    now = site.capture()
    target = site.restored(snapshot, now, restores_linked_code=restores_linked_code)
    site.live_home.write(now, target)
    return now.changed_paths(target)


# Data


@pytest.mark.parametrize(
    "name", ["notes.jsonl", "logs/Today.LOG", "cache.sqlite3", "state.json", "memory.md", "settings.json"]
)
def test_a_rollback_restores_the_code_and_keeps_the_data(site, home, name):
    write(home / PLUGIN / name, "1 row")
    snapshot = take_snapshot(site)
    if not plugin_data.has_data_format(site.home, f"{PLUGIN}/{name}"):
        DataMarkers(site.state).add(f"{PLUGIN}/{name}")  # as dsh does when a plugin writes it
    write(home / PLUGIN / name, "1000 rows")
    write(home / PLUGIN / "index.mjs", "version 2")

    assert roll_back(site, snapshot) == [f"{PLUGIN}/index.mjs"]
    assert (home / PLUGIN / name).read_text() == "1000 rows"
    assert site.capture() == site.tree(snapshot.tree)


@pytest.mark.parametrize("name", ["helper.js", "package.json", "cordis.patch.yml"])
def test_code_and_configuration_are_never_data(site, home, name):
    write(home / PLUGIN / name, "good")
    snapshot = take_snapshot(site)
    DataMarkers(site.state).add(f"{PLUGIN}/{name}")
    write(home / PLUGIN / name, "edited")

    assert roll_back(site, snapshot) == [f"{PLUGIN}/{name}"]


def test_a_profile_may_disappear_and_come_back_between_captures(site, home):
    snapshot = take_snapshot(site)
    disk.remove(str(home / "profiles"))

    roll_back(site, snapshot)

    assert site.capture().id == snapshot.tree


def test_a_file_that_a_person_edits_is_rolled_back(site, home):
    write(home / PLUGIN / "rules.json", "good")
    snapshot = take_snapshot(site)
    write(home / PLUGIN / "rules.json", "edited")

    assert roll_back(site, snapshot) == [f"{PLUGIN}/rules.json"]


@pytest.mark.parametrize("directory", ["profiles/web/plugins/words", f"{MODULES}/@scope/words"])
def test_a_database_that_comes_with_its_plugin_is_restored_with_it(site, home, directory):
    take_snapshot(site)
    write(home / directory / "index.mjs", "code")
    write(home / directory / "words.db", "shipped")
    snapshot = take_snapshot(site)
    disk.remove(str(home / directory))

    assert roll_back(site, snapshot) == [f"{directory}/index.mjs", f"{directory}/words.db"]


@pytest.mark.parametrize("directory", [PLUGIN, f"{MODULES}/notes"])
def test_databases_stay_when_their_plugins_code_has_changed_too(site, home, directory):
    for name in ("index.mjs", "old.db", "examples.jsonl"):
        write(home / directory / name, "1")
    snapshot = take_snapshot(site)
    for name in ("index.mjs", "old.db", "helper.mjs", "new.db"):
        write(home / directory / name, "2")
    (home / directory / "examples.jsonl").unlink()

    assert roll_back(site, snapshot) == [
        f"{directory}/{name}" for name in ("examples.jsonl", "helper.mjs", "index.mjs")
    ]


def test_a_database_that_dshd_replaces_does_not_become_data(site, home):
    write(home / PLUGIN / "words.db", "edition 1")
    now = site.capture()
    site.live_home.write(now, now.with_text(f"{PLUGIN}/words.db", "edition 2"))

    assert site.capture().text(f"{PLUGIN}/words.db") == "edition 2"


def test_removing_a_plugin_leaves_its_data_and_the_plugin_can_come_back(site, home):
    disk.remove(str(home / "profiles/web/plugins"))
    before = take_snapshot(site)
    write(home / PLUGIN / "index.mjs", "code")
    after = take_snapshot(site)
    write(home / PLUGIN / "notes.jsonl", "rows")

    roll_back(site, before)
    assert os.listdir(home / PLUGIN) == ["notes.jsonl"]
    assert site.capture().id == before.tree

    (home / PLUGIN).chmod(0o775)
    assert roll_back(site, after) == [f"{PLUGIN}/index.mjs"]


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_no_snapshot_holds_a_database_that_is_being_written_and_a_copy_of_it_is_whole(site, home, journal_mode):
    with closing(sqlite3.connect(home / PLUGIN / "store", isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal_mode}; PRAGMA cache_size = 1; CREATE TABLE t (x)")
        database.execute("INSERT INTO t VALUES ('committed')")
        database.execute("BEGIN")
        database.executemany("INSERT INTO t VALUES (?)", [("x" * 1000,)] * 1000)

        tree = site.capture()
        plugin_data.copy_data(site.home, site.home.make_copy_at(home.parent / "copy"), tree.scope.omit)

    assert list(tree.listing(PLUGIN)) == ["index.mjs"]
    with closing(sqlite3.connect(home.parent / "copy" / PLUGIN / "store")) as copy:
        assert copy.execute("SELECT x FROM t").fetchall() == [("committed",)]


def test_copying_data_leaves_a_linked_directory_that_both_homes_share(site, home, tmp_path):
    copy = site.home.make_copy_at(tmp_path / "copy")
    write(tmp_path / "shared/notes.txt", "rows")
    (copy.path / PLUGIN).mkdir(parents=True)
    (copy.path / PLUGIN / "data").symlink_to(tmp_path / "shared")

    plugin_data.copy_data(site.home, copy, [f"{PLUGIN}/data/notes.txt"])

    assert (tmp_path / "shared/notes.txt").read_text() == "rows"


def test_the_twin_gets_a_plugins_data_once_and_no_token_in_it(site, home, tmp_path):
    for name, text in {"state.json": "1", "token.json": '{"token": "x1y2z3x1y2z3"}'}.items():
        write(home / PLUGIN / name, text)
        DataMarkers(site.state).add(f"{PLUGIN}/{name}")
    twin = tmp_path / "twin"
    crossing = Crossing(site.home, site.home.make_copy_at(twin), ())

    crossing.copy_companions(site.capture(), twin / "double", keep_newer=False)
    write(home / PLUGIN / "state.json", "2")
    crossing.copy_companions(site.capture(), twin / "double", keep_newer=False)

    assert (twin / PLUGIN / "state.json").read_text() == "1"
    assert "placeholder" in (twin / PLUGIN / "token.json").read_text()


def test_an_older_snapshot_puts_no_stale_journal_beside_a_database(site, home):
    write(home / PLUGIN / "notes.db", "new")
    older = site.capture().with_text(f"{PLUGIN}/notes.db", "old").with_text(f"{PLUGIN}/notes.db-wal", "old")

    assert roll_back(site, site.keep(older, "test", None)) == []


@pytest.mark.parametrize("name", ["download.bin", "index.mjs"])
def test_a_file_that_changes_during_every_read_is_in_no_snapshot(site, home, monkeypatch, name):
    write(file := home / PLUGIN / name, "x")
    read_small = disk.read_small

    def read_and_append(path, size):
        content = read_small(path, size)
        write(file, file.read_text() + "x")
        return content

    monkeypatch.setattr(
        disk, "read_small", lambda path, size: (read_and_append if path == str(file) else read_small)(path, size)
    )
    monkeypatch.setattr(disk, "open_file", lambda path: None)
    if name == "index.mjs":
        with pytest.raises(DshdError, match=r"index\.mjs changes each time it is read"):
            site.capture()
    else:
        assert site.capture().entry(f"{PLUGIN}/{name}") is None


def test_a_file_that_is_written_between_the_capture_and_the_write_blocks_no_rollback(site, home):
    write(home / PLUGIN / "output", "1")
    snapshot = take_snapshot(site)
    write(home / PLUGIN / "index.mjs", "version 2")
    write(home / PLUGIN / "output", "12")
    now = site.capture()
    write(home / PLUGIN / "output", "123")

    site.live_home.write(now, site.restored(snapshot, now))

    assert [(home / PLUGIN / name).read_text() for name in ("index.mjs", "output")] == ["version 1", "123"]


def test_a_change_set_does_not_replace_data_and_is_not_refused_for_it(site, home, tmp_path):
    site.capture()
    write(home / PLUGIN / "notes.jsonl", "rows")
    write(tmp_path / "change" / PLUGIN / "notes.jsonl", "stale copy")
    write(tmp_path / "change" / PLUGIN / "index.mjs", "version 2")
    now = site.capture()

    changed = lay_over(now.store, now.id, tmp_path / "change", now.scope, skip=Scope(()), forbid=lambda _: None)

    assert [change.path for change in now.store.diff(now.id, changed)] == [f"{PLUGIN}/index.mjs"]


def test_a_rollback_leaves_a_git_repository_in_the_profile_alone(site, home):
    write(home / "profiles/web/.git/HEAD", "first commit")
    snapshot = take_snapshot(site)
    write(home / "profiles/web/.git/HEAD", "second commit")

    assert roll_back(site, snapshot) == []


def test_the_marker_of_a_removed_file_expires(site, home, monkeypatch):
    (markers := DataMarkers(site.state)).add(f"{PLUGIN}/state.json")
    site.capture()
    assert list(markers.list_paths()) == [f"{PLUGIN}/state.json"]

    monkeypatch.setattr(plugin_data, "MARKER_GRACE_SECONDS", -1)
    site.capture()
    assert list(markers.list_paths()) == []


# Links


@pytest.mark.parametrize("linked_path", [PATCH, "profiles/web", "profiles"])
def test_a_rollback_writes_through_a_link(site, home, tmp_path, linked_path):
    move_behind_link(home / linked_path, tmp_path / "dotfiles/target")
    snapshot = take_snapshot(site)
    (home / PATCH).write_text("- id: edited\n")
    write(home / ENV, "ADDED=1\n")

    assert roll_back(site, snapshot) == [ENV, PATCH]
    assert (home / linked_path).is_symlink()
    assert (home / PATCH).read_text() == "[]\n"
    assert site.live_home.find_external_writes([ENV, PATCH]) == [os.path.realpath(home / PATCH)]
    assert site.capture().id == snapshot.tree


def test_a_conflict_behind_a_link_writes_nothing(site, home, tmp_path):
    target = move_behind_link(home / PATCH, tmp_path / "dotfiles/patch.yml")
    now = site.capture()
    target.write_text("- id: edited\n")

    with pytest.raises(Conflict, match=r"dotfiles/patch\.yml"):
        site.live_home.write(now, now.with_text(PATCH, "- id: new\n").with_text(ENV, "ADDED=1\n"))
    assert not (home / ENV).exists()


def test_removing_a_linked_file_removes_only_the_link(site, home, tmp_path):
    snapshot = take_snapshot(site)
    write(tmp_path / "dotfiles/env", "KEY=1\n")
    (home / ENV).symlink_to(tmp_path / "dotfiles/env")

    roll_back(site, snapshot)

    assert not os.path.lexists(home / ENV)
    assert (tmp_path / "dotfiles/env").read_text() == "KEY=1\n"


@pytest.mark.parametrize("linked_path", [PATCH, "profiles/web"])
def test_a_rollback_restores_a_redirected_link_and_leaves_both_targets(site, home, tmp_path, linked_path):
    first = move_behind_link(home / linked_path, tmp_path / "dotfiles/first")
    snapshot = take_snapshot(site)
    subprocess.run(["cp", "-r", first, second := tmp_path / "dotfiles/second"], check=True)
    (home / linked_path).unlink()
    (home / linked_path).symlink_to(second)
    (second_patch := (home / PATCH).resolve()).write_text("- id: second\n")

    roll_back(site, snapshot)

    assert (home / linked_path).readlink() == first
    assert second_patch.read_text() == "- id: second\n"
    assert site.capture().id == snapshot.tree


@pytest.mark.parametrize("deleted", ["link", "target"])
def test_a_rollback_restores_a_deleted_link_or_target(site, home, tmp_path, deleted):
    target = move_behind_link(home / PATCH, tmp_path / "dotfiles/patch.yml")
    snapshot = take_snapshot(site)
    (target if deleted == "target" else home / PATCH).unlink()

    roll_back(site, snapshot)

    assert ((home / PATCH).readlink(), target.read_text()) == (target, "[]\n")


def test_a_link_to_a_read_only_target_is_replaced_and_reported(site, home, tmp_path, monkeypatch):
    target = move_behind_link(home / PATCH, tmp_path / "store/patch.yml")
    monkeypatch.setattr(os, "access", lambda path, _: path != str(target.parent))
    now = site.capture()

    assert site.live_home.write(now, now.with_text(PATCH, "- id: new\n")) == [PATCH]
    assert ((home / PATCH).read_text(), target.read_text()) == ("- id: new\n", "[]\n")


def test_a_file_that_was_moved_behind_a_link_is_no_change(site, home, tmp_path):
    write(home / "skills/deploy/SKILL.md", "good")
    snapshot = take_snapshot(site)
    move_behind_link(home / PATCH, tmp_path / "dotfiles/patch.yml")
    move_behind_link(home / "skills", tmp_path / "dotfiles/skills")
    assert roll_back(site, snapshot) == []

    write(home / "skills/deploy/SKILL.md", "edited")
    assert roll_back(site, snapshot) == ["skills/deploy/SKILL.md"]
    assert (home / "skills").is_symlink()


def test_a_rollback_restores_the_deleted_code_of_a_linked_plugin(site, home, tmp_path):
    source = move_behind_link(home / PLUGIN, tmp_path / "source")
    snapshot = take_snapshot(site)
    disk.remove(str(source))

    roll_back(site, snapshot)

    assert (home / PLUGIN / "index.mjs").read_text() == "version 1"


def test_a_link_to_a_plugins_workspace_is_not_followed(site, home, tmp_path):
    write(tmp_path / "project/app.js", "code")
    (home / PLUGIN / "workspace").symlink_to(tmp_path / "project")

    assert site.capture().entry(LINKED) is None


def test_an_older_snapshot_that_holds_only_the_link_leaves_its_target(site, home, tmp_path):
    target = move_behind_link(home / PATCH, tmp_path / "dotfiles/patch.yml")
    older = site.capture().without_linked_sources().with_entries({PATCH: site.store.put_link(str(target))})

    assert roll_back(site, site.keep(older, "test", None)) == []


def test_an_edit_goes_through_a_link_inside_the_home(site, home):
    target = move_behind_link(home / PATCH, home / "profiles/web/laptop.yml")
    now = site.capture()

    site.live_home.write(now, now.with_text(PATCH, "- id: new\n"))

    assert (home / PATCH).is_symlink()
    assert target.read_text() == "- id: new\n"


@pytest.mark.parametrize("link", [PLUGIN, f"{MODULES}/notes", f"{MODULES}/@scope/notes"])
def test_a_snapshot_holds_only_the_code_of_a_linked_plugin(site, home, tmp_path, link):
    source = tmp_path / "source"
    for name in ("lib/index.js", "state.json", "node_modules/dependency/index.js", ".git/hooks/pre-commit.sh"):
        write(source / name, "version 1")
    disk.remove(str(home / PLUGIN))
    (home / link).parent.mkdir(parents=True, exist_ok=True)
    (home / link).symlink_to(source)
    snapshot = take_snapshot(site)
    for file in filter(os.path.isfile, source.rglob("*")):
        file.write_text("version 2")

    assert roll_back(site, snapshot, restores_linked_code=False) == []
    assert roll_back(site, snapshot) == [f"{LINKED}{source}/lib/index.js"]
    assert [file.name for file in source.rglob("*.js*") if file.read_text() == "version 1"] == ["index.js"]


def test_removing_or_redirecting_a_link_leaves_the_code_behind_it(site, home, tmp_path):
    without_link = take_snapshot(site)
    write(tmp_path / "first/index.js", "first")
    write(tmp_path / "second/index.js", "second")
    (link := home / "profiles/web/plugins/linked").symlink_to(tmp_path / "first")
    with_link = take_snapshot(site)
    (tmp_path / "first").rename(tmp_path / "moved")
    (tmp_path / "first").symlink_to("second")

    assert roll_back(site, with_link) == []
    roll_back(site, without_link)

    assert not link.is_symlink()
    assert (tmp_path / "second/index.js").read_text() == "second"


def test_a_change_set_cannot_write_behind_a_linked_plugin_or_replace_its_link(site, home, tmp_path):
    source = move_behind_link(home / PLUGIN, tmp_path / "source")
    write(tmp_path / "single.mjs", "code")
    (home / "profiles/web/plugins/single.mjs").symlink_to(tmp_path / "single.mjs")
    paths = [f"{PLUGIN}/index.mjs", "profiles/web/plugins/single.mjs", f"{LINKED}{source}/index.mjs"]
    for path in paths:
        write(tmp_path / "change" / path, "replaced")
    now = site.capture()

    with pytest.raises(Refused) as refusal:
        lay_over(now.store, now.id, tmp_path / "change", now.scope, skip=Scope(()), forbid=lambda _: None)

    assert [path for path in paths if f"{path}: " not in str(refusal.value)] == []


def test_a_linked_directory_past_the_limit_is_named_in_status(site, home, tmp_path, monkeypatch):
    move_behind_link(home / PLUGIN, tmp_path / "source")
    monkeypatch.setattr(links, "MAX_SOURCE_ENTRIES", 0)

    assert site.capture().entry(LINKED) is None
    assert PLUGIN in site.troubles["links"]
