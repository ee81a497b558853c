"""Plan files, as people write them. A wrong one gets all its errors at once, with their lines."""

import json
import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import JsonValue

from ..base.errors import Refused
from ..base.spelling import as_key, likeness, nearest
from ..harness.yamltext import Node, Unreadable, outline
from . import graph
from .founding import USUAL_CONCURRENCY, Draft
from .model import PRIORITIES, Charter, Criterion, Kind, Order, Route

MOST_BYTES = 16 << 20  # the longest plan is 12 MiB, as JSON that escapes every character
MOST_CHARACTERS = 3_000_000  # the longest plan has 2.1 million, and a million take up to a second to parse
MOST_PROBLEMS = 100  # above one for each task
MOST_PROBLEM_CHARACTERS = 300
MISSPELT = 0.7  # the likeness from which an unknown key is surely the nearest one

KINDS: tuple[Kind, ...] = ("pair", "dag", "party")
_ROUTE_KEYS = ("model", "provider", "effort")
_PARTY_KEYS = ("checks", "reviewer_model")
PLAN_KEYS = ("title", "kind", "workspace", "tasks", "brief", "concurrency", "review", *_ROUTE_KEYS, *_PARTY_KEYS)
TASK_KEYS = (
    *("id", "title", "instructions", "validation", "needs", "writes", "commands", "priority", "output_schema"),
    *_ROUTE_KEYS,
)
# Other tools' words, from which no likeness leads to ours.
_SYNONYMS = {
    "title": ("name",),
    "tasks": ("steps", "jobs"),
    "kind": ("type",),
    "workspace": ("cwd", "directory"),
    "brief": ("description", "goal"),
    "instructions": ("description", "prompt"),
    "needs": ("depends_on", "dependencies", "after"),
}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")
_QUOTE_IT = "A text goes in quotes if it holds `: ` or starts with a sign such as * [ or !"
# The parser's own words seldom name the cause, so it is looked for around the faulty line.
_SLIPS = {
    r"```": "Take away the ``` lines",
    r"\s*+(//|/\*)": "JSON has no comments",
    r"[ -]*+(\w++(\uff1a|:[^ \t\r])|[\xa0\u3000])": "Use plain spaces, and a plain colon and space after a key",
    r"[ -]*+((\w++: ++)?([*!@`%]|\[[^]]*+\] *+\w)|\w++: ++\w.*: )": _QUOTE_IT,
}

Word = TypeVar("Word", bound=str)
Problems = list[tuple[int, str]]
FindFolder = Callable[[str], str | None]


def read(file: Path, typed_in: Path) -> Draft:
    def find_folder(workspace: str) -> str | None:
        path = file.parent / os.path.expanduser(workspace) if workspace else typed_in
        return os.path.realpath(path) if os.path.isdir(path) else None

    try:
        if not stat.S_ISREG(mode := file.stat().st_mode):  # opening a pipe could wait for ever
            raise Refused(f"cannot read {file}: it is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}")
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
    except OSError as error:
        raise Refused(f"cannot read {file}: {error.strerror}") from error
    return parse(content, str(file), find_folder)


def parse(content: bytes, file: str, find_folder: FindFolder) -> Draft:
    """`find_folder` gives the real path of a workspace as it was typed, or of the default one for ""."""
    problems: Problems = []
    plan = _Section(_document(content, file), PLAN_KEYS, problems)
    charter = _charter(plan, find_folder)
    tasks = [_Section(node, TASK_KEYS, problems) for node in plan.tasks()]
    orders = tuple(_order(task, f"task-{number}") for number, task in enumerate(tasks, 1))
    draft = Draft(charter, orders)
    for problem in draft.problems:
        section = plan if problem.task is None else tasks[problem.task]
        if problem.field not in section.spoiled:
            problems.append((section.line_of(problem.field), problem.text))
    texts = [f"line {line}: {text[:MOST_PROBLEM_CHARACTERS]}" for line, text in sorted(set(problems))]
    if len(texts) > MOST_PROBLEMS:
        texts[MOST_PROBLEMS:] = [f"and {len(texts) - MOST_PROBLEMS} more"]
    graph.refuse(f"use {file}", texts)
    return draft


