"""Listening for requests, and telling those of this machine's user from others."""

import json
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse

from houghforest.errors import InputError

LOOPBACK = "127.0.0.1"
LOCAL_NAMES = LOOPBACK, "localhost", "::1"
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]

Message = MutableMapping[str, Any]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Any, Send], Awaitable[None]]


def answer(content: object, status: int = 200) -> Response:
    """JSON in ASCII, which can hold a file name that is not Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def complaint(error: RequestValidationError) -> str:
    """What is wrong with a request, in a line."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}"


def listen(host: str, port: int) -> socket.socket:
    """A socket that takes connections from now on. Port 0 is any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from error
    # Else an answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """It ends in a slash."""
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def is_local(request: Request) -> bool:
    """Whether it names this machine, on any port of a tunnel, and no other site made it."""
    host = request.headers.get("host", "")
    try:
        named = urlsplit(f"//{host}").hostname in LOCAL_NAMES
    except ValueError:
        return False
    return named and request.headers.get("origin") in (None, f"http://{host}")


def private(app: FastAPI, token: str) -> Application:
    """`app` under the path `/token/`, for local requests. A cookie would reach every local port."""

    async def guarded(scope: Message, receive: Any, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        prefix = scope["path"][: len(token) + 2].encode(errors="replace")
        if is_local(Request(scope)) and secrets.compare_digest(prefix, f"/{token}/".encode()):
            await app({**scope, "root_path": f"/{token}"}, receive, with_headers)
        else:
            text = "Open the whole address that houghforest printed. It is new at each start."
            await PlainTextResponse(text, 403)(scope, receive, with_headers)

    return guarded


def server_of(app: Application, patience: int | None = None) -> uvicorn.Server:
    """Its `run([socket])` ends on a signal, after the requests in hand or `patience` seconds."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_level="warning",
        proxy_headers=False,
        timeout_graceful_shutdown=patience,
    )
    server = uvicorn.Server(config)
    # A request that is given up on would be logged with a traceback.
    logging.getLogger("uvicorn.error").filters = [lambda _: not server.should_exit]
    return server
