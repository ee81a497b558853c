"""The ways in which a request to dsh can fail."""

from ...base.errors import DshdError


class NoResponseError(DshdError):
    """dsh did not respond within the timeout, or the connection failed."""


class UnavailableError(DshdError):
    """dsh is alive, but the answer is unknown: dshd has no login, or cannot parse the response."""


class CallFailedError(DshdError):
    """dsh responded that the call failed. `dsh_code` is dsh's error code, if the response had one."""

    def __init__(self, message: str, dsh_code: str | None = None) -> None:
        super().__init__(f"{message} ({dsh_code})" if dsh_code else message)
        self.dsh_code = dsh_code


class EndpointNotFoundError(CallFailedError):
    """This dsh has no such endpoint, or the plugin that serves it is inactive."""
