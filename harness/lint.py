"""What can be told of a home without booting it: from its files, and from the configuration that dsh composes."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from . import envfile, output, yamltext
from .findings import Finding
from .home import CREDENTIALS, DATA_ROWS, ENV, SETTINGS, STOCK_BUNDLES, Home
from .manifest import Manifest, is_package_name
from .patches import Patch
from .versions import Dsh

MOST_CONFIG_BYTES = 4 << 20
BOM = "\ufeff"
_REJECTED_BOM = "it starts with a byte order mark (BOM), which dsh cannot read"

VITAL_ROWS = ("agent-loop", "webserver", "web-runtime", "modules", "connection", "llm", "session-controller")

# dsh finds these services by the identity of their classes, which a second copy does not share.
CORE_SCOPE = "@deepseek-ai"
_CORE_PACKAGES = ("cordis", "dsh-agent", "dsh-agent-loop", "dsh-llm", "dsh-scope", "dsh-session", "dsh-tools")


@dataclass(frozen=True)
class ConfigFile:
    text: str
    mode: int


Config = Mapping[str, ConfigFile]


def decode(content: bytes) -> str:
    """Any bytes come back unchanged from `encode`."""
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_file(path: Path) -> ConfigFile | None:
    try:
        with path.open("rb") as file:
            return ConfigFile(decode(file.read(MOST_CONFIG_BYTES + 1)), path.stat().st_mode & 0o777)
    except OSError:
        return None


def read_config(home: Home) -> Config:
    return {path: file for path in home.config_files if (file := read_file(home.get_location(path)))}


def check_files(home: Home, dsh: Dsh, config: Config, exists: Callable[[Path], bool]) -> list[Finding]:
    findings = [
        Finding("config", path, "the --patch file cannot be read", fatal=True, file=path)
        for path in home.extra_patches
        if path not in config
    ]
    for path, file in config.items():
        try:
            if len(file.text) > MOST_CONFIG_BYTES:
                raise yamltext.Unreadable(f"dshd reads up to {MOST_CONFIG_BYTES >> 20} MiB of one", None)
            if path in home.patches:
                findings += _check_patch(home, dsh, path, file.text, exists, _disabled_rows(home, config))
            elif path == home.manifest:
                _check_manifest(file.text)
            elif path == ENV:
                findings += _check_env(file.text, dsh)
            elif path == CREDENTIALS:
                findings += check_credentials(file)
            elif path == SETTINGS:
                _check_mapping(file.text)
        except yamltext.Unreadable as error:
            ignored = path == SETTINGS and dsh.forgives_broken_rows  # it is renamed, and its settings are lost
            findings.append(_unreadable(path, error, is_fatal=not ignored))
    return findings


def find_rejected_boms(home: Home, config: Config, compose_errors: str) -> list[Finding]:
    """Blame the byte order mark of a patch that dsh cannot parse although it is valid. dsh 0.4 fails on some."""
    return [
        Finding("bom", path, _REJECTED_BOM, fatal=True, file=path, line=1)
        for path in home.patches
        if path in config and config[path].text.startswith(BOM) and f"{home.path / path}:" in compose_errors
    ]


def check_credentials(file: ConfigFile) -> list[Finding]:
    detail = f"it is readable beyond its owner (mode {file.mode:o}), so dsh refuses to start"
    findings = [Finding("config", CREDENTIALS, detail, True, CREDENTIALS)] if file.mode & 0o077 else []
    try:
        _check_mapping(file.text)
    except yamltext.Unreadable as error:
        findings.append(_unreadable(CREDENTIALS, error, is_fatal=True))
    return findings


def _unreadable(path: str, error: yamltext.Unreadable, *, is_fatal: bool) -> Finding:
    language = "JSON" if path.endswith(".json") else "YAML"
    return Finding("syntax", path, f"invalid {language}: {error}", is_fatal, path, error.line)


def _check_mapping(text: str) -> None:
    if not isinstance(yamltext.load(text), dict | None):
        raise yamltext.Unreadable("it must be a mapping", 1)


def _disabled_rows(home: Home, config: Config) -> set[str]:
    """The last row to speak of it decides. An expression counts, since only dsh can tell its value."""
    patches = (Patch.unfolded(config[path].text) for path in home.patches if path in config)
    said = {row.label: value for patch in patches for row in patch.rows.values() if (value := row.field("disabled"))}
    return {label for label, value in said.items() if value.lower() != "false"}


def _check_patch(
    home: Home, dsh: Dsh, path: str, text: str, exists: Callable[[Path], bool], disabled: set[str]
) -> list[Finding]:
    patch = Patch.parse(text)
    brackets = next((piece for piece in patch.pieces if piece.kind == "brackets"), None)
    if brackets and patch.rows:
        raise yamltext.Unreadable("it has rows as well as the empty list `[]`; delete the `[]`", brackets.line)
    entries = yamltext.load(text)
    if not isinstance(entries, list):
        problem = "it is empty" if entries is None else "it is not a list"
        raise yamltext.Unreadable(f"{problem}, and must be a top-level YAML array of patch entries, or `[]`", 1)
    findings: list[Finding] = []
    for number, entry in enumerate(yamltext.as_list(entries), 1):
        if not isinstance(entry, dict):
            raise yamltext.Unreadable(f"entry {number} is not a mapping", None)
        for row in map(yamltext.as_mapping, yamltext.as_list(yamltext.as_mapping(entry).get("insert"))):
            name = str(row.get("name"))
            row_id, module = str(row.get("id", name)), home.module_path(path, name)
            if module and not exists(module) and row_id not in disabled:
                detail = f"plugin {row_id} cannot be imported: {name} does not exist"
                findings.append(Finding("plugin", row_id, detail, not dsh.forgives_broken_rows))
    return findings


def _check_manifest(text: str) -> None:
    if text.startswith(BOM):
        raise yamltext.Unreadable(_REJECTED_BOM, 1)
    try:
        if not isinstance(json.loads(text), dict):
            raise yamltext.Unreadable("it must be an object", 1)
    except json.JSONDecodeError as error:
        raise yamltext.Unreadable(error.msg, error.lineno) from error
    except RecursionError as error:
        raise yamltext.Unreadable("it is nested too deeply", None) from error


def _check_env(text: str, dsh: Dsh) -> Iterable[Finding]:
    for name, found in envfile.assignments(text).items():
        if envfile.is_reserved(name, dsh):
            detail = f"it sets {name}, which only the launching environment may set"
            yield Finding("config", name, detail, True, ENV, text.count("\n", 0, found.start()) + 1)


def bundles(home: Home, config: Config) -> list[str]:
    """Those that can be the name of a folder in `node_modules`."""
    manifest = Manifest.parse(config[home.manifest].text) if home.manifest in config else None
    return [name for name in dict.fromkeys(manifest.bundles if manifest else ()) if is_package_name(name)]


def local_plugins(home: Home, config: Config) -> dict[str, Path]:
    """The JavaScript file of each row that names one and is not disabled."""
    disabled = _disabled_rows(home, config)
    return {
        row.label: module
        for path in home.patches
        for row in (Patch.unfolded(config[path].text).rows.values() if path in config else ())
        if row.kind == "inserted" and row.label not in disabled
        if (module := home.module_path(path, row.field("name") or "")) and module.suffix in (".js", ".mjs", ".cjs")
    }


def unparsable(dsh: Dsh, row: str, module: Path, error: str) -> Finding:
    return Finding("code", row, f"plugin {row} ({module.name}) does not parse: {error}", not dsh.forgives_broken_rows)


def data_roots(home: Home, config: Config) -> dict[str, object]:
    """Where the user's own patches put chats and storage, by row."""
    entries = (
        yamltext.as_mapping(entry)
        for path in home.patches
        if path in config and any(row in config[path].text for row in DATA_ROWS)
        for entry in yamltext.as_list(yamltext.load_or_none(config[path].text))
    )
    configured = (each for each in entries if str(each.get("id")) in DATA_ROWS and "config" in each)
    return {each["id"]: yamltext.as_mapping(each["config"]).get("root") for each in configured}


