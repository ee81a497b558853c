"""Where a dsh's home is, and dshd's folder in it. `ctl` imports this, so it imports next to nothing itself."""

import os

HOME_VARIABLE = "DSH_HOME"
USUAL_HOME = "~/.dsh"
STATE = "double"


def named_home(variable: str | None) -> str:
    """From the value of `HOME_VARIABLE`. It may be relative, or start with `~`."""
    return (variable or "").strip() or USUAL_HOME


def is_usual_home(home: str) -> bool:
    return os.path.realpath(home) == os.path.realpath(os.path.expanduser(USUAL_HOME))
