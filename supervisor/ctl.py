"""`dshd ctl`. It reads a generated copy of the operations table, so that a call loads next to nothing."""

import argparse
import json
import os
import sys
import time

from . import address
from .terminal import harmless

TYPE_CHECKING = False  # importing `typing` would take a tenth of the whole call
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

DONE, FAILED, USAGE, NOT_RUNNING = range(4)
OFFLINE_WAIT_SECONDS = 600  # another command may be in the middle of a trial


def main(words: list[str]) -> int:
    with open(os.path.join(os.path.dirname(__file__), "operations.json"), "rb") as file:
        table: dict[str, Message] = json.load(file)
    name, arguments = _parse(table, words)
    wants_json, home = arguments.pop("json"), address.resolve_home(arguments.pop("home"))
    for field, (spelling, _) in table[name]["arguments"].items():
        if spelling.startswith("<"):
            arguments[field] = sys.stdin.buffer.read().decode(errors="surrogateescape")
    try:
        folder = os.getcwd()
    except FileNotFoundError:  # a rollback may have removed it
        folder = "/"
    request = {"operation": name, "arguments": arguments, "folder": folder}

    def show(message: "Message") -> None:
        if "output" in message:
            print(harmless(message["output"]), flush=True)
        elif not wants_json:
            print(f"... {harmless(message['progress'])}", file=sys.stderr, flush=True)

    try:
        answer = _ask(home, request, show, offline=table[name]["offline"] and not address.is_twin(home))
    except KeyboardInterrupt:
        if not arguments.get("follow"):
            print("\nNo longer waiting. A running dshd finishes what it has begun.", file=sys.stderr)
        return 130
    if "error" in answer:
        if wants_json:
            print(json.dumps(answer))
        print(f"dshd: {harmless(answer['error'])}", file=sys.stderr)
        return {"usage": USAGE, "not-running": NOT_RUNNING}.get(answer["code"], FAILED)
    print(json.dumps(answer["result"]) if wants_json else harmless(answer["text"]))
    return DONE if answer["succeeded"] else FAILED


def _parse(table: "dict[str, Message]", words: list[str]) -> "tuple[str, Message]":
    """Only the parser of the command at hand is built."""
    if words[:1] == ["--home"] or (words and words[0].startswith("--home=")):
        taken = 1 if "=" in words[0] else 2
        words = words[taken:] + words[:taken]
    name = next((each for each in table if words[: len(each.split())] == each.split()), None)
    if name is None:
        listing = "\n".join(f"  {each:18}{entry['summary']}" for each, entry in table.items())
        asked = words[:1] in (["-h"], ["--help"])
        unknown = f"dshd ctl: there is no command {' '.join(words[:2])!r}\n" if words and not asked else ""
        print(
            f"{unknown}usage: dshd ctl COMMAND [--home DIR] [--json]\n\n{listing}",
            file=sys.stdout if asked else sys.stderr,
        )
        raise SystemExit(DONE if asked else USAGE)
    parser = argparse.ArgumentParser(prog=f"dshd ctl {name}", description=table[name]["help"])
    for field, (spelling, meaning) in table[name]["arguments"].items():
        flag, _, value = spelling.partition(" ")
        if flag == "<":
            parser.epilog = f"Standard input is {meaning}."
        elif not flag.startswith("-"):
            parser.add_argument(field, nargs="?", metavar=flag, help=meaning)
        elif value.endswith("..."):
            parser.add_argument(flag, dest=field, metavar=value.removesuffix("..."), action="append", help=meaning)
        elif value:
            parser.add_argument(flag, dest=field, metavar=value, help=meaning)
        else:
            parser.add_argument(flag, dest=field, action="store_true", help=meaning)
    parser.add_argument("--home", metavar="DIR", help=address.HOME_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    given = vars(parser.parse_args(words[len(name.split()) :]))
    if given.get("follow") and given["json"]:
        parser.error("-f never ends, so it cannot print one JSON value")
    return name, {field: value for field, value in given.items() if value is not None or field == "home"}


def _ask(home: str, request: "Message", show: "Any", *, offline: bool) -> "Message":
    deadline = time.monotonic() + OFFLINE_WAIT_SECONDS
    while True:
        try:
            return _ask_daemon(home, request, show)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            if not offline or time.monotonic() > deadline:
                return {"error": f"dshd is not running for {home}. Start it with `dshd run`", "code": "not-running"}
        except OSError as error:
            return {"error": f"cannot reach the dshd of {home}: {error.strerror}", "code": "failed"}
        if answer := _do_it_here(home, request, show):
            return answer
        time.sleep(0.1)


def _ask_daemon(home: str, request: "Message", show: "Any") -> "Message":
    with address.open_socket(home, listen=False) as channel:
        try:
            channel.sendall(json.dumps(request).encode() + b"\n")
            for line in channel.makefile("rb"):
                message = json.loads(line)
                if "error" in message or "result" in message:
                    return message
                show(message)
        except (ConnectionResetError, ValueError):
            pass
    return {
        "error": "dshd went away before it answered. Its next start finishes or takes back what it began",
        "code": "not-running",
    }


def _do_it_here(home: str, request: "Message", show: "Any") -> "Message | None":
    """None while a dshd that is starting, or another command, has the state."""
    from ..base import loading
    from ..base.errors import DshdError
    from . import locks

    if not os.path.isdir(home):
        return {"error": f"cannot find the home {home}. Name it with --home", "code": "not-found"}
    try:
        if locks.take(home, locks.STATE_OWNER) is None:
            return None
    except DshdError as error:
        return {"error": str(error), "code": error.code}
    with loading.for_good():
        from . import offline

    return offline.perform(home, request, show)
