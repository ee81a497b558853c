"""Where dsh keeps its sessions and storage: in the home, unless a patch gives their rows another `root`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import lint, yamltext
from .home import DATA_ROWS, Home

_TRANSIENT_SUFFIXES = (".lock", ".tmp")  # a running dsh removes these at any moment
_HOME_PATH_CALL = re.compile(r"""dshHomePath\(\s*(["'])([^"'\\]*)\1\s*\);?""")


@dataclass(frozen=True)
class DataLocations:
    home_directory: Path
    custom_roots: Mapping[str, Path]
    """By the name of the default directory, such as `sessions`, the directory that is used instead."""
    unresolved_rows: tuple[str, ...] = ()
    """The rows whose `root` is an expression that only dsh can evaluate."""

    def get_location(self, path: str) -> Path:
        """Return where the file is that has the relative `path` in a home with the default roots."""
        name, _, rest = path.partition("/")
        return self.custom_roots.get(name, self.home_directory / name) / rest

    def is_relocated(self, path: str) -> bool:
        return path.partition("/")[0] in self.custom_roots

    def list_custom_files(self, name: str) -> list[str]:
        """Return the files under the custom root for `name`, relative to that root."""
        root = self.custom_roots[name]
        files = (file for file in root.rglob("*") if file.is_file() and file.suffix not in _TRANSIENT_SUFFIXES)
        return sorted(str(file.relative_to(root)) for file in files)


def find_data_locations(home: Home, working_directory: Path | None = None) -> DataLocations:
    """Read the patches of `home`. A relative `root` starts at `working_directory`, and is unresolved without it."""
    custom_roots: dict[str, Path] = {}
    unresolved_rows: list[str] = []
    for row, root in lint.data_roots(home, lint.read_config(home)).items():
        directory = _resolve_root(root, home, working_directory)
        if directory is None and root is not None:
            unresolved_rows.append(row)
        elif directory and directory.resolve() != (home.path / DATA_ROWS[row]).resolve():
            custom_roots[DATA_ROWS[row]] = directory
    return DataLocations(home.path, custom_roots, tuple(unresolved_rows))


def _resolve_root(root: object, home: Home, working_directory: Path | None) -> Path | None:
    match yamltext.convert_to_json(root):
        case str(path) if path.startswith("/"):
            return Path(path)
        case str(path) if working_directory:
            return working_directory / path
        case {"__jsExpr": str(expression)} if call := _HOME_PATH_CALL.fullmatch(expression.strip()):
            return home.path / call[2]
        case _:
            return None
