"""`houghforest predict`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.cli.outputs import Outputs
from houghforest.errors import InputError


def predict(
    model: options.Model,
    inputs: Annotated[list[Path], Parameter(help="Images, folders or patterns such as '*.tif'.")],
    /,
    *,
    outputs: Outputs | None = None,
    masks: bool = False,
    confidence: options.Confidence = None,
    weights: options.Weights = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Find and count objects in images.

    Parameters
    ----------
    masks
        Outline each object too.
    """
    import houghforest as hf
    from houghforest.cli.finding import find_in_each
    from houghforest.cli.semantic import write_class_maps
    from houghforest.io.inputs import find_images
    from houghforest.io.output import Guard
    from houghforest.runtime import Workers

    outputs = outputs or Outputs()
    masks = masks or outputs.format == "labels"
    images = find_images(inputs, skip=outputs.overlays or outputs.output)
    guard = Guard([model, *(image.path for image in images)], overwrite)
    totals: Counter[str] = Counter()
    done = 0
    with console.progress_bars() as progress:
        # The threads share out the images or, if there is only one, the work on it.
        trained = hf.load(model, jobs=1 if images[1:] else jobs, weights=weights)
        workers = Workers(jobs, progress)
        if isinstance(trained, hf.Segmenter):
            if confidence is not None:
                raise InputError(f"{model}: gives a class to every pixel, and has no confidence")
            return _finish(
                write_class_maps(trained, images, outputs, guard, workers), len(images), outputs
            )
        results = find_in_each(trained, images, workers, confidence, masks)
        with outputs.open(images, trained.classes, trained.category_ids, masks, guard) as write:
            for image, raster, found in results:
                write(image, raster, found)
                console.say(f"{image.name}: {_listed(found.counts)}")
                totals.update(found.counts)
                done += 1
    if done > 1:
        console.say(f"Total in {console.plural(done, 'image')}: {_listed(totals)}")
    return _finish(done, len(images), outputs)


def _finish(done: int, total: int, outputs: Outputs) -> int:
    for path in outputs.paths:
        console.note(f"Wrote {path}")
    if failed := total - done:
        console.error(f"{failed:,} of {console.plural(total, 'image')} failed; see above")
    return 1 if failed else 0


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) or "nothing"
