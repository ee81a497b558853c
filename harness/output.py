"""Reading what dsh prints."""

import re
import signal
from collections.abc import Iterable

from .findings import Finding
from .home import STORAGE

DETAIL_CHARACTERS = 400

TOKEN = re.compile(r"token=(?<=[?&]token=)([\w-]+)")  # a pattern that starts with plain text is found far sooner
_ANNOUNCEMENT = re.compile(r"^dsh web: (https?://\S+).*\n", re.MULTILINE)
_SKIPPED_BUNDLE = re.compile(
    r'^dsh: (?:skipping profile bundle|disabling profile plugin) "?(.+?)"?: (.*)', re.MULTILINE
)
_UNKNOWN_TARGET = re.compile(r'patch(?: insert)?: (?:entry|name mismatch for) "([^"]+)".*')
_ROW_FAILURES = (
    re.compile(r"^([\w@/.:-]+) \(\S+\): (.*(?:\n  - .*)*)", re.MULTILINE),
    re.compile(r"^  ([\w@/.:-]+)(?: \(required\))?\n    Package: .*\n    (.*(?:\n +- .*)*)", re.MULTILINE),
    re.compile(r"^.*failed to \w+ loader entry (\S+) \(\S+\): (.*)", re.MULTILINE),  # before 0.2
)
_WAITING_ROW = re.compile(r"^  (\S+) \(required\) +(.+)", re.MULTILINE)
_FATAL_LINE = re.compile(
    r"^(?:dsh: (?:fatal|startup failed).*|\w*Error\b.*(?:(?<=did not activate)\n.*)?|.*: (?:not found|No such file).*)",
    re.MULTILINE,
)
_WARNING_BLOCK = re.compile(r"^dsh: warning: \d+ entr.*\n(?:(?!dsh[: ]).*\n)*", re.MULTILINE)
_OUT_OF_MEMORY = re.compile(r"heap out of memory|Fatal process out of memory|ERR_WORKER_OUT_OF_MEMORY")
_OPTION_ERROR = re.compile(r"^error: .*|webserver: (?:cannot read )?tls\..*|listen EADDRNOTAVAIL.*", re.MULTILINE)
_VERSION_MISMATCH = re.compile(
    r"unit '([\w-]+)': stored version (\d+) (?:!= expected|is not accepted by version) (\d+)"
)
_TAKEN_PORT = re.compile(r"EADDRINUSE.*?:(\d+)\s*$", re.MULTILINE)


def announced_url(output: str) -> str | None:
    """dsh prints this once its boot has settled. It holds the login token, where there is one."""
    found = _ANNOUNCEMENT.search(output)
    return found[1] if found else None


def row_failures(output: str) -> dict[str, str]:
    """Why each row did not activate. Only the boot output tells."""
    return {row: one_line(reason) for pattern in _ROW_FAILURES for row, reason in pattern.findall(output)}


def get_row_warning(output: str, row: str) -> str:
    """Return the boot warning about `row` with all of its lines, or an empty string."""
    match = re.search(rf"^{re.escape(row)} \(\S+\): .*(?:\n(?!dsh[: ]|\S+ \(\S+\): ).*)*", output, re.MULTILINE)
    return match[0] if match else ""


def is_waiting_for_service(reason: str) -> bool:
    return re.search(r"waiting for service|waits for a service", reason) is not None


def composition_warnings(output: str) -> list[Finding]:
    """What dsh passed over while it composed its configuration."""
    skipped = {
        bundle: Finding("bundle", bundle, f"bundle {bundle} is skipped: {one_line(reason)}")
        for bundle, reason in _SKIPPED_BUNDLE.findall(output)
    }
    unknown = {each[1]: Finding("config", each[1], one_line(each[0])) for each in _UNKNOWN_TARGET.finditer(output)}
    return [*skipped.values(), *unknown.values()]


def without_warnings(output: str) -> str:
    """The optional rows that a boot warns of are rarely what ended it."""
    return _WARNING_BLOCK.sub("", output)


def last_words(output: str) -> str:
    output = without_warnings(output)
    failures = row_failures(output)
    required = [row for row in failures if f"\n  {row} (required)\n" in output]  # the others did not end the boot
    reasons = [f"{row}: {failures[row]}" for row in required or failures]
    reasons = reasons or [f"{row} waits for {missing}" for row, missing in _WAITING_ROW.findall(output)]
    return one_line("; ".join(reasons[:3] or _FATAL_LINE.findall(output)[:1]))


def explain_exit(code: int | None, output: str, *, was_ready: bool, seconds: float) -> Finding:
    when = f"{seconds:.1f} s after its start" if was_ready else "during its boot"
    if _OUT_OF_MEMORY.search(output):
        return Finding("memory", "dsh", f"dsh ran out of memory {when}: its JavaScript heap is full", fatal=True)
    if code is None:
        how = "exited"
    elif code == -signal.SIGKILL:
        how = "was killed (SIGKILL: by a person, or by the system when it is out of memory)"
    elif code < 0:
        how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
    else:
        how = f"exited with status {code}"
    words = last_words(output)
    gist = re.sub(r"\S*/\S*|\d+", "", words) or how  # the same fault has other paths and ports in a trial
    return Finding("exit", gist, f"dsh {how} {when}" + (f": {words}" if words else ""), fatal=True)


def named_data_files(text: str, files: Iterable[str]) -> list[str]:
    units = {f"{STORAGE}/{unit}.json" for unit in re.findall(r"unit '([\w-]+)'", text)}
    return [
        path for path in files if path in units or (path in text and re.search(rf"{re.escape(path)}(?![\w.])", text))
    ]


def find_version_mismatches(text: str) -> dict[str, str]:
    """Return by path the storage files that dsh rejected for their version, each with both versions in words."""
    mismatches: dict[str, str] = {}
    for unit, stored, expected in _VERSION_MISMATCH.findall(text):
        path = f"{STORAGE}/{unit}.json"
        mismatches[path] = f"{path} has version {stored} instead of {expected}, and needs the dsh that wrote it"
    return mismatches


def path_in_package(package: str) -> str:
    """A part of every path to one of its files."""
    return f"node_modules/{package}/"


def mentions_of(package: str) -> tuple[str, ...]:
    """How an error names it: by a file, or as the module of a row."""
    return path_in_package(package), f"({package})", f"({package}/"


def telling_lines(output: str) -> list[str]:
    """Without warnings and stack frames."""
    return [line for line in without_warnings(output).splitlines() if not line.startswith("    at ")]


def taken_port(output: str) -> int | None:
    found = _TAKEN_PORT.search(without_warnings(output))
    return int(found[1]) if found else None


def find_option_error(output: str) -> str | None:
    """Return dsh's complaint about a command-line option, a TLS file or the address to bind, if it made one."""
    match = _OPTION_ERROR.search(without_warnings(output))
    return one_line(match[0]) if match else None


def has_given_up(output: str) -> bool:
    return re.search(r"^dsh: fatal (uncaught exception|load failure): ", output, re.MULTILINE) is not None


def got_going(output: str) -> bool:
    """Whether dsh's own code ran at all."""
    return re.search(r"\bdsh( web)?: (?!.*not found)", output) is not None


def speaks_of_credentials(output: str) -> bool:
    return "credential" in output


def met_full_disk(output: str) -> bool:
    return "ENOSPC: no space left" in output or "EDQUOT" in output


def describe_denial(path: str) -> str:
    return f"its write to {path} was denied. To allow that, add an existing directory to isolation.writable_paths"


def one_line(text: str) -> str:
    return " ".join(text.split())[:DETAIL_CHARACTERS]
