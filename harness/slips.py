"""Slips whose meaning is beyond doubt, so that they can be mended without taking any edit back."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from . import yamltext
from .home import CREDENTIALS, Home
from .lint import BOM, Config, ConfigFile
from .patches import Patch


def mend(home: Home, config: Config, unparsable_paths: Collection[str] = ()) -> Iterator[tuple[str, ConfigFile, str]]:
    """Each file that has a known slip, as mended, with what was done. A patch keeps its BOM unless it is unparsable."""
    for path, file in config.items():
        is_bom_at_fault = path == home.manifest or (path in home.patches and path in unparsable_paths)
        if is_bom_at_fault and file.text.startswith(BOM):
            file = replace(file, text=file.text.removeprefix(BOM))
            yield path, file, f"removed the byte order mark from {path}"
        if path in home.patches and (text := str(patch := Patch.parse(file.text))) != file.text:
            had_brackets = any(piece.kind == "brackets" for piece in patch.pieces)
            if had_brackets == bool(patch.rows) and not isinstance(yamltext.load_or_none(file.text), list):
                done = "removed the `[]` beside the rows of" if patch.rows else "added `[]` to the empty"
                yield path, replace(file, text=text), f"{done} {path}"
        elif path == CREDENTIALS and file.mode & 0o077:
            yield path, replace(file, mode=0o600), f"made {path} private (mode 600)"
