"""HTTP transport to one dsh: its address, its login and the envelope of its calls."""

import asyncio
import json
from typing import Any

import httpx

from .errors import CallFailedError, EndpointNotFoundError, NoResponseError, UnavailableError

DEFAULT_TIMEOUT_SECONDS = 10.0
MAX_RESPONSE_BYTES = 64 << 20  # the list of 1,000 short sessions is about 2 MiB

_OTHER_SCHEME = {"http": "https", "https": "http"}


class Gateway:
    def __init__(self, origin: str) -> None:
        self.origin = httpx.URL(origin).copy_with(path="/")
        self.advertised_url: str | None = None
        """The root URL that dsh gives to browsers, such as that of a reverse proxy. dshd never connects to it."""
        self.timeout_seconds = DEFAULT_TIMEOUT_SECONDS
        self.lacks_login = False
        """True once dsh has served its UI to a request without credentials."""
        self._login_query: bytes | None = None
        """None until dsh has announced its link. It holds the token, so it stays in memory."""
        # trust_env: a proxy variable must not make a healthy dsh look dead.
        # verify: dshd connects to the address that the process listens on, which the certificate rarely names.
        self._client = httpx.AsyncClient(trust_env=False, verify=False, timeout=None)
        self._probe_connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @property
    def port(self) -> int:
        return _get_port(self.origin)

    @property
    def login_url(self) -> str | None:
        """The login link on dsh's own address, or None until dsh has announced it."""
        return None if self._login_query is None else self._append_login(self.origin)

    @property
    def root_url(self) -> str:
        """Where a browser finds dsh: the advertised URL if there is one."""
        url = httpx.URL(self.advertised_url or self.origin)
        return str(url.copy_with(path=url.path))  # spells an empty path as "/"

    @property
    def browser_url(self) -> str:
        """`root_url`, with the token if that is known."""
        return self._append_login(httpx.URL(self.root_url))

    def set_login_url(self, url: str) -> None:
        """Take the origin and the token from `url`. A known token is never replaced by the absence of one."""
        parsed = httpx.URL(url)
        self._close_probe_connection()
        self.origin = parsed.copy_with(path="/", query=None)
        self._login_query = parsed.query or self._login_query or b""

    async def get_root_status(self, timeout_seconds: float) -> int:
        """Return the HTTP status of `HEAD /`. Any status, 401 included, means that dsh is alive."""
        status, _ = await self._send_request("HEAD", "/", None, timeout_seconds)
        if status == 200 and not self._client.cookies:
            self.lacks_login = True
        return status

    async def is_responsive(self, timeout_seconds: float) -> bool:
        """Return True if `HEAD /api/` gets any response within `timeout_seconds`.

        If only the other scheme gets one, `origin` changes to it, because a patch can turn TLS on or off.
        Uses a raw socket, because httpx would dominate idle CPU use.
        """
        other_origin = self.origin.copy_with(scheme=_OTHER_SCHEME[self.origin.scheme], port=self.port)
        origins = [self.origin, other_origin]
        if self._probe_connection:  # dsh closes an idle connection, so a failure on it is retried on a new one
            origins.insert(0, self.origin)
        for origin in origins:
            try:
                async with asyncio.timeout(timeout_seconds):
                    await self._send_probe(origin)
            except (OSError, EOFError, asyncio.LimitOverrunError) as error:
                self._close_probe_connection()
                if isinstance(error, TimeoutError | ConnectionRefusedError):
                    return False
            else:
                self.origin = origin
                return True
        return False

    async def call_method(self, method: str, payload: dict[str, Any], timeout_seconds: float | None = None) -> Any:
        """Call the RPC `method`, and return its value."""
        envelope = {"type": "client-request", "rpcId": "dshd", "method": method, "payload": payload}
        match await self.request_json("POST", f"/api/{method}", envelope, timeout_seconds):
            case {"result": {"ok": True, "value": value}}:
                return value
            case {"result": {"ok": True}}:
                return None
            case {"result": {"error": {"code": str(code), "message": str(message)}}}:
                raise CallFailedError(message, code)
            case _:
                raise CallFailedError(f"the response of {method} has an unknown format")

    async def request_json(self, verb: str, path: str, body: Any = None, timeout_seconds: float | None = None) -> Any:
        """Send an authenticated request, and return the parsed response body."""
        timeout_seconds = timeout_seconds or self.timeout_seconds
        status, content = await self._send_request(verb, path, body, timeout_seconds)
        if status == 401 and self.login_url:
            await self._send_request("GET", self.login_url, None, timeout_seconds)  # exchanges the token for a cookie
            status, content = await self._send_request(verb, path, body, timeout_seconds)
        if status in (401, 403):
            raise UnavailableError("dshd has no login for this dsh")
        if status in (404, 405):
            raise EndpointNotFoundError(f"nothing serves {path}")
        try:
            if status == 200:
                return json.loads(content)
        except ValueError:
            pass
        raise CallFailedError(f"{path} answered {status}: {content[:400].decode(errors='replace')}")

    async def close(self) -> None:
        self._close_probe_connection()
        await self._client.aclose()

    def _append_login(self, root_url: httpx.URL) -> str:
        return str(root_url.copy_with(query=self._login_query or None))

    async def _send_probe(self, origin: httpx.URL) -> None:
        if self._probe_connection is None:
            tls = httpx.create_ssl_context(verify=False) if origin.scheme == "https" else None
            self._probe_connection = await asyncio.open_connection(origin.host, _get_port(origin), ssl=tls)
        reader, writer = self._probe_connection
        writer.write(b"HEAD /api/ HTTP/1.1\r\nHost: %b\r\n\r\n" % origin.netloc)
        if not (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/"):
            raise ConnectionError("the response is not HTTP")

    def _close_probe_connection(self) -> None:
        if self._probe_connection:
            self._probe_connection[1].close()
            self._probe_connection = None

    async def _send_request(self, verb: str, path: str, body: Any, timeout_seconds: float) -> tuple[int, bytearray]:
        if self._client.is_closed:  # a caller may keep a reference to a dsh that has exited since
            raise NoResponseError("no answer: dsh has exited")
        # httpx's `json=` raises on a lone surrogate, which model output or a file name can contain.
        encoded_body = None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        headers = {"Content-Type": "application/json"} if encoded_body else None
        request = self._client.stream(verb, self.origin.join(path), content=encoded_body, headers=headers)
        content = bytearray()
        try:
            # httpx's own timeout measures inactivity, so a response that arrives byte by byte never exceeds it.
            async with asyncio.timeout(timeout_seconds), request as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise UnavailableError(f"the response is longer than {MAX_RESPONSE_BYTES >> 20} MiB")
                return response.status_code, content
        except TimeoutError as error:
            raise NoResponseError(f"no answer in {timeout_seconds:g} s") from error
        except httpx.HTTPError as error:
            raise NoResponseError(f"no answer: {str(error) or type(error).__name__}") from error


def _get_port(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)
