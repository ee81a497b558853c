"""Recognising secrets: to hide them from people and to keep them from trials."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from secrets import token_urlsafe
from typing import Any

from . import envfile, output, yamltext
from .home import CREDENTIALS, ENV

HIDDEN = "[secret]"
PLACEHOLDER = "dshd-trial-placeholder"
TWIN_PLACEHOLDER_PREFIX = "dshd-twin-placeholder-"
TWIN_PLACEHOLDER_PATTERN = rf"{TWIN_PLACEHOLDER_PREFIX}[0-9a-f]{{12}}"
SHORTEST = 6  # a shorter value turns up by chance in any text

_SECRET_ENDING = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase)?|credentials?|auth(?:orization)?|cookie|webhook(?:_?url)?|dsn"
    r"|_pat|_pwd)(?:_?\d+)?$",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(rf"{_SECRET_ENDING.pattern}|secret|password", re.IGNORECASE)
# These as often hold the name of something. Their value decides: see `_WORDS`.
_DOUBTFUL_NAME = re.compile(
    r"(?:^|sort|cache|hot|shortcut|primary|foreign|partition|storage|settings?|config|group|routing|mon)[_-]?key$"
    r"|^(?:o?auth|credentials?)$|(?:by|com)pass$|(?:name|file|path|dir|env|ref|store|policy|backend)$",
    re.IGNORECASE,
)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,14}(?![a-z])\d?|[A-Z]{2,12}(?![A-Za-z])|[_.+/ -](?:\w\b)?|At$|Id$){1,12}")
_LIMIT = re.compile(r"(?:max|min)[\w-]{0,30}=\d+", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[\d.]{1,5}|true|false|null|none|yes|no|on|off|(?:~|\.\.?|\.[a-z]+)?/.*", re.IGNORECASE)
_BASE64 = re.compile(r"(?=\D*+\d)(?=[^A-Z]*+[A-Z])[A-Za-z\d+/]{32,}+=*")  # one in 64 begins like a path
_REFERENCE = re.compile(r"(?:Bearer )?(?:process\.env\b.*|\$\{\w+\}?|\$[A-Z_]+)")
_URL_PASSWORD = re.compile(r"://[^\s:/@]*+:(?P<password>[^\s/@]++)@")
_SECRET_SHAPE = re.compile(
    r"(?<![\w-])(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|npm_(?![a-z]+_))[\w-]{12,}"
    rf"|{TWIN_PLACEHOLDER_PATTERN}"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,30}-----|(?:\s++[A-Za-z\d+/=]{16,})*+)"
)
_LANDMARK = re.compile(
    rf"{_URL_PASSWORD.pattern}|(?P<shape>{_SECRET_SHAPE.pattern})"
    r"""|(?<![\w.-])--(?P<flag>[\w-]++)["']?(?:,\s*+|[ \t]*+\r?\n\s*+- ++| ++)(?!["']?-)"""
    r"""|(?P<starts_line>^ *+(?:- ++)?)?(?<![\w.-])(?P<name>[\w.-]++)["']?[ \t]*+(?P<sign>:(?!//)|=)[ \t]*+""",
    re.MULTILINE,
)
_QUOTED = r""""(?P<double>(?:[^"\\\n]|\\.)++)|'(?P<single>(?:[^'\n]|'')++)"""
_FIRST_CHARACTER = r"""[^\s"',;}!|>{\[&*#=]"""
_VALUE_IN_TEXT = re.compile(rf"""{_QUOTED}|(?P<plain>(?:Bearer |Basic )?{_FIRST_CHARACTER}[^\s"',;}}\]]*+)""")
_VALUE_OF_LINE = re.compile(rf"{_QUOTED}|(?P<plain>{_FIRST_CHARACTER}(?:[^\s,}}]|,(?=\S)| ++(?=[^\s#}}]))*+)")
_INERT = re.compile(r"(?:Bearer |Basic )?[\w+/=.:@~-]++|-----BEGIN [\w\s+/=-]++")
_STRUCTURE_OF_CREDENTIALS = ("version", "kind")
_SIGNING_SECRET = re.compile(r"[\w-]{43}")

Replace = Callable[[str, str], str]
"""From a secret's name and value to what takes its place."""


def is_secret(name: str, value: str) -> bool:
    if not value or _REFERENCE.fullmatch(value) or _LIMIT.fullmatch(f"{name}={value}"):
        return False
    if _SECRET_SHAPE.fullmatch(value) or _URL_PASSWORD.search(value):
        return True
    if _PLAIN_VALUE.fullmatch(value) and not _BASE64.fullmatch(value):
        return False
    return bool(_SECRET_NAME.search(name)) and not (_DOUBTFUL_NAME.search(name) and _WORDS.fullmatch(value))


def replace_secrets(path: str, text: str, replace: Replace) -> str:
    """One file's text with each secret replaced."""
    if path == CREDENTIALS:
        return replace_credentials(text, replace)
    return _in_env(text, replace) if path == ENV else _in_text(text, replace)


