"""Making a copy of a home harmless to the original, and moving what was installed in the copy back."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from . import secrets, yamltext
from .envfile import ENDPOINT_VARIABLES
from .home import DATA_ROWS, DESKS, SETTINGS, Home, is_within
from .model_keys import is_model_row
from .patches import Patch, Piece

_ENDPOINT = re.compile(
    r"""(\b(?:base[_-]?url|api[_-]?base|endpoint)["']?:\s*+(?:!!js ++)?["']{0,2})(https?://[^\s"',}]+)""", re.IGNORECASE
)
_QUOTED = r"""(?:!!js ++)?(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\n]|'')*+')"""
_DATA_ROOT = re.compile(
    rf"""(^ *+["']?root["']?:[ \t]*+)(?:{_QUOTED}|(?:!!js |[/~.])(?:\S| ++(?=[^\s#]))*+)"""
    rf"""|([{{,]\s*+["']?root["']?:[ \t]*+)(?:{_QUOTED}|(?:!!js |[/~.])[^,}}\r\n]*+)""",
    re.MULTILINE,
)
_LOCAL_SPEC = re.compile(r"""((?:link|file):)((?:\.\./)++(?:[^/\r\n:,"']++/){0,2})""")
_RELATIVE_MODULE = re.compile(
    r"""(\bname["']?:[ \t]*+)(?:"(\.\.?/[^"\n]*+)"|'(\.\.?/[^'\n]*+)'|(\.\.?/(?:[^\s,}]| ++(?=[^\s#,}]))*+))"""
)
_FIRST_NAME = re.compile(r"""/((?:[^/\s"'`,\]}]| ++(?=[^/\s"'`,\]}#]))++)""")


@dataclass(frozen=True)
class Move:
    """The same configuration in another folder."""

    source: Home
    target: Home
    aliases: tuple[str, ...] = ()
    """Other spellings of the source's path, through links."""

    def text(self, text: str) -> str:
        return self._mentions.sub(self._respelled, text)

    def config_text(self, path: str, text: str) -> str:
        """Return the configuration file `path` as the target needs it."""
        if path == self.source.manifest:
            return self.install_record(text)
        if path in self.source.external_patches:  # the plugins beside it are not copied
            directory = self.source.get_location(path).parent
            text = _RELATIVE_MODULE.sub(lambda match: _make_module_absolute(match, directory), text)
        return self.text(text)

    def mentioned_names(self, text: str) -> Iterable[str]:
        """The entries at the top of the source that `text` names by absolute path."""
        for mention in self._mentions.finditer(text):
            if name := _FIRST_NAME.match(text, mention.end()):
                yield unquote(name[1]) if _is_in_url(mention) else name[1]

    def install_record(self, text: str) -> str:
        """pnpm writes the place of a local package relative to the profile."""

        def climb(spec: re.Match[str]) -> str:
            reached = os.path.normpath(self.source.real_profile_directory / spec[2])
            return f"{spec[1]}{os.path.relpath(self.text(reached), self.target.real_profile_directory)}/"

        return _LOCAL_SPEC.sub(climb, self.text(text))

    def link(self, path: str, target: str) -> str:
        """Where a link must point to reach the copy of what was inside, or the same thing outside."""
        if self._leaves_linked_profile(path, target):  # the kernel resolves it from the real directory
            directory = os.path.relpath(os.path.dirname(path), self.source.folder)
            real_target = os.path.normpath(self.source.real_profile_directory / directory / target)
            return os.path.relpath(self.text(real_target), self.target.real_profile_directory / directory)
        reached = Path(os.path.normpath((self.source.path / path).parent / target))
        if not reached.is_relative_to(self.source.path) and (real := Path(os.path.realpath(reached))).is_relative_to(
            self.source.path
        ):
            return self.text(str(real))  # it comes back in through another link
        if os.path.isabs(target):
            return self.text(target)
        if not is_within(os.path.normpath(Path(path).parent / target), "..", DESKS):
            return target
        return os.path.relpath(self.text(str(reached)), (self.target.path / path).parent)

    def _leaves_linked_profile(self, path: str, target: str) -> bool:
        folder = self.source.folder
        if os.path.isabs(target) or is_within(os.path.normpath(Path(path).parent / target), folder):
            return False
        is_linked = any(home.real_profile_directory != home.path / folder for home in (self.source, self.target))
        return is_linked and is_within(path, folder)

    @cached_property
    def _mentions(self) -> re.Pattern[str]:
        paths = sorted({str(self.source.path), *self.aliases}, key=len, reverse=True)
        either = "|".join("".join(map(_any_spelling, path)) for path in paths)
        return re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-]|/{DESKS}(?![\w.-]))")

    def _respelled(self, mention: re.Match[str]) -> str:
        return quote(os.fsencode(self.target.path)) if _is_in_url(mention) else str(self.target.path)


