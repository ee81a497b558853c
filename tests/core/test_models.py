import pytest
from dshd.harness import yamltext
from dshd.harness.home import CREDENTIALS, ENV, HOME_PATCH, SETTINGS
from dshd.harness.models import model_rows, model_settings
from dshd.harness.versions import ANY_RECENT

from .homes import BOM, HOME, MANIFEST, PATCH, config_of, however_saved, inserting

MODEL = "- id: agent-default-model\n  config: {model: pro}\n"


@however_saved
def test_only_rows_about_the_model_are_kept(save):
    text = "- id: title\n  disabled: true\n" + inserting("llm-mine") + "- id: llm-broken\n  config: {\n" + MODEL
    kept = model_rows(HOME, config_of({PATCH: save(text)}))
    assert yamltext.load(kept) == [{"id": "agent-default-model", "config": {"model": "pro"}}]


def test_a_row_in_both_patches_is_kept_twice_in_the_order_that_dsh_applies_them():
    config = config_of({HOME_PATCH: "[{id: agent-default-model, disabled: false}]", PATCH: MODEL})
    assert model_rows(HOME, config) == MODEL + "- id: agent-default-model\n  disabled: false\n"


def test_the_model_files_are_kept_less_the_variables_that_stop_a_boot():
    files = {SETTINGS: "a: 1\n", CREDENTIALS: "version: 1\n", PATCH: MODEL}
    config = config_of(files | {ENV: BOM + "DSH_X=1\r\nKEY=k\r\npath=/x\r\n", MANIFEST: "{}"})
    assert model_settings(HOME, config, ANY_RECENT) == files | {ENV: BOM + "KEY=k\r\n"}


@pytest.mark.parametrize("text", ["a: {", "- a list", ""])
def test_files_that_are_no_mapping_are_left_behind(text):
    assert model_settings(HOME, config_of({SETTINGS: text, CREDENTIALS: text}), ANY_RECENT) == {PATCH: "[]\n"}
