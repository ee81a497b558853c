"""dshd's own settings, and reading them as people write them."""

import os
import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..base.errors import Refused
from ..base.spelling import as_key, nearest
from ..harness import yamltext
from ..harness.home import DATA, STATE, STOCK_PROFILE, is_within
from ..harness.locate import BUNDLED
from ..harness.options import DshOptions
from .address import HIGHEST_PORT, PROFILE_NAME

MOST_BYTES = 64 << 10
MOST_PROBLEMS = 20  # with more, it is some other file
LONGEST_SECONDS = 365 * 86400

_UNITS = {
    "ms": 0.001,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}
_AMOUNT = re.compile(r"(?<![\d.])(\d++\.?\d*+|\.\d++)\s*+([a-z]++)")
# Tabs, no-break and full-width spaces, a full-width colon, and a colon with no space after it.
_LINE_START = re.compile(r"^([^\S\r\n]*+)(?:(\w[\w.-]*+)[^\S\r\n]*+[:\uff1a][^\S\r\n]*+)?", re.MULTILINE)


def _seconds(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("it must be a duration such as 5s or 2m")
    if not isinstance(value, str) or re.fullmatch(r"\s*+\d++\.?\d*+\s*", value):
        return float(str(value))  # an int too large for a float becomes infinity, and is refused as such
    text = value.lower()
    parts = [
        (float(number), _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s")))
        for number, unit in _AMOUNT.findall(text)
    ]
    if not parts or _AMOUNT.sub("", text).strip() or not all(unit for _, unit in parts):
        raise ValueError(f"{value!r} is not a duration such as 500ms, 5s, 2m or 1h")
    return sum(number * (unit or 0) for number, unit in parts)


def _word(value: Any) -> Any:
    return "off" if value is False else value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):  # which would pass as 0 or 1
        raise ValueError("it must be a whole number")
    return value


def _command(value: str) -> str:
    return BUNDLED if value.strip().lower() == BUNDLED else value


def _includable(text: str) -> str:
    path = PurePosixPath(text.strip())
    if path.is_absolute() or ".." in path.parts or not path.parts or path.parts[0] == "~":
        raise ValueError(f"{text!r} must be a path inside the home, written relative to it")
    if is_within(str(path), STATE, *DATA):
        raise ValueError(f"{text!r} is data, and data is never rolled back")
    return str(path)


def _validate_absolute_path(text: str) -> str:
    if not os.path.isabs(os.path.expanduser(text.strip())) or "\0" in text:
        raise ValueError(f"{text!r} must be an absolute path, or start with ~/")
    return text.strip()


def _webhook(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]\S*", value.strip(), re.IGNORECASE):
        raise ValueError("it must be an http or https URL")  # which is a secret, and so is not quoted
    return value.strip()


def _argv(value: Any) -> Any:
    if isinstance(value, list):
        return [str(word) if type(word) is int else word for word in yamltext.as_list(value)]
    words = shlex.split(value) if isinstance(value, str) else value
    if isinstance(value, str) and {"|", "||", "&&", "&", ";", "<", ">", ">>"} & {*words}:
        raise ValueError("no shell runs it. Put pipes and redirections in a script, or in `sh -c '...'`")
    return words


def _validate_dsh_args(arguments: list[str]) -> list[str]:
    try:
        DshOptions.parse(arguments, "/")
    except Refused as error:
        raise ValueError(str(error)) from error
    return arguments


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=LONGEST_SECONDS)]
Period = Annotated[Seconds, Field(ge=0.05)]
Count = Annotated[int, BeforeValidator(_number)]
Word = BeforeValidator(_word)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Health(_Section):
    interval: Period = Field(default=1, description="Time between two probes.")
    frozen_after: Period = Field(
        default=10, description="Restart a dsh that is silent and makes no progress for this long."
    )
    busy_after: Period = Field(default=120, description="Restart one that is silent but working, or still booting.")
    stable_after: Seconds = Field(default=60, description="Uptime after which a dsh counts as stable.")


