"""Keeping main's secrets from the twin, with placeholders that can be mapped back."""

import base64
import hashlib
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial

from . import envfile, lint, model_keys, secrets, yamltext
from .home import CREDENTIALS, SETTINGS, Home
from .lint import Config, ConfigFile
from .secrets import Replace

# The twin reaches its models through these, and their URLs can hold a password.
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_NETWORK_VARIABLES = (*envfile.ENDPOINT_VARIABLES, *_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES))

Rewrite = Callable[[str, Replace], str]
"""Returns a file's text with each secret replaced."""


def find_passed_names(home: Home, read_file: Callable[[str], ConfigFile | None], listed: Collection[str]) -> set[str]:
    """Return the names of the secrets that the twin gets: `listed`, and the keys of the models in `home`."""
    config = {path: file for path in (home.manifest, SETTINGS, *home.patches) if (file := read_file(path))}
    parts = [part for path, file in config.items() for part in model_keys.split_by_model(home, path, file.text)]
    for bundle in lint.bundles(home, config):
        if file := read_file(home.patch_of(bundle)):
            parts += model_keys.split_by_model(home, home.patch, file.text)
    return {*listed, *_NETWORK_VARIABLES, *model_keys.find_key_names(text for text, is_model in parts if is_model)}


def make_placeholder(name: str, value: str) -> str:
    """Return the same placeholder for the same `value`, so that an unchanged secret is no change."""
    digest = hashlib.sha256(f"twin:{value}".encode(errors="surrogateescape")).digest()
    if secrets.is_signing_secret(name, value):
        return base64.urlsafe_b64encode(digest).decode().rstrip("=")
    return secrets.fit_placeholder(value, f"{secrets.TWIN_PLACEHOLDER_PREFIX}{digest.hex()[:12]}")


def has_placeholder(text: str) -> bool:
    return re.search(secrets.TWIN_PLACEHOLDER_PATTERN, text) is not None


def mask_environment(environment: Mapping[str, str], passed_names: Collection[str]) -> dict[str, str]:
    return {
        name: make_placeholder(name, value) if name not in passed_names and secrets.is_secret(name, value) else value
        for name, value in environment.items()
    }


class MainSecrets:
    """The secrets in main's configuration and token files, except those written in a model's own settings."""

    def __init__(
        self, home: Home, config: Config, passed_names: Collection[str], token_files: Mapping[str, Rewrite]
    ) -> None:
        """`config` includes the content of `token_files`, and `passed_names` may include their paths."""
        self.paths = list(config)
        self.token_files = token_files
        self._home = home
        self._passed_names = passed_names
        self._values: dict[tuple[str, str, str], str] = {}
        """By path, name and placeholder."""
        for path, file in config.items():
            self._record_file(path, file.text)

    def mask(self, path: str, text: str) -> str:
        """Return `text` as the twin may have it. A secret that is not main's stays as it is."""
        return self._replace(path, text, partial(self._mask_value, path))

    def restore(self, path: str, text: str) -> str:
        """Return `text` with main's value for each placeholder that is still in its file, under its name."""
        return self._replace(path, text, lambda name, value: self._values.get((path, name, value), value))

    def find_missing_names(self, path: str, restored_text: str) -> list[str]:
        """Return the names of the withheld secrets of `path` whose values are not in `restored_text`."""
        return sorted(
            name or "token"
            for (source_path, name, _), value in self._values.items()
            if source_path == path and not self._is_passed(path, name) and value not in restored_text
        )

    def has_withheld_secret(self, path: str, text: str) -> bool:
        """Return True if `text` has a secret of main that the twin may not have."""
        withheld_names: list[str] = []

        def record(name: str, value: str) -> str:
            if not self._is_passed(path, name) and self._mask_value(path, name, value) != value:
                withheld_names.append(name)
            return value

        self._replace(path, text, record)
        return bool(withheld_names)

    def _mask_value(self, path: str, name: str, value: str) -> str:
        if self._is_passed(path, name):
            return self._values.get((path, name, value), value)
        placeholder = make_placeholder(name, value)
        return placeholder if (path, name, placeholder) in self._values else value

    def _is_passed(self, path: str, name: str) -> bool:
        return name in self._passed_names or (path in self.token_files and path in self._passed_names)

    def _record_file(self, path: str, text: str) -> None:
        def record(name: str, value: str) -> str:
            self._values[path, name, make_placeholder(name, value)] = value
            return value

        self._replace(path, text, record)

    def _replace(self, path: str, text: str, replace: Replace) -> str:
        if path in self.token_files:
            return self.token_files[path](text, replace)
        if path == self._home.manifest:  # pnpm needs the URLs in it as they are
            return text
        if path == CREDENTIALS:
            replaced = secrets.replace_credentials(text, replace, self._is_passed_record)
            is_same = yamltext.load_or_none(replaced) == yamltext.load_or_none(text) is not None
            return text if is_same else replaced
        return "".join(
            part if is_model else secrets.replace_secrets(path, part, replace)
            for part, is_model in model_keys.split_by_model(self._home, path, text)
        )

    def _is_passed_record(self, key: str) -> bool:
        return "/" in key and (model_keys.is_model_id(key) or key in self._passed_names)
