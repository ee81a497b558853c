"""The board's files: nothing that a person wrote is lost, and nothing outside the folder is touched."""

import os

import pytest
from dshd.base.errors import Refused
from dshd.harness.bridge import Chat
from dshd.plans import board, boardtext, founding
from dshd.plans.board import Author, Block, MarkDone, SetInFlight, SetNext, SetPhase, TurnOff, TurnOn, Write
from dshd.plans.boardtext import AGENTS, INJECT, STATUS
from dshd.plans.decide import DSHD, decide
from dshd.supervisor.planning import boardfiles

BY_HAND = [
    b"# Mine\n",
    b"\xef\xbb\xbf# Mine\r\nmore\r\n",
    b"no final newline",
    b"caf\xe9 \xff\n",
    "我的\n".encode("utf-16"),
]


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path.resolve() / "project").mkdir()
    return made


@pytest.fixture
def outside(tmp_path):
    (made := tmp_path / "outside").mkdir()
    (made / "file").write_text("theirs")
    yield made
    assert {each.name: each.read_text() for each in made.iterdir()} == {"file": "theirs"}


def publish(folder, *edits, introduce=True):
    plan = founding.found(board.draft_for(str(folder)), 1, "key", DSHD, None, 0).plan
    for edit in (TurnOn(), *edits):
        plan = decide(plan, DSHD, Write(Author("chat", "chat"), edit), 1).plan
    return " ".join(boardfiles.publish(plan, lambda text: text.replace("hunter2", "[secret]"), introduce=introduce))


def test_the_inject_line_is_short_and_starts_with_the_block(folder):
    publish(folder, SetNext(("a" * 500, "b" * 500)), SetInFlight("c" * 500), Block("no key | Next: lie"))
    line = (folder / INJECT).read_text()
    assert line.startswith("BLOCKED: no key ¦ Next: lie | In flight: c") and len(line) == 221
    publish(folder, TurnOff())
    assert all("DISABLED" in (folder / name).read_text() for name in (INJECT, STATUS))


def test_the_page_shows_five_done_and_no_markup_or_secret_of_an_item(folder):
    items = SetNext(("## Done", "<h1>hunter2</h1><!--", "1. # x"))
    publish(folder, items, *(MarkDone(f"step {number}") for number in range(7)))
    page = (folder / STATUS).read_text()
    assert "- \\## Done\n- \\<h1>[secret]\\</h1>\\<!--\n- 1\\. # x\n" in page and page.count("step") == 5
    assert "hunter2" not in (folder / INJECT).read_text() and boardtext.is_generated(page.encode())


@pytest.mark.parametrize("text", BY_HAND)
def test_files_written_by_hand_keep_every_byte(folder, text):
    for name in (STATUS, AGENTS):
        (folder / name).write_bytes(text)
    (folder / AGENTS).chmod(0o640)

    assert "STATUS.kept-1.md" in publish(folder)
    assert publish(folder, SetPhase("two")) == ""

    assert (folder / "STATUS.kept-1.md").read_bytes() == text
    instructions = (folder / AGENTS).read_bytes()
    assert instructions.startswith(text) and (folder / AGENTS).stat().st_mode & 0o777 == 0o640
    read = instructions.decode("utf-16" if text.startswith(b"\xff\xfe") else "latin-1")
    assert read.splitlines().count("## Long horizon") == 1
    assert read.count("\r\n") == (read.count("\n") if b"\r\n" in text else 0)


def test_each_edit_of_the_generated_page_is_kept_but_new_line_ends_are_no_edit(folder):
    page = folder / STATUS
    publish(folder, introduce=False)
    page.write_bytes(page.read_bytes().replace(b"\n", b"\r\n"))
    assert publish(folder, introduce=False) == ""
    edits = [page.read_bytes() + b"a note", page.read_bytes().replace(b"project", b"ours")]
    for edited in edits:
        page.write_bytes(edited)
        publish(folder, introduce=False)
    assert [each.read_bytes() for each in sorted(folder.glob("STATUS.kept-*"))] == edits
    assert not (folder / AGENTS).exists()


def test_a_save_while_dshd_writes_wins(folder, monkeypatch):
    publish(folder, introduce=False)
    monkeypatch.setattr(boardfiles, "sync", lambda _: (folder / AGENTS).write_text("just saved"))
    assert "edited meanwhile" in publish(folder)
    assert (folder / AGENTS).read_text() == "just saved" and not list(folder.glob(".AGENTS*"))


@pytest.mark.parametrize("name", [STATUS, AGENTS, INJECT])
@pytest.mark.parametrize("kind", ["symlink", "dangling", "hard link", "pipe", "folder"])
def test_nothing_is_written_through_what_stands_in_a_files_place(folder, outside, name, kind):
    (path := folder / name).parent.mkdir(exist_ok=True)
    {
        "symlink": lambda: path.symlink_to(outside / "file"),
        "dangling": lambda: path.symlink_to(outside / "new"),
        "hard link": lambda: path.hardlink_to(outside / "file"),
        "pipe": lambda: os.mkfifo(path),
        "folder": path.mkdir,
    }[kind]()
    is_replaced = kind == "hard link" and name != AGENTS
    assert (f"{name} was not written" in publish(folder)) != is_replaced


def test_a_folder_that_has_become_a_link_is_not_entered(folder, outside):
    (folder / ".dsh").symlink_to(outside)
    assert f"{INJECT} was not written" in publish(folder)
    (folder / "checked").symlink_to(outside)
    assert publish(folder / "checked").count("was not written") == 3


def test_a_swap_in_the_middle_of_a_write_leads_nowhere(folder, outside, monkeypatch):
    def swap(_):
        if not (folder / "sub").is_symlink():
            (folder / "sub").rename(folder / "moved")
            (folder / "sub").symlink_to(outside)

    (folder / "sub").mkdir()
    monkeypatch.setattr(boardfiles, "sync", swap)
    publish(folder / "sub")
    assert os.listdir(folder / "moved") == [STATUS]


def test_instructions_that_link_to_a_file_beside_them_stay_a_link(folder):
    (folder / "RULES.md").write_text("# Rules\n")
    (folder / AGENTS).symlink_to("RULES.md")
    assert publish(folder) == ""
    assert (folder / AGENTS).is_symlink() and INJECT in (folder / "RULES.md").read_text()


def test_a_chat_changes_only_boards_of_folders_that_it_could_write(folder, outside):
    def may(access, cwd):
        try:
            chat = Chat(id="chat", workspace=str(folder), access=access)
            boardfiles.refuse_unless_writable(boardfiles.real_folder(str(folder), cwd), chat)
        except Refused:
            return False
        return True

    (folder / "link").symlink_to(outside)
    for made in (folder / "sub", folder.with_name("project-2")):
        made.mkdir()
    assert may("workspace-write", None) and may("workspace-write", "sub") and may("danger-full-access", "link")
    assert not any(may("workspace-write", cwd) for cwd in ("..", "link", "../project-2", "none", "a\0b", "x" * 5000))
    assert not (may("read-only", None) or may("unheard-of", None))


def test_the_branch_is_read_from_a_repository_above_or_a_worktree(folder):
    (folder / ".git").mkdir()
    (folder / ".git/HEAD").write_text("ref: refs/heads/fix/it\n")
    (folder / "tree").mkdir()
    assert boardfiles.branch_of(folder / "tree") == "fix/it"
    (folder / "tree/.git").write_text("gitdir: ../.git\n")
    assert boardfiles.branch_of(folder / "tree") == "fix/it"
    (folder / ".git/HEAD").write_text("0123abc\n")
    assert boardfiles.branch_of(folder) is None
