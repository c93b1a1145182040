"""One self-contained page about an evaluation.

Every figure is computed here, for each stop of the confidence slider. The script only shows them.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from houghforest.data.arrays import Ints
from houghforest.errors import check_type
from houghforest.evaluation.objects import Evaluation
from houghforest.io.results import UNLIKE
from houghforest.metrics import counting
from houghforest.metrics.matching import Matches
from houghforest.metrics.precision import COCO_RECALLS
from houghforest.report.mistakes import worst_mistakes
from houghforest.report.verdict import verdict
from houghforest.runtime import Workers

SLIDER_STOPS = (np.arange(1, 20) / 20).tolist()
WORST_COUNTS = 8
MOST_POINTS = 20_000
"""Pairs of image and class in the plot of counts. Past this, it shows an even sample of them."""


def html_report(
    evaluation: Evaluation,
    title: str = "Evaluation",
    workers: Workers | None = None,
    warnings: Sequence[str] | None = None,
) -> str:
    """The page: scores, curves, counts, confusion, reliability and the worst mistakes.

    Args:
        warnings: To show at the top. By default, the images that could not be scored.
    """
    check_type("evaluation", evaluation, Evaluation, "what hf.evaluate returns for a Detector")
    if warnings is None:
        warnings = [f"{p.file} is not scored: {p.detail or p.kind}" for p in evaluation.problems]
    data = {"title": title, "warnings": list(warnings), **_figures(evaluation)}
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
    points = _count_points(counts)
    return {
        "scores": evaluation.to_dict(),
        "rule": evaluation.rule,
        "unlike": UNLIKE,
        "classes": classes,
        "curves": {
            name: curve.best_precision(COCO_RECALLS).round(3).tolist()
            for name, curve in evaluation.curves.items()
        },
        "slider": SLIDER_STOPS,
        "option": _option(evaluation.confidence),
        "classOptions": [
            [_option({name: stop}) for stop in SLIDER_STOPS]
            if name in evaluation.thresholds
            else []
            for name in classes
        ],
        "stops": [_stop(*each, matches) for each in zip(stops, counts, strict=True)],
        "files": [m.sample.name for m in matches],
        "points": points[:: 1 + len(points) // MOST_POINTS].tolist(),
        "allPoints": len(points),
    }


def _option(confidence: float | Mapping[str, float] | None) -> str:
    """What gives `predict` these thresholds."""
    if isinstance(confidence, Mapping):
        return " ".join(f"--confidence {shlex.quote(f'{n}={p}')}" for n, p in confidence.items())
    return "" if confidence is None else f"--confidence {confidence}"


def _stop(
    thresholds: Mapping[str, float], counts: counting.Counts, matches: Sequence[Matches]
) -> dict[str, Any]:
    """All that depends on the thresholds. Rows are the classes, and then all of them together."""
    return {
        "thresholds": [thresholds.get(name, 1) for name in counts.classes],
        "verdicts": [verdict(counts.of(name)) for name in counts.classes],
        "rows": [_row(each) for each in [*map(counts.of, counts.classes), counts]],
        "confusion": counting.confusion(matches, thresholds).tolist(),
    }


def _row(counts: counting.Counts) -> dict[str, Any]:
    """A share of nothing is left out. `worst` has rows of image, true count, found and miscount."""
    labelled, found = counts.labelled.sum(1), counts.found.sum(1)
    worst = np.argsort(-counts.miscounts, kind="stable")[:WORST_COUNTS]
    table = np.column_stack([worst, labelled[worst], found[worst], counts.miscounts[worst]])
    shares = {"recall": counts.recall, "f1": counts.f1, "error": counts.error, "bias": counts.bias}
    return {
        "labelled": int(labelled.sum()),
        "found": int(found.sum()),
        "right": int(counts.hits.sum()),
        **({"precision": counts.precision} if found.any() else {}),
        **(shares if labelled.any() else {}),
        "miscounted": int(np.count_nonzero(counts.miscounts)),
        "worst": table[table[:, -1] > 0].tolist(),
    }


def _count_points(counts: Sequence[counting.Counts]) -> Ints:
    """Rows of image, class, true count and the count found at each stop."""
    table = np.stack([counts[0].labelled, *(each.found for each in counts)], axis=-1)
    occupied = table.any(-1)
    return np.hstack([np.argwhere(occupied), table[occupied]])
