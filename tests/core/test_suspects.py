import pytest
from dshd.harness.findings import Finding
from dshd.harness.home import CREDENTIALS, ENV, SETTINGS, STOCK_BUNDLES
from dshd.harness.manifest import Manifest
from dshd.testbed.suspects import additions, changes, without

from .homes import HOME, MANIFEST, MODULES, PATCH, SAVINGS, inserting

PLUGINS = f"{HOME.folder}/plugins"
LOCK = HOME.install_records[0]
A, B = "- id: a\n", "- id: b\n"
REORDERED = [*STOCK_BUNDLES, "b", "a"]


def installed(*names):
    manifest = Manifest({**Manifest.stock("web", names).fields, "dependencies": dict.fromkeys(names, "1")})
    return {MANIFEST: str(manifest), LOCK: " ".join(names)} | {f"{MODULES}/{name}/index.js": "" for name in names}


@pytest.mark.parametrize(
    ("good", "now", "remedies"),
    [
        ({PATCH: "[]\n"}, {PATCH: inserting("a")}, [f"removed plugin a (./plugins/a.mjs) in {PATCH}"]),
        ({PATCH: A + B}, {PATCH: A + "  x: {\n" + B}, [f"restored row a in {PATCH}"]),
        ({PATCH: A + B}, {PATCH: A}, [f"restored row b in {PATCH}"]),
        ({PATCH: A}, {PATCH: A + "oops\n"}, [f"removed text at line 2 in {PATCH}"]),
        ({PATCH: B}, {PATCH: A + B + A + "  x: 1\n"}, [f"removed row a in {PATCH}"] * 2),
        ({PATCH: A + A + "  x: 1\n"}, {PATCH: "[]\n"}, [f"restored row a in {PATCH}"] * 2),
        ({ENV: "A=1\nB=1\n"}, {ENV: "A=2\nB=1\nC=1\n"}, ["restored A in .env", "removed C in .env"]),
        ({SETTINGS: "a: 1"}, {SETTINGS: "a: {"}, ["restored settings.yaml"]),
        ({}, {SETTINGS: "a: {"}, ["set aside settings.yaml"]),
        ({f"{PLUGINS}/a/x.js": "1"}, {f"{PLUGINS}/a/x.js": "2", f"{PLUGINS}/a/y.js": ""}, [f"restored {PLUGINS}/a"]),
        (installed("a"), installed("a", "b", "c"), ["removed package b", "removed package c"]),
        (installed("a", "@me/b"), installed("a"), ["restored package @me/b"]),
        (installed("a"), installed("a") | {f"{MODULES}/a/index.js": "edited"}, ["restored package a"]),
        ({PATCH: inserting("a") + A}, {PATCH: A}, [f"restored plugin a (./plugins/a.mjs) in {PATCH}"]),
        (
            installed("a", "b"),
            installed("a", "b")
            | {MANIFEST: str(Manifest.parse(installed("a", "b")[MANIFEST]).with_bundles(REORDERED))},
            [f"restored the order of bundles in {MANIFEST}"],
        ),
        (
            installed(),
            installed() | {MANIFEST: "{"},
            [f"restored {MANIFEST}, with the packages that are installed now"],
        ),
    ],
)
def test_taking_back_every_suspect_gives_the_good_home(tree_of, good, now, remedies):
    good, now = tree_of(good), tree_of(now)
    suspects = changes(good, now)
    assert [suspect.remedy for suspect in suspects] == remedies
    assert without(now, suspects).changed_paths(good) == []


@pytest.mark.parametrize("directory", [f"{PLUGINS}/a", f"{MODULES}/a"])
def test_taking_back_a_plugins_code_keeps_its_other_files(tree_of, directory):
    good = tree_of({f"{directory}/index.js": "good", f"{directory}/notes.txt": "1", f"{directory}/deleted.md": ""})
    now = tree_of({f"{directory}/index.js": "bad", f"{directory}/notes.txt": "1000", f"{directory}/db/3.ldb": ""})

    assert now.changed_paths(without(now, changes(good, now)[:1])) == [
        f"{directory}/deleted.md",
        f"{directory}/index.js",
    ]


def test_a_changed_resource_is_a_suspect_of_its_own_and_a_new_one_is_none(tree_of):
    good = tree_of({f"{PLUGINS}/a/index.js": "", f"{PLUGINS}/a/rules.json": "{}"})
    now = good.with_text(f"{PLUGINS}/a/rules.json", "{").with_text(f"{PLUGINS}/a/notes.txt", "rows")

    assert [suspect.remedy for suspect in changes(good, now)] == [f"restored {PLUGINS}/a/rules.json"]


