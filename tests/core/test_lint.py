from pathlib import Path

import pytest
from dshd.harness import lint
from dshd.harness.findings import Finding
from dshd.harness.home import CREDENTIALS, ENV, HOME_PATCH, SETTINGS, Home
from dshd.harness.lint import ConfigFile
from dshd.harness.manifest import Manifest
from dshd.harness.patches import Patch
from dshd.harness.versions import Dsh

from .homes import HOME, MANIFEST, MODULES, PATCH, config_of, however_saved, inserting

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW, OLD = Dsh(("dsh",), "0.2.1-rc.2"), Dsh(("dsh",), "0.1.0-rc.8")
STOCK_DUMP = "- id: webserver\n  config:\n    port: !!js ctx.webStartup.port\n- id: llm\n- id: title\n"

NOT_A_LIST = "and must be a top-level YAML array of patch entries, or `[]`"
SEEN_IN_FILES = {
    "credentials-broken": f"{CREDENTIALS}:3: invalid YAML: expected ',' or '}}', but got '<stream end>'",
    "env-reserved-name": ".env:1: it sets DSH_PERMISSION_MODE, which only the launching environment may set",
    "home-yaml-broken": f"{HOME_PATCH}:2: invalid YAML: found character '\\t' that cannot start any token",
    "patch-appended-after-brackets": (
        f"{PATCH}:1: invalid YAML: it has rows as well as the empty list `[]`; delete the `[]`"
    ),
    "patch-comments-only": f"{PATCH}:1: invalid YAML: it is empty, {NOT_A_LIST}",
    "patch-empty": f"{PATCH}:1: invalid YAML: it is empty, {NOT_A_LIST}",
    "patch-not-list": f"{PATCH}:1: invalid YAML: it is not a list, {NOT_A_LIST}",
    "pkg-json-bom": f"{MANIFEST}:1: invalid JSON: it starts with a byte order mark (BOM), which dsh cannot read",
    "pkg-json-broken": f"{MANIFEST}:11: invalid JSON: Expecting ',' delimiter",
    "settings-yaml-broken": f"{SETTINGS}:2: invalid YAML: expected the node content, but found '-'",
    "yaml-broken": f"{PATCH}:3: invalid YAML: expected ',' or '}}', but got '<stream end>'",
}


def check(files, dsh=NEW):
    return lint.check_files(HOME, dsh, config_of(files), exists=lambda path: path.name == "there.mjs")


def gist(findings):
    return [(finding.key, finding.fatal) for finding in findings]


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("*/*/")), ids=lambda folder: folder.name)
def test_a_fault_in_a_file_is_found_with_its_line_and_nothing_else_is_blamed(folder):
    home = Home(folder)
    config = config_of({path: file.text for path, file in lint.read_config(home).items()})  # git keeps no modes
    expected = [SEEN_IN_FILES[folder.name]] if folder.name in SEEN_IN_FILES else []
    assert list(map(str, lint.check_files(home, NEW, config, Path.exists))) == expected


@however_saved
def test_the_findings_are_the_same_however_the_files_were_saved(save):
    files = {PATCH: inserting("there", "gone"), ENV: "path=/x\n", SETTINGS: "a: 1\n", CREDENTIALS: "version: 1\n"}
    assert gist(check({path: save(text) for path, text in files.items()})) == [
        ("plugin:gone", False),
        ("config:path", True),
    ]


@pytest.mark.parametrize(("dsh", "is_fatal"), [(NEW, False), (OLD, True)])
def test_only_an_old_dsh_dies_of_a_missing_plugin_or_broken_settings(dsh, is_fatal):
    findings = check({PATCH: inserting("gone"), SETTINGS: "- a list"}, dsh)
    assert gist(findings) == [("plugin:gone", is_fatal), ("syntax:settings.yaml", is_fatal)]


@pytest.mark.parametrize(
    "text", [inserting("gone") + "      disabled: true\n", str(Patch.parse(inserting("gone")).disabling("gone"))]
)
def test_a_disabled_plugin_may_be_missing(text):
    assert check({PATCH: text}) == []


