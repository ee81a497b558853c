"""Every change set in tests/fixtures: the faults are refused for their real cause, and the good ones accepted."""

import codecs

import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.deployment import MANIFEST, PATCH, Deployment, plugin_row

# What the refusal must say: the cause, and the file or plugin at fault.
CAUSES = {
    "bundle-not-installed": ["is skipped", "dshd-fixture-absent", MANIFEST],
    "bundle-web-removed": ["no bundle provides the web server", MANIFEST],
    "client-js-broken": ["does not parse", "bad-ui/client.js"],
    "credentials-broken": ["holds credentials", ".credentials.yaml"],
    "credentials-mode-open": ["holds credentials", ".credentials.yaml"],
    "env-reserved-name": ["DSH_PERMISSION_MODE", ".env:1"],
    "home-yaml-broken": ["invalid YAML", " cordis.patch.yml:2"],
    "js-syntax": ["SyntaxError", "session-title", f"{PATCH}:1"],
    "js-throws": ["noSuchName is not defined", "session-title", f"{PATCH}:1"],
    "llm-disabled": ["row llm is disabled", f"{PATCH}:1"],
    "model-no-adapter": ["no-such-provider has no adapter", f"{PATCH}:1"],
    "patch-appended-after-brackets": ["delete the `[]`", f"{PATCH}:1"],
    "patch-comments-only": ["it is empty", PATCH],
    "patch-empty": ["it is empty", PATCH],
    "patch-not-list": ["it is not a list", PATCH],
    "patch-target-unknown": ['"no-such-row" not found', f"{PATCH}:1"],
    "pkg-json-bom": ["byte order mark", f"{MANIFEST}:1"],
    "pkg-json-broken": ["invalid JSON", MANIFEST],
    "plugin-apply-never-resolves": ["it hangs", "never.mjs"],
    "plugin-exits-boot": ["exited with status 0 during its boot", "exits-boot.mjs"],
    "plugin-exits-late": ["exited with status 3", "exits-late.mjs"],
    "plugin-rejects-late": ["fixture: late rejection", "rejects-late.mjs"],
    "plugin-spins-boot": ["it hangs", "spins-boot.mjs"],
    "plugin-spins-late": ["it hangs", "spins-late.mjs"],
    "plugin-syntax": ["SyntaxError", "syntax.mjs"],
    "plugin-throws-apply": ["fixture: apply failed", "throws-apply.mjs"],
    "plugin-throws-import": ["fixture: import failed", "throws-import.mjs"],
    "plugin-throws-late": ["fixture: late exception", "throws-late.mjs"],
    "plugin-waits-service": ["serviceThatNeverComes", "waits.mjs"],
    "port-pinned": ["row webserver moves dsh to port", f"{PATCH}:1"],
    "preset-default-unknown": ["the default preset does not exist", f"{PATCH}:1"],
    "preset-module-missing": ["preset standard is broken", "dshd-fixture-absent-plugin", f"{PATCH}:1"],
    "row-config-invalid": ["invalid config", "session-title", f"{PATCH}:1"],
    "row-config-invalid-core": ["invalid config", "agent-loop", PATCH],
    "row-id-duplicate": ["duplicate row id twice", f"{PATCH}:4"],
    "row-id-shadows-core": ["duplicate row id session-controller", f"{PATCH}:2"],
    "row-module-missing": ["Cannot find package", "dshd-fixture-absent-plugin", f"{PATCH}:2"],
    "session-controller-disabled": ["row session-controller is disabled", f"{PATCH}:1"],
    "settings-yaml-broken": ["invalid YAML", "settings.yaml:"],
    "webserver-disabled": ["row webserver is disabled", f"{PATCH}:1"],
    "workspace-json-broken": ["the user's data", "storages/workspace.json"],
    "yaml-broken": ["invalid YAML", f"{PATCH}:"],
}


def names(kind):
    return sorted(folder.name for folder in (programs.FIXTURES / kind).iterdir())


def running(folders, settings=None):
    with Deployment(folders.mktemp("matrix")) as dshd:
        yield dshd.furnish().start(settings)


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    yield from running(tmp_path_factory, {"evolve.patience": "8s"})


