import os

import pytest
from dshd.base.errors import NewerFormat
from dshd.testbed import transcript
from dshd.testbed.transcript import Transcript


@pytest.fixture
def path(tmp_path):
    return tmp_path / "comm/transcript.jsonl"


def written(path, count):
    log = Transcript(path)
    for number in range(count):
        log.append("who", str(number), "结果\n" * 20)
    return log


def numbers(lines):
    return [int(line.what) for line in lines]


@pytest.mark.parametrize("count", [0, 1, 7, 50, 60])
def test_the_tail_is_the_newest_entries_whatever_the_blocks_cut(path, monkeypatch, count):
    monkeypatch.setattr(transcript, "BLOCK_BYTES", 97)
    assert numbers(written(path, 50).tail(count)) == list(range(max(0, 50 - count), 50))


def test_a_torn_last_line_costs_only_itself(path):
    log = written(path, 3)
    os.truncate(path, path.stat().st_size - 30)
    assert numbers(log.tail(9)) == [0, 1]
    log.append("who", "3", "done")
    assert numbers(log.tail(9)) == [0, 1, 3]


def test_it_is_rotated_within_a_bound_and_the_tail_goes_on_into_older_files(path, monkeypatch):
    monkeypatch.setattr(transcript, "MOST_BYTES", 1000)
    log = written(path, 101)
    assert len(list(path.parent.iterdir())) == 1 + transcript.OLDER_FILES
    assert numbers(log.tail(12)) == list(range(89, 101))


def test_the_tail_reads_only_the_end_of_a_huge_file(path):
    log = written(path, 1)
    os.truncate(path, 1 << 40)  # sparse, and far too long to read
    with path.open("ab") as file:
        file.write(b'\n{"time": 1, "who": "w", "what": "7", "outcome": ""}\n')
    assert numbers(log.tail(1)) == [7]


def test_a_long_or_broken_text_is_cut_and_mended(path):
    (log := Transcript(path)).append("who", "x" * 9000, "\udc80")
    assert [(line.what[7999:], line.outcome) for line in log.tail(1)] == [("x... (9000 characters)", "?")]


def test_an_entry_of_a_newer_format_is_refused(path):
    log = written(path, 1)
    path.write_text('{"format": 2}\n')
    with pytest.raises(NewerFormat):
        log.tail(1)
