"""Figures 10 and 11: the chance of a wrong move against the margins."""

from pathlib import Path

import numpy as np

from houghforest.field import bounds


def rates(margin: float, trees: int = 10, leaf_size: int = 30) -> tuple[float, float]:
    pair = bounds.pair_rate(bounds.pair_margin(margin), trees, leaf_size)
    return bounds.region_rate(margin, trees, leaf_size), pair


def plot(path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.2), layout="constrained")
    classes, instances = figure.subplots(1, 2, sharey=True)
    margins = np.linspace(bounds.LEAST_MARGIN + 1e-5, 0.5, 80)
    for trees, leaf_size in (5, 10), (10, 10), (5, 30), (10, 30):
        errors = [bounds.class_error(*rates(margin, trees, leaf_size)) for margin in margins]
        classes.plot(margins, errors, label=f"{trees} trees, {leaf_size} a leaf")
    classes.set(title="Classes (theorem 1)", xlabel="margin", ylabel="chance of a wrong move")

    margins = np.linspace(bounds.LEAST_MARGIN + 1e-5, 0.3, 60)
    for instance_margin in 0.05, 0.1, 0.25, 0.5:
        rate = bounds.pair_rate(instance_margin, trees=10, leaf_size=30)
        errors = [bounds.instance_error(*rates(margin), rate) for margin in margins]
        instances.plot(margins, errors, label=f"instance margin {instance_margin}")
    instances.set(title="Instances (theorem 2): 10 trees, 30 a leaf", xlabel="margin")
    for axes in classes, instances:
        axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})
