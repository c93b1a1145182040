"""What the page asks of the server. Images are named by number, so no request holds a path."""

from contextlib import suppress
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from PIL import Image
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from houghforest.app.labels import shape
from houghforest.app.project import Project
from houghforest.app.proposals import SHOWN
from houghforest.app.review import review
from houghforest.app.server import answer, complaint
from houghforest.app.store import Entry
from houghforest.data import boxes
from houghforest.errors import InputError
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.recognition import TITLES
from houghforest.io.sheet import tidy_name
from houghforest.io.writers import LAYOUTS
from houghforest.report.pictures import PALETTE

LARGEST_PICTURE = 1024
_PAGE = files(__package__) / "page"
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Points = list[tuple[Coordinate, Coordinate]]
Name = Annotated[str, AfterValidator(tidy_name)]


class Shape(BaseModel):
    """One of LabelMe's. The keys of other programs pass through."""

    model_config = ConfigDict(extra="allow")
    label: str
    points: Annotated[Points, Field(min_length=1)]


class Edit(BaseModel):
    remove: list[Shape] = []
    add: list[Shape] = []
    finished: bool | None = None


class Place(BaseModel):
    view: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None


class Clicks(Place):
    inside: Annotated[Points, Field(min_length=1, max_length=64)]
    outside: Annotated[Points, Field(max_length=64)] = []


class Renaming(BaseModel):
    old: str | None = None
    new: Name | None = None


class Counting(BaseModel):
    check: Annotated[int, Field(ge=0)] = 0
    masks: bool = False


class Saving(BaseModel):
    what: Literal["model", "fast", "counts", "measurements", "labels", "found"]
    format: str = "coco"


