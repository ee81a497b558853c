"""Which file of a home a path from outside may name."""

import os
from pathlib import Path

from ..base.errors import Refused
from ..harness.home import CREDENTIALS, STATE, Home, is_within


def inside(home: Home, typed: str) -> str:
    """The path relative to the home, once every link on its way has been followed."""
    real = Path(os.path.realpath(home.path / typed))
    if not real.is_relative_to(home.path):
        raise Refused(f"cannot use {typed}: it leads out of the home {home.path}")
    path = str(real.relative_to(home.path))
    if is_within(path.lower(), STATE, CREDENTIALS):  # a Mac's disk ignores letter case
        raise Refused(f"cannot use {typed}: {home.why_off_limits(path.lower())}")
    return path