@pytest.mark.parametrize(
    ("path", "content", "detail"),
    [
        (PATCH, "- id: a\n- oops\n", "invalid YAML: entry 2 is not a mapping"),
        (PATCH, " " * (lint.MOST_CONFIG_BYTES + 1), "invalid YAML: dshd reads up to 4 MiB of one"),
        (MANIFEST, "[]", "invalid JSON: it must be an object"),
        (CREDENTIALS, ConfigFile("", 0o644), "it is readable beyond its owner (mode 644), so dsh refuses to start"),
    ],
    ids=["scalar entry", "huge", "manifest", "mode"],
)
def test_a_file_that_dsh_would_refuse_is_fatal(path, content, detail):
    assert [(each.file, each.detail, each.fatal) for each in check({path: content})] == [(path, detail, True)]


def test_a_second_copy_of_a_core_package_is_found_and_only_the_tools_are_fatal():
    folders = {f"{MODULES}/@deepseek-ai/{name}" for name in ("cordis", "dsh-tools", "dsh-other")}
    assert gist(lint.check_core_copies(HOME, folders.__contains__)) == [
        ("shadow:@deepseek-ai/cordis", False),
        ("shadow:@deepseek-ai/dsh-tools", True),
    ]


@pytest.mark.parametrize(
    ("dump", "dsh", "expected"),
    [
        (STOCK_DUMP, NEW, []),
        (STOCK_DUMP + "- id: title\n", NEW, [("config:title", False)]),
        (STOCK_DUMP + "- id: title\n", OLD, [("config:title", True)]),
        (STOCK_DUMP + "- id: llm\n", NEW, [("config:llm", True)]),
        ("- id: llm\n", NEW, [("bundle:@deepseek-ai/dsh-web-app", True)]),
        ("- id: webserver\n  disabled: true\n", NEW, [("config:webserver", True)]),
        ("- id: webserver\n  disabled: !!js true\n", NEW, []),
        ("- id: webserver\n  config: {port: 3080}\n", NEW, []),
        ("- id: webserver\n  config: {port: 4290}\n", NEW, [("port:webserver", False)]),
    ],
)
def test_the_composed_rows_are_checked(dump, dsh, expected):
    assert gist(lint.check_composition(HOME, dsh, 3080, dump, "")) == expected


def test_the_last_patch_to_set_the_web_server_decides_its_port():
    first, last = (f"- id: webserver\n  config: {{port: {port}}}\n" for port in (1, 2))
    assert lint.pinned_port([first, last, "- id: bot\n  config: {port: 3}\n"]) == 2


@pytest.mark.parametrize(
    ("subject", "place"), [("a", (HOME_PATCH, 2)), ("b", (PATCH, 4)), ("pack", (MANIFEST, 10)), ("c", (None, None))]
)
def test_a_finding_is_placed_at_the_last_row_or_the_bundle_it_is_about(subject, place):
    files = {PATCH: inserting("a", "b"), HOME_PATCH: "\n- id: a\n", MANIFEST: str(Manifest.stock("web", ["pack"]))}
    located = lint.locate(HOME, config_of(files), Finding("plugin", subject, "it failed"))
    assert (located.file, located.line) == place


@pytest.mark.parametrize(
    ("text", "port"),
    [
        ("- id: webserver\n  config:\n    # port: 4290\n    host: x\n", None),
        ("[{id: webserver, config: {port: 7}}]", 7),
    ],
)
def test_a_port_is_pinned_by_yaml_in_any_style_and_not_by_a_comment(text, port):
    assert lint.pinned_port([text]) == port


@pytest.mark.parametrize(("disabled", "found"), [("true", []), ("!!js maybe", []), ("false", [("plugin:gone", True)])])
def test_a_missing_module_is_no_fault_if_any_later_row_disables_it(disabled, found):
    files = {PATCH: inserting("gone"), HOME_PATCH: f"- id: gone\n  disabled: {disabled}\n"}
    assert gist(check(files, OLD)) == found


def test_a_data_root_must_be_able_to_hold_files():
    rows = "- id: storage-json\n  config: {root: /a-file/x}\n- id: session-persistence-jsonl\n  config: {root: /fine}\n"
    found = lint.check_data_roots(HOME, config_of({PATCH: rows}), lambda path: path == Path("/fine"))
    assert gist(found) == [("config:storage-json", True)]
