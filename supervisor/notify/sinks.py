"""One try at handing a letter to a webhook or to a command. The caller sets the deadline, by cancelling."""

import asyncio
import html
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import httpx

from ...base.children import Tails, kill_group
from ...base.errors import DshdError, Refused
from ...base.races import first_of
from ...base.threads import in_thread
from ...harness import launch
from ...harness.places import HOME_VARIABLE
from ...testbed.trial import kill_orphans
from .notice import Letter

MOST_OUTPUT_BYTES = 4096
LAST_WORDS_SECONDS = 0.2  # a child that it left behind may hold the pipe open for ever

_WORTH_A_RETRY = (408, 425, 429)
_MENTION = re.compile(r"@(?=(?:all|channel|everyone|here)\b)", re.IGNORECASE)


class Sink(Protocol):
    name: str

    async def send(self, letter: Letter) -> None:
        """Raises `Refused` where another try would be of no use, and else `DshdError`."""


class Webhook:
    """Its URL is a secret, so no error quotes that, the library's words or the answer."""

    name = "webhook"

    def __init__(self, url: str) -> None:
        self._url = url

    async def send(self, letter: Letter) -> None:
        # As Slack asks. Otherwise a task's title could make a link, or call the whole channel.
        body = letter.model_dump() | {"text": _MENTION.sub("@\u200b", html.escape(letter.text, quote=False))}
        try:
            async with await in_thread(self._client) as client, client.stream("POST", self._url, json=body) as answer:
                status = answer.status_code
        except httpx.TransportError as error:
            raise DshdError(f"it cannot be reached ({_innermost(error)})") from None
        except (httpx.InvalidURL, ValueError, ImportError, OSError) as error:
            raise Refused(
                f"its URL, or a proxy or certificate variable, cannot be used ({_innermost(error)})"
            ) from None
        if not 200 <= status < 300:
            raise (DshdError if status >= 500 or status in _WORTH_A_RETRY else Refused)(f"it answered {status}")

    def _client(self) -> httpx.AsyncClient:
        """Blocks, to load the certificates. A proxy may be the only way out, but is no way to loopback."""
        is_local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", httpx.URL(self._url).host)
        return httpx.AsyncClient(trust_env=not is_local, timeout=None)


def _innermost(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        if not isinstance(inner, OSError) and isinstance(error, OSError):
            break
        error = inner
    return "its host is not known" if type(error).__name__ == "gaierror" else type(error).__name__


class Hook:
    name = "command"

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        """`folder` must not be dshd's own working directory: that is as a rule the agent's, to write in."""
        self.command = [os.path.expanduser(word) if word.startswith("~/") else word for word in command]
        self._folder = folder
        self._environment = environment

    async def send(self, letter: Letter) -> None:
        # By the marker, a child that has left the family can still be found, and still counts as an agent.
        marker = f"notify:{os.urandom(8).hex()}"
        variables = {f"DSHD_NOTIFY_{name.upper()}": str(value or "") for name, value in letter}
        environment = {**self._environment, **variables, HOME_VARIABLE: letter.home, launch.MARKER: marker}
        try:
            transport, run = await asyncio.get_running_loop().subprocess_exec(
                lambda: Tails(MOST_OUTPUT_BYTES),
                *self.command,
                stdout=subprocess.DEVNULL,
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise DshdError(f"it cannot be started: {getattr(error, 'strerror', error)}") from None
        try:
            if isinstance(stdin := transport.get_pipe_transport(0), asyncio.WriteTransport):
                stdin.write(letter.model_dump_json().encode() + b"\n")
                stdin.write_eof()
            await run.exited.wait()
            if code := transport.get_returncode():
                await first_of(run.closed.wait(), seconds=LAST_WORDS_SECONDS)
                how = f"exited with {code}" if code > 0 else f"died of signal {-code}"
                raise DshdError(f"it {how}{_last_words(run.of[2])}")
        finally:
            try:
                if transport.get_returncode() is None:
                    kill_group(transport.get_pid())
                    await in_thread(kill_orphans, marker)
            finally:
                transport.close()


def _last_words(end: bytes) -> str:
    """A line that was cut is left out, as half a secret is not recognised."""
    lines = end.decode(errors="replace").strip().splitlines()[len(end) >= MOST_OUTPUT_BYTES :]
    return f": {lines[-1]}" if lines else ""
