"""Overlay rows that keep a copy of a home off the address and the public URL that the original's patches set."""

import ipaddress
import re
from typing import Any

from ..base import processes
from . import yamltext
from .home import Home
from .launch import Row
from .lint import Config


def make_address_overrides(home: Home, config: Config) -> list[Row]:
    """Return the rows to apply after `config`. An invalid value is kept, so that a trial fails on it as main would."""
    rows: list[Row] = []
    server = _get_row_config(home, config, "webserver")
    if _is_other_local_address(server.get("host")):
        rows.append({"id": "webserver", "config": server | {"host": processes.LOOPBACK}})
    runtime = _get_row_config(home, config, "web-runtime")
    public_url = runtime.pop("publicUrl", None)
    if isinstance(public_url, dict) or re.fullmatch(r"https?://[^\s?#@]+", str(public_url)):
        rows.append({"id": "web-runtime", "config": runtime})
    return rows


def _get_row_config(home: Home, config: Config, row_id: str) -> dict[str, Any]:
    """Return the `config` that the last patch gives the row `row_id`, which replaces all earlier ones."""
    row_config: Any = None
    for path in home.patches:
        if path in config and row_id in config[path].text:
            for entry in map(yamltext.as_mapping, yamltext.as_list(yamltext.load_or_none(config[path].text))):
                if entry.get("id") == row_id:
                    row_config = entry.get("config", row_config)
    return yamltext.as_mapping(yamltext.convert_to_json(row_config))


def _is_other_local_address(host: object) -> bool:
    try:
        address = ipaddress.ip_address(str(host))
    except ValueError:
        return False
    return host != processes.LOOPBACK and not address.is_unspecified and processes.is_local_address(str(host))
