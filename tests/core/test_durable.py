import errno
import json
import os

import pytest
from dshd.base import durable
from dshd.base.durable import Record, replace_file
from dshd.base.errors import Damaged, DiskFull, NewerFormat


class Note(Record):
    FORMAT = 2
    text: str


@pytest.fixture
def path(tmp_path):
    return tmp_path / "note.json"


def test_a_record_is_saved_privately_with_its_format_and_read_back(tmp_path):
    path = tmp_path / "new" / "note.json"
    assert Note.load(path) is None
    Note(text="配置").save(path)
    assert json.loads(path.read_bytes()) == {"format": 2, "text": "配置"}
    assert (Note.load(path), path.stat().st_mode & 0o777) == (Note(text="配置"), 0o600)


def test_an_older_format_is_read(path):
    path.write_text('{"format": 1, "text": "old"}')
    assert Note.load(path) == Note(text="old")


def test_a_newer_format_is_refused_and_not_reset(path):
    path.write_text(stored := '{"format": 3, "renamed": 1}')
    with pytest.raises(NewerFormat) as caught:
        Note.load(path)
    assert str(caught.value) == f"cannot read {path}: a newer dshd wrote it (format 3). Upgrade dshd"
    assert path.read_text() == stored


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"\xff", b'{"text": ""}', b'{"format": "2"}', b'{"format": 2}'])
def test_a_damaged_record_is_reported_and_kept(path, content):
    path.write_bytes(content)
    with pytest.raises(Damaged, match="it is damaged"):
        Note.load(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(("code", "raised"), [(errno.ENOSPC, DiskFull), (errno.EDQUOT, DiskFull), (errno.EIO, OSError)])
def test_a_failed_write_leaves_the_old_file_and_no_draft(path, monkeypatch, code, raised):
    def fail(_descriptor):
        raise OSError(code, os.strerror(code))

    path.write_bytes(b"old")
    monkeypatch.setattr(durable, "sync", fail)
    with pytest.raises(raised):
        replace_file(path, b"new")
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"old"}
