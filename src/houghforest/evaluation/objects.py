"""Scores a model on labelled images."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, overload

import numpy as np

from houghforest.data import Dataset, Detections, Problem, Raster, Sample
from houghforest.data.arrays import Floats
from houghforest.data.notebook import html_table
from houghforest.detector import Detector
from houghforest.errors import InputError, InputWarning, check_type
from houghforest.evaluation.pixels import PixelEvaluation, evaluate_pixels
from houghforest.evaluation.scoring import require_shared_class, score_each
from houghforest.metrics import counting
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.precision import Curve, curves
from houghforest.runtime import Progress, silent, thread_count
from houghforest.segmenter import Segmenter
from houghforest.settings import StatedScale

FALSE_ALARMS_PER_IMAGE = (0.1, 0.3, 0.4, 1.0)
"""The rates at which the Hough forest literature quotes recall."""

TITLES = {
    "ap50": "AP50",
    "ap": "AP",
    "mask_ap50": "mask AP50",
    "mask_ap": "mask AP",
    "area_error": "area error",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "count_error": "count error",
}
"""The fractions that tables show."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a model did. Scores are fractions from 0 to 1.

    Attributes:
        matches: For each image, every detection however weak, and its verdict.
        thresholds: The confidence from which each class is counted.
        mask_matches: The verdicts on the masks, where they were asked for.
        problems: The images that are not scored: they could not be read, or were trained on.
        areas: With masks, each image's `(n, 2)` areas of a detection and of the label that its box
            matches; NaN where there is no such outline.
        confidence: What was set in place of the model file's thresholds, for all or by class.
        radius: The distance in pixels within which centres were matched, if one was set.
    """

    matches: Sequence[Matches]
    thresholds: Mapping[str, float]
    mask_matches: Sequence[Matches] = ()
    problems: Sequence[Problem] = ()
    areas: Sequence[Floats] = ()
    confidence: float | Mapping[str, float] | None = None
    radius: float | None = None

    @cached_property
    def dots(self) -> int:
        """How many of the labelled objects were matched by distance."""
        return sum(int(m.sample.objects.is_dot[m.wanted].sum()) for m in self.matches)

    @property
    def unfamiliar(self) -> list[str]:
        """The names of the images that are unlike those of training. They are scored too."""
        return [m.sample.name for m in self.matches if m.found.unfamiliar]

    @property
    def rule(self) -> str:
        """What makes a detection of the right class right, as the end of a sentence."""
        if self.radius:
            return f"a centre within {self.radius:g} pixels of the label's"
        box, dot = "a box that overlaps the label by half", "a centre within its radius of the dot"
        return (
            dot
            if self.dots == self.overall["objects"]
            else f"{box}, or {dot}"
            if self.dots
            else box
        )

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """Precision against recall, for each class that has labelled objects."""
        return curves(self.matches)

    @cached_property
    def counts(self) -> counting.Counts:
        """The true and the predicted count of each class in each image."""
        return counting.count(self.matches, self.thresholds)

    @cached_property
    def per_class(self) -> dict[str, dict[str, Any]]:
        """The scores of each class that has labelled objects."""
        return {name: self._scores([name], self.counts.of(name)) for name in self.curves}

    @cached_property
    def overall(self) -> dict[str, Any]:
        """The scores of all classes together. Average precisions are means over the classes."""
        return self._scores(list(self.curves), self.counts)

    @property
    def ap50(self) -> float:
        """COCO's average precision at IoU 0.5, with no cap on detections."""
        return self.overall["ap50"]

    @property
    def ap(self) -> float:
        """The same, averaged over IoU 0.5 to 0.95."""
        return self.overall["ap"]

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `evaluate --json` prints it."""
        bins = counting.reliability(self.matches)
        return {
            "images": len(self.matches),
            **self.overall,
            "dots": self.dots,
            "radius": self.radius,
            "calibration_error": counting.calibration_error(bins),
            "reliability": [each._asdict() for each in bins],
            "thresholds": dict(self.thresholds),
            "per_class": self.per_class,
            "unfamiliar": self.unfamiliar,
            "problems": [problem._asdict() for problem in self.problems],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of a summary in percent, with a last row for several classes."""
        keys = [key for key in TITLES if key in self.overall]
        if self.dots == self.overall["objects"]:
            keys = [key for key in keys if key not in ("ap50", "ap")]
        scores = list(self.per_class.items())
        if len(scores) > 1 or self.overall != scores[0][1]:
            scores.append(("all", self.overall))
        rows = [
            [name, str(s["objects"]), str(s["found"])]
            + [f"{100 * s[key]:.1f}" if key in s else "-" for key in keys]
            for name, s in scores
        ]
        return ["class", "labelled", "found", *(TITLES[key] for key in keys)], rows

    def __repr__(self) -> str:
        scores = f"AP50 {self.ap50:.3f}, AP {self.ap:.3f}"
        scores = f"F1 {self.overall['f1']:.3f}" if self.dots else scores
        return f"<Evaluation: {scores}, {len(self.matches)} images>"

    def _repr_html_(self) -> str:
        return html_table(f"{len(self.matches)} images; scores in percent", *self.table())

    @cached_property
    def _mask_curves(self) -> dict[str, Curve]:
        return curves(self.mask_matches)

    def _scores(self, names: list[str], counts: counting.Counts) -> dict[str, Any]:
        boxes = [self.curves[name] for name in names]
        scores = {
            "objects": int(counts.labelled.sum()),
            "found": int(counts.found.sum()),
            "ap50": _mean(curve.ap50 for curve in boxes),
            "ap": _mean(curve.ap for curve in boxes),
            "voc_ap": _mean(curve.voc_ap for curve in boxes),
            "recall_at_fppi": {
                str(rate): _mean(curve.recall_at(rate) for curve in boxes)
                for rate in FALSE_ALARMS_PER_IMAGE
            },
            "precision": counts.precision,
            "recall": counts.recall,
            "f1": counts.f1,
            "count_error": counts.error,
            "median_count_error": counts.median_error,
            "count_bias": counts.bias,
        }
        if masks := [self._mask_curves[name] for name in names if name in self._mask_curves]:
            scores["mask_ap50"] = _mean(curve.ap50 for curve in masks)
            scores["mask_ap"] = _mean(curve.ap for curve in masks)
        return scores | self._area_scores(names)

    def _area_scores(self, names: list[str]) -> dict[str, float]:
        """Over the right detections, like the count error and its bias."""
        pairs = [np.zeros((0, 2))]
        for m, areas in zip(self.matches, self.areas, strict=False):
            own = counting.passes(m.found, self.thresholds) & np.isin(m.found.class_name, names)
            pairs.append(areas[own & np.isfinite(areas).all(1)])
        found, true = np.concatenate(pairs).T
        if not true.sum():
            return {}
        errors = (found - true) / true.sum()
        return {"area_error": float(np.abs(errors).sum()), "area_bias": float(errors.sum())}


