"""What `train` and `inspect` say about a model."""

from collections.abc import Iterator, Sequence
from typing import Any

from houghforest.cli import console
from houghforest.detector import Detector
from houghforest.segmenter import Segmenter
from houghforest.training.summary import LEAST_IMAGES, LEAST_OBJECTS, Suspect

LISTED_SUSPECTS = 20


def print_model(model: Detector | Segmenter, name: str) -> None:
    """How it was trained, its estimates, and the labels that it doubts."""
    facts = model.describe()
    heading = f"{name}: method {facts['method']} on {facts['features']} features"
    if isinstance(model, Segmenter):
        console.say(f"{heading}, from {console.plural(facts['training_images'], 'image')}\n")
        _print_accuracies(model)
        return
    objects, images = (console.plural(facts[f"{noun}s"], noun) for noun in ("object", "image"))
    console.say(f"{heading}, trained on {objects} in {images}\n")
    _print_precisions(model)
    console.say("")
    _print_suspects(model.summary.suspects)


def print_estimates(model: Detector | Segmenter) -> None:
    """What training estimated of each class's accuracy."""
    if isinstance(model, Segmenter):
        _print_accuracies(model)
    else:
        _print_precisions(model)


def _print_accuracies(model: Segmenter) -> None:
    estimate = model.model.estimate
    rows = [
        [name, console.percent(estimate[name]) if name in estimate else "too few to estimate"]
        for name in model.classes
    ]
    console.table(["class", "accuracy"], rows)
    console.say("Accuracy is in percent of pixels, on training images that were held back.")


def _print_precisions(model: Detector) -> None:
    rows = [
        [name, f"{estimate.objects:,}", f"{model.thresholds[name]:.2f}", *_scores(model, name)]
        for name, estimate in model.summary.estimates.items()
    ]
    console.table(["class", "objects", "threshold", "AP50", "AP", "count error"], rows)
    estimated = [estimate.ap50 is not None for estimate in model.summary.estimates.values()]
    if any(estimated):
        console.say(
            "In percent, from trees that did not see each image, with 95% intervals for new images."
        )
    if not all(estimated):
        console.say(
            f"An estimate needs {LEAST_OBJECTS} objects in {LEAST_IMAGES} unrelated images."
        )
    facts = model.describe()
    remarks = *_on_teaching(facts), *_on_dots(facts), *_on_regions(facts["regions"])
    for remark in *remarks, *model.summary.notes:
        console.say(remark)


def _on_teaching(facts: dict[str, Any]) -> Iterator[str]:
    if (taught := facts["model_labelled"])["images"]:
        objects = console.plural(taught["objects"], "model-labelled object")
        yield (
            f"It also learned from {objects} in {console.plural(taught['images'], 'other image')}. "
            "The thresholds and estimates rest on your labels alone."
        )


def _on_dots(facts: dict[str, Any]) -> Iterator[str]:
    """Where the boxes of the dots came from."""
    if not (dots := facts["dots"]):
        return
    source = "their contrast and spacing" + (", and your boxes" if dots < facts["objects"] else "")
    if drawn := facts["dots_with_regions"]:
        source = "learned regions" + (f" for {drawn:,}, and {source} for the rest" * (drawn < dots))
    yield f"{console.plural(dots, 'dot')} got a size from {source}."
    yield "Dots are judged by distance: AP50 asks for a centre within the object's radius."


def _scores(model: Detector, name: str) -> list[str]:
    _, ap50, ap = model.summary.estimates[name]
    if ap50 is None or ap is None:
        return ["too few to estimate", "", ""]
    if not (expected := model.summary.expectations.get(name)):
        return [console.percent(ap50), console.percent(ap), ""]
    pairs = (ap50, expected.ap50), (ap, expected.ap)
    ranges = (f"{100 * x:.0f} ({100 * low:.0f} to {100 * high:.0f})" for x, (low, high) in pairs)
    return [*ranges, f"{100 * expected.count_error:.0f}"]


def _on_regions(regions: dict[str, Any] | None) -> Iterator[str]:
    """What training decided about learned regions."""
    if not regions:
        return
    if regions["boxes"] and regions["ap_gain"] > 0:
        gain = console.percent(regions["ap_gain"])
        yield f"Learned regions refine the boxes, which adds {gain} AP."
    elif regions["boxes"]:
        yield "Learned regions refine the boxes."
    else:
        yield "Learned regions did not improve the boxes, so prediction finds those without them."
    if regions["outlines"]:
        outlines = console.plural(regions["outlines"], "outline")
        yield f"Learned regions draw the masks, as taught by {outlines} of your labels."
    elif regions["masks"]:
        yield "Learned regions draw the masks, as taught by the boxes."
    else:
        yield "Learned regions did not fit your labels, so masks are drawn without them."


def _print_suspects(suspects: Sequence[Suspect]) -> None:
    """The labels that out-of-fold detection disputes, clearest first."""
    if not suspects:
        console.say("No label looks wrong or missing.")
        return
    more = ", of which --json lists all" if suspects[LISTED_SUSPECTS:] else ""
    console.say(f"{console.plural(len(suspects), 'place')} worth a second look{more}:")
    rows = [
        [s.image, console.corners(s.xyxy), s.kind, s.class_name, f"{s.confidence:.2f}"]
        for s in suspects[:LISTED_SUSPECTS]
    ]
    console.table(["image", "box", "doubt", "class", "confidence"], rows, names=4)