def test_taking_back_one_suspect_keeps_the_good_edits(tree_of):
    now = tree_of({PATCH: "# mine\n" + inserting("a", "b", "c"), ENV: "A=1\n"})
    [culprit] = [each for each in changes(tree_of({PATCH: "[]\n"}), now) if "b" in each.subjects]
    assert culprit.name == f"plugin b (./plugins/b.mjs), added in {PATCH}"
    assert without(now, [culprit]) == now.with_text(PATCH, "# mine\n" + inserting("a", "c"))


@pytest.mark.parametrize("way", ["bom", "crlf", "blank-lines", "no-final-newline"])
def test_saving_a_file_in_another_way_makes_no_suspect(tree_of, way):
    files, save = {PATCH: A + B, ENV: "A=1\nB=2\n"}, SAVINGS[way]
    assert changes(tree_of(files), tree_of({path: save(text) for path, text in files.items()})) == []


def test_guidance_comments_and_code_that_nothing_names_are_never_suspects(tree_of):
    now = {PATCH: "# note\n" + A, "AGENTS.md": "", "skills/a/SKILL.md": "", f"{PLUGINS}/unused.mjs": ""}
    assert changes(tree_of({PATCH: A}), tree_of(now)) == []


def test_without_a_good_home_plugins_are_disabled_and_nothing_is_uninstalled(tree_of):
    now = tree_of(installed("pack") | {PATCH: inserting("a") + B, ENV: "A=1\n", CREDENTIALS: ""})
    suspects = additions(now)
    assert [suspect.remedy for suspect in suspects] == [
        "set aside .credentials.yaml",
        f"disabled bundle pack in {MANIFEST}; it stays installed",
        "removed A in .env",
        f"disabled plugin a (./plugins/a.mjs) in {PATCH}",
        f"removed row b in {PATCH}",
    ]
    bare = without(now, suspects)
    assert bare.changed_paths(now) == [CREDENTIALS, ENV, PATCH, MANIFEST]
    assert (bare.patch(PATCH).disabled_by_dshd(), bare.manifest.bundles) == (["a"], list(STOCK_BUNDLES))
    assert additions(bare) == []


def test_a_plugin_that_shares_its_id_is_removed_because_disabling_would_hit_both(tree_of):
    now = tree_of({PATCH: inserting("llm")})
    assert without(now, additions(now, clashing=["llm"])).text(PATCH) == "[]\n"


@pytest.mark.parametrize("text", ['{"dsh": {"profile": {"bundles": ["pack"]}}}', '{"bundles": ["pack",'])
def test_a_manifest_without_the_stock_bundles_gets_them_back_and_keeps_the_users(tree_of, text):
    now = tree_of({MANIFEST: text})
    assert additions(now)[0].take_back(now).manifest.bundles == [*STOCK_BUNDLES, "pack"]


@pytest.mark.parametrize(
    ("findings", "printed", "named"),
    [
        ([Finding("plugin", "b", "it failed")], "", ["b"]),
        ([], "a (./x.mjs): Error: no\n", ["a"]),
        ([], f"Error: no\n    at file:///copy/{PLUGINS}/b.mjs:1:7\n", ["b"]),
        ([], f"Error: no\n    at /copy/{MODULES}/pack/index.js\n", ["pack"]),
        ([], f"Error: no\n    at /copy/{MODULES}/pack-other/index.js\n", []),
        ([], "dsh: warning: 1 entry did not activate\na (./x.mjs): Error: no\n", []),
    ],
)
def test_a_suspect_is_named_by_a_finding_or_a_trace_but_not_by_a_warning(tree_of, findings, printed, named):
    suspects = additions(tree_of(installed("pack") | {PATCH: inserting("a", "b")}))
    assert [each.disables for each in suspects if each.is_named(findings, printed)] == named


@pytest.mark.parametrize("indent", [1, 2, 3, 5])
def test_a_row_at_the_wrong_depth_is_taken_back_without_its_neighbours(tree_of, indent):
    stray = f"{' ' * indent}- id: title\n{' ' * indent}  disabled: true\n"
    now = tree_of({PATCH: inserting("a") + stray + inserting("b").partition("\n")[2]})
    [culprit] = [each for each in changes(tree_of({PATCH: "[]\n"}), now) if PATCH in each.subjects]
    assert without(now, [culprit]).text(PATCH) == inserting("a", "b")


def test_a_slip_in_the_manifest_costs_no_package_that_was_installed_since(tree_of):
    wanted = installed("old", "new")
    now = tree_of(wanted | {MANIFEST: wanted[MANIFEST].replace("true,", "true,,")})
    mend = changes(tree_of(installed("old", "removed")), now)[0]
    assert without(now, [mend]) == tree_of(wanted)
