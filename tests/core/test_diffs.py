import re

import pytest
from dshd.harness.home import CREDENTIALS, ENV
from dshd.harness.lint import ConfigFile
from dshd.harness.secrets import Redactor
from dshd.supervisor import diffs
from dshd.supervisor.diffs import FileChange

from .homes import MODULES, PATCH, Link, however_saved

OLD, NEW = "q7Zx93kLm2Pw", "b4Tn81vRc6Yd"


@pytest.fixture
def shown(tree_of, monkeypatch):
    monkeypatch.setattr(diffs, "_SALT", b"fixed")  # with a random one, two short fingerprints can be equal

    def show(before, after, redact=None):
        return diffs.render(diffs.describe(tree_of(before), tree_of(after), redact or Redactor()))

    return show


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": "same"}, {"a": "same"}, ""),
        ({"a": "1\n2\n"}, {"a": "1\n3\n"}, "changed a\n    @@ -1,2 +1,2 @@\n     1\n    -2\n    +3"),
        ({}, {"d/a": "1"}, "added   d/a\n    @@ -0,0 +1 @@\n    +1"),
        ({"a": "1"}, {}, "removed a\n    @@ -1 +0,0 @@\n    -1"),
        ({"a": "1"}, {"a": ConfigFile("1", 0o755)}, "changed a (mode 600 to 755)"),
        ({}, {"a": Link("../b")}, "added   a (link to ../b)"),
        ({}, {"caf\udce9": ""}, "added   caf\ufffd"),
        ({}, {f"{MODULES}/a/x.js": "code", "skills/a": ""}, f"added   skills/a\nadded   {MODULES}/a/x.js"),
    ],
)
def test_each_kind_of_change_gets_its_line(shown, before, after, expected):
    assert shown(before, after) == expected


@pytest.mark.parametrize(
    "content", ["\0", "x" * (diffs.MOST_TEXT_BYTES + 1), "\n" * (diffs.MOST_TEXT_LINES + 1)], ids=range(3)
)
def test_a_binary_or_huge_file_is_named_but_not_compared(shown, content):
    assert shown({"a": "text"}, {"a": content}) == "changed a"


@pytest.mark.parametrize("path", [ENV, ".env.local", "skills/bot/prod.env", CREDENTIALS, f"skills/{CREDENTIALS}.bak"])
def test_a_file_of_secrets_shows_which_changed_and_no_value_or_comment(shown, path):
    template = "# {0}\nsame: plain\nother: {0}\n" if CREDENTIALS in path else "# {0}\nsame=plain\nother={0}\n"
    text = shown({path: template.format(OLD)}, {path: template.format(NEW)})
    lines = [re.sub(r"(: '|=)\[secret \w{4}\]'?$", "", line) for line in text.splitlines()]
    assert lines == [f"changed {path}", "    @@ -1,2 +1,2 @@", "     same", "    -other", "    +other"]


@however_saved
def test_other_files_hide_both_known_secrets_and_new_ones(shown, save):
    redact = Redactor()
    redact.learn({}, {"API_KEY": OLD})
    text = shown({}, {PATCH: save(f"- note: {OLD}\n  apiKey: {NEW}\n")}, redact)
    assert re.findall(r"(\w+): (.*)", text) == [("note", "[secret]"), ("apiKey", "[secret]")]


def test_a_long_list_is_cut_and_says_how_to_see_the_rest():
    changes = [FileChange(path=f"f{number}", change="added") for number in range(diffs.MOST_LISTED + 2)]
    assert diffs.render(changes).splitlines()[-2:] == ["added   f299", "and 2 more; --json lists them all"]


def test_what_is_shown_for_approval_hides_secrets_but_no_code_and_says_what_it_leaves_out(tree_of):
    code = "export default { key: launch(1), token: 'q7Zx93kLm2Pw' }"
    files = {"skills/a.env": code, ".env": "LEVEL=debug\nBOT_TOKEN=q7Zx93kLm2Pw", "skills/long.js": "\n" * 6000}
    shown = diffs.render(diffs.describe(tree_of({}), tree_of(files), Redactor(), for_review=True))
    assert "key: launch(1)" in shown and "LEVEL=debug" in shown and "q7Zx93kLm2Pw" not in shown
    assert "skills/long.js (CONTENT NOT SHOWN)" in shown


def test_what_hides_or_reorders_text_is_spelled_out_for_an_approval():
    assert (
        diffs.spelled_out("配置\t// x\fguard()\u202e\U000e0041\u3164\n")
        == "配置\t// x\\u000cguard()\\u202e\\ue0041\\u3164\n"
    )
