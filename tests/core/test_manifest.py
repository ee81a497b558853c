import pytest
from dshd.harness.home import STOCK_BUNDLES
from dshd.harness.manifest import Manifest, is_package_name

from .homes import BOM


def manifest(bundles, dependencies=None):
    return Manifest({"name": "mine"} | ({"dependencies": dependencies} if dependencies else {})).with_bundles(bundles)


@pytest.mark.parametrize("text", [None, "", "{", "[]", "{}", BOM + '{"name": "x"}', "[" * 100_000], ids=range(7))
def test_what_dsh_cannot_use_is_no_manifest(text):
    assert Manifest.parse(text) is None


def test_a_manifest_is_written_as_pnpm_writes_it():
    text = '{\n  "name": "配置",\n  "private": true\n}\n'
    assert str(Manifest.parse(text.replace("\n", "\r\n"))) == text


@pytest.mark.parametrize(
    ("dsh", "bundles"),
    [
        (None, []),
        ({"profile": []}, []),
        ({"profile": {"bundles": "a"}}, []),
        ({"profile": {"bundles": [1, "a"]}}, ["a"]),
    ],
)
def test_fields_of_the_wrong_type_read_as_empty(dsh, bundles):
    odd = Manifest({"dsh": dsh, "dependencies": ["a"]})
    assert (odd.bundles, odd.dependencies) == (bundles, {})


def test_a_bundle_that_is_taken_out_stays_installed_and_other_fields_stay():
    before = Manifest({"dependencies": {"a": "1"}, "dsh": {"x": 1, "profile": {"y": 2, "bundles": ["a", "b"]}}})
    expected = {"dependencies": {"a": "1"}, "dsh": {"x": 1, "profile": {"y": 2, "bundles": ["b"]}}}
    assert before.without_bundle("a").fields == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"dependencies": {"@me/a": "^1",}, "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", "@me/a",]}}}',
        '{"dependencies": {"@me/a": "^1"}, "dsh": {"profile": {"bundles": ["@me/a", "cut-of',
        '{"dsh": {"profile": {"bundles": ["@me/a"}}, "dependencies": {"@me/a": "^1"}}',
        '{"dependencies": {"@me/a": "^1"], "name": "x", "bundles": ["unclosed, "@me/a", "../up"]}',
    ],
)
def test_what_can_be_made_out_of_a_broken_manifest_is_salvaged(text):
    salvaged = Manifest.salvaged("web", text)
    assert (salvaged.bundles, salvaged.dependencies) == ([*STOCK_BUNDLES, "@me/a"], {"@me/a": "^1"})


@pytest.mark.parametrize(
    ("now", "good"),
    [
        (manifest(["a"], {"a": "2"}), manifest(["a"], {"a": "1"})),
        (manifest(["x", "a"], {"x": "1", "a": "1"}), manifest(["x"], {"x": "1"})),
        (manifest(["x", "y"]), manifest(["x", "a", "y"], {"a": "1"})),
        (manifest(["a"], {"a": "1"}), manifest([])),
    ],
    ids=["upgraded", "added", "removed", "first dependency"],
)
def test_taking_back_the_only_changed_package_gives_the_old_manifest(now, good):
    assert now.with_package_as_in(good, "a") == good


def test_taking_back_one_package_keeps_the_others():
    now = manifest(["a", "b"], {"a": "1", "b": "1"})
    assert now.with_package_as_in(manifest([]), "a") == manifest(["b"], {"b": "1"})


def test_a_package_name_is_never_a_path():
    names = ["a", "a.js", "@scope/a-b"]
    assert list(filter(is_package_name, [*names, "", "..", ".bin", "a/b", "/a", "@scope", "@scope/.."])) == names
