"""dshd's own log: `supervisor.log`, and standard error."""

import logging
import sys
from contextvars import ContextVar
from logging.handlers import RotatingFileHandler

from .site import Side, Site
from .terminal import harmless

MOST_BYTES = 4 << 20  # some 40,000 lines; then it moves to `.1`, so the log takes twice this at most

SIDE = ContextVar[Side]("side", default="main")
"""Whom the running task works for."""


class _Redacting(logging.Formatter):
    def __init__(self, site: Site) -> None:
        super().__init__("%(asctime)s %(side)s%(message)s", "%Y-%m-%d %H:%M:%S")
        self._site = site

    def format(self, record: logging.LogRecord) -> str:
        record.__dict__["side"] = "" if SIDE.get() == "main" else f"[{SIDE.get()}] "
        return harmless(self._site.redact(super().format(record)))


def begin(site: Site, *, to_stderr: bool) -> None:
    logging.raiseExceptions = False  # a full disk loses log lines, and nothing else
    handlers: list[logging.Handler] = [
        RotatingFileHandler(
            site.state / "supervisor.log", maxBytes=MOST_BYTES, backupCount=1, encoding="utf-8", delay=True
        ),
        *([logging.StreamHandler(sys.stderr)] if to_stderr else []),
    ]
    for handler in handlers:
        handler.setFormatter(_Redacting(site))
    logging.basicConfig(handlers=handlers, level=logging.WARNING)
    logging.getLogger("dshd").setLevel(logging.INFO)
