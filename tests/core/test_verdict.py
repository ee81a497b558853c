from dataclasses import replace

import pytest
from dshd.harness.findings import Finding
from dshd.testbed.suspects import Suspect
from dshd.testbed.verdict import Verdict, weigh

BOT = Finding("plugin", "bot", "its port is taken")
EXIT = Finding("exit", "dsh", "dsh exited", fatal=True)
SYNTAX = Finding("syntax", "a.yml", "invalid YAML", True, "a.yml", 3)


def change(*names):
    return [Suspect(name, "a.yml", lambda tree: tree, "removed", frozenset([name])) for name in names]


@pytest.mark.parametrize(
    ("findings", "in_control", "changed", "expected"),
    [
        ([], [BOT.key], "bot", Verdict()),
        ([BOT], [], "other", Verdict(blocking=[BOT], suspects=["other"])),
        ([BOT], ["preset:bot"], "other", Verdict(blocking=[BOT], suspects=["other"])),
        ([BOT], [BOT.key], "other", Verdict(excused=[BOT])),
        ([BOT], [BOT.key], "bot", Verdict(untested=[BOT])),
        ([EXIT], [EXIT.key], "other", Verdict(blocking=[EXIT], suspects=["other"])),
        ([BOT, SYNTAX], [], "other", Verdict(blocking=[BOT, SYNTAX])),
    ],
    ids=["clean", "new", "other kind", "old", "old and changed", "fatal is never excused", "the file is known"],
)
def test_only_an_old_fault_that_the_change_does_not_touch_is_excused(findings, in_control, changed, expected):
    assert weigh(findings, in_control, change(changed)) == expected


@pytest.mark.parametrize(
    ("verdict", "passed", "headline"),
    [
        (Verdict(excused=[BOT]), True, "It works in a trial."),
        (Verdict(blocking=[EXIT], untested=[BOT]), False, "It does not work in a trial."),
        (
            Verdict(untested=[BOT]),
            False,
            "It is untested: it changes a plugin that fails in any trial. `evolve --now` accepts an untested change.",
        ),
    ],
)
def test_the_headline_says_whether_it_passed(verdict, passed, headline):
    assert (verdict.passed, verdict.headline) == (passed, headline)


def test_problems_are_listed_gravest_first_with_ten_suspects_at_most():
    verdict = weigh([BOT, replace(BOT, file="b.yml"), EXIT, SYNTAX], [], change(*"abcdefghijk"))
    assert verdict.problems == [
        "a.yml:3: invalid YAML",
        "dsh exited",
        "b.yml: its port is taken",
        "its port is taken",
        *(f"suspect: {name}" for name in [*"abcdefghij", "and more"]),
    ]
