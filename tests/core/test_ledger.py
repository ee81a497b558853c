import pytest
from dshd.base.errors import NewerFormat, NotFound
from dshd.harness.versions import Dsh
from dshd.supervisor import ledger
from dshd.supervisor.evolutions import Evolution
from dshd.supervisor.ledger import RECORD, Entry, Ledger
from dshd.supervisor.writer import Change


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "incidents"


def filled(folder, *ids):
    book = Ledger(Entry, folder)
    for each in ids:
        book.save(Entry(id=each))
    return book


def listed(book):
    return [entry.id for entry in book.newest_first()]


def test_numbers_start_at_one_and_go_on_after_a_restart(folder):
    book = filled(folder)
    assert (listed(book), book.new_id(), book.new_id()) == ([], 1, 2)
    filled(folder, 9, 10)
    assert Ledger(Entry, folder).new_id() == 11


def test_the_list_is_newest_first_and_passes_over_what_cannot_be_read(folder):
    book = filled(folder, 2, 9, 10, 11)
    (folder / "9" / RECORD).write_text("{")
    (folder / "11" / RECORD).unlink()
    (folder / ".DS_Store").touch()
    assert listed(book) == [10, 2]
    assert list(book.damaged) == [9]

    (folder / "9" / RECORD).unlink()
    assert (listed(book), book.damaged) == ([10, 2], {})


def test_an_entry_of_a_newer_dshd_is_not_passed_over(folder):
    book = filled(folder, 1)
    (folder / "1" / RECORD).write_text('{"format": 2}')
    with pytest.raises(NewerFormat):
        listed(book)


def test_an_unknown_number_says_how_to_list_them(folder):
    with pytest.raises(NotFound) as caught:
        filled(folder, 1).get(7)
    assert str(caught.value) == "cannot find number 7 among the incidents. `dshd ctl incidents` lists them"


def test_pruning_spares_the_newest_and_any_entry_that_holds_the_users_files(folder, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_ENTRIES", 2)
    book = filled(folder, 1, 2, 3, 10, 11)
    (book.folder_of(Entry(id=2)) / "workspace.json").touch()
    book.prune()
    assert listed(book) == [11, 10, 2]


def test_pruning_spares_an_unfinished_evolve_and_one_that_a_downgrade_needs(folder, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_ENTRIES", 1)
    dsh, change = Dsh(("dsh",), "0.2.1"), Change(what="", reason="evolve", before="a", after="b")
    book = Ledger(Evolution, folder)
    for fields in ({"dsh": dsh, "change": change}, {"dsh": dsh}, {"phase": "probation"}, {"change": change}, {}, {}):
        book.save(Evolution(**{"id": book.new_id(), "source": "", "started": 0, "phase": "done"} | fields))
    (folder / "5" / RECORD).write_text("{")
    book.prune()
    assert sorted(each.name for each in folder.iterdir()) == ["1", "3", "6"]
