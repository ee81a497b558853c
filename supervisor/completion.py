"""What may come next on a command line. The shells' scripts ask at each Tab, so a saved one outlives an upgrade."""

import argparse
import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ..harness.locate import BUNDLED
from . import hosting

# Not PATH, which is relative to the twin's home.
_PATHS = {"DIR": "folders", "FILE": "files", "SPEC": "files"}
_CURSOR = "\0"


@dataclass
class Offer:
    words: dict[str, str] = field(default_factory=dict[str, str])
    """With their meanings."""
    paths: str = ""
    """`files` or `folders`, which the shell finds and quotes itself."""


@dataclass
class Command:
    meaning: str = ""
    commands: dict[str, "Command"] = field(default_factory=dict[str, "Command"])
    flags: dict[str, str] = field(default_factory=lambda: {"--help": "show the help"})
    values: dict[str, Offer] = field(default_factory=dict[str, Offer])
    """Of the flags that take one."""
    positionals: list[Offer] = field(default_factory=list[Offer])

    def add(self, flag: str, metavar: str, meaning: str, choices: list[str]) -> None:
        """No flag makes a positional, and no metavar a switch."""
        value = Offer(dict.fromkeys(choices, ""), _PATHS.get(metavar, ""))
        if flag == "--dsh":
            value = Offer({BUNDLED: ""}, "files")
        if not flag:
            self.positionals.append(value)
            return
        self.flags[flag] = meaning
        if metavar:
            self.values[flag] = value


def main(pieces: list[str]) -> int:
    """`pieces` make up the line as typed, up to the cursor. Prints the kind of path, then a word and meaning a line."""
    offer = offer_for(" ".join(pieces))
    print(offer.paths or "words", *(f"{word}\t{meaning}" for word, meaning in offer.words.items()), sep="\n")
    return 0


def offer_for(line: str) -> Offer:
    *before, begun = _split(line)
    command, taken, awaited, flags_ended = _commands(), 0, None, False
    for word in before[1:]:
        if awaited:
            awaited = None
        elif word.startswith("-") and not flags_ended:
            awaited, flags_ended = command.values.get(word), word == "--"
        elif word in command.commands and not taken:
            command = command.commands[word]
        else:
            taken += 1

    if awaited:
        offer = awaited
    elif begun.startswith("-") and not flags_ended:
        flag, equals, value = begun.partition("=")
        offer, begun = (command.values.get(flag, Offer()), value) if equals else (Offer(command.flags), begun)
    else:
        offer = next(iter(command.positionals[taken:]), Offer())
        if not taken:
            offer.words |= {name: each.meaning for name, each in command.commands.items()}
    if offer.paths == "files" and not begun:  # bash would take a lone word, and show no file
        return Offer(paths="files")
    return Offer({word: meaning for word, meaning in offer.words.items() if word.startswith(begun)}, offer.paths)


def _split(line: str) -> list[str]:
    """The last word is the one at the cursor. It may be empty, or inside an open quote."""
    for closing in ("", '"', "'"):
        with suppress(ValueError):
            return [word.removesuffix(_CURSOR) for word in shlex.split(line + _CURSOR + closing)]
    return [""]


def _commands() -> Command:
    root = _from_parser(hosting.parser())
    ctl, home = root.commands["ctl"], ("--home", "DIR", root.commands["run"].flags["--home"])
    ctl.add(*home, [])
    table: dict[str, Any] = json.loads(Path(__file__).with_name("operations.json").read_bytes())
    for name, entry in table.items():
        command = ctl
        for word in name.split():
            command = command.commands.setdefault(word, Command())
        command.meaning = entry["summary"]
        for spelling, meaning in entry["arguments"].values():
            flag, _, metavar = spelling.partition(" ") if spelling.startswith("-") else ("", "", spelling)
            if not spelling.startswith("<"):
                command.add(flag, metavar.removesuffix("..."), meaning, _choices_in(meaning))
        command.add(*home, [])
        command.add("--json", "", "print one JSON value", [])
    for group in ctl.commands.values():
        group.meaning = group.meaning or ", ".join(group.commands)
    return root


def _choices_in(meaning: str) -> list[str]:
    """As in "`main` or `testbed`: who gets it"."""
    listed = re.match(r"(`[\w-]+`(, | or )?)+:", meaning)
    return re.findall(r"`(.+?)`", listed[0]) if listed else []


def _from_parser(parser: argparse.ArgumentParser, meaning: str = "") -> Command:
    command = Command(meaning)
    for action in parser._actions:
        if action.nargs == argparse.PARSER:
            meanings = {each.dest: each.help for each in cast(Any, action)._choices_actions}
            parsers = cast(dict[str, argparse.ArgumentParser], action.choices)
            command.commands = {name: _from_parser(each, meanings[name]) for name, each in parsers.items()}
        else:
            flag = action.option_strings[-1] if action.option_strings else ""
            metavar = "" if action.nargs == 0 else str(action.metavar or action.dest)
            command.add(flag, metavar, action.help or "", list(action.choices or ()))
    return command