def _make_module_absolute(match: re.Match[str], directory: Path) -> str:
    name = next(filter(None, match.groups()[1:]))
    return match[1] + json.dumps(os.path.normpath(directory / name), ensure_ascii=False)


def _is_in_url(mention: re.Match[str]) -> bool:
    return mention.string.endswith("file://", 0, mention.start())


def _any_spelling(character: str) -> str:
    """Programs differ in which characters they escape, in a URL or in a quoted string."""
    if character.isascii() and (character.isalnum() or character in "/._-"):
        return re.escape(character)
    in_url = "".join(f"%{byte:02x}" for byte in os.fsencode(character))
    return rf"(?:{re.escape(character)}|(?i:{in_url}|\\u{ord(character):04x}))"


@dataclass(frozen=True)
class Isolation:
    """What keeps a trial away from the live home, the user's accounts and real models."""

    move: Move
    dead_end: str
    """An address that takes the place of every model endpoint."""
    let_through: Collection[str]

    def config_file(self, path: str, text: str) -> str:
        home = self.move.source
        if path == home.manifest:
            return self.move.install_record(text)
        text = secrets.replace_secrets(
            path, self.move.config_text(path, text), secrets.placeholder_unless(self.let_through)
        )
        if path in home.patches:
            return Patch.unfolded(text).rewritten(self._row)
        return self._without_endpoints(text) if path == SETTINGS else text

    def environment(self, inherited: Mapping[str, str], user_home: Path) -> dict[str, str]:
        disguise = secrets.placeholder_unless(self.let_through)
        environment = {
            name: disguise(name, value) if secrets.is_secret(name, value) else value
            for name, value in inherited.items()
            if not name.startswith("XDG_")
        }
        # A launcher such as npx or nvm looks under the real HOME for dsh itself, and the wheel unpacks 80 MB there.
        caches = {
            "npm_config_cache": ".npm",
            "NVM_DIR": ".nvm",
            "VOLTA_HOME": ".volta",
            "PKG_NATIVE_CACHE_PATH": ".cache",
        }
        return {
            **{name: str(Path.home() / folder) for name, folder in caches.items()},
            **{name: self.move.text(value) if name != "PATH" else value for name, value in environment.items()},
            **dict.fromkeys(ENDPOINT_VARIABLES, self.dead_end),
            "HOME": str(user_home),
            "DSH_TELEMETRY_DISABLED": "1",
        }

    def _row(self, row: Piece) -> str:
        if folder := DATA_ROWS.get(row.label):
            return _DATA_ROOT.sub(lambda root: _at_home(root, folder), row.text)
        return self._without_endpoints(row.text) if is_model_row(row) else row.text

    def _without_endpoints(self, text: str) -> str:
        """A mistyped address leads nowhere as it is, and stays so that the trial meets it."""
        return _ENDPOINT.sub(lambda found: found[1] + self.dead_end if _is_address(found[2]) else found[0], text)


def _at_home(root: re.Match[str], folder: str) -> str:
    """The user's own expression is still evaluated, so that the trial meets a fault in it."""
    key, own = root[1] or root[2], f"dshHomePath('{folder}')"
    written = yamltext.expression_in(root[0].removeprefix(key))
    return f"{key}!!js {json.dumps(f'(({written}), {own})' if written else own, ensure_ascii=False)}"


def _is_address(url: str) -> bool:
    try:
        _ = urlsplit(url).port
    except ValueError:
        return False
    return True
