"""The home's `.env`."""

import re
from collections.abc import Iterable

from .places import HOME_VARIABLE
from .versions import Dsh

ENDPOINT_VARIABLES = ("DEEPSEEK_BASE_URL", "DEEPSEEK_SEARCH_BASE_URL")

ASSIGNMENT = re.compile(
    r"""(?:^|(?<=\A\ufeff))[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*"""
    r"""(?P<value>"[^"]*"|'[^']*'|`[^`]*`|[^#\r\n]*).*\n?""",
    re.MULTILINE,
)

# dsh will not boot if `.env` sets one of these: they decide what code runs and where requests go.
_RESERVED = re.compile(
    r"(DSH|XDG|DYLD|BASH_FUNC)_.*|PATH|HOME|USERPROFILE|SHELL|(BASH_)?ENV|(SHELL|BASH)OPTS|EDITOR|VISUAL|PAGER|BROWSER"
    r"|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED)|LD_(PRELOAD|LIBRARY_PATH|AUDIT)"
    r"|(PERL5|RUBY)(OPT|LIB)|PYTHON(STARTUP|PATH|HOME)|(JAVA_TOOL|_JAVA|JDK_JAVA)_OPTIONS|(GIT|SSH)_ASKPASS"
    r"|GIT_(SSH|SSH_COMMAND|EXTERNAL_DIFF|PAGER|EDITOR|CONFIG_(GLOBAL|SYSTEM|COUNT))"
    r"|DEEPSEEK_(SEARCH_)?BASE_URL|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE",
    re.IGNORECASE,
)

# Those of a person's shell that dsh may need, and that cannot go in `.env`, or can.
_LAUNCH_ONLY = re.compile(r"(DSH|NODE|SSL_CERT)_.*|DEEPSEEK_(SEARCH_)?BASE_URL|.*_CA_BUNDLE", re.IGNORECASE)
_KEY_OR_PROXY = re.compile(r"DEEPSEEK_.*|(.*_)?(API_?KEY|KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PROXY)", re.IGNORECASE)
# --home stands in for the first, and dsh sets the others for the shells that it starts.
_NOT_NEEDED = {HOME_VARIABLE, "DSH_PROFILE", "DSH_PROFILE_DIR", "DSH_SESSION_ID", "DSH_WEB_URL"}


def is_reserved(name: str, dsh: Dsh) -> bool:
    if name in ENDPOINT_VARIABLES and dsh.reads_endpoints_from_env_file:
        return False
    return _RESERVED.fullmatch(name) is not None


def lacking(shell_names: Iterable[str], settings: str) -> tuple[list[str], list[str]]:
    """The shell's variables that dsh may need and `settings` does not assign: those for .env, and those it refuses."""
    names = [
        name
        for name in sorted(set(shell_names) - _NOT_NEEDED)
        if not re.search(rf"^[^#\n]*\b{re.escape(name)} *[=:]", settings, re.MULTILINE)
    ]
    launch_only = [name for name in names if _LAUNCH_ONLY.fullmatch(name)]
    return [name for name in names if _KEY_OR_PROXY.fullmatch(name) and name not in launch_only], launch_only


def assignments(text: str) -> dict[str, re.Match[str]]:
    return {found["name"]: found for found in ASSIGNMENT.finditer(text)}


def value_of(assignment: re.Match[str]) -> str:
    return assignment["value"].strip().strip("\"'`")


def with_assignment(text: str, name: str, line: str | None) -> str:
    """Replace, remove or add the line that sets `name`."""
    line = line.rstrip("\n") + "\n" if line else ""
    if name in assignments(text):
        return ASSIGNMENT.sub(lambda found: line if found["name"] == name else found[0], text)
    return text + ("\n" if text and not text.endswith("\n") else "") + line