def _document(content: bytes, file: str) -> Node:
    if len(content) > MOST_BYTES:
        raise Refused(f"cannot read {file}: it is longer than {MOST_BYTES >> 20} MiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused(f"cannot read {file}: it is not UTF-8. Save it as that") from error
    if len(text) - 5 * text.count("\\u") > MOST_CHARACTERS:  # six of them make one escaped character
        raise Refused(f"cannot read {file}: it has more than {MOST_CHARACTERS:,} characters")
    try:
        document = outline(text, MOST_CHARACTERS)
    except Unreadable as error:
        raise Refused(f"cannot read {file}: {_explain(error, text)}") from error
    if document.pairs is None:
        raise Refused(f"cannot read {file}: line {document.line}: a plan is `key: value` lines, with title and tasks")
    return document


def _explain(error: Unreadable, text: str) -> str:
    line = error.line or 1
    near = text.split("\n", line)[max(line - 3, 0) : line]
    hints = (f". {hint}" for slip, hint in _SLIPS.items() for each in near if re.match(slip, each))
    since = f", in what starts on line {error.opened}" if error.opened not in (None, line) else ""
    return f"line {line}: {error}{since}{next(hints, '')}"


class _Section:
    """The plan's keys, or a task's. A wrong value is noted and read as if left out, so that reading goes on."""

    def __init__(self, node: Node, known: Sequence[str], problems: Problems) -> None:
        self._line, self._problems = node.line, problems
        self._lines: dict[str, int] = {}
        self.values: dict[str, Node] = {}
        self.spoiled: set[str] = set()
        """The keys that have been faulted. Whatever else is wrong with them would only follow from that."""
        if node.pairs is None:
            problems.append((node.line, "a task is `key: value` lines, with title and instructions"))
            self.spoiled.update(known)
        typed = [(as_key(key.text)[:40], key.line, value) for key, value in node.pairs or ()]
        for key, line, value in typed:
            if key in self.values:
                problems.append((line, f"{key} is set twice, first on line {self._lines[key]}"))
            elif key in known:
                self._lines[key], self.values[key] = line, value
        for key, line, value in typed:
            # A misspelt id or kind is still read, or the tasks that rest on it would be faulted too.
            if key not in known and (meant := self._unknown(key, line, known)) and meant not in self.values:
                self.values[meant] = value
                self.spoiled.add(meant)

    def _unknown(self, key: str, line: int, known: Sequence[str]) -> str | None:
        """The key that was surely meant."""
        if len(self._problems) > 10 * MOST_PROBLEMS:  # it is some other file, and likeness is slow
            self._problems.append((line, f"unknown key {key}"))
            return None
        words = {word: each for each in known for word in (each, *_SYNONYMS.get(each, ()))}
        word = nearest(key, words)
        is_sure = likeness(key, word) >= MISSPELT
        others = "" if is_sure else f" The keys are {', '.join(known)}"
        self._problems.append((line, f"unknown key {key}; did you mean {words[word]}?{others}"))
        return words[word] if is_sure else None

    def line_of(self, key: str) -> int:
        return self._lines.get(key, self._line)

    def fault(self, key: str, text: str, line: int | None = None) -> None:
        self.spoiled.add(key)
        if key in self._lines or key not in self.values:  # not under a key that was only guessed
            self._problems.append((line or self.line_of(key), f"{key} {text}"))

    def given(self, key: str) -> Node | None:
        node = self.values.get(key)
        return node if node and not node.is_null else None

    def text(self, key: str) -> str:
        if (node := self.given(key)) is None:
            return ""
        if node.text is None:
            self.fault(key, f"must be text, not {_shape(node)}. {_QUOTE_IT}")
        return (node.text or "").strip()

    def texts(self, key: str) -> tuple[str, ...]:
        """One, or a list."""
        node = self.given(key)
        entries = [] if node is None else [node] if node.items is None else node.items
        for entry in entries:
            if entry.text is None:
                self.fault(key, f"takes texts, not {_shape(entry)}. {_QUOTE_IT}", entry.line)
        return tuple(text for entry in entries if not entry.is_null and (text := (entry.text or "").strip()))

    def choice(self, key: str, options: Sequence[Word]) -> Word | None:
        word = self.text(key).lower()
        if word and word not in options:
            self.fault(key, f"must be one of {', '.join(options)}, not {word!r}")
        return next((option for option in options if option == word), None)

    def count(self, key: str, default: int) -> int:
        text = self.text(key)
        if whole := re.fullmatch(r"(\d{1,9})(\.0+)?", text):
            return int(whole[1])
        if text:
            self.fault(key, f"must be a whole number, not {text!r}")
        return default

    def route(self) -> Route:
        return Route(**{key: self.text(key) or None for key in _ROUTE_KEYS})

    def tasks(self) -> list[Node]:
        node = self.given("tasks")
        if node and node.items is None:
            self.fault("tasks", "must be a list, with `- ` before each task")
        return [each for each in (node and node.items) or () if not each.is_null]

    def schema(self, key: str) -> dict[str, JsonValue] | None:
        node = self.given(key)
        if isinstance(value := node and self._plain(key, node), dict):
            return value
        if node:
            self.fault(key, "must be a JSON Schema, as `key: value` lines")
        return None

    def _plain(self, key: str, node: Node) -> JsonValue:
        if node.text is not None:
            is_literal = node.is_bare and _LITERAL.fullmatch(node.text.lower())
            return None if node.is_null else json.loads(node.text.lower()) if is_literal else node.text
        if node.items is not None:
            return [self._plain(key, each) for each in node.items]
        found: dict[str, JsonValue] = {}
        for name, value in node.pairs or ():
            if name.text is None or name.text in found:
                self.fault(key, f"has {name.text} twice" if name.text else "has a key that is not text", name.line)
            found[name.text or ""] = self._plain(key, value)
        return found


def _shape(node: Node) -> str:
    return "a list" if node.pairs is None else "`key: value`"


def _charter(plan: _Section, find_folder: FindFolder) -> Charter:
    # A kind that is wrong is checked as the one that allows most.
    kind = plan.choice("kind", KINDS) or ("dag" if "kind" in plan.spoiled else "pair")
    for key in _PARTY_KEYS:
        if kind != "party" and "kind" not in plan.spoiled and plan.texts(key):
            plan.fault(key, f"is only for a party, and this is a {kind}")
    is_home = "workspace" in plan.values and plan.values["workspace"].text == "~"  # which to YAML is nothing
    typed = "~" if is_home else plan.text("workspace")
    if (workspace := find_folder(typed)) is None:
        where = f"{typed!r} is not. A relative path starts at the plan file" if typed else "the current one is gone"
        plan.fault("workspace", f"must be an existing folder, and {where}")
    return Charter(
        kind=kind,
        title=plan.text("title"),
        brief=plan.text("brief"),
        workspace=workspace or "",
        route=plan.route(),
        reviewer_route=Route(model=plan.text("reviewer_model") or None),
        concurrency=plan.count("concurrency", USUAL_CONCURRENCY[kind]),
        wants_review=_TRUTHS[plan.choice("review", list(_TRUTHS)) or "false"],
        checks=plan.texts("checks"),
    )


def _order(task: _Section, default_id: str) -> Order:
    if (writes := task.given("writes")) and ", " in (writes.text or ""):  # as one scope, it would match nothing
        task.fault("writes", "takes several scopes as a list, such as [src, docs]")
    return Order(
        id=task.text("id") or default_id,
        title=task.text("title"),
        instructions=task.text("instructions"),
        criteria=tuple(Criterion(id=str(n), description=text) for n, text in enumerate(task.texts("validation"), 1)),
        needs=tuple(need for text in task.texts("needs") for need in re.findall(r"[^\s,]+", text)),
        writes=task.texts("writes"),
        commands=task.texts("commands"),
        priority=task.choice("priority", PRIORITIES) or "normal",
        route=task.route(),
        output_schema=task.schema("output_schema"),
    )
