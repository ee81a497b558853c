import json
import os
import re
from pathlib import Path

import pytest
from dshd.base.errors import Refused
from dshd.plans import planfile
from dshd.plans.founding import Draft
from dshd.plans.model import Charter, Criterion, Order, Route

TASK = "tasks:\n- title: a\n  instructions: b\n"
PLAN = "title: t\n" + TASK
YAML = """\
title: 导出 😀
kind: dag
model: big
review: yes
tasks:
  - id: 1
    title: 写代码
    instructions: |
      all:\tdep
      \tsee http://x
    validation: [one, two]
  - title: Tell
    instructions: b
    needs: 1
    writes: docs
    commands: npm install
    priority: high
    effort: max
"""
JSON = {
    "title": "导出 😀",
    "kind": "dag",
    "model": "big",
    "review": True,
    "brief": None,
    "tasks": [
        {"id": 1, "title": "写代码", "instructions": "all:\tdep\n\tsee http://x", "validation": ["one", "two"]},
        {"title": "Tell", "instructions": "b", "needs": [1], "writes": ["docs"], "commands": "npm install"}
        | {"priority": "high", "effort": "max"},
    ],
}
DRAFT = Draft(
    Charter(kind="dag", title="导出 😀", workspace="/here", route=Route(model="big"), concurrency=4, wants_review=True),
    (
        Order(
            id="1",
            title="写代码",
            instructions="all:\tdep\n\tsee http://x",
            criteria=(Criterion(id="1", description="one"), Criterion(id="2", description="two")),
        ),
        Order(
            id="task-2",
            title="Tell",
            instructions="b",
            needs=("1",),
            writes=("docs",),
            commands=("npm install",),
            priority="high",
            route=Route(effort="max"),
        ),
    ),
)


def parse(content: str | bytes) -> Draft:
    content = content.encode() if isinstance(content, str) else content
    return planfile.parse(content, "p", lambda typed: None if typed else "/here")


def refusal(content: str | bytes) -> str:
    with pytest.raises(Refused) as caught:
        parse(content)
    return str(caught.value)


def problems(content: str) -> list[str]:
    return refusal(content).split("\n- ")[1:]


