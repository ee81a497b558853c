from pathlib import Path

import pytest
from dshd.harness import yamltext
from dshd.harness.home import ENV, SETTINGS, Home
from dshd.harness.isolation import Isolation, Move
from dshd.harness.secrets import PLACEHOLDER

from .homes import HOME, MANIFEST, MODULES, PATCH, however_saved

LIVE, COPY = str(HOME.path), f"{HOME.path}/double/standby"
MOVE = Move(HOME, Home(Path(COPY)), aliases=("/alias",))
DEAD_END = "http://dead-end.invalid"
ISOLATION = Isolation(MOVE, DEAD_END, ["WANTED_KEY"])
SESSIONS = """!!js "dshHomePath('sessions')\""""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a: {LIVE}/x, '{LIVE}'", f"a: {COPY}/x, '{COPY}'"),
        ("a: /alias/x", f"a: {COPY}/x"),
        (f"{LIVE}-old {LIVE}.bak {LIVE}2 /mnt{LIVE}", f"{LIVE}-old {LIVE}.bak {LIVE}2 /mnt{LIVE}"),
    ],
)
def test_paths_into_the_home_move_and_paths_that_only_look_alike_stay(text, expected):
    assert MOVE.text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/é (1)/x", "/new home/x"),
        ('"/\\u00E9 (1)/x"', '"/new home/x"'),
        ("file:///%C3%A9%20%281%29/x", "file:///new%20home/x"),
        ("file:///%c3%a9%20(1)/x", "file:///new%20home/x"),
    ],
)
def test_a_path_is_recognised_however_it_is_escaped(text, expected):
    assert Move(Home(Path("/é (1)")), Home(Path("/new home"))).text(text) == expected


def test_the_entries_that_a_text_names_are_listed():
    text = f"a: {LIVE}/my tools/x\nb: [{LIVE}/list]\nc: {LIVE}/one  # note\r\nd: file://{LIVE}/a%20b/x\ne: {LIVE}\n"
    assert list(MOVE.mentioned_names(text)) == ["my tools", "list", "one", "a b"]


@pytest.mark.parametrize(
    ("spec", "moved"),
    [
        ("link:../../../code/x", "link:../../../../../code/x"),
        ("file:../../plugins/x", "file:../../plugins/x"),
        (f"link:{LIVE}/double/desks/testbed/x", f"link:{LIVE}/double/desks/testbed/x"),
        (f"link:{LIVE}/plugins/x", f"link:{COPY}/plugins/x"),
    ],
)
def test_a_local_package_resolves_from_the_copy_and_again_from_the_home(spec, moved):
    assert ISOLATION.config_file(MANIFEST, spec) == moved
    assert Move(MOVE.target, HOME).install_record(moved) == spec


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("../plugins/x", "../plugins/x"),
        (f"{LIVE}/plugins/x", f"{COPY}/plugins/x"),
        ("/code/x", "/code/x"),
        ("../../../../code/x", "../../../../../../code/x"),
        ("../../../../.dsh/plugins/x", "../../../plugins/x"),
    ],
)
def test_a_link_reaches_the_copy_of_what_was_inside_and_the_same_thing_outside(target, expected):
    assert MOVE.link(f"{MODULES}/x", target) == expected


def test_a_link_that_comes_back_in_through_another_reaches_the_copy(tmp_path):
    (tmp_path / "door").symlink_to("home")
    move = Move(Home(tmp_path / "home"), Home(tmp_path / "copy"))
    assert move.link("x", f"{tmp_path}/door/sessions") == f"{tmp_path}/copy/sessions"


@pytest.mark.parametrize(
    "template",
    [
        "- id: llm-deepseek\n  config:\n    baseURL: {}  # mine\n",
        "- id: llm-other\n  config:\n    api_base:\n      '{}'\n",
        "- id: llm-other\n  config: {{base-url: !!js \"'{}'\"}}\n",
        "- id: web-search-deepseek\n  config: {{endpoint: {}, x: 1}}\n",
        "- insert:\n    - id: mine\n      name: '@deepseek-ai/dsh-llm-x'\n      config: {{baseUrl: {}}}\n",
    ],
)
def test_a_trial_never_gets_a_real_model_endpoint(template):
    assert ISOLATION.config_file(PATCH, template.format("https://model.invalid/v1")) == template.format(DEAD_END)


