import os
import subprocess
import sys

import pytest
from dshd.base import file_ranges
from dshd.harness.logfile import LONGEST_LINK_BYTES, MOST_BYTES, WINDOW_BYTES, LogFile

LINE = "x" * 99 + "\n"  # no window ends where one of these does
WINDOW = LINE * (WINDOW_BYTES // len(LINE))


@pytest.fixture
def log(tmp_path):
    return LogFile(tmp_path / "logs" / "dsh.log")


def run(log, content):
    with open(log.open_for_new_run(), "wb") as file:
        file.write(content.encode(errors="surrogateescape"))


def test_a_missing_log_reads_as_empty(log):
    log.blank_tokens()
    log.keep_bounded()
    assert (log.size(), log.read(), log.whole_lines_after(5)) == (0, "", ("", 0))


def test_a_run_reads_only_its_own_output_from_a_private_file(log):
    run(log, "first\n")
    run(log, "second \udcff")
    assert log.read() == "second \ufffd"
    assert log.path.stat().st_mode & 0o777 == 0o600


def test_a_log_that_someone_emptied_is_read_from_its_top(log):
    run(log, LINE)
    run(log, LINE)
    log.path.write_text("new\n")
    assert (log.read(), log.whole_lines_after(200)) == ("new\n", ("new\n", 4))


def test_a_token_is_blanked_in_a_log_that_someone_emptied(log):
    run(log, LINE)
    run(log, "")
    log.path.write_text("/?token=abc\n")
    log.blank_tokens()
    assert log.path.read_text() == "/?token=***\n"


def test_a_character_that_straddles_the_two_windows_is_read_whole(log):
    text = "x" * (WINDOW_BYTES - 1) + "配置\n"
    run(log, text)
    assert log.read()[-4:] == "x配置\n"


def test_of_a_long_run_the_start_and_the_end_are_read_in_whole_lines(log):
    run(log, "boot\n" + WINDOW * 3 + "last words")
    assert log.read().split("\n") == ["boot", *(WINDOW * 2).split(), "last words"]


def test_following_a_log_never_gives_half_a_line(log):
    run(log, "one\ntw")
    assert log.whole_lines_after(0) == ("one\n", 4)
    assert log.whole_lines_after(4) == ("", 4)
    run(log, "o\nthree\n")
    assert log.whole_lines_after(4) == ("two\nthree\n", 14)
    assert log.whole_lines_after(5) == ("three\n", 14)


def test_a_follower_that_fell_behind_gets_the_newest_window(log):
    run(log, WINDOW * 2)
    lines, offset = log.whole_lines_after(0)
    assert (lines.split(), offset) == (WINDOW.split(), 2 * len(WINDOW))


def test_the_end_of_a_line_longer_than_the_window_is_not_given_as_a_line(log):
    run(log, "x" * 2 * WINDOW_BYTES)
    _, offset = log.whole_lines_after(0)
    run(log, "half a secret\nnext\n")
    assert log.whole_lines_after(offset)[0] == "next\n"


def test_tokens_are_blanked_where_they_stand(log):
    run(log, "earlier\n")
    run(log, "配置 /?token=a-b_c and /?x=1&token=de\n")
    log.blank_tokens()
    assert log.path.read_text() == "earlier\n配置 /?token=***** and /?x=1&token=**\n"


@pytest.fixture(params=["collapse", "hole"])
def lossless_method(request, monkeypatch):
    if request.param == "hole":
        monkeypatch.setattr(file_ranges, "collapse_prefix", lambda *_: False)


def read_both_files(log):
    return log.path.with_name("dsh.log.1").read_bytes() + log.path.read_bytes().lstrip(b"\0")


def test_a_full_log_moves_to_a_private_file_without_its_token_while_dsh_goes_on_writing(log, lossless_method):
    rotated_path = log.path.with_name("dsh.log.1")
    with open(log.open_for_new_run(), "wb", buffering=0) as dsh:
        dsh.write(b"/?token=abc\n".ljust(MOST_BYTES, b"\n"))
        log.keep_bounded()
        assert not rotated_path.exists()
        dsh.write(b"before\n")
        log.keep_bounded()
        dsh.write(b"after\n")
    assert log.path.read_text().lstrip("\0") == "before\nafter\n"
    assert log.path.stat().st_blocks * 512 < WINDOW_BYTES
    assert rotated_path.read_bytes()[:12] == b"/?token=***\n"
    assert (rotated_path.stat().st_size, rotated_path.stat().st_mode & 0o777) == (MOST_BYTES, 0o600)


def test_no_byte_is_lost_while_another_process_appends_during_rotations(log, lossless_method):
    line_count = 400_000
    script = f"import os\nfor index in range({line_count}): os.write(1, b'%059d\\n' % index)"
    rotated_path, rotated_parts = log.path.with_name("dsh.log.1"), []
    with (
        open(log.open_for_new_run(), "wb") as output,
        subprocess.Popen([sys.executable, "-c", script], stdout=output) as writer,
    ):
        while writer.poll() is None:
            log.keep_bounded()
            if rotated_path.exists():
                rotated_parts.append(rotated_path.read_bytes())
                rotated_path.unlink()
    content = b"".join(rotated_parts) + log.path.read_bytes().lstrip(b"\0")
    assert rotated_parts
    assert list(map(int, content.splitlines())) == list(range(line_count))


def test_a_line_that_a_rotation_splits_is_read_whole_and_once(log, lossless_method):
    run(log, "\n" * (MOST_BYTES - 10))
    _, offset = log.whole_lines_after(None)
    with log.path.open("a") as dsh:
        dsh.write("dsh web: the ready line\n")
    log.keep_bounded()
    lines, offset = log.whole_lines_after(offset)
    assert (lines, log.whole_lines_after(offset)[0]) == ("dsh web: the ready line\n", "")
    assert log.whole_lines_after(None)[0].strip() == log.read().strip() == "dsh web: the ready line"


@pytest.mark.parametrize("bytes_before_cut", [2, 5, 8, 11, 14])
def test_a_rotation_splits_no_token(log, lossless_method, bytes_before_cut):
    run(log, "\n" * (MOST_BYTES - bytes_before_cut) + "/?token=abcdef\n")
    log.keep_bounded()
    assert log.read().strip() == "/?token=abcdef"
    log.blank_tokens()
    assert read_both_files(log).strip() == b"/?token=******"


def test_a_log_is_still_bounded_on_a_file_system_without_holes(log, monkeypatch):
    for name in ("collapse_prefix", "punch_prefix"):
        monkeypatch.setattr(file_ranges, name, lambda *_: False)
    run(log, "\n" * MOST_BYTES + "/?token=abc\n")
    log.keep_bounded()
    assert (log.size(), log.read().strip(), read_both_files(log).strip()) == (0, "/?token=abc", b"/?token=***")


def test_the_boot_report_and_the_last_words_are_still_read_after_a_log_has_moved(log, lossless_method):
    flood = (LINE * (MOST_BYTES // len(LINE) + 1)).encode()
    with open(log.open_for_new_run(), "wb", buffering=0) as dsh:
        for words in (b"boot /?token=abc\n" + flood, flood + b"last words\n"):
            dsh.write(words)
            log.keep_bounded()
    lines = log.read().splitlines()
    assert (lines[0], lines[-1]) == ("boot /?token=abc", "last words")
    assert set(lines[1:-1]) == {LINE.strip()} and len(log.read()) <= 2 * WINDOW_BYTES
    log.blank_tokens()
    assert log.read().startswith("boot /?token=***\n")
    run(log, "next\n")
    assert log.read() == "next\n"


def test_a_token_at_the_cut_is_blanked_in_a_log_too_long_to_read_whole(log):
    run(log, "boot\n")
    os.truncate(log.path, (1 << 36) - len("/?token=ab"))
    with log.path.open("ab") as dsh:
        dsh.write(b"/?token=abcdef".ljust(MOST_BYTES + len("/?token=ab") + 1))
    log.keep_bounded()
    assert log.path.with_name("dsh.log.1").read_bytes().strip() == b"****"


def test_a_token_is_blanked_wherever_it_stands_between_two_blocks(log):
    log.path.parent.mkdir()
    for offset in range(WINDOW_BYTES - 60, WINDOW_BYTES + LONGEST_LINK_BYTES):
        log.path.write_text(" " * offset + "?token=" + "a" * 43)
        log.blank_tokens()
        assert log.path.read_text()[offset:] == "?token=" + "*" * 43
