"""dshd's own port: `/metrics`, `/healthz` and `/readyz` for anyone on this machine, and the page behind a login."""

import asyncio
import json
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from ..base import processes
from . import buttons, ui
from .callers import Caller
from .gauges import Gauges
from .ops import dispatch
from .ops.table import Call, Line
from .pair import Pair
from .parts import Parts
from .site import PAGE_PORT_OFFSET

log = logging.getLogger("dshd")

RETRY_SECONDS = 5
MOST_BODY_BYTES = 2 << 20  # the longest twin message, however it is escaped
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
LOG_IN = "Open the link that `dshd ctl url` prints.\n请打开 `dshd ctl url` 输出的链接。\n"

Endpoint = Callable[[Request], Awaitable[Response]]


def application(pair: Pair, token: str, cookie: str) -> Starlette:
    parts = pair.main
    files = {path.name: path for path in ui.FILES.iterdir() if path.suffix in MEDIA_TYPES}

    # A browser sends the cookie to every other port of this host, so it opens only the page's static files.
    cookie_value = secrets.token_urlsafe(32)

    def behind_login(endpoint: Endpoint) -> Endpoint:
        async def admit(request: Request) -> Response:
            own, is_post = f"http://{request.headers['host']}", request.method == "POST"
            if request.headers.get("origin", None if is_post else own) != own:
                return PlainTextResponse("Requests from another origin are refused.\n", 403)
            if not is_post and _is_equal(request.query_params.get("token", ""), token):
                # The page moves the token into its origin's storage. A fragment is sent to no server.
                response = RedirectResponse(f"/#token={token}", 303)
                # A strict one is not sent on the way from a dsh that was opened as `localhost`.
                response.set_cookie(cookie, cookie_value, httponly=True, samesite="lax")
                return response
            has_token = _is_equal(request.headers.get("authorization", ""), f"Bearer {token}")
            if not (has_token if is_post else _is_equal(request.cookies.get(cookie, ""), cookie_value)):
                return PlainTextResponse(LOG_IN, 401)
            return await endpoint(request)

        async def guarded(request: Request) -> Response:
            response = await admit(request)
            response.headers.update(PAGE_HEADERS)
            return response

        return guarded

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(parts.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse(f"{parts.state}\n", 200 if parts.main_works else 503)

    async def file(request: Request) -> Response:
        if path := files.get(request.path_params.get("name", "index.html")):
            return Response(path.read_bytes(), media_type=MEDIA_TYPES[path.suffix])
        return PlainTextResponse("There is no such file.\n", 404)

    async def press(request: Request) -> Response:
        if (body := await _body(request)) is None:
            return PlainTextResponse(f"The body must be whole, and of up to {MOST_BODY_BYTES >> 20} MiB.\n", 413)
        call = Call(pair, parts, Caller.OPERATOR, str(parts.site.workdir), Line())
        # After the body, all that can come is the news that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: call.line.hung_up.set())
        pressing = dispatch.detach(buttons.press(call, body))
        try:
            await asyncio.wait([pressing])
        finally:
            leaving.cancel()
        if pressing.cancelled():
            return PlainTextResponse("dshd is stopping.\n", 503)
        return Response(json.dumps(pressing.result()), media_type="application/json")

    routes = [
        *(Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)),
        *(Route(path, behind_login(file)) for path in ("/", "/ui/{name}")),
        Route("/press", behind_login(press), methods=["POST"]),
    ]
    return Starlette(
        routes=routes, middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[processes.LOOPBACK, "localhost"])]
    )


def _is_equal(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode())


async def _body(request: Request) -> bytes | None:
    body = bytearray()
    with suppress(ClientDisconnect):
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BODY_BYTES:
                return None
        return bytes(body)
    return None


async def serve(pair: Pair) -> None:
    parts = pair.main
    port, token = parts.site.settings.port + PAGE_PORT_OFFSET, secrets.token_urlsafe(32)
    parts.metrics.registry.register(Gauges(pair))
    listener = await _listen(parts, port)
    app = application(pair, token, f"dshd-{port}")
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    # Not `serve`, which takes over the signals and wakes ten times a second.
    await server.startup([listener])
    parts.page_url = f"http://{processes.LOOPBACK}:{port}/?token={token}"
    try:
        await asyncio.Event().wait()
    finally:
        for each in server.servers:
            each.close()


async def _listen(parts: Parts, port: int) -> socket.socket:
    """Supervision goes on without the port."""
    troubles = parts.site.troubles
    while True:
        with suppress(OSError):
            if not processes.port_is_taken(port):  # on macOS, binding alone would take a stranger's traffic
                listener = socket.create_server((processes.LOOPBACK, port))
                troubles.pop("page", None)
                return listener
        if "page" not in troubles:
            holder = await asyncio.to_thread(processes.describe_listener, port)
            troubles["page"] = f"there is no page, and there are no metrics: port {port} is held by {holder}"
            log.warning("%s", troubles["page"])
        await asyncio.sleep(RETRY_SECONDS)