def check_data_roots(home: Home, config: Config, can_hold_files: Callable[[Path], bool]) -> list[Finding]:
    """No trial goes near the real ones."""
    return [
        Finding("config", row, f"row {row} keeps its data in {root}, where no folder can be written", fatal=True)
        for row, root in data_roots(home, config).items()
        if isinstance(root, str) and root.startswith("/") and not can_hold_files(Path(root))
    ]


def check_core_copies(home: Home, is_real_folder: Callable[[str], bool]) -> list[Finding]:
    return [
        # With a second dsh-tools, dsh boots and answers, and every tool call ends its turn in an error.
        Finding("shadow", package, f"a second copy of the core package {package}", name == "dsh-tools", path)
        for name in _CORE_PACKAGES
        if is_real_folder(path := f"{home.modules}/{(package := f'{CORE_SCOPE}/{name}')}")
    ]


def check_composition(home: Home, dsh: Dsh, port: int, dump: str, complaints: str) -> list[Finding]:
    """From what `--dump-config` printed on its two streams."""
    rows = list(Patch.parse(dump).rows.values())
    counts = Counter(row.field("id") for row in rows)
    findings = output.composition_warnings(complaints)
    for row_id, count in counts.items():
        if row_id and count > 1:
            is_fatal = row_id in VITAL_ROWS or not dsh.forgives_broken_rows
            findings.append(
                Finding("config", row_id, f"duplicate row id {row_id}: one row displaces the other", is_fatal)
            )
    if not counts["webserver"]:
        detail = f"no bundle provides the web server, so dsh would never listen; is {STOCK_BUNDLES[1]} listed?"
        findings.append(Finding("bundle", STOCK_BUNDLES[1], detail, True, home.manifest))
    for row in rows:
        if row.label in VITAL_ROWS and row.field("disabled") == "true":
            findings.append(Finding("config", row.label, f"row {row.label} is disabled, and dsh needs it", fatal=True))
    if (pinned := pinned_port([dump])) not in (None, port):
        findings.append(moved_port(f"port {pinned}, away from {port}"))
    return findings


def moved_port(where: str) -> Finding:
    return Finding("port", "webserver", f"row webserver moves dsh to {where}: configuration beats --port")


def pinned_port(patch_texts: Iterable[str]) -> int | None:
    rows = [row for text in patch_texts for row in Patch.unfolded(text).rows.values() if row.label == "webserver"]
    found = re.search(r"(?m)^[^#\n]*?\bport\W?: *(\d+)", rows[-1].text) if rows else None
    return int(found[1]) if found else None


def locate(home: Home, config: Config, finding: Finding) -> Finding:
    """The finding, with the file and line of the user's row or bundle that it is about."""
    if finding.file:
        return finding
    for path in reversed(home.patches):
        rows = Patch.parse(config[path].text).rows.values() if path in config else ()
        if row := next((row for row in reversed(list(rows)) if row.field("id") == finding.subject), None):
            return replace(finding, file=path, line=row.line)
    text = config[home.manifest].text if home.manifest in config else ""
    if (manifest := Manifest.parse(text)) and finding.subject in manifest.bundles:
        return replace(finding, file=home.manifest, line=text.count("\n", 0, text.rfind(f'"{finding.subject}"')) + 1)
    return finding