class Evolve(_Section):
    soak: Seconds = Field(default=5, description="How long a trial must stay up.")
    patience: Period = Field(
        default=15, description="The least time that a trial gets to boot, answer or finish its turn."
    )
    drain: Seconds = Field(default=300, description="How long a planned restart waits for running turns.")
    pass_secrets: Annotated[list[str], BeforeValidator(_listed)] = Field(
        default=[], description="Names of the secrets that trials get for real."
    )
    notice: Seconds = Field(default=8, description="Warning in the transcript before an agent's evolve stops main.")


class Isolation(_Section):
    writable_paths: Annotated[
        list[Annotated[str, AfterValidator(_validate_absolute_path)]], BeforeValidator(_listed)
    ] = Field(
        default=[], description="Existing paths outside their own directories that trials and the twin may write."
    )


class Snapshots(_Section):
    include: Annotated[list[Annotated[str, AfterValidator(_includable)]], BeforeValidator(_listed)] = Field(
        default=[], description="More paths of the home to hold."
    )
    every: Period = Field(default=3600, description="Time between periodic snapshots. An unchanged home adds none.")
    keep_last: Count = Field(default=50, ge=1, description="Pruning spares this many of the newest.")
    keep_days: Count = Field(default=30, ge=0, description="And the last one of each of this many days.")


class Standby(_Section):
    idle_after: Seconds = Field(
        default=600, description="The standby sleeps once main works and it has been idle this long."
    )


class Twin(_Section):
    messages_per_hour: Count = Field(default=60, ge=0, description="The most twin messages that agents may send.")
    pass_secrets: Annotated[list[str], BeforeValidator(_listed)] = Field(
        default=[], description="Names of the secrets that the twin gets besides its models' keys."
    )


class Plans(_Section):
    turns: Count = Field(default=20, ge=0, description="The most turns that dshd starts to keep one seat going.")
    resume_after: Seconds = Field(default=1, description="How long a stopped seat is left before it is asked to go on.")
    stalled_after: Period = Field(default=480, description="A turn in which nothing happens for this long has stalled.")


class Party(_Section):
    lease: Period = Field(default=600, description="An executor loses its task after this long without a checkpoint.")
    command_timeout: Period = Field(default=120, description="How long a verification command may run.")


class Notify(_Section):
    webhook: Annotated[str, AfterValidator(_webhook)] | None = Field(
        default=None, repr=False, description="A URL to which each [notification](notifications.md) is posted."
    )
    command: Annotated[list[str], BeforeValidator(_argv)] = Field(
        default=[], repr=False, description="A command that gets each on its standard input. No shell runs it."
    )
    after: Seconds = Field(default=10, description="How long something must last before it is told.")
    quiet: Seconds = Field(default=600, description="What comes back within this time is not told again at once.")
    timeout: Period = Field(default=10, description="How long one try at the webhook or the command may take.")


class Tools(_Section):
    double: bool = Field(default=True, description="Offer the `double_*` tools, from dsh's next start.")
    twin: bool = Field(default=True, description="Offer the `twin_*` tools.")
    board: bool = Field(default=True, description="Offer the `status_*` tools of the status board.")
    graph: bool = Field(default=True, description="Offer `orchestrate_tasks`.")
    guidance: bool = Field(default=True, description="Add dshd's prompt text and its skill.")


class Settings(_Section):
    dsh: Annotated[str, AfterValidator(_command)] | None = Field(
        default=None, description="The command that starts dsh, or `bundled`."
    )
    dsh_args: Annotated[list[str], BeforeValidator(_argv), AfterValidator(_validate_dsh_args)] | None = Field(
        default=None, description="[Options of dsh itself](dsh-options.md), such as `--host` or `--tls-cert`."
    )
    port: Count = Field(default=3080, ge=1, le=HIGHEST_PORT, description="Main's port. dshd uses the next three too.")
    profile: str = Field(default=STOCK_PROFILE, pattern=PROFILE_NAME, description="The profile to supervise.")
    workdir: str | None = Field(default=None, description="dsh's working directory, and so its default workspace.")
    health: Health = Health()
    evolve: Evolve = Evolve()
    isolation: Isolation = Isolation()
    snapshots: Snapshots = Snapshots()
    standby: Standby = Standby()
    twin: Twin = Twin()
    plans: Plans = Plans()
    party: Party = Party()
    notify: Notify = Notify()
    tools: Tools = Tools()
    approval: Annotated[Literal["sandboxed", "always", "never"], Word] = Field(
        default="sandboxed", description="Which agents need a person's approval: `sandboxed`, `always` or `never`."
    )
    preload: Annotated[Literal["off", "restarts", "always"], Word] = Field(
        default="restarts",
        description="When the next dsh is loaded ahead: for planned `restarts`, `always`, or `off`.",
    )
    resume: Annotated[Literal["plans", "all"], Word] = Field(
        default="plans", description="What goes on after a crash of dsh: `plans`, or `all` chats and goals."
    )


