"""Reading YAML. For dsh's files this is a pre-check: dsh reads them with other parsers, and has the last word."""

import io
import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from ruamel.yaml import YAML, events
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner

MOST_DEPTH = 100
MOST_VALUES = 50_000  # a few seconds of parsing

# YAML allows a tab between tokens, and so does dsh. This parser does not.
_GAP = re.compile(r"(?<=[:-])[ \t]++|(?<![ \t])[ \t]++(?=#|\r?$)", re.MULTILINE)
_QUOTED_INPUT = re.compile(r" with value.*|(?:(?<=alias)|(?<=handle)|(?<=tag)) ['\"].*", re.DOTALL)


class Unreadable(ValueError):
    def __init__(self, problem: str, line: int | None, opened: int | None = None) -> None:
        super().__init__(problem)
        self.line = line
        self.opened = opened
        """The line of the quote, bracket or key that was left open."""


def _round_trip() -> Any:
    yaml: Any = YAML()  # round-trip mode keeps comments and leaves `!!js` unevaluated
    yaml.preserve_quotes = True
    yaml.width = 1 << 20
    return yaml


@contextmanager
def _explained() -> Generator[None]:
    try:
        yield
    except Unreadable:
        raise
    except YAMLError as error:
        # The parser's full message quotes the text around the fault, and that may be a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is not YAML")
        start = None if "block" in str(getattr(error, "context", "")) else getattr(error, "context_mark", None)
        line, opened = (each.line + 1 if each else None for each in (mark, start))
        raise Unreadable(_QUOTED_INPUT.sub("", problem), line, opened) from error
    except Exception as error:  # `!!bool x` is a KeyError, `%YAML 1.3` an AssertionError, and so on
        raise Unreadable("it is nested too deeply, or holds an impossible value", None) from error


def load(text: str) -> Any:
    if "\t" in text:
        text = _GAP.sub(lambda gap: gap[0].replace("\t", " "), text)
    with _explained(), warnings.catch_warnings(action="ignore"):
        return _round_trip().load(text)


def load_or_none(text: str) -> Any:
    try:
        return load(text)
    except Unreadable:
        return None


def dump(document: Any) -> str:
    text = io.StringIO()
    _round_trip().dump(document, text)
    return text.getvalue()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []  # pyright: ignore[reportUnknownVariableType]


def as_mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}  # pyright: ignore[reportUnknownVariableType]


def line_of(mapping: Any, key: Any) -> int:
    """A key that was merged in with `<<` has no line of its own, and gets its mapping's."""
    return as_mapping(mapping.lc.data).get(key, [mapping.lc.line])[0] + 1


def convert_to_json(value: Any) -> Any:
    """Return a loaded `value` as JSON data, with each `!!js` value in the form that dsh parses it to."""
    if isinstance(value, TaggedScalar):
        return {"__jsExpr": value.value}  # pyright: ignore
    if isinstance(value, dict):
        return {str(key): convert_to_json(item) for key, item in as_mapping(value).items()}
    if isinstance(value, list):
        return [convert_to_json(item) for item in as_list(value)]
    return value if isinstance(value, str | int | float | None) else str(value)


def expression_in(scalar: str) -> str | None:
    """The JavaScript of a `!!js` value."""
    value = load_or_none(scalar)
    return str(value.value).strip().rstrip(";") if isinstance(value, TaggedScalar) else None  # pyright: ignore


@dataclass(frozen=True)
class Node:
    """A value as it was typed, with one of `text`, `items` and `pairs`. A key that was typed twice is there twice."""

    line: int
    text: str | None = None
    items: "list[Node] | None" = None
    pairs: "list[tuple[Node, Node]] | None" = None
    is_bare: bool = False
    """Without quotes, so that it may mean a number, a truth value or nothing."""

    @property
    def is_null(self) -> bool:
        return self.is_bare and self.text in ("", "~", "null", "Null", "NULL")


