import re
import string

import pytest
from dshd.harness import yamltext
from dshd.harness.home import CREDENTIALS, ENV
from dshd.harness.secrets import HIDDEN, PLACEHOLDER, Redactor, is_secret, placeholder_unless, replace_secrets
from hypothesis import given
from hypothesis import strategies as st

from .homes import PATCH, however_saved, quickly

SECRET = "q7Zx93kLm2Pw"
KEY_BODY = "MIIEvQIBADANBgkqhkiG9w0B"


def hidden(path, text):
    return replace_secrets(path, text, lambda _name, _value: HIDDEN)


def taught(files, environment=None):
    redact = Redactor()
    redact.learn(files, environment or {})
    return redact


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in ["DEEPSEEK_API_KEY", "apiKey", "TOKEN_2", "GH_PAT", "DB_PWD", "SECRET_ID", "key"]),
        ("password", "correct horse"),
        ("password", ".hidden99"),
        ("password", "~tilde99"),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("ANYTHING", "sk-0123456789abcdef"),
        ("ANYTHING", "github_pat_0123456789abcdef"),
        ("DATABASE", "postgres://ann:pw@db.invalid/x"),
    ],
)
def test_a_secret_is_known_by_its_name_or_its_shape(name, value):
    assert is_secret(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GREETING", SECRET),
        ("API_KEY", ""),
        ("useAuth", "False"),
        ("auth", "none"),
        ("max_token", "1000000"),
        ("SSH_KEY", "~/.ssh/id"),
        ("PWD", "somewhere"),
        ("apiKey", "process.env.MY_KEY"),
        ("Authorization", "Bearer ${MY_TOKEN}"),
        ("token", "$MY_TOKEN"),
        ("sortKey", "createdAt"),
        ("primaryKey", "userId"),
        ("hotkey", "ctrl+shift+p"),
        ("auth", "oauth2"),
        ("secretName", "my-app"),
        ("passwordEnv", "DB_PASSWORD"),
        ("EVENT", "npm_config_user_agent"),
    ],
)
def test_a_switch_a_path_a_reference_or_a_name_is_no_secret(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("  apiKey: @@  # mine\n", SECRET),
        ("- token: @@\r\n", SECRET),
        ("password: @@\n", "correct horse battery,staple"),
        ('password: "@@"\n', 'say \\"hello\\" twice'),
        ("password: '@@'\n", "it''s a secret"),
        ("config: {token: @@, port: 1}\n", SECRET),
        ('{"token":"@@","port":1}', SECRET),
        ("token2: @@\n", SECRET),
        ("run --api-key=@@ now", SECRET),
        ("sent Authorization: @@ twice", f"Bearer {SECRET}"),
        ("  privateKey: |\n    @@\n  port: 1\n", f"{KEY_BODY}\n    {SECRET}"),
        ("url: postgres://ann:@@@db.invalid/x\n", SECRET),
        ("args: [--use, @@]\n", "sk-0123456789abcdef"),
        ("got @@ back", f"-----BEGIN RSA PRIVATE KEY-----\nDEK-Info: x\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----"),
        ("@@\nnext line\n", f"-----BEGIN PRIVATE KEY-----\n{KEY_BODY}"),
    ],
)
def test_the_whole_secret_is_replaced_and_nothing_around_it(template, secret):
    assert hidden(PATCH, template.replace("@@", secret, 1)) == template.replace("@@", HIDDEN, 1)


@pytest.mark.parametrize(
    "text",
    [
        "apiKey: !!js process.env.MY_KEY\n",
        "apiKey: # ask Ann about it\n",
        "token: *shared_token\n",
        "token: short\n",
        "auth:\n  user: somebody\n",
        "url: postgres://ann:${DB_PASSWORD}@db.invalid/x\n",
        "if (token === expected) return\n",
        "name: task-sk-0123456789abcdef\n",
    ],
)
def test_text_that_only_speaks_of_secrets_is_unchanged(text):
    assert hidden(PATCH, text) == text


@however_saved
def test_env_secrets_are_replaced_however_the_file_was_saved(save):
    template = "API_KEY={0}\nexport PIN_TOKEN='{1}' # note\nNAME=ann\nEMPTY_KEY=\nFLAGS=--token={0} -v\n"
    assert hidden(ENV, save(template.format(SECRET, "abc"))) == save(template.format(HIDDEN, HIDDEN))


