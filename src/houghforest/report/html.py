"""One self-contained page about an evaluation.

Every figure is computed here, for each stop of the confidence slider. The script only shows them.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from houghforest.errors import check_type
from houghforest.evaluation.objects import Evaluation
from houghforest.metrics import counting
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.precision import COCO_RECALLS
from houghforest.report.mistakes import SAME, worst_mistakes
from houghforest.runtime import Workers

SLIDER_STOPS = (np.arange(1, 20) / 20).tolist()
MOST_POINTS = 20_000
"""Pairs of image and class in the plot of counts. Past this, it shows an even sample of them."""


def html_report(
    evaluation: Evaluation, title: str = "Evaluation", workers: Workers | None = None
) -> str:
    """The page: scores, curves, counts, confusion, reliability and the worst mistakes."""
    check_type("evaluation", evaluation, Evaluation, "what hf.evaluate returns for a Detector")
    data = {"title": title, **_figures(evaluation)}
    data["mistakes"] = worst_mistakes(evaluation.matches, workers or Workers())
    page = files(__package__) / "page"
    return Template((page / "report.html").read_text("utf-8")).substitute(
        style=(page / "report.css").read_text("utf-8"),
        script=(page / "report.js").read_text("utf-8"),
        # Without a "<", no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
    )


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    matches, classes = evaluation.matches, evaluation.counts.classes
    stops = [evaluation.thresholds, *(dict.fromkeys(classes, stop) for stop in SLIDER_STOPS)]
    counts = [counting.count(matches, thresholds) for thresholds in stops]
    across_classes = [match(m.found, m.sample, overlaps=[SAME], any_class=True) for m in matches]
    return {
        "scores": evaluation.to_dict(),
        "classes": classes,
        "curves": {
            name: curve.best_precision(COCO_RECALLS).round(3).tolist()
            for name, curve in evaluation.curves.items()
        },
        "slider": SLIDER_STOPS,
        "stops": [_stop(*each, across_classes) for each in zip(stops, counts, strict=True)],
        "files": [m.sample.name for m in matches],
        "points": _count_points(counts),
    }


def _stop(
    thresholds: Mapping[str, float], counts: counting.Counts, across_classes: Sequence[Matches]
) -> dict[str, Any]:
    """All that depends on the thresholds. Rows are the classes, and then all of them together."""
    rows = [
        {
            "labelled": int(each.labelled.sum()),
            "found": int(each.found.sum()),
            "precision": each.precision,
            "recall": each.recall,
            "error": each.error,
            "median": each.median_error,
            "bias": each.bias,
        }
        for each in [*map(counts.of, counts.classes), counts]
    ]
    return {
        "thresholds": [thresholds.get(name, 1) for name in counts.classes],
        "rows": rows,
        "confusion": counting.confusion(across_classes, thresholds).tolist(),
    }


def _count_points(counts: Sequence[counting.Counts]) -> list[list[int]]:
    """Rows of image, class, true count and the count found at each stop."""
    table = np.stack([counts[0].labelled, *(each.found for each in counts)], axis=-1)
    occupied = table.any(-1)
    points = np.hstack([np.argwhere(occupied), table[occupied]])
    return points[:: 1 + len(points) // MOST_POINTS].tolist()
