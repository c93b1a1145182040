"""A model behind HTTP, for other programs."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.requests import ClientDisconnect

from houghforest.app.server import answer, complaint, is_local
from houghforest.batch.job import Job, Outcome, Task
from houghforest.detector import Detector
from houghforest.errors import InputError
from houghforest.io.inputs import ImageFile
from houghforest.io.lines import as_json
from houghforest.io.results import Result
from houghforest.runtime import thread_count

MOST_BYTES = 256 * 2**20
MOST_WAITING = 64
"""Requests beyond those that the threads are working on. Their images wait on disk."""
SLOWEST = 30
"""Seconds without a byte, after which an upload loses its place."""

_IMAGE = {"schema": {"type": "string", "format": "binary"}}
_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _IMAGE}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "image, width, height, scale, unfamiliar, thresholds, counts and objects"},
    413: {"description": f"The body has over {MOST_BYTES // 2**20} MiB."},
    415: {"description": "The body is a form, and not the image itself."},
    422: {"description": "The image or a parameter is wrong; `detail` names the cause."},
    503: {"description": f"{MOST_WAITING} requests are waiting already."},
}


def service(model: Detector, token: str | None) -> FastAPI:
    """Without a token it answers only requests that name this machine."""
    threads = thread_count(model.jobs)
    pool, places = ThreadPoolExecutor(threads), asyncio.Semaphore(threads + MOST_WAITING)

    async def admit(request: Request) -> None:
        given = request.headers.get("authorization", "").encode(errors="replace")
        if token is None and not is_local(request):
            raise HTTPException(403, "the request names another host, or comes from another site")
        if token and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            raise HTTPException(401, "send the header 'Authorization: Bearer TOKEN'")

    release = version("houghforest")
    app = FastAPI(title="houghforest", version=release, docs_url=None, redoc_url=None)
    private = [Depends(admit)]

    @app.exception_handler(RequestValidationError)
    async def reject(_: Request, error: RequestValidationError) -> Response:
        return answer({"detail": complaint(error)}, 422)

    @app.exception_handler(InputError)
    async def refuse(_: Request, error: InputError) -> Response:
        return answer({"detail": str(error)}, 422)

    @app.post("/predict", dependencies=private, responses=_ANSWERS, openapi_extra=_BODY)
    async def predict(
        request: Request,
        masks: Annotated[bool, Query(description="Outline each object too.")] = False,
        confidence: Annotated[
            float | None, Query(ge=0, le=1, description="In place of the learned thresholds.")
        ] = None,
        scale: Annotated[
            float | Literal["image"] | None,
            Query(description="The objects' size as a multiple of training's, or `image`."),
        ] = None,
        name: Annotated[str, Query(description="What the answer calls the image.")] = "image",
    ) -> Response:
        """The objects in the image file that is the body, as `predict --json` prints them."""
        job = Job(model, confidence, masks, scale)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the image as the body itself: curl --data-binary @FILE")
        _check_size(int(request.headers.get("content-length", 0)))
        if places.locked():
            raise HTTPException(503, "too many requests are waiting", {"Retry-After": "1"})
        async with places:
            with TemporaryDirectory() as folder:
                await _receive(request, path := Path(folder, "image"))
                image = ImageFile(path, name, name)
                return await asyncio.wrap_future(pool.submit(_searched, job, image))

    @app.get("/model", dependencies=private)
    def describe() -> Response:
        """The model's classes, thresholds and estimates, as `inspect MODEL --json` prints them."""
        return answer(model.describe())

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers while the server runs, however busy it is."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def manual() -> HTMLResponse:
        return HTMLResponse(_page(app.openapi()))

    return app


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise HTTPException(413, f"an image may have up to {MOST_BYTES // 2**20} MiB")


async def _receive(request: Request, path: Path) -> None:
    try:
        with path.open("wb") as file:
            async with asyncio.timeout(SLOWEST) as deadline:
                async for chunk in request.stream():
                    _check_size(file.tell() + len(chunk))
                    file.write(chunk)
                    deadline.reschedule(asyncio.get_running_loop().time() + SLOWEST)
    except (ClientDisconnect, TimeoutError):
        raise HTTPException(408, "the image did not arrive") from None
    except OSError as error:
        raise HTTPException(507, f"the image cannot be stored: {error.strerror}") from error


def _searched(job: Job, image: ImageFile) -> Response:
    outcome = job(Task(image.path, job.scale))
    if not isinstance(outcome, Outcome):
        raise InputError(str(outcome).replace(str(image.path), image.name))
    thresholds = job.model.thresholds
    if job.confidence is not None:
        thresholds = dict.fromkeys(thresholds, job.confidence)
    return answer(as_json(Result(image, outcome.found), thresholds))


def _page(openapi: dict[str, Any]) -> str:
    """The OpenAPI description for a reader. The usual viewers would load from a CDN."""
    parts = ['<h1>houghforest</h1><p><a href="openapi.json">openapi.json</a></p>']
    for path, methods in openapi["paths"].items():
        for method, facts in methods.items():
            rows = [(each["name"], each["description"]) for each in facts.get("parameters", ())]
            rows += [(status, each["description"]) for status, each in facts["responses"].items()]
            terms = "".join(f"<dt><b>{term}</b><dd>{escape(text)}" for term, text in rows)
            parts += [f"<h2>{method.upper()} {path}</h2><p>{escape(facts['description'])}"]
            parts += [f"<dl>{terms}</dl>"]
    head = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    body = '<body style="font: 15px system-ui; max-width: 46em; margin: 2em auto">'
    return f"{head}<title>houghforest</title>{body}{''.join(parts)}"
