import pytest
from dshd.harness import yamltext

from .homes import however_saved


def refusal(text):
    with pytest.raises(yamltext.Unreadable) as caught:
        yamltext.load(text)
    return caught.value.line, str(caught.value)


@however_saved
def test_a_document_reads_the_same_however_it_was_saved(save):
    assert yamltext.load(save("a:\n  - on\n  - 1:30\nb: 2\n")) == {"a": ["on", "1:30"], "b": 2}


@pytest.mark.parametrize("text", ["a:\t[1]\n", "a: [1]\t# note\n", "a: [1]\t\r\n", "a:\n-\t1\n", "a:\n\t\n- 1\n"])
def test_a_tab_between_tokens_is_allowed_as_it_is_in_dsh(text):
    assert yamltext.load(text) == {"a": [1]}


def test_comments_quotes_long_lines_and_js_survive_a_round_trip():
    text = f"# note\na: 'quoted'  # why\nb: !!js process.exit(1)\nc: {'word ' * 40}end\n"
    assert yamltext.dump(yamltext.load(text)) == text


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("a:\n\tb: 1\n", 2, "found character '\\t' that cannot start any token"),
        ("a: hunter2\na: hunter2\n", 2, 'found duplicate key "a"'),
        ("a: 1\nb: *hunter2\n", 2, "found undefined alias"),
        ("a: !hunter2!x y\n", 1, "found undefined tag handle"),
        ("a: hunter2: x\n", 1, "mapping values are not allowed here"),
        ("a: hunter2\0\n", None, "special characters are not allowed"),
    ],
)
def test_an_error_gives_its_line_and_quotes_no_value(text, line, problem):
    assert refusal(text) == (line, problem)


@pytest.mark.parametrize("text", ["a: !!bool x", "%YAML 1.3\n---\na: 1", "a: 2024-13-45", "- " * 1000], ids=range(4))
def test_whatever_else_trips_the_parser_is_unreadable_too(text):
    assert refusal(text) == (None, "it is nested too deeply, or holds an impossible value")
    assert yamltext.load_or_none(text) is None


def test_a_merged_key_gets_the_line_of_its_mapping():
    mapping = yamltext.load("base: &base {a: 1}\nuser:\n  <<: *base\n  b: 2\n")["user"]
    assert (yamltext.line_of(mapping, "a"), yamltext.line_of(mapping, "b")) == (3, 4)
