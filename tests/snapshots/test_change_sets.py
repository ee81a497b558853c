import os

import pytest
from dshd.base.errors import NotFound, Refused
from dshd.snapshots import Scope, changeset, lay_over

from .folders import File, Folder, Link, build, read, spelled_out

SCOPE = Scope(("profiles/web", "skills", ".env"), ("/profiles/web/cordis.yml",))
GENERATED = Scope(("profiles/web/cordis.yml", "cache/compiled"))
HOME = {
    ".env": File(b"KEY=1", 0o600),
    "profiles/web": Folder(0o700),
    "profiles/web/run": File(b"1", 0o750),
    "profiles/web/linked": Link("/opt/plugin"),
    "skills/a/text": b"1",
    "skills/b/keys": b"1",
}


@pytest.fixture
def lay(store, home, tmp_path):
    """Lays a set over the home, and returns what the home then holds."""

    def lay(layout):
        before = store.capture(build(home, HOME), SCOPE).tree
        after = lay_over(
            store,
            before,
            build(tmp_path / "set", layout),
            SCOPE,
            skip=GENERATED,
            forbid=lambda path: "it holds credentials" if path.endswith("keys") else None,
        )
        (tmp_path / "set").rename(tmp_path / "moved")
        store.write(home, before, after)
        assert store.capture(home, SCOPE).tree == after
        return read(home)

    return lay


def home_with(changes, without=()):
    return {path: item for path, item in spelled_out(HOME | changes).items() if not path.startswith(without)}


def test_replaced_files_keep_their_mode_but_for_the_executable_bits(lay):
    result = lay({".env": b"2", "profiles/web/run": b"2", "skills/a/text": File(b"2", 0o700)})
    assert result == home_with(
        {".env": File(b"2", 0o600), "profiles/web/run": File(b"2", 0o640), "skills/a/text": File(b"2", 0o755)}
    )


def test_a_read_only_set_gives_ordinary_modes(lay):
    result = lay({"skills/c": Folder(0o555), "skills/c/x": File(b"", 0o444), "skills/c/y": File(b"", 0o4777)})
    assert result == home_with({"skills/c/x": b"", "skills/c/y": File(b"", 0o755)})


def test_empty_folders_and_links_that_stay_inside(lay):
    additions = {"skills/empty": Folder(), "skills/alias": Link("../skills/./a"), "skills/c": Link("alias/text")}
    assert lay(additions | {"skills/a": Folder(0o700), "profiles": Folder()}) == home_with(additions)


def test_litter_and_generated_files_are_passed_over(lay):
    litter = [".DS_Store", ".git/HEAD", "skills/a/.git/HEAD", "profiles/web/cordis.yml", "cache/compiled/x"]
    assert lay(dict.fromkeys(litter, b"") | {".dshd-delete": b"profiles/web/cordis.yml"}) == home_with({})


def test_a_copy_of_a_link_that_the_home_has_is_no_change(lay):
    assert lay({"profiles/web/linked": Link("/opt/plugin")}) == home_with({})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_delete_list_as_people_type_it(lay, encoding):
    typed = "./skills/a/\r\n\r\n# no longer needed\r\n  .env  \r\nskills//a/text".encode(encoding)
    assert lay({".dshd-delete": typed}) == home_with({}, without=("skills/a", ".env"))


def test_what_is_deleted_can_be_replaced_by_another_kind(lay):
    new = {"profiles/web/linked/index.js": b"2", "skills/a": b"2"}
    result = lay(new | {".dshd-delete": b"profiles/web/linked\nskills/a"})
    assert result == home_with(new | {"profiles/web/linked": Folder()}, without=("skills/a/",))


@pytest.mark.parametrize(
    ("layout", "problem"),
    [
        ({"sessions/chat": b""}, "sessions/chat: it is outside"),
        ({"sessions": Folder()}, "sessions: it is outside"),
        ({"skills/keys": b""}, "skills/keys: it holds credentials"),
        ({".dshd-delete": b"skills/b"}, "skills/b/keys: it holds credentials"),
        ({".dshd-delete": b"skills/typo"}, "skills/typo: .* not there"),
        ({".dshd-delete": b"profiles"}, "profiles: it is outside"),
        ({".dshd-delete": b"skills/../../x"}, "skills/../../x: .* only relative"),
        ({".dshd-delete": b"/skills"}, "/skills: .* only relative"),
        ({".dshd-delete": b"./"}, "./: .* only relative"),
        ({".dshd-delete": Link("other")}, ".dshd-delete: it must be a plain file"),
        ({"skills/x": Link("/tmp")}, "skills/x: .* leads out"),
        ({"skills/x": Link("../..")}, "skills/x: .* leads out"),
        ({"skills/up": Link(".."), "skills/x": Link("up/..")}, "skills/x: .* leads out"),
        ({"skills/x": Link("../profiles/web/linked/a")}, "skills/x: .* leads out"),
        ({"skills/x": Link("x")}, "skills/x: .* in a circle"),
        ({"profiles/web/linked/a/b": b""}, "profiles/web/linked/a/b: profiles/web/linked is a symlink"),
        ({"skills/a": b""}, "skills/a: skills/a is a folder"),
        ({".env/x": b""}, ".env/x: .env is a file"),
    ],
)
def test_refusals_name_the_path(lay, layout, problem):
    with pytest.raises(Refused, match=f"\n  {problem}"):
        lay(layout)


def test_all_problems_come_at_once(lay, tmp_path):
    os.mkfifo(build(tmp_path / "set", {"skills": Folder()}) / "skills/pipe")
    with pytest.raises(Refused) as refusal:
        lay({"data": b"", "skills/out": Link("/"), "skills/fine": b"", ".dshd-delete": b"skills/typo"})
    named = [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]]
    assert named == ["data", "skills/out", "skills/pipe", "skills/typo"]


def test_a_huge_set_is_refused(lay, tmp_path):
    os.truncate(build(tmp_path / "set", {"skills/huge": b""}) / "skills/huge", changeset.MAX_BYTES + 1)
    with pytest.raises(Refused, match="larger than 1 GiB"):
        lay({})


def test_a_set_of_too_many_files_is_refused(lay, monkeypatch):
    monkeypatch.setattr(changeset, "MAX_PATHS", 3)
    with pytest.raises(Refused, match="more than 3 files"):
        lay({f"skills/{name}": b"" for name in "wxyz"})


def test_a_missing_set(store, tmp_path):
    with pytest.raises(NotFound, match="typo: there is no such folder"):
        lay_over(store, store.empty, tmp_path / "typo", SCOPE, skip=GENERATED, forbid=lambda _: None)