FORMS = {
    "yaml": YAML,
    "windows": "\ufeff" + YAML.replace("\n", "\r\n"),
    "markers": f"---\n{YAML}---\n",
    "letter case": YAML.replace("kind: dag", "KIND: DAG").replace("priority: high", "Priority: High"),
    "tabs": YAML.replace("kind: dag", "kind:\tdag\t# a graph\n\t"),
    "json with tabs and escapes": json.dumps(JSON, indent="\t"),
    "json on one line": json.dumps(JSON, separators=(",", ":"), ensure_ascii=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan(form):
    assert parse(FORMS[form]) == DRAFT


def test_the_manual_s_example(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/plan-files.md").read_text(encoding="utf-8")
    (tmp_path / "p").write_text(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0] + "reviewer-model: r\n")
    draft = planfile.read(tmp_path / "p", Path("/"))
    assert (draft.charter.checks, draft.charter.concurrency, draft.charter.wants_review) == (("make test",), 3, False)
    assert draft.charter.reviewer_route == Route(model="r")
    assert [order.writes for order in draft.orders] == [("src/export.py", "tests/*.py"), ("docs",)]
    assert all(f"`{key}`" in manual for key in (*planfile.PLAN_KEYS, *planfile.TASK_KEYS))


def test_values_stay_as_typed():
    typed = ["1.1", "1.10", "01", "1", "0x1F", "1e3", "1_000", "2024-13-45", "no", "true"]
    tasks = "".join(f"- {{id: {each}, title: {each}, instructions: {each}}}\n" for each in typed)
    draft = parse(f"title: 2024\ntasks:\n{tasks}- title: a\n  instructions: b\n  needs: 01, 1.10\n")
    assert (draft.charter.title, draft.charter.kind) == ("2024", "pair")
    assert [(each.id, each.title, each.instructions) for each in draft.orders[:-1]] == [(each,) * 3 for each in typed]
    assert draft.orders[-1].needs == ("01", "1.10")


def test_a_schema_has_plain_values():
    schema = "{type: object, additionalProperties: False, properties: {N: {enum: [1, 2.5, '3', no, null, 2024-01-01]}}}"
    assert repr(parse(f"kind: dag\n{PLAN}  output_schema: {schema}").orders[0].output_schema) == repr(
        {
            "type": "object",
            "additionalProperties": False,
            "properties": {"N": {"enum": [1, 2.5, "3", "no", None, "2024-01-01"]}},
        }
    )


def test_a_task_can_borrow_from_another():
    draft = parse("title: t\ntasks:\n- &first {id: a, title: x, instructions: y}\n- {<<: *first, id: b}")
    assert draft.orders[1] == Order(id="b", title="x", instructions="y")


@pytest.mark.parametrize(
    ("typed", "found"),
    [("", "cwd"), (".", "plans"), ("../link", "home/项目"), ("~", "home"), ("~/项目", "home/项目")],
)
def test_workspace(tmp_path, monkeypatch, typed, found):
    for folder in ("cwd", "plans", "home/项目"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to("home/项目")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (file := tmp_path / "plans/p").write_bytes(f"workspace: {typed}\n{PLAN}".encode())
    assert planfile.read(file, tmp_path / "cwd").charter.workspace == str((tmp_path / found).resolve())


def test_all_errors_come_at_once_in_order():
    assert problems(
        """\
kind: dag
workspace: gone
concurrency: many
checks: make
tasks:
  - id: a
    title: x
    title: y
    instrucions: z
    needs: [b, c]
  - id: b
    title: x
    needs: a
    priority: urgent
  - just do it
"""
    ) == [
        "line 1: it has no title",
        "line 2: workspace must be an existing folder, and 'gone' is not. A relative path starts at the plan file",
        "line 3: concurrency must be a whole number, not 'many'",
        "line 4: checks is only for a party, and this is a dag",
        "line 8: title is set twice, first on line 7",
        "line 9: unknown key instrucions; did you mean instructions?",
        "line 10: a cycle: a needs b needs a",
        "line 10: task a: it needs c, and there is no such task",
        "line 11: task b: it has no instructions",
        "line 14: priority must be one of critical, high, normal, low, not 'urgent'",
        "line 15: a task is `key: value` lines, with title and instructions",
    ]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (f"kind: graph\nconcurrency: 8\nchecks: x\n{PLAN}  model: m", "line 1: kind must be one of pair, dag, party"),
        (f"knd: dag\n{PLAN}  model: m", "line 1: unknown key knd; did you mean kind?"),
        (f"reviewer: big\n{PLAN}", "line 1: unknown key reviewer; did you mean review?"),
        (f"{PLAN}  ids: x\n- {{title: a, instructions: b, needs: x}}", "line 5: unknown key ids; did you mean id?"),
        (f"{PLAN}  depends-on: x", "line 5: unknown key depends_on; did you mean needs?"),
        (f"{PLAN}TITLE: u", "line 5: title is set twice, first on line 1"),
        (f"title: [WIP]\n{TASK}", "line 1: title must be text, not a list"),
        ("title: t\ntasks:\n  title: a", "line 2: tasks must be a list"),
        (f"{PLAN}  validation:\n  - a\n  - prints: ok", "line 7: validation takes texts, not `key: value`"),
        (f"{PLAN}  writes: src, docs", "line 5: writes takes several scopes as a list"),
        (f"{PLAN}  output_schema: {{type: a, type: b}}", "line 5: output_schema has type twice"),
        (f"{PLAN}  output_schema: object", "line 5: output_schema must be a JSON Schema"),
    ],
)
def test_one_slip_is_one_problem(content, problem):
    (found,) = problems(content)
    assert found.startswith(problem)


def test_problems_are_bounded():
    found = problems(PLAN + "".join(f"key{number}: 1\n" for number in range(1500)))
    assert (len(found), found[-1]) == (101, "and 1400 more")


UNREADABLE = {
    "not UTF-8": "title: 导出".encode("gbk"),
    "a plan is `key: value` lines": "",
    "line 6: a second document": f"{PLAN}---\n{PLAN}",
    "line 2: a tab cannot indent": "tasks:\n\t- title: a",
    "line 2: it holds the control character": "title: t\nbrief: \x1b[0m",
    "line 1: an escape stands for": '{"title": "\\ud83d"}',
    "end of stream, in what starts on line 1": f'title: "t\n{TASK}',
    "line 5: .* goes in quotes": f"{PLAN}  writes: *.py",
    "line 1: mapping values .* goes in quotes": "title: Fix: it",
    "line 1: found a tag.* goes in quotes": "title: !important thing",
    "starts on line 2.* plain colon": "title: t\nkind\uff1adag\ntasks: []",
    "line 2: .* plain spaces": "title:\xa0t\nkind: dag",
    "Take away the ```": f"```yaml\n{PLAN}```",
    "JSON has no comments": '{\n// note\n"title": "t"}',
    "line 1: found undefined alias": "tasks: &a [*a]",
    "more than 50000 values": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    "repeat too much text": f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]",
    "nested more than 100 deep": "[" * 100_000,
    "more than 3,000,000 characters": f"{PLAN}brief: {'x' * 15_000_000}",
    "longer than 16 MiB": b"#" * (planfile.MOST_BYTES + 1),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_cannot_be_read_is_refused_with_its_cause(cause):
    assert re.search(f"^cannot read p: .*{cause}", refusal(UNREADABLE[cause]))


@pytest.mark.parametrize(("name", "cause"), [(".", "a folder"), ("pipe", "not a regular file"), ("no", "No such file")])
def test_what_is_no_file_is_refused(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Refused, match=cause):
        planfile.read(tmp_path / name, tmp_path)


def test_the_longest_plan_fits():
    plan = {"title": "t", "tasks": [{"title": "a", "instructions": "汉" * 32_768}] * 64}
    assert [len(order.instructions) for order in parse(json.dumps(plan)).orders] == [32_768] * 64
