"""The files of a home that its configuration reads secrets from, and what a copy of the home gets in their place."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..base.durable import replace_file
from ..harness import lint, model_keys, secrets
from ..harness.home import STATE, is_within
from ..harness.lint import ConfigFile
from .hometree import HomeTree
from .plugin_data import has_data_format

_JS_FIELD = re.compile(
    r"""^(?P<indent> *+(?:- ++)?).*?(?:(?<![\w-])(?P<name>[\w-]++)["']?:\s*+)?!!js\s(?P<code>.*+)""", re.MULTILINE
)
_READ_CALL = re.compile(r"readFile|require\(")
_PATH_SEPARATORS = re.compile(r"""["'`/\\}]""")
_ROW_SEPARATORS = re.compile(r"""["'`/\\}\],\s]""")
_SECRET_FILE_NAME = re.compile(r"token|secret|password|credential|(?<![a-z])(?:api)?key(?![a-z])", re.IGNORECASE)
_CODE_FILE_NAME = re.compile(r"\.([cm]?[jt]s|py|sh)$")
_SINGLE_WORD = re.compile(r"[^\s{\[]\S*")


@dataclass(frozen=True)
class TokenFile:
    path: str
    field_name: str = ""
    """Of the `!!js` value that reads it, if one does."""
    is_for_model: bool = False

    def mask(self, text: str, replace: secrets.Replace) -> str:
        if len(text) > lint.MOST_CONFIG_BYTES or "\0" in text:
            return text
        word = text.strip()
        is_named_secret = _SECRET_FILE_NAME.search(self.path) and secrets.is_secret("token", word)
        if _SINGLE_WORD.fullmatch(word) and (is_named_secret or secrets.is_secret(self.field_name, word)):
            return text.replace(word, replace(self.field_name, word))
        return text if _CODE_FILE_NAME.search(self.path) else secrets.replace_secrets("", text, replace)


def find_token_files(tree: HomeTree, companion_paths: Iterable[str]) -> list[TokenFile]:
    """Return the files that the `!!js` values of `tree` read, and those named like secrets.

    The latter are looked for among `companion_paths`, the data of plugins, and the files of `tree` that a row names.
    """
    data_paths = (path for path in tree.scope.omit if _SECRET_FILE_NAME.search(os.path.basename(path)))
    found = {
        path: TokenFile(path)
        for path in (*companion_paths, *(path for path in data_paths if not has_data_format(tree.home, path)))
        if _SECRET_FILE_NAME.search(path) and (tree.home.path / path).is_file()
    }
    for patch_path in tree.home.patches:
        for row in tree.patch(patch_path).rows.values():
            is_for_model = model_keys.is_model_row(row)
            if is_for_model:
                found |= {path: TokenFile(path, "", True) for path in found if f"/{path}" in row.text}
            found |= {path: TokenFile(path, "", is_for_model) for path in _find_named_files(tree, row.text)}
            for field_name, code in _find_reading_expressions(row.text):
                for path in _find_files(tree, "", set(_PATH_SEPARATORS.split(code))):
                    found[path] = TokenFile(path, field_name, is_for_model)
    return [file for path, file in found.items() if path not in (*tree.home.config_files, *tree.home.install_records)]


def read_files(tree: HomeTree, files: Iterable[TokenFile]) -> dict[TokenFile, ConfigFile]:
    """Return the content of `files`, from `tree` or else from disk. Of those in `tree`, only the ones with a secret."""
    contents: dict[TokenFile, ConfigFile] = {}
    for file in files:
        if not tree.scope.holds(file.path):
            source = tree.home.path / file.path
            with suppress(OSError):  # main cannot read it either
                contents[file] = ConfigFile(lint.decode(source.read_bytes()), source.stat().st_mode & 0o777)
        elif (content := tree.file(file.path)) and file.mask(content.text, lambda _name, _value: "") != content.text:
            contents[file] = content
    return contents


def read_stored_files(tree: HomeTree) -> dict[TokenFile, ConfigFile]:
    """Return the content of the token files that `tree` itself holds."""
    return read_files(tree, (file for file in find_token_files(tree, ()) if tree.scope.holds(file.path)))


def read_masked(
    tree: HomeTree, files: Iterable[TokenFile], replace: secrets.Replace, passed_names: Collection[str]
) -> dict[str, ConfigFile]:
    """Return the content of `files` by path, masked unless `passed_names` has the path or the field's name."""
    contents: dict[str, ConfigFile] = {}
    for file, content in read_files(tree, files).items():
        is_passed = file.path in passed_names or file.field_name in passed_names
        contents[file.path] = content if is_passed else ConfigFile(file.mask(content.text, replace), content.mode)
    return contents


def write_copy(home_directory: Path, path: str, content: ConfigFile) -> None:
    """Write `path` in a copy of a home, unless a symlinked parent leads out of it, to the original file."""
    file = home_directory / path
    if file.parent.resolve().is_relative_to(home_directory.resolve()):
        file.unlink(missing_ok=True)
        replace_file(file, lint.encode(content.text), content.mode)


def _find_reading_expressions(row_text: str) -> Iterator[tuple[str, str]]:
    """Yield the field name and the code, with its continuation lines, of each `!!js` value that reads a file."""
    for field in _JS_FIELD.finditer(row_text):
        continuation = re.compile(rf"(?:\n {{{len(field['indent']) + 1}}}.*)*").match(row_text, field.end())
        code = field["code"] + (continuation[0] if continuation else "")
        if _READ_CALL.search(code):
            yield field["name"] or "", code


def _find_named_files(tree: HomeTree, row_text: str) -> Iterator[str]:
    """Yield the files of `tree` that are named like secrets, and whose path in the home or profile is in `row_text`."""
    if not _SECRET_FILE_NAME.search(row_text):
        return
    for directory in ("", tree.home.folder):
        for path in _find_files(tree, directory, set(_ROW_SEPARATORS.split(row_text))):
            is_named_secret = _SECRET_FILE_NAME.search(path.removeprefix(tree.home.folder))
            if is_named_secret and tree.scope.holds(path) and not _CODE_FILE_NAME.search(path):
                yield path


def _find_files(tree: HomeTree, directory: str, names: set[str]) -> Iterator[str]:
    """Yield the files under `directory`, in `tree` or on disk, whose path consists of distinct `names` only."""
    entries = tree.listing(directory) if not directory or tree.is_folder(directory) else {}
    for name in sorted(names - {"", ".", ".."}):
        path = os.path.join(directory, name)
        kind = entries[name].kind if name in entries else None
        if kind == "dir" or os.path.isdir(tree.home.path / path):
            if not is_within(path, STATE):
                yield from _find_files(tree, path, names - {name})
        elif kind or os.path.isfile(tree.home.path / path):
            yield path