def labelling_app(project: Project) -> FastAPI:
    """The page, and under `api/` all that it calls."""
    app = FastAPI(openapi_url=None)
    store, assistant, trainer = project.store, project.assistant, project.trainer

    def known(number: int) -> int:
        if not 0 <= number < len(store.images):
            raise HTTPException(404, "there is no such image")
        return number

    Number = Annotated[int, Depends(known)]

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> Response:
        return answer({"detail": str(error)}, 409)

    @app.exception_handler(RequestValidationError)
    def reject(_: Request, error: RequestValidationError) -> Response:
        return answer({"detail": complaint(error)}, 422)

    @app.get("/api/project")
    def describe() -> Response:
        return answer(
            {
                "folder": project.folder.resolve().name,
                "names": [image.name for image in store.images[: project.count]],
                "palette": [f"#{bytes(colour).hex()}" for colour in PALETTE],
                "formats": {name: TITLES[layout.module] for name, layout in LAYOUTS.items()},
                "shown": SHOWN,
            }
        )

    @app.get("/api/status")
    def status() -> Response:
        full, counter, sample = trainer.full, project.counter, project.sample()
        return answer(
            {
                "revision": store.revision,
                "version": assistant.version,
                "classes": list(project.counts().items()),
                "finished": sum(labels.finished for labels in project.labels().values()),
                "notices": project.notices,
                "training": {
                    "step": trainer.step,
                    "error": trainer.error,
                    "history": trainer.history,
                    "images": len(full.detector.training_images) if full else 0,
                    "notes": full.detector.summary.notes if full else [],
                },
                "count": {
                    "progress": counter.progress,
                    "error": counter.error,
                    "failures": counter.failures,
                    "outdated": counter.outdated,
                    "result": counter.result and counter.result.to_dict(),
                    "waiting": [n for n in sample if not store.entry(n).labels.finished],
                },
            }
        )

    @app.get("/api/images")
    def progress() -> Response:
        return answer([(n, len(x.objects), x.finished) for n, x in project.labels().items()])

    @app.get("/api/images/{number}")
    def image(number: Number) -> Response:
        return answer({"name": store.images[number].name, **assistant.image(number).facts()})

    @app.get("/api/images/{number}/picture")
    def picture(
        number: Number,
        window: Annotated[list[int], Query(min_length=4, max_length=4)],
        side: Annotated[int, Query(ge=1, le=LARGEST_PICTURE)],
        low: Annotated[float | None, Query(allow_inf_nan=False)] = None,
        high: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    ) -> Response:
        opened = assistant.image(number)
        x0, y0, x1, y1 = inside = boxes.clip(np.array(window, float), opened.size).astype(int)
        if (sides := boxes.sides(inside)).min() <= 0:
            raise HTTPException(404, "that is outside the image")
        width, height = np.ceil(sides * min(side / sides.max(), 1)).astype(int).tolist()
        levels = opened.usual if low is None or high is None else (low, high)
        rgb, content = opened.rgb((x0, y0, x1, y1), (width, height), levels), BytesIO()
        Image.fromarray(rgb).save(content, "JPEG", quality=95, subsampling=0)
        headers = {"Cache-Control": "private, max-age=300"}
        return Response(content.getvalue(), headers=headers, media_type="image/jpeg")

    @app.get("/api/images/{number}/labels")
    def labels(number: Number) -> Response:
        return _labels(store.entry(number))

    @app.post("/api/images/{number}/labels")
    def edit(number: Number, edit: Edit) -> Response:
        return _labels(store.edit(number, **edit.model_dump()))

    @app.post("/api/images/{number}/ready")
    def ready(number: Number, place: Place) -> None:
        assistant.ready(number, place.view)
        project.focus(number, place.view)

    @app.post("/api/images/{number}/outlines")
    def outlines(number: Number, clicks: Clicks) -> Response:
        inside, outside = np.array(clicks.inside), np.array(clicks.outside)
        rings = assistant.outlines(number, clicks.view, inside, outside)
        return answer([shape("", "polygon", ring)["points"] for ring in rings])

    @app.post("/api/images/{number}/proposals")
    def proposals(number: Number, place: Place) -> Response:
        store.entry(number)
        shapes, more = assistant.proposals(number, place.view)
        if not more:
            project.focus(number, place.view)
        return answer({"shapes": shapes, "more": more})

    @app.post("/api/images/{number}/next")
    def next_image(number: Number) -> Response:
        return answer(assistant.next_image(number))

    @app.post("/api/classes")
    def rename(renaming: Renaming) -> Response:
        project.rename_class(renaming.old, renaming.new)
        return answer(renaming.new)

    @app.get("/api/review")
    def objects(name: str, most: Annotated[int | None, Query(ge=0)] = None) -> Response:
        suspects = trainer.full.detector.summary.suspects if trainer.full else ()
        with suppress(InputError):  # Labels can be mended without the networks.
            assistant.quick()
        doubts = assistant.learner.doubts(project.classes())
        reviewed = review(name, project.labels(), store.images, doubts, suspects)
        return answer([each._asdict() for each in reviewed[:most]])

    @app.post("/api/count")
    def count(counting: Counting) -> None:
        project.counter.start(counting.check, counting.masks)

    @app.post("/api/count/stop")
    def stop() -> None:
        project.counter.stop()

    @app.post("/api/save")
    def save(saving: Saving) -> Response:
        if saving.format not in LAYOUTS:
            raise HTTPException(404, "there is no such format")
        if saving.what == "labels":
            return _download(project.save_labels(saving.format), project)
        if saving.what == "model":
            return _download(trainer.saved(), project)
        if saving.what == "fast":
            images = store.own_images(lambda _: None)
            return _download(trainer.taught([image.path for image in images]), project)
        return _download(project.counter.save(saving.what, saving.format), project)

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "index.html") -> Response:
        media = _MEDIA.get(name.rpartition(".")[2])
        if not media or name not in {file.name for file in _PAGE.iterdir()}:
            raise HTTPException(404)
        return Response((_PAGE / name).read_bytes(), media_type=media)

    return app


def _labels(entry: Entry) -> Response:
    labels: dict[str, Any] = {"shapes": entry.labels.shapes, "finished": entry.labels.finished}
    return answer(labels | {"fault": entry.fault})


def _download(path: Path, project: Project) -> Response:
    """A copy of what was saved, for a browser on another machine. A folder comes as a zip file."""
    inside = project.store.inside
    if path.is_dir():
        with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED) as archive:
            for file in sorted(path.rglob("*")):
                archive.write(inside(file), file.relative_to(path.parent))
    name = path.name + ".zip" * path.is_dir()
    body = content.getvalue() if path.is_dir() else inside(path).read_bytes()
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(body, headers=headers, media_type="application/octet-stream")