def _in_env(text: str, replace: Replace) -> str:
    def substitute(found: re.Match[str]) -> str:
        name, value = found["name"], envfile.value_of(found)
        new = replace(name, value) if is_secret(name, value) else _in_text(value, lambda _, part: replace(name, part))
        start, end = (position - found.start() for position in found.span("value"))
        return found[0][:start] + found["value"].replace(value, new) + found[0][end:]

    return envfile.ASSIGNMENT.sub(substitute, text)


def _in_text(text: str, replace: Replace) -> str:
    """One pass: a secret is known by the name before it or by its own shape."""
    parts: list[str] = []
    name, copied, position = "", 0, 0
    while found := _LANDMARK.search(text, position):
        position = found.end()
        if not (found["name"] or found["flag"]):
            start, end = found.span("password" if found["password"] else "shape")
            if _REFERENCE.fullmatch(text, start, end):
                continue
        else:
            name = found["name"] or found["flag"]
            if not _SECRET_ENDING.search(name) or not (value := _value_after(found)):
                continue
            start, end = value.span(value.lastgroup or 0)
            if end - start < SHORTEST or not is_secret(name, text[start:end]):
                position = end
                continue
        parts += text[copied:start], replace(name, text[start:end])
        copied = position = end
    return "".join(parts) + text[copied:]


def _value_after(label: re.Match[str]) -> re.Match[str] | None:
    """A field that starts its line is YAML's: its value may hold spaces, or be the block of lines below."""
    text, start = label.string, label.end()
    if label["starts_line"] is None or label["sign"] != ":":
        return _VALUE_IN_TEXT.match(text, start)
    deeper = rf"\r?\n(?:\r?\n)*+ {{{len(label['starts_line']) + 1},}}+"
    block = re.compile(rf"[|>][+-]?(?: ++#.*+)? *+{deeper}(?P<block>[^\r\n]++(?:{deeper}[^\r\n]++)*+)")
    return _VALUE_OF_LINE.match(text, start) or block.match(text, start)


def replace_credentials(text: str, replace: Replace, is_skipped: Callable[[str], bool] = lambda _: False) -> str:
    """Return the credentials file `text` with each value replaced, except under the keys that `is_skipped` accepts."""

    def walk(name: str, value: Any) -> Any:
        if is_skipped(name):
            return value
        if isinstance(value, dict):
            return {key: walk(str(key), each) for key, each in yamltext.as_mapping(value).items()}
        if isinstance(value, list):
            return [walk(name, each) for each in yamltext.as_list(value)]
        is_plain = name in _STRUCTURE_OF_CREDENTIALS or not (isinstance(value, str) or _SECRET_NAME.search(name))
        return value if is_plain or not value else replace(name, str(value))

    try:
        document = yamltext.load(text)
    except yamltext.Unreadable:
        return "{ this file does not parse, so none of it is shown\n"
    return yamltext.dump(walk("", document)) if document else ""


def is_signing_secret(name: str, value: str) -> bool:
    return name == "secret" and _SIGNING_SECRET.fullmatch(value) is not None


def fit_placeholder(value: str, placeholder: str) -> str:
    """Return `placeholder` in the form of `value`: a URL stays one."""
    password = _URL_PASSWORD.search(value)
    if password:
        return value.replace(password[0], password[0].replace(f":{password[1]}@", f":{placeholder}@"))
    return f"https://{placeholder}.invalid/" if "://" in value else placeholder


def placeholder_unless(let_through: Collection[str]) -> Replace:
    def replace(name: str, value: str) -> str:
        if name in let_through:
            return value
        if is_signing_secret(name, value):
            return token_urlsafe(32)  # dsh signs its logins with it, so it must be well formed, and known to no one
        return fit_placeholder(value, PLACEHOLDER)

    return replace


class Redactor:
    """Hides every secret that it has been shown, wherever it turns up."""

    def __init__(self) -> None:
        self._known: frozenset[str] = frozenset()

    def learn(self, files: Mapping[str, str], environment: Mapping[str, str]) -> None:
        found = [value for name, value in environment.items() if is_secret(name, value)]
        # Credentials that do not parse are still text.
        for path, text in [*files.items(), ("", files.get(CREDENTIALS, ""))]:
            replace_secrets(path, text, lambda _, value: found.append(value) or value)
        self._known |= frozenset(_telling_parts(found))

    def __call__(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        return output.TOKEN.sub(f"token={HIDDEN}", text)

    def foreign_text(self, text: str) -> str:
        """For files and logs, which may also hold secrets that dshd was never shown."""
        return _in_text(self(text), lambda _name, _value: HIDDEN)

    def for_review(self, text: str) -> str:
        """For what a person is asked to approve. A value that could be code is shown, whatever its name."""
        return _in_text(self(text), lambda _name, value: HIDDEN if _INERT.fullmatch(value) else value)


def _telling_parts(secrets: Iterable[str]) -> Iterable[str]:
    for secret in secrets:
        password = _URL_PASSWORD.search(secret)
        parts = [password[1]] if password else [secret.removeprefix("Bearer "), *map(str.strip, secret.splitlines())]
        yield from (part for part in parts if len(part) >= SHORTEST)