@however_saved
def test_all_but_the_structure_of_credentials_is_replaced(save):
    text = "# old: hunter2\nversion: 1\nrecords:\n  a: {kind: key, value: x, list: [y], password: 123456, expires: 5}\n"
    record = {"kind": "key", "value": HIDDEN, "list": [HIDDEN], "password": HIDDEN, "expires": 5}
    shown = hidden(CREDENTIALS, save(text))
    assert yamltext.load(shown) == {"version": 1, "records": {"a": record}}
    assert "hunter2" not in shown


def test_credentials_that_do_not_parse_show_nothing_and_still_do_not_parse():
    shown = hidden(CREDENTIALS, f"value: {{{SECRET}\n")
    assert shown == "{ this file does not parse, so none of it is shown\n"
    assert yamltext.load_or_none(shown) is None


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("API_KEY", SECRET, PLACEHOLDER),
        ("WANTED", SECRET, SECRET),
        ("DSN", "postgres://ann:ann@db.invalid/ann", f"postgres://ann:{PLACEHOLDER}@db.invalid/ann"),
        ("WEBHOOK", f"https://chat.invalid/{SECRET}", f"https://{PLACEHOLDER}.invalid/"),
    ],
)
def test_a_placeholder_keeps_the_form_that_a_plugin_expects(name, value, expected):
    assert placeholder_unless(["WANTED"])(name, value) == expected


def test_each_trial_gets_a_well_formed_signing_secret_of_its_own():
    real = "a" * 43
    first, second = (placeholder_unless([])("secret", real) for _ in range(2))
    assert re.fullmatch(r"[\w-]{43}", first)
    assert len({real, first, second}) == 3


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (ENV, f"DB=postgres://ann:{SECRET}@db.invalid\n"),
        (PATCH, f"Authorization: Bearer {SECRET}\n"),
        (PATCH, f"privateKey: |\n    {KEY_BODY}\n    {SECRET}\n"),
        (CREDENTIALS, f"records: {{unclosed\n  apiKey: {SECRET}\n"),
    ],
)
def test_the_telling_part_of_a_secret_is_hidden_on_its_own_too(path, text):
    assert taught({path: text})(f"ann saw {SECRET}.") == f"ann saw {HIDDEN}."


def test_a_secret_stays_hidden_after_it_was_replaced_by_a_longer_one():
    redact = taught({}, {"API_KEY": SECRET, "USER": "somebody", "PIN_TOKEN": "abc"})
    redact.learn({}, {"API_KEY": SECRET + "tail"})
    assert redact(f"somebody abc {SECRET} {SECRET}tail") == f"somebody abc {HIDDEN} {HIDDEN}"


def test_a_login_token_is_always_hidden_and_foreign_text_is_searched_for_more():
    text = f"/?token=a-b_c&x=1 password={SECRET}"
    assert Redactor()(text) == f"/?token={HIDDEN}&x=1 password={SECRET}"
    assert Redactor().foreign_text(text) == f"/?token={HIDDEN}&x=1 password={HIDDEN}"


@pytest.mark.timeout(10)
@pytest.mark.parametrize("filling", ["a", "key.", " ", "://a:", "key=1 "])
def test_a_very_long_line_is_searched_in_linear_time(filling):
    text = filling * (100_000 // len(filling))
    assert hidden(PATCH, f"{text} token={SECRET}") == f"{text} token={HIDDEN}"


PLACES = [
    (ENV, "{name}={value}\n"),
    (ENV, 'export {name}="{value}"\r\n'),
    (CREDENTIALS, "version: 1\nrecords:\n  a: {{value: '{value}'}}\n"),
    (PATCH, "- id: a\n  config:\n    {name}: {value}  # note\n"),
    (PATCH, "- {{id: a, config: {{{name}: '{value}'}}}}\r\n"),
    (PATCH, "- {name}: >-\n    {value}\n"),
    (PATCH, '[{{"{name}": "{value}"}}]'),
]


@quickly
@given(
    st.sampled_from(["API_KEY", "apiKey", "bot_token", "Password", "clientSecret"]),
    st.text(string.ascii_letters + string.digits + "-_+/=.$%", min_size=6, max_size=40).map("Z9{}".format),
)
def test_no_secret_survives_in_its_file_or_in_a_message(name, value):
    for path, template in PLACES:
        text = template.format(name=name, value=value)
        assert hidden(path, text).count(HIDDEN) == 1
        assert value not in hidden(path, text)
        assert taught({path: text})(f"refused <{value}>") == f"refused <{HIDDEN}>"