@overload
def evaluate(
    model: Detector,
    dataset: Dataset,
    *,
    masks: bool = False,
    scale: StatedScale = None,
    radius: float | None = None,
    progress: Progress = silent,
) -> Evaluation: ...
@overload
def evaluate(
    model: Segmenter,
    dataset: Dataset,
    *,
    masks: bool = False,
    scale: StatedScale = None,
    radius: float | None = None,
    progress: Progress = silent,
) -> PixelEvaluation: ...
def evaluate(
    model: Detector | Segmenter,
    dataset: Dataset,
    *,
    masks: bool = False,
    scale: StatedScale = None,
    radius: float | None = None,
    progress: Progress = silent,
) -> Evaluation | PixelEvaluation:
    """Score a model on a dataset's test split, or its validation split, or else all of it.

    Classes are matched by name. An image that cannot be read, or that the model was trained on, is
    left out with a warning. `scale` is as for `Detector.predict`. A detection finds a dot that
    is within its own radius. With `radius`, all labels are matched within that many pixels.
    """
    check_type("model", model, Detector | Segmenter, "a Detector or a Segmenter, as load gives")
    check_type("dataset", dataset, Dataset, "a Dataset from read_dataset")
    dataset = _held_out(dataset)
    if radius is not None:
        dataset = _as_dots(dataset, radius, masks)
    if not isinstance(model, Segmenter):
        return replace(_evaluate_objects(model, dataset, masks, scale, progress), radius=radius)
    if radius:
        raise InputError("an rfrf model finds no objects, and takes no radius")
    return evaluate_pixels(model, dataset, scale, progress)


