"""The part of a home that says which model to use: all that safe mode and the standby keep of it."""

import re

from . import envfile, yamltext
from .home import CREDENTIALS, ENV, SETTINGS, Home
from .lint import Config
from .patches import Patch
from .versions import Dsh

_MODEL_ROW = re.compile(r"llm-.*|agent-default-model|deepseek-account|web-search-deepseek|web-deepseek-api")


def model_rows(home: Home, config: Config) -> str:
    """A patch of only the user's rows that say which model to use and how to reach it."""
    kept = Patch.parse("")
    for path in home.patches:
        for row in Patch.unfolded(config[path].text).rows.values() if path in config else ():
            if row.kind == "row" and _MODEL_ROW.fullmatch(row.label) and yamltext.load_or_none(row.text):
                kept = kept.with_row((False, row.label, len(kept.rows)), row)  # added, so that the later one wins
    return str(kept)


def model_settings(home: Home, config: Config, dsh: Dsh) -> dict[str, str]:
    """The files that a stock dsh needs to reach the user's model, less whatever would keep it from booting."""
    files = {home.patch: model_rows(home, config)}
    for path in (SETTINGS, CREDENTIALS):
        if path in config and isinstance(yamltext.load_or_none(config[path].text), dict):
            files[path] = config[path].text
    if ENV in config:
        files[ENV] = envfile.ASSIGNMENT.sub(
            lambda line: "" if envfile.is_reserved(line["name"], dsh) else line[0], config[ENV].text
        )
    return files
