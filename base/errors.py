"""The errors that dshd reports to people. A message reads "cannot X: cause", then the remedy."""


class DshdError(Exception):
    """An expected failure. Its text is shown as it is, without a traceback."""

    code = "failed"


class Refused(DshdError):
    """The request was understood and turned down. Nothing changed."""

    code = "refused"


class NotFound(Refused):
    code = "not-found"


class Conflict(Refused):
    """A file that was about to be replaced has been edited meanwhile."""

    code = "conflict"


class NewerFormat(Refused):
    """Stored state comes from a later dshd. It is never reset."""

    code = "newer-format"


class Damaged(DshdError):
    """Stored state cannot be read back."""

    code = "damaged"


class DiskFull(DshdError):
    code = "disk-full"


class UnfinishedWriteError(DshdError):
    """A write failed after its commit point. It is partly applied, and the next attempt completes it."""

    code = "unfinished-write"
