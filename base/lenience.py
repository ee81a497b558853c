"""Work whose failure is worth a line in the log, and no more."""

import logging
from collections.abc import Generator
from contextlib import contextmanager

from .errors import DshdError


@contextmanager
def logging_errors(*also: type[Exception]) -> Generator[None]:
    try:
        yield
    except (DshdError, *also) as error:
        logging.getLogger("dshd").warning("%s", error)