@pytest.fixture(scope="module")
def soaking(tmp_path_factory):
    yield from running(tmp_path_factory, {"evolve.patience": "8s", "evolve.soak": "5s"})


@pytest.fixture(scope="module")
def accepting(tmp_path_factory):
    yield from running(tmp_path_factory)


def check_refusal(dshd, name):
    pid, files = dshd.pid, dshd.files()

    told = dshd.ctl("evolve", dshd.fixture(f"faults/{name}"), expect=1).partition("): refused.")[2]

    assert [words for words in CAUSES[name] if words not in told] == [], told
    assert (dshd.pid, dshd.files()) == (pid, files)
    assert dshd.processes("trial") == []


@pytest.mark.xdist_group("refusing")
@pytest.mark.parametrize("name", [name for name in names("faults") if not name.endswith("-late")])
def test_a_fault_is_refused_with_its_cause(refusing, name):
    check_refusal(refusing, name)


@pytest.mark.xdist_group("soaking")
@pytest.mark.parametrize("name", [name for name in names("faults") if name.endswith("-late")])
def test_a_late_fault_shows_in_the_soak(soaking, name):
    check_refusal(soaking, name)


@pytest.mark.xdist_group("accepting")
@pytest.mark.parametrize("name", names("good"))
def test_a_good_change_is_applied_byte_for_byte(accepting, name):
    dshd, change = accepting, accepting.fixture(f"good/{name}")
    pid = dshd.pid

    output = dshd.ctl("evolve", change)

    assert "): applied." in output

    main = dshd.status()["main"]
    assert main["state"] == "healthy"
    assert (main["pid"] == pid) == (name in ("agents-md", "skill", "root-yml-garbage"))
    for file in filter(lambda path: path.is_file(), change.rglob("*")):
        is_generated = file.name == "cordis.yml"
        expected = file.read_bytes()
        if "removing the byte order mark" in output:  # dsh 0.4 cannot read it
            assert dshd.dsh != programs.WHEEL
            expected = expected.removeprefix(codecs.BOM_UTF8)
        assert ((dshd.home / file.relative_to(change)).read_bytes() == expected) != is_generated


MODEL = "- id: llm-deepseek\n  config:\n    {}\n"
CHATS = "- id: session-persistence-jsonl\n  config:\n    root: {}\n"
FAILING_EXTENSION = "export const inject = ['deepseekLlmApiExtensions']\n" + plugins.doing(
    "ctx.deepseekLlmApiExtensions.register('dsh_mine', { prepare() { throw new Error('extension') } })"
)
# The patch's rows, its plugin's code, and what the refusal must say.
OF_THE_SAME_KINDS = {
    "every model call fails": ("", plugins.BREAKS_EVERY_TURN, "a turn does not complete"),
    "a request extension fails": ("", FAILING_EXTENSION, "a request to DeepSeek cannot be prepared: Error: extension"),
    "a freeze in the turn": ("", plugins.doing(f"ctx.on('agent/request', () => {plugins.DEADLOCK})"), "it hangs"),
    "a part fails": ("", plugins.doing("ctx.inject(['tools'], () => { throw new Error('inner') })"), "Error: inner"),
    "no inventory": ("- id: plugin-inventory\n  disabled: true\n", plugins.THROWS, "broken on purpose"),
    "the key is lost": (MODEL.format("apiKeyEnv: MISSPELT_KEY"), plugins.doing(""), "no API key"),
    "no address": (MODEL.format("baseURL: http://127.0.0.1:80o0/v1"), plugins.doing(""), "llm-deepseek"),
    "root throws": (CHATS.format("!!js dshHomPath('sessions')"), plugins.doing(""), "dshHomPath"),
    "root under a file": (CHATS.format("/dev/null/chats"), plugins.doing(""), "no folder can be written"),
}


@pytest.mark.xdist_group("refusing")
@pytest.mark.parametrize("case", cases(OF_THE_SAME_KINDS, usually=["every model call fails", "a part fails"]))
def test_further_faults_of_the_same_kinds_are_refused(refusing, case):
    (rows, code, cause), pid = case, refusing.pid
    change = refusing.change_set({PATCH: rows + plugin_row("mine"), "profiles/web/plugins/mine.mjs": code})

    assert cause in refusing.ctl("evolve", change, expect=1)
    assert refusing.pid == pid
