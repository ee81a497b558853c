import pytest
from dshd.harness import envfile
from dshd.harness.versions import Dsh

from .homes import BOM, however_saved


def values(text):
    return {name: envfile.value_of(found) for name, found in envfile.assignments(text).items()}


@however_saved
def test_variables_read_the_same_however_the_file_was_saved(save):
    text = "A=1\n# B=2\nexport C = 'x # y'\n  D=plain words # note\nE=\nA=last\n"
    assert values(save(text)) == {"A": "last", "C": "x # y", "D": "plain words", "E": ""}


def test_a_quoted_value_may_span_lines():
    assert values('KEY="one\nPATH=two"\nB=`3`\n') == {"KEY": "one\nPATH=two", "B": "3"}


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("# note\nA=1\nAB=2\n", "A=3", "# note\nA=3\nAB=2\n"),
        ("A=1\nB=2\nA=3\n", None, "B=2\n"),
        ('A="one\ntwo"\nB=2\n', None, "B=2\n"),
        ("A=1\r\nB=2\r\n", "A=3\r\n", "A=3\r\nB=2\r\n"),
        (BOM + "A=1\nB=2\n", None, BOM + "B=2\n"),
        ("B=2", "A=1", "B=2\nA=1\n"),
        ("", "A=1", "A=1\n"),
    ],
)
def test_one_variable_is_replaced_removed_or_added_and_the_rest_stays(text, line, expected):
    assert envfile.with_assignment(text, "A", line) == expected


def test_names_that_decide_what_code_runs_are_reserved_in_any_letter_case():
    reserved = ["DSH_HOME", "PATH", "Path", "node_options", "XDG_DATA_HOME", "LD_PRELOAD", "DEEPSEEK_BASE_URL"]
    free = ["DEEPSEEK_API_KEY", "MY_PATH", "PATHS", "NODE_ENV", "HOMEPAGE"]
    assert [name for name in reserved + free if envfile.is_reserved(name, Dsh((), "0.2.1"))] == reserved


def test_a_newer_dsh_lets_the_home_set_its_base_url_in_the_exact_spelling():
    names = ["DEEPSEEK_BASE_URL", "deepseek_base_url"]

    assert [envfile.is_reserved(name, Dsh((), "0.2.2-rc.2")) for name in names] == [False, True]
