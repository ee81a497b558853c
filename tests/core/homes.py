"""Homes written out as text, and the ways in which editors save that text."""

from pathlib import Path
from typing import NamedTuple

import pytest
from dshd.harness.home import Home
from dshd.harness.lint import ConfigFile
from hypothesis import settings

HOME = Home(Path("/users/ann/.dsh"))
PATCH, MANIFEST, MODULES = HOME.patch, HOME.manifest, HOME.modules
BOM = "\ufeff"

SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: BOM + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom-crlf": lambda text: BOM + text.replace("\n", "\r\n"),
    "blank-lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing-spaces": lambda text: text.replace("\n", "  \n"),
    "no-final-newline": lambda text: text.rstrip("\n"),
}
however_saved = pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)

quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)


class Link(NamedTuple):
    target: str


def as_file(content):
    return content if isinstance(content, ConfigFile) else ConfigFile(content, 0o600)


def config_of(files):
    return {path: as_file(content) for path, content in files.items()}


def inserting(*names):
    return "- insert:\n" + "".join(f"    - id: {name}\n      name: ./plugins/{name}.mjs\n" for name in names)
