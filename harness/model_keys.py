"""Which parts of a configuration belong to its models, and which secrets those refer to."""

import re
from collections.abc import Iterable

from .home import SETTINGS, Home
from .patches import Patch, Piece

DEFAULT_KEY_NAME = "DEEPSEEK_API_KEY"

_MODEL_ID = re.compile(r"llm-|web-(search|deepseek)|deepseek-account")
_SETTINGS_SECTION_START = re.compile(r"^(?=[^\s#])", re.MULTILINE)
_KEY_REFERENCE = re.compile(r"""(?:apiKeyEnv["']?:\s*+["']?|process\.env(?:\.|\[\\?["']))(\w+)""")
_MAPPING_KEY = re.compile(r"""(?<![\w-])([a-z][a-z\d-]*+)["']?:""")
_IRREGULAR_KEY_NAMES = {"google": "GEMINI_API_KEY", "huggingface": "HF_TOKEN"}


def is_model_id(name: str) -> bool:
    """Return True if `name` is that of a model's row, settings section or credential record."""
    return _MODEL_ID.match(name) is not None


def is_model_row(row: Piece) -> bool:
    return row.is_content and (is_model_id(row.label) or "dsh-llm" in (row.field("name") or ""))


def split_by_model(home: Home, path: str, text: str) -> list[tuple[str, bool]]:
    """Split `text` into consecutive parts, each with whether it configures a model."""
    if path == SETTINGS:
        return [(section, is_model_id(section)) for section in _SETTINGS_SECTION_START.split(text)]
    if path in home.patches:
        return [(piece.text, is_model_row(piece)) for piece in Patch.parse(text).pieces]
    return [(text, False)]


def find_key_names(model_texts: Iterable[str]) -> set[str]:
    """Return the names of the variables and credentials from which the models in `model_texts` get their keys."""
    names = {DEFAULT_KEY_NAME}
    for text in model_texts:
        names.update(_KEY_REFERENCE.findall(text))
        # A provider without `apiKeyEnv` reads a variable that is named after it.
        for provider in _MAPPING_KEY.findall(text):
            names.add(_IRREGULAR_KEY_NAMES.get(provider) or f"{provider.upper().replace('-', '_')}_API_KEY")
    return names