def _evaluate_objects(
    model: Detector, dataset: Dataset, masks: bool, scale: StatedScale, progress: Progress
) -> Evaluation:
    _check_labels(model, dataset, masks)
    model.check(0, scale)
    model.prepare()
    # Where there are fewer images than threads, such as one mosaic, each gets several.
    finder = model.on_threads(max(thread_count(model.jobs) // len(dataset), 1))

    def judge(sample: Sample, raster: Raster) -> tuple[Matches, tuple[Matches, Floats] | None]:
        found = finder.predict(raster, confidence=0, masks=masks, scale=scale)
        by_box = match(replace(found, outlines=None), sample)
        if not masks:
            return by_box, None
        labelled = np.full(len(found), np.nan)
        labelled[by_box.hit] = _areas(sample.objects[by_box.partner[0, by_box.hit]])
        by_mask = replace(match(found, sample, masks=True), found=by_box.found)
        return by_box, (by_mask, np.column_stack([_areas(found), labelled]))

    verdicts, problems = score_each(judge, model, dataset, progress)
    outlined = [each for _, each in verdicts if each]
    result = Evaluation(
        matches=[by_box for by_box, _ in verdicts],
        thresholds=dict(model.thresholds),
        mask_matches=[by_mask for by_mask, _ in outlined],
        problems=problems,
        areas=[areas for _, areas in outlined],
        confidence=_changed_thresholds(model),
    )
    if not result.curves:
        raise InputError(f"{dataset.source}: no image with labelled objects could be read")
    return result


def _as_dots(dataset: Dataset, radius: float, masks: bool) -> Dataset:
    if not (isinstance(radius, Real) and 0 < radius < np.inf):
        raise InputError(f"the radius is {radius!r}, but it must be a number of pixels above 0")
    if masks:
        raise InputError("a radius matches centres, so masks cannot be scored with it")

    def dotted(sample: Sample) -> Sample:
        objects, crowds = sample.objects[~sample.crowd], sample.objects.xyxy[sample.crowd]
        ignore, crowd = np.vstack([sample.ignore, crowds]), np.zeros(len(objects), bool)
        return replace(sample, objects=objects.as_dots(radius), crowd=crowd, ignore=ignore)

    return replace(dataset, samples=list(map(dotted, dataset)))


def _areas(objects: Detections) -> list[float]:
    return [np.nan if crop is None else crop.area for crop in objects.crops]


def _changed_thresholds(model: Detector) -> float | dict[str, float] | None:
    learned = dict(zip(model.classes, model.model.thresholds, strict=True))
    changed = {name: float(p) for name, p in model.thresholds.items() if p != learned[name]}
    is_one_for_all = len(changed) == len(learned) and len(set(changed.values())) == 1
    return changed.popitem()[1] if is_one_for_all else changed or None


def _held_out(dataset: Dataset) -> Dataset:
    """`dataset.for_testing()`, with its missing images too, so that each is reported."""
    splits = {sample.split for sample in dataset.for_testing()}
    return replace(dataset, samples=[sample for sample in dataset if sample.split in splits])


def _check_labels(model: Detector, dataset: Dataset, masks: bool) -> None:
    labels = [sample.objects[~sample.crowd] for sample in dataset]
    names = {name for objects in labels for name in objects.class_name}
    if not names:
        raise InputError(f"{dataset.source} has no labelled objects to score against")
    require_shared_class(dataset, sorted(names), model.classes)
    if masks and all(o is None for objects in labels for o in objects.outlines or ()):
        raise InputError(f"{dataset.source} has no outlines, so masks cannot be scored")
    if unknown := sorted(names - set(model.classes)):
        message = f"The model does not know {', '.join(unknown)}; every such object is a miss"
        warnings.warn(message, InputWarning, stacklevel=4)


def _mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))