def outline(text: str, most_characters: int) -> Node:
    """YAML or JSON, with no type guessed: 1.10 and 01 stay as they are. An alias counts as all that it stands for."""
    yaml: Any = YAML(typ="base", pure=True)
    yaml.Scanner = _TabScanner
    if found := cast(Any, Reader).NON_PRINTABLE.search(text):  # the parser would give no line
        raise Unreadable(f"it holds the control character {found[0]!a}", text.count("\n", 0, found.start()) + 1)
    with _explained():
        return _Outliner(yaml.parse(text), most_characters).document()


class _TabScanner(Scanner):
    """`_GAP` would also change the tabs inside a text."""

    def scan_to_next_token(self: Any) -> None:
        reader, skip_spaces = self.reader, cast(Any, super()).scan_to_next_token
        skip_spaces()
        while reader.peek() == "\t":
            is_first = not reader.buffer[reader.pointer - reader.column : reader.pointer].strip()
            while reader.peek() in " \t":
                reader.forward()
            if is_first and reader.peek() not in "#\r\n\0":
                raise Unreadable("a tab cannot indent YAML. Indent with spaces", reader.line + 1)
            skip_spaces()


class _Outliner:
    """It works on the parser's events, so that it stops at a limit and not after building what is over it."""

    def __init__(self, stream: Iterator[Any], most_characters: int) -> None:
        self._stream = stream
        self._anchors: dict[str | None, Node] = {}
        self._values_left, self._characters_left = MOST_VALUES, most_characters

    def document(self) -> Node:
        found: Node | None = None
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent) and not (node := self._node(next(self._stream), 0)).is_null:
                if found:
                    raise Unreadable("a second document starts here, and there must be only one", node.line)
                found = node
        return found or Node(1, "", is_bare=True)

    def _node(self, event: Any, depth: int) -> Node:
        kind, line = event.__class__, event.start_mark.line + 1
        if kind is events.AliasEvent:
            if event.anchor not in self._anchors:
                raise Unreadable("found undefined alias", line)
            self._count(self._anchors[event.anchor], depth, line)
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise Unreadable("found a tag", line)
        if kind is events.ScalarEvent:
            node = Node(line, _whole(event.value, line), is_bare=not (event.style or event.tag))
            self._count(node, depth, line)
        else:
            self._count(Node(line), depth, line)
            inner: list[Node] = []
            while not isinstance(following := next(self._stream), events.CollectionEndEvent):
                inner.append(self._node(following, depth + 1))
            node = Node(line, items=inner) if kind is events.SequenceStartEvent else Node(line, pairs=_merged(inner))
        self._anchors[event.anchor] = node
        return node

    def _count(self, node: Node, depth: int, line: int) -> None:
        self._values_left -= 1
        self._characters_left -= len(node.text or "")
        if depth > MOST_DEPTH:
            raise Unreadable(f"it is nested more than {MOST_DEPTH} deep", line)
        if self._values_left < 0:
            raise Unreadable(f"it has more than {MOST_VALUES} values, counting what aliases repeat", line)
        if self._characters_left < 0:
            raise Unreadable("its aliases repeat too much text", line)
        for each in node.items or [half for pair in node.pairs or () for half in pair]:
            self._count(each, depth + 1, line)


def _whole(text: str, line: int) -> str:
    """JSON escapes an emoji as two halves, which the parser leaves apart."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if re.search(r"[\0\ud800-\udfff]", text):
        raise Unreadable("an escape stands for a NUL, or for half a character", line)
    return text


def _merged(halves: list[Node]) -> list[tuple[Node, Node]]:
    """`<<` lends a mapping the keys that it does not have itself."""
    pairs = list(zip(halves[::2], halves[1::2], strict=True))
    own = [(key, value) for key, value in pairs if key.text != "<<"]
    lenders = [each for key, value in pairs if key.text == "<<" for each in value.items or [value]]
    taken = {key.text for key, _ in own}
    for lender in lenders:
        if lender.pairs is None:
            raise Unreadable("<< takes a mapping, or a list of them", lender.line)
        own += [(key, value) for key, value in lender.pairs if key.text not in taken]
        taken |= {key.text for key, _ in lender.pairs}
    return own
