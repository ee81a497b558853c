import pytest
from dshd.base.errors import Refused
from dshd.harness import secrets
from dshd.harness.home import Home
from dshd.harness.lint import ConfigFile
from dshd.testbed import token_files
from dshd.testbed.twin import Crossing
from rig.deployment import write

from .homes import PATCH, Link

READ = "process.getBuiltinModule('fs').readFileSync"


def read_masked(tree, passed_names=()):
    files = token_files.find_token_files(tree, [])
    masked = token_files.read_masked(tree, files, secrets.placeholder_unless(()), passed_names)
    return {path: file.text.encode() for path, file in masked.items()}


@pytest.mark.parametrize(
    "expression",
    [
        f""""{READ}(dshHomePath('private', 'bot.txt'), 'utf8')\"""",
        f"{READ}(process.env.DSH_HOME + '/private/bot.txt')",
        f">-\n      {READ}(\n        `${{process.env.HOME}}/.dsh/private/bot.txt`)",
    ],
)
def test_only_the_file_that_an_expression_reads_is_copied_and_it_is_masked(tree_of, expression):
    tree = tree_of({PATCH: f"- id: bot\n  config:\n    token: !!js {expression}\n    data: !!js dshHomePath('data')\n"})
    for path in ("private/bot.txt", "private/other.txt", "data"):
        write(tree.home.path / path, "the-real-value\n")

    assert read_masked(tree) == {"private/bot.txt": f"{secrets.PLACEHOLDER}\n".encode()}
    assert read_masked(tree, ["private/bot.txt"]) == {"private/bot.txt": b"the-real-value\n"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("hello", "hello"), ('{"user":"me","token":"the-real-value"}', '{"user":"me","token":"dshd-trial-placeholder"}')],
)
def test_other_content_keeps_its_structure(tree_of, text, expected):
    tree = tree_of({PATCH: f"- id: bot\n  config:\n    options: !!js {READ}(dshHomePath('bot.json'))\n"})
    write(tree.home.path / "bot.json", text)

    assert read_masked(tree) == {"bot.json": expected.encode()}


def test_a_symlinked_directory_does_not_lead_a_placeholder_to_the_original(tmp_path):
    write(original := tmp_path / "outside/token", "the-real-value")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/linked").symlink_to(original.parent)

    token_files.write_copy(tmp_path / "copy", "linked/token", ConfigFile("placeholder", 0o600))

    assert original.read_text() == "the-real-value"


def test_the_twin_gets_the_token_file_of_a_model_but_not_that_of_a_plugin(tree_of):
    home = tree_of({}).home.path
    rows = f"- id: bot\n  config:\n    tokenFile: {home}/bot.token\n"
    rows += f"- id: llm-deepseek\n  config:\n    apiKey: !!js {READ}(dshHomePath('model.key'))\n"
    twin_home = home / "double/testbed"
    for path in ("bot.token", "model.key", "double/testbed/bot.token"):
        write(home / path, "the-real-value")
    crossing, main = Crossing(Home(home), Home(twin_home), ()), tree_of({PATCH: rows})

    crossing.copy_companions(main, twin_home / "double", keep_newer=True)

    assert (twin_home / "model.key").read_text() == "the-real-value"
    assert (twin_home / "bot.token").read_text().startswith(secrets.TWIN_PLACEHOLDER_PREFIX)
    assert crossing.copy_companions(main, twin_home / "double", keep_newer=True) is None


STORED_PATH = "profiles/web/bot.token"
STORED_FILES = {
    PATCH: f"- id: bot\n  config:\n    token: !!js {READ}(dshHomePath('{STORED_PATH}'))\n    mode: 1\n",
    STORED_PATH: "the-real-value\n",
}


def make_crossing(main, pass_secrets=()):
    return Crossing(main.home, Home(main.home.path / "double/testbed"), (), pass_secrets)


@pytest.mark.parametrize("patch", [STORED_FILES[PATCH], "- id: bot\n  config: {file: ./bot.token}\n"])
def test_a_token_file_in_the_profile_is_masked_unless_it_is_listed(tree_of, patch):
    main = tree_of(STORED_FILES | {PATCH: patch})
    crossing = make_crossing(main)

    twin = crossing.to_twin(main)

    assert read_masked(main) == {STORED_PATH: f"{secrets.PLACEHOLDER}\n".encode()}
    assert twin.text(STORED_PATH).startswith(secrets.TWIN_PLACEHOLDER_PREFIX)
    assert crossing.mask_secrets(twin, main) == twin == crossing.to_twin(main)
    assert crossing.find_unmasked_paths(twin, main) == []
    unmasked = make_crossing(main, [STORED_PATH]).mask_secrets(twin, main)
    assert unmasked.text(STORED_PATH) == "the-real-value\n"
    assert crossing.find_unmasked_paths(unmasked, main) == [STORED_PATH]


@pytest.mark.parametrize("is_link", [False, True])
def test_a_delta_leaves_a_token_file_in_the_profile_as_it_is(tree_of, tmp_path, is_link):
    write(outside := tmp_path / "outside", "the-real-value\n")
    main = tree_of(STORED_FILES | ({STORED_PATH: Link(str(outside))} if is_link else {}))
    baseline = make_crossing(main).to_twin(main)
    patch = STORED_FILES[PATCH].replace("mode: 1", "mode: 2")

    evolved = make_crossing(main).onto_main(baseline, baseline.with_text(PATCH, patch), main)

    assert "the-real-value" not in baseline.text(STORED_PATH)
    assert evolved == main.with_text(PATCH, patch)


def test_an_edit_beside_a_secret_in_a_token_file_reaches_main_with_the_real_value(tree_of):
    main = tree_of(STORED_FILES | {STORED_PATH: '{"mode": 1, "token": "the-real-value"}'})
    baseline = make_crossing(main).to_twin(main)
    twin = baseline.with_text(STORED_PATH, baseline.text(STORED_PATH).replace('"mode": 1', '"mode": 2'))

    evolved = make_crossing(main).onto_main(baseline, twin, main)

    assert evolved.text(STORED_PATH) == '{"mode": 2, "token": "the-real-value"}'


@pytest.mark.parametrize("path", ["profiles/web/copy.token", "profiles/web/node_modules/bot/bot.token"])
def test_a_copy_of_a_masked_token_file_does_not_reach_main(tree_of, path):
    main = tree_of(STORED_FILES)
    baseline = make_crossing(main).to_twin(main)

    with pytest.raises(Refused, match="has a placeholder"):
        make_crossing(main).onto_main(baseline, baseline.with_text(path, baseline.text(STORED_PATH)), main)
