import pytest
from dshd.base.errors import Conflict, Refused
from dshd.harness import twin_secrets, yamltext
from dshd.harness.home import CREDENTIALS, ENV, SETTINGS, Home
from dshd.testbed.twin import Crossing, get_twin_delta

from .homes import PATCH

BOT_ROW = """- id: bot
  config:
    channel: one
    token: withheld-inline
    database: postgres://user:withheld-password@host/db
    webhook: https://hooks.example/withheld-path
    args: [sk-withheld-0123456789]
"""
MODEL_ROW = """- id: llm-pi-ai
  config:
    providers:
      custom: {apiKeyEnv: GATEWAY_TOKEN, headers: {token: passed-inline}}
      openai: {}
"""
MAIN_FILES = {
    PATCH: BOT_ROW + MODEL_ROW,
    ENV: "BOT_TOKEN='withheld-env'\nGATEWAY_TOKEN=passed-gateway\nOPENAI_API_KEY=passed-ambient\n"
    "LISTED_TOKEN=passed-listed\nMODE=1\n",
    SETTINGS: "llm-deepseek:\n  apiKey: passed-settings\nbot:\n  apiKey: withheld-settings\n",
    CREDENTIALS: """version: 1
refs: {DEEPSEEK_API_KEY: passed-ref, CHAT_TOKEN: withheld-ref}
records:
  llm-pi-ai/codex: {kind: grant, payload: {access: passed-grant}}
  bot/login: {kind: grant, payload: {access: withheld-grant}}
""",
}


@pytest.fixture
def main(tree_of):
    return tree_of(MAIN_FILES)


def make_crossing(main, pass_secrets=("LISTED_TOKEN",)):
    return Crossing(main.home, Home(main.home.path / "double/testbed"), (), pass_secrets)


def replace_text(tree, path, old, new):
    assert old in tree.text(path)
    return tree.with_text(path, tree.text(path).replace(old, new))


def test_the_twin_gets_only_model_keys_and_listed_secrets(main):
    twin = make_crossing(main).to_twin(main)

    for path, text in MAIN_FILES.items():
        assert "withheld" not in twin.text(path)
        assert twin.text(path).count("passed-") == text.count("passed-")
    assert make_crossing(main).mask_secrets(twin, main) == twin == make_crossing(main).to_twin(main)


def test_the_environment_keeps_model_keys_and_proxies(main):
    kept = {"GATEWAY_TOKEN": "passed-gateway", "HTTPS_PROXY": "http://user:password@proxy", "LANG": "C"}
    passed_names = twin_secrets.find_passed_names(main.home, main.file, [])

    masked = twin_secrets.mask_environment(kept | {"BOT_TOKEN": "withheld"}, passed_names)

    assert twin_secrets.has_placeholder(masked.pop("BOT_TOKEN")) and masked == kept


def test_the_signing_secret_is_replaced_by_a_well_formed_one(tree_of):
    main = tree_of({CREDENTIALS: f"records:\n  client-connection/browser-session: {{secret: {'a' * 43}}}\n"})

    records = yamltext.load(make_crossing(main).to_twin(main).text(CREDENTIALS))["records"]

    secret = records["client-connection/browser-session"]["secret"]
    assert len(secret) == 43 and secret != "a" * 43


@pytest.mark.parametrize("has_real_secrets", [False, True])
@pytest.mark.parametrize(("path", "old", "new"), [(PATCH, "channel: one", "channel: two"), (ENV, "MODE=1", "MODE=2")])
def test_an_edit_beside_a_secret_reaches_main_with_the_real_value(main, has_real_secrets, path, old, new):
    crossing = make_crossing(main)
    baseline = main if has_real_secrets else crossing.to_twin(main)  # earlier versions copied the secrets

    assert crossing.onto_main(baseline, replace_text(baseline, path, old, new), main) == replace_text(
        main, path, old, new
    )


@pytest.mark.parametrize("new_line", ["", "BOT_TOKEN=the-twins-own\n"])
def test_a_withheld_variable_is_no_part_of_the_delta(main, new_line):
    baseline = make_crossing(main).to_twin(main)
    twin = replace_text(baseline, ENV, baseline.text(ENV).splitlines(keepends=True)[0], new_line)

    evolved = make_crossing(main).onto_main(baseline, get_twin_delta(baseline, twin), main)

    assert sorted(evolved.text(ENV).splitlines()) == sorted(main.text(ENV).splitlines())


def test_a_delta_that_drops_a_withheld_secret_is_refused(main):
    baseline = make_crossing(main).to_twin(main)

    with pytest.raises(Refused, match=rf"would lose the secret .*token.* in {PATCH}"):
        make_crossing(main).onto_main(baseline, baseline.with_text(PATCH, MODEL_ROW), main)


@pytest.mark.parametrize("path", [PATCH, "profiles/web/plugins/bot.mjs"])
def test_a_placeholder_in_another_position_is_refused(main, path):
    baseline = make_crossing(main).to_twin(main)
    placeholder = twin_secrets.make_placeholder("token", "withheld-inline")
    twin = baseline.with_text(path, f"{baseline.text(path)}- id: other\n  url: https://example/{placeholder}\n")

    with pytest.raises(Refused, match=f"{path} in the twin has a placeholder"):
        make_crossing(main).onto_main(baseline, twin, main)


def test_a_secret_that_main_has_rotated_survives_or_conflicts(main):
    crossing = make_crossing(main)
    baseline, rotated = crossing.to_twin(main), replace_text(main, PATCH, "withheld-inline", "rotated-inline")

    evolved = crossing.onto_main(baseline, replace_text(baseline, PATCH, "openai: {}", "groq: {}"), rotated)

    assert evolved == replace_text(rotated, PATCH, "openai: {}", "groq: {}")
    with pytest.raises(Conflict, match="row bot"):
        crossing.onto_main(baseline, replace_text(baseline, PATCH, "channel: one", "channel: two"), rotated)


def test_mask_secrets_follows_the_setting_and_keeps_the_twins_own_secrets(main):
    twin = replace_text(make_crossing(main).to_twin(main), ENV, "MODE=1", "OWN_TOKEN=the-twins-own")

    text = make_crossing(main, ["BOT_TOKEN"]).mask_secrets(twin, main).text(ENV)

    assert "BOT_TOKEN='withheld-env'" in text and "the-twins-own" in text and "passed-listed" not in text
