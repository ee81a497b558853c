"""The directories outside a home that dsh's launchers and package manager have to write."""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from ..base.confinement import Confinement

PNPM_TIMEOUT_SECONDS = 30


def get_launcher_caches(environment: Mapping[str, str]) -> list[Path]:
    """Return where npx keeps dsh, and where the wheel unpacks its native modules."""
    npm_cache = environment.get("npm_config_cache") or environment.get("NPM_CONFIG_CACHE") or Path.home() / ".npm"
    native_cache = environment.get("PKG_NATIVE_CACHE_PATH") or Path.home() / ".cache"
    return [Path(npm_cache), Path(native_cache, "pkg")]


def allow_package_managers(
    confinement: Confinement, environment: Mapping[str, str], state_directory: Path
) -> tuple[Confinement, dict[str, str]]:
    """Return `confinement` and `environment` for a process that may install packages. The first call blocks."""
    if confinement.backend is None:
        return confinement, dict(environment)
    user_cache = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    user_state = Path(environment.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    directories = [Path(environment.get("XDG_CACHE_HOME") or user_cache), user_state / "pnpm"]
    variables: dict[str, str] = {}
    if store := _find_pnpm_store(frozenset(environment.items()), state_directory):
        directories.append(store)
        # pnpm would choose another store, because it cannot make hard links from this one across a bind mount.
        variables = dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), str(store))
    return confinement.with_directories(*get_launcher_caches(environment), *directories), {**environment, **variables}


@functools.cache
def _find_pnpm_store(environment: frozenset[tuple[str, str]], working_directory: Path) -> Path | None:
    """Return pnpm's store for the file system of `working_directory`, without its version suffix."""
    try:
        output = subprocess.check_output(
            ["pnpm", "store", "path"],
            env=dict(environment),
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PNPM_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    path = Path(os.fsdecode(output).strip().rpartition("\n")[2])
    return path.parent if path.is_absolute() else None
