"""A voting detector's pass over the frames of an image, on a budget of threads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from houghforest.data import Raster
from houghforest.features.learned import Engine
from houghforest.features.views import Frame
from houghforest.models import closer
from houghforest.models.trained import Sighting, Trained
from houghforest.runtime import Progress, Workers, silent, thread_count

REPORTED_FRAMES = 16
"""An image with more frames takes long enough to show its progress."""


class Search(NamedTuple):
    """A model, and how to run it here and now."""

    model: Trained
    engine: Engine
    jobs: int | None
    progress: Progress = silent

    def frames(self, raster: Raster, scale: float) -> list[Frame]:
        """Those that cover an image whose objects are `scale` times as large as in training."""
        return self.model.scale.frames(raster.size, self.model.scale.step * scale)

    def sightings(self, raster: Raster, frames: Sequence[Frame]) -> Iterator[Sighting]:
        """One for each frame that holds any data, in order, and those of any closer look."""
        # Threads share out the frames where there are enough, and otherwise the backbone's work.
        tiled = len(frames) > len(self.model.scale.levels)
        engine = self.engine._replace(threads=1 if tiled else thread_count(self.jobs))
        workers = Workers(self.jobs if tiled else 1)
        report = self.progress if len(frames) > REPORTED_FRAMES else silent
        model, twice = self.model, closer.can_look_closer(self.model)

        def look(frame: Frame) -> list[Sighting | None]:
            first = model.look(raster, frame, engine)
            if not (first and twice):
                return [first]
            found = model.detections([first], raster.size)
            if not closer.is_doubtful(found, frame, model.features.cell):
                return [first]
            finer = closer.closer_frames(frame, model.scale)
            again = [model.look(raster, part, engine) for part in finer]
            return [first._replace(frame=frame._replace(least=closer.LEFT_TO_CLOSER)), *again]

        for done, seen in enumerate(workers.stream(look, frames), 1):
            report("Searching the tiles", done, len(frames))
            yield from filter(None, seen)