def every_key(section: type[BaseModel] = Settings, prefix: str = "") -> dict[str, Any]:
    """Each setting's dotted name, with its field."""
    keys: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        nested = field.default if isinstance(field.default, _Section) else None
        keys |= every_key(type(nested), f"{name}.") if nested else {prefix + name: field}
    return keys


def parse(content: bytes, file: str) -> Settings:
    """Raises `Refused` with every problem and its line."""
    if len(content) > MOST_BYTES:
        raise Refused(f"cannot read {file}: it is longer than {MOST_BYTES >> 10} KiB")
    try:
        document = yamltext.load(_LINE_START.sub(_as_yaml, content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise Refused(f"cannot read {file}: it is not UTF-8. Save it as that") from error
    except yamltext.Unreadable as error:
        hint = ". Indent with tabs or spaces, not both" if b"\n\t" in content and b"\n " in content else ""
        raise Refused(f"cannot read {file}: line {error.line or 1}: {error}{hint}") from error
    if not isinstance(document, dict | None):
        raise Refused(f"cannot read {file}: it must hold `key: value` lines")
    problems: list[tuple[int, str]] = []
    written = _flatten(document, "", problems)
    fields: dict[str, Any] = {}
    for key, (_, value) in written.items():
        section, _, name = key.rpartition(".")
        (fields.setdefault(section, {}) if section else fields)[name] = value
    try:
        settings = Settings.model_validate(fields)
        if not problems:
            return settings
    except ValidationError as error:
        for each in error.errors():
            key = ".".join(part for part in each["loc"] if isinstance(part, str))
            problems.append((written[key][0], f"{key}: {each['msg'].removeprefix('Value error, ')}"))
    raise Refused(f"cannot use {file}: " + "; ".join(f"line {line}: {problem}" for line, problem in sorted(problems)))


def _as_yaml(start: re.Match[str]) -> str:
    return " " * len(start[1].expandtabs(4)) + (f"{start[2]}: " if start[2] else "")


def _flatten(mapping: Any, prefix: str, problems: list[tuple[int, str]]) -> dict[str, tuple[int, Any]]:
    """Values and their lines by dotted key, so that `health.interval: 1s` and the nested form are one."""
    known = every_key()
    flat: dict[str, tuple[int, Any]] = {}
    for written, value in yamltext.as_mapping(mapping).items():
        if len(problems) >= MOST_PROBLEMS:
            break
        key, line = prefix + as_key(written), yamltext.line_of(mapping, written)
        found: dict[str, tuple[int, Any]] = {}
        if key in known:
            found = {} if value is None else {key: (line, value)}
        elif not any(each.startswith(f"{key}.") for each in known):
            meant = nearest(key, [*known, *{each.partition(".")[0] for each in known}])
            shown = key.partition("://")[0]  # a missing colon or space makes a key of a webhook's URL
            problems.append((line, f"unknown key {shown}; did you mean {meant}?"))
        elif isinstance(value, dict | None):
            found = _flatten(value, f"{key}.", problems)
        else:
            problems.append((line, f"{key} is a section, and takes `key: value` lines under it"))
        problems += [(found[twice][0], f"{twice} is set twice") for twice in found.keys() & flat.keys()]
        flat |= found
    return flat