@however_saved
def test_only_the_model_rows_lose_their_endpoint_however_the_patch_was_saved(save):
    template = "- id: llm-a\n  baseURL: {}\n- id: wiki\n  baseURL: https://wiki.invalid\n"
    isolated = ISOLATION.config_file(PATCH, save(template.format("https://model.invalid")))
    assert isolated == save(template.format(DEAD_END))


def test_a_model_row_in_a_list_on_one_line_is_found_too():
    isolated = ISOLATION.config_file(PATCH, "[{id: a}, {id: llm-a, config: {baseURL: 'https://model.invalid'}}]")
    assert yamltext.load(isolated) == [{"id": "a"}, {"id": "llm-a", "config": {"baseURL": DEAD_END}}]


@pytest.mark.parametrize(
    ("template", "root"),
    [
        ("\n    root: {}  # mine\r\n", "/my chats/#1, old"),
        ("\n    root: {}\n", "'/ann''s chats'"),
        (" {{root: {}, x: 1}}\n", "~/chats"),
    ],
)
def test_a_trial_keeps_its_chats_in_its_own_home(template, root):
    row = "- id: session-persistence-jsonl\n  config:" + template
    assert ISOLATION.config_file(PATCH, row.format(root)) == row.format(SESSIONS)


def test_settings_and_env_get_placeholders_but_for_the_secrets_that_are_let_through():
    settings = "a: {baseURL: https://model.invalid, apiKey: q7Zx93kLm2Pw}"
    assert ISOLATION.config_file(SETTINGS, settings) == f"a: {{baseURL: {DEAD_END}, apiKey: {PLACEHOLDER}}}"
    assert ISOLATION.config_file(ENV, "A_KEY=real\nWANTED_KEY=real\n") == f"A_KEY={PLACEHOLDER}\nWANTED_KEY=real\n"


def test_a_trials_environment_leads_neither_to_the_live_home_nor_to_an_account(monkeypatch):
    monkeypatch.setenv("HOME", "/users/ann")
    kept = {"PATH": f"{LIVE}/bin", "WANTED_KEY": "real", "NVM_DIR": "/nvm"}
    inherited = {"HOME": "/users/ann", "XDG_DATA_HOME": "/x", "A_KEY": "real", "NOTES": f"{LIVE}/notes"}
    assert ISOLATION.environment(kept | inherited, Path("/scratch")) == kept | {
        "HOME": "/scratch",
        "A_KEY": PLACEHOLDER,
        "NOTES": f"{COPY}/notes",
        "npm_config_cache": "/users/ann/.npm",
        "PKG_NATIVE_CACHE_PATH": "/users/ann/.cache",
        "VOLTA_HOME": "/users/ann/.volta",
        "DEEPSEEK_BASE_URL": DEAD_END,
        "DEEPSEEK_SEARCH_BASE_URL": DEAD_END,
        "DSH_TELEMETRY_DISABLED": "1",
    }


@pytest.mark.parametrize("written", ["!!js join(a ?? 'b')", "!!js \"join(a ?? 'b');\""])
def test_a_trial_still_meets_a_fault_in_the_expression_for_the_root(written):
    row = "- id: storage-json\n  config:\n    root: {}\n"
    evaluated = "!!js \"((join(a ?? 'b')), dshHomePath('storages'))\""
    assert ISOLATION.config_file(PATCH, row.format(written)) == row.format(evaluated)


def test_a_trial_still_meets_an_endpoint_that_is_no_address():
    row = "- id: llm-a\n  config: {baseURL: 'http://127.0.0.1:80o0/v1'}\n"
    assert ISOLATION.config_file(PATCH, row) == row


@pytest.mark.parametrize("args", ["['--api-key', '{}', -v]", "[--token, {}]", "\n    - --access-token\n    - {}"])
def test_a_secret_after_a_flag_is_a_secret(args):
    row = f"- id: mcp\n  args: {args}\n  more: [--token-file, /run/token, --api-key, --verbose]\n"
    assert ISOLATION.config_file(PATCH, row.format("q7Zx93kLm2Pw")) == row.format(PLACEHOLDER)
