"""dsh's own command-line options, as a person gives them to `dsh web`. Pure."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..base.errors import Refused

DEFAULT_HOST = "127.0.0.1"

_PATCH = "--patch"
_FILE_OPTIONS = (_PATCH, "--tls-cert", "--tls-key")
_VALUE_OPTIONS = (*_FILE_OPTIONS, "--host", "--public-url", "--port", "--profile", "--from-default-profile")
_RESERVED_OPTIONS = {
    "--port": "use dshd's own --port, or the setting port",
    "--profile": "use dshd's own --profile, or the setting profile",
    "--from-default-profile": "it would replace the profile at every start",
}
_ONE_SHOT_OPTIONS = ("-h", "--help", "-V", "--version")

Option = tuple[str, ...]
"""An option's name, followed by its values."""


@dataclass(frozen=True)
class DshOptions:
    """The options that dshd passes on. The profile, the port and `--no-open` are dshd's to set."""

    patches: tuple[str, ...] = ()
    """The absolute paths of the `--patch` files."""
    web_options: tuple[Option, ...] = ()

    @classmethod
    def parse(cls, arguments: Sequence[str], base_directory: str) -> Self:
        """Validate `arguments` as typed by a person, with file names relative to `base_directory`."""
        options = split_options(arguments)
        for name, *values in options:
            if not name.startswith("-"):
                raise Refused(f"cannot pass {name!r} to dsh: give only options, such as --host ADDRESS")
            if name in _RESERVED_OPTIONS or is_one_shot_option(name):
                reason = _RESERVED_OPTIONS.get(name, "dsh would exit instead of serving")
                raise Refused(f"cannot pass {name} to dsh: {reason}")
            if name in _VALUE_OPTIONS and (len(values) != 1 or not values[0]):
                raise Refused(f"cannot pass {name} to dsh: it takes one value, and got {len([*filter(None, values)])}")
        return cls.from_arguments(arguments, base_directory)

    @classmethod
    def from_arguments(cls, arguments: Sequence[str], base_directory: str) -> Self:
        """Take the options from the `arguments` of a running dsh, whose working directory is `base_directory`."""
        patches: list[str] = []
        web_options: list[Option] = []
        for name, *values in split_options(arguments):
            if name in _FILE_OPTIONS:
                values = [os.path.abspath(os.path.join(base_directory, os.path.expanduser(value))) for value in values]
            if name == _PATCH:
                patches += values
            elif name.startswith("-") and name not in (*_RESERVED_OPTIONS, "--no-open"):
                web_options.append((name, *values))
        return cls(tuple(patches), tuple(web_options))

    @property
    def patch_arguments(self) -> list[str]:
        return [argument for path in self.patches for argument in (_PATCH, path)]

    @property
    def web_arguments(self) -> list[str]:
        return [argument for option in self.web_options for argument in option]

    @property
    def arguments(self) -> list[str]:
        return [*self.patch_arguments, *self.web_arguments]

    @property
    def host(self) -> str:
        return get_option_value(self.web_arguments, "--host") or DEFAULT_HOST

    @property
    def public_url(self) -> str | None:
        return get_option_value(self.web_arguments, "--public-url")

    def get_origin(self, port: int, host: str | None = None) -> str:
        """Return the URL that a dsh with these options serves on `port`, and on `host` if that is known."""
        host = host or self.host
        scheme = "https" if get_option_value(self.web_arguments, "--tls-cert") else "http"
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def split_options(arguments: Sequence[str]) -> list[Option]:
    """Group `arguments` by option. `--name=value` and `--name value` give the same result."""
    options: list[list[str]] = []
    for argument in arguments:
        if argument.startswith("-"):
            options.append(argument.split("=", 1))
        elif options:
            options[-1].append(argument)
        else:
            options.append([argument])
    return [tuple(option) for option in options]


def get_option_value(arguments: Sequence[str], name: str) -> str | None:
    """Return the value of the last option `name` in `arguments`, which is the one that dsh uses."""
    values = [option[1] for option in split_options(arguments) if option[0] == name and len(option) > 1]
    return values[-1] if values else None


def is_one_shot_option(argument: str) -> bool:
    """Return True if `argument` makes dsh print something and exit."""
    return argument in _ONE_SHOT_OPTIONS or argument.startswith("--dump-")
