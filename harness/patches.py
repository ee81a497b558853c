"""A patch file as a sequence of rows that can be taken out and put back without touching the text around them.

Rows are found by indentation, not by parsing, so one broken row does not hide the good ones.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from . import yamltext

DISABLED_NOTE = "# Disabled by dshd, because it kept dsh from working. Delete this row to enable it again."

_BOM = "\ufeff"
# Possessive repeats (`*+`) keep these linear on a very long line.
_FILLER = re.compile(r"(?:(?:---|\.\.\.)(?!\S))?\s*+(#.*+)?\s*")
_BRACKETS = re.compile(r" *+\[ *+\]\s*+(#.*+)?\s*")
_ITEM = re.compile(r"( *+)-(\s|$)")
_OPENER = re.compile(r" *+- ++insert:\s*+(#.*+)?\s*")
_BLOCK_SCALAR = re.compile(r"( *+(?:- ++(?![|>!]))?+)[^#]*?(?<!\S)[|>][+\d-]{0,2}\s*+(#.*+)?\s*")
_BEFORE_FIELDS = re.compile(r" *+-?(?:\s++|#.*+)*+")
_FOLDED_INSERT = re.compile(r"""[\s{-]*+["']?insert["']?:\s*+\[\s*+[^\]]""")
_NESTING = re.compile(r""""[^"\n]*+"|'[^'\n]*+'|[^][{}"']++|.""")

Kind = Literal["filler", "brackets", "opener", "row", "inserted", "stray"]
Key = tuple[bool, str, int]


@dataclass(frozen=True)
class Piece:
    """`row` changes an existing plugin. `inserted` adds one, under an `opener`. `stray` text belongs to no list."""

    kind: Kind
    text: str
    line: int = 0

    @property
    def is_content(self) -> bool:
        return self.kind in ("row", "inserted", "stray")

    @property
    def indent(self) -> int:
        return _depth(self.text)

    def field(self, name: str) -> str | None:
        start = before.end() if (before := _BEFORE_FIELDS.match(self.text)) else 0
        if self.text.startswith("{", start):
            text, place, plain = _outermost(self.text[start:]), r"[{,]\s*+", r"[^,}#\r\n]*"
        else:
            column = start - self.text.rfind("\n", 0, start) - 1
            text, place, plain = " " * column + self.text[start:], rf"(?m)^ {{{column}}}", r"(?:\S|[ \t]++(?!#))*+"
        found = re.search(rf"""{place}["']?{name}["']?:[ \t]*+(?:"([^"\n]*)"|'([^'\n]*)'|(?!#)({plain}))""", text)
        return (found[found.lastindex or 0].strip() or None) if found else None

    @property
    def label(self) -> str:
        return self.field("id") or self.field("name") or f"at line {self.line}"


@dataclass(frozen=True)
class Patch:
    pieces: tuple[Piece, ...]

    @classmethod
    def parse(cls, text: str) -> "Patch":
        bom = [Piece("filler", _BOM)] if text.startswith(_BOM) else []
        return cls((*bom, *_split(_lines(text.removeprefix(_BOM)))))

    @classmethod
    def unfolded(cls, text: str) -> "Patch":
        """Like `parse`, but lists written as `[a, b]` are first laid out one row under the other."""
        patch = cls.parse(text)
        # Beside anything else, a `[a, b]` at the top is a syntax error, and must stay one.
        is_alone = sum(piece.kind != "filler" for piece in patch.pieces) == 1

        def unfold(piece: Piece) -> str:
            is_list = is_alone and piece.text.lstrip().startswith("[")
            if not (is_list or (piece.kind == "row" and _FOLDED_INSERT.match(piece.text))):
                return piece.text
            return _in_block_style(piece, patch._newline)

        laid_out = patch.rewritten(unfold)
        return patch if laid_out == text else cls.parse(laid_out)

    @cached_property
    def rows(self) -> dict[Key, Piece]:
        """Each row under a key that finds it again in another version of the file."""
        seen = Counter[tuple[bool, str]]()
        keyed: dict[Key, Piece] = {}
        for piece in self.pieces:
            if piece.is_content:
                name = piece.kind == "inserted", piece.field("id") or piece.field("name") or piece.text.strip()
                keyed[*name, seen[name]] = piece
                seen[name] += 1
        return keyed

    def __str__(self) -> str:
        """The text, with `[]` exactly when there are no rows, and no `insert:` left without any."""
        has_rows = any(piece.is_content for piece in self.pieces)
        kept: list[Piece] = []
        following: Kind | None = None
        for piece in reversed(self.pieces):
            if (piece.kind == "brackets" and has_rows) or (piece.kind == "opener" and following != "inserted"):
                _, mark, comment = piece.text.partition("#")
                kept.append(Piece("filler", mark + comment))
            else:
                kept.append(piece)
            following = following if piece.kind == "filler" else piece.kind
        texts = list(_with_comments_kept_apart(reversed(kept)))
        if not has_rows and not any(piece.kind == "brackets" for piece in kept):
            texts.append(f"[]{self._newline}")
        *body, last = texts
        return (
            "".join(text if text in ("", _BOM) or text.endswith("\n") else text + self._newline for text in body) + last
        )

    def with_row(self, key: Key, row: Piece | None) -> "Patch":
        """Replace, remove or add one row. A plugin is added above the rows that change it, or they would not apply."""
        if present := self.rows.get(key):
            swapped = (each if each is not present else row and _indented(row, present.indent) for each in self.pieces)
            return Patch(tuple(piece for piece in swapped if piece))
        if row is None:
            return self
        if not key[0]:
            return Patch((*self.pieces, _indented(row, self._margin)))
        opener = Piece("opener", f"{' ' * self._margin}- insert:{self._newline}")
        changing = self.rows.get((False, key[1], 0))
        at = next((index for index, piece in enumerate(self.pieces) if piece is changing), len(self.pieces))
        return Patch((*self.pieces[:at], opener, _indented(row, self._margin + 4), *self.pieces[at:]))

    def disabling(self, row_id: str) -> "Patch":
        is_plain = re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w-]*", row_id)
        quoted = row_id if is_plain else "'{}'".format(row_id.replace("'", "''"))
        text = f"- id: {quoted}{self._newline}  disabled: true  {DISABLED_NOTE}{self._newline}"
        return Patch((*self.pieces, _indented(Piece("row", text), self._margin)))

    def disabled_by_dshd(self) -> list[str]:
        return [
            row.label for row in self.rows.values() if DISABLED_NOTE in row.text and row.field("disabled") == "true"
        ]

    def rewritten(self, rewrite: Callable[[Piece], str]) -> str:
        """The text exactly as it was, slips included, but for what `rewrite` makes of each row."""
        return "".join(rewrite(piece) if piece.is_content else piece.text for piece in self.pieces)

    @property
    def _newline(self) -> str:
        return "\r\n" if any("\r\n" in piece.text for piece in self.pieces) else "\n"

    @property
    def _margin(self) -> int:
        return next((piece.indent for piece in self.pieces if piece.kind in ("row", "opener")), 0)


def same_row(one: Piece | None, other: Piece | None) -> bool:
    """Line endings and the depth of the dash are not edits."""
    if one is None or other is None:
        return one is other
    return _indented(one, 0).text.splitlines() == _indented(other, 0).text.splitlines()


def _indented(piece: Piece, indent: int) -> Piece:
    return replace(piece, text=re.sub(rf"(?m)^ {{{piece.indent}}}(?=[^\r\n])", " " * indent, piece.text))


def _depth(text: str) -> int:
    return len(text) - len(text.lstrip(" "))


def _outermost(flow: str) -> str:
    """`{a: 1, b: {c: 2}}` without what is nested in it."""
    kept: list[str] = []
    depth = 0
    for token in _NESTING.findall(flow):
        depth += token in ("{", "[")
        if depth == 1:
            kept.append(token)
        depth -= token in ("}", "]")
    return "".join(kept)


def _in_block_style(piece: Piece, newline: str) -> str:
    entries = yamltext.as_list(yamltext.load_or_none(piece.text.replace("\r\n", "\n")))
    if not entries:
        return piece.text
    inserts = [rows for entry in entries if (rows := yamltext.as_list(yamltext.as_mapping(entry).get("insert")))]
    for node in [entries, *entries, *inserts, *(row for rows in inserts for row in rows)]:
        if hasattr(node, "fa"):
            node.fa.set_block_style()  # pyright: ignore
    text = re.sub(r"""(?m)^- ["']insert["']:""", "- insert:", yamltext.dump(entries))
    return _indented(Piece("row", text), piece.indent).text.replace("\n", newline)


def _scalar_after(line: str, scalar: int | None) -> int | None:
    """The column of the key whose `|` or `>` text is open after this line. In that text, `#` starts no comment."""
    if scalar is not None and (line.isspace() or _depth(line) > scalar):
        return scalar
    return len(header[1]) if (header := _BLOCK_SCALAR.fullmatch(line)) else None


def _with_comments_kept_apart(pieces: Iterable[Piece]) -> Iterable[str]:
    """A deep comment that an edit has brought below a block scalar would become part of its text."""
    scalar: int | None = None
    for piece in pieces:
        lines = _lines(piece.text)
        for index, line in enumerate(lines):
            if piece.kind == "filler" and scalar is not None and _depth(line) > scalar and not line.isspace():
                lines[index] = line.lstrip(" ")
            scalar = _scalar_after(lines[index], scalar)
        yield "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def _split(lines: list[str]) -> Iterable[Piece]:
    margin = next((len(item[1]) for line in lines if (item := _ITEM.match(line))), 0)
    blocks: list[tuple[Kind, int, list[str]]] = []
    fillers: list[str] = []  # held back: they are inside a row if it goes on after them
    inserted_at: int | None = None
    scalar: int | None = None
    for number, line in enumerate(lines, 1):
        scalar = _scalar_after(line, scalar)
        if line.isspace() or (scalar is None and _FILLER.fullmatch(line)):
            fillers.append(line)
            continue
        within = blocks[-1][0] if blocks else None
        dash = len(item[1]) if (item := _ITEM.match(line)) else None
        begins: Kind | None = None
        if dash is not None and dash <= margin:
            begins, inserted_at = "opener" if _OPENER.fullmatch(line) else "row", None
        elif dash is not None and (within == "opener" or (within in ("inserted", "stray") and dash == inserted_at)):
            begins, inserted_at = "inserted", dash
        elif dash is not None and within in ("row", "inserted") and dash < _depth(blocks[-1][2][0]) + 2:
            begins = "stray"  # a row at the wrong depth is no part of the one above it
        elif _BRACKETS.fullmatch(line) and not line.startswith(" " * (margin + 1)):
            begins = "brackets"
        elif within in (None, "brackets") or (within != "stray" and not line[0].isspace() and line[0] not in "]}"):
            begins = "stray"
        elif within == "inserted" and _depth(line) == margin + 2 and line.lstrip().startswith("id:"):
            # It names the group that all these rows go into, so they are one edit.
            opener = next(index for index in reversed(range(len(blocks))) if blocks[index][0] == "opener")
            blocks[opener:] = [("row", blocks[opener][1], [each for block in blocks[opener:] for each in block[2]])]
        elif within == "opener":
            blocks[-1] = ("row", *blocks[-1][1:])  # `insert:` is followed by something other than a list
        if begins:
            blocks.append(("filler", number - len(fillers), fillers))
            blocks.append((begins, number, [line]))
        else:
            blocks[-1][2].extend([*fillers, line])
        fillers = []
    blocks.append(("filler", 0, fillers))
    return (Piece(kind, "".join(text), line) for kind, line, text in blocks if text)
