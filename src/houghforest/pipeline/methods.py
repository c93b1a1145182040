"""Which stages make up each method. No other place tells the methods apart."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from numpy.random import Generator

from houghforest.data import Dataset, Detections
from houghforest.errors import InputWarning
from houghforest.features import fine
from houghforest.features.classic import CELL, ClassicFeatures
from houghforest.features.tokens import TokenFeatures
from houghforest.field.training import MOST_VIEWS
from houghforest.field.verified import VerifiedInstances
from houghforest.heads.box_head import BoxHead
from houghforest.learned_regions.scenes import Scene
from houghforest.learned_regions.stage import LearnedRegions
from houghforest.learned_regions.training import train_regions
from houghforest.masks.outliner import FieldOutliner
from houghforest.metrics.matching import Matches
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.networks.resnet import ResNet
from houghforest.networks.weights import BASE, RELEASES
from houghforest.pipeline.efforts import EFFORTS, TAUGHT, Effort
from houghforest.pipeline.weighed_head import WeighedHead
from houghforest.regions.features import RegionFeatures
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.stages import Features, Head, Outliner, Proposer
from houghforest.tiling.pyramid import Layout
from houghforest.tiling.scale import Resolution, are_crops
from houghforest.tiling.suppression import NO_SUPPRESSION, Suppression
from houghforest.tiling.tiles import Tiling
from houghforest.tiling.views import Grid
from houghforest.tiling.whole import LONG_SIDE, WholeImage
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.training.views import Budget
from houghforest.voting.hough_forest import HoughForest
from houghforest.voting.published.blocks import BlockReader
from houghforest.voting.published.grouped import Grouping
from houghforest.voting.published.hough_spaces import PublishedForests
from houghforest.voting.published.independent import Patches, Tokens

GROUPINGS = {"classic": Grouping(window=5, depth=6), "dinov2": Grouping(window=3, depth=10)}
"""A token sees far more than a patch, and a window must stay smaller than an object."""

TOKEN_PYRAMID = 1.6, 80
"""The ratio and tile of the pyramid that learned features use when object sizes are given."""

TOKEN_STEPS = {"hfrf": 14.0, "rfrf": 10.0}
"""In pixels of a view. A class for every pixel needs the finer tokens."""

TrainProposer = Callable[[TrainingSet, Runtime, Generator], tuple[Proposer, OutOfFold]]
TrainHead = Callable[[TrainingSet, OutOfFold, Runtime, Generator], tuple[Head, OutOfFold]]
TrainRegions = Callable[
    [Mapping[int, Scene], Runtime, Generator], tuple[LearnedRegions, dict[int, Matches]]
]


class Method(NamedTuple):
    """The stages of a detector, each as the function that trains it.

    Attributes:
        networks: The pretrained ones that they need, to load before any slow work.
        zoom_pixels: The most that the views of the mean image may have, at all their zooms.
        dot_windows: Those in which SAM may draw the regions of dots.
        dot_suppression: Takes the place of `suppression` for a model of dots.
    """

    networks: Sequence[Backbone | ResNet]
    tiling: Callable[[Sequence[Detections]], Tiling]
    budget: Budget
    features: Callable[[TrainingSet, Runtime, Generator], tuple[Features, list[Grid]]]
    proposer: TrainProposer
    heads: Sequence[TrainHead] = ()
    suppression: Suppression = NO_SUPPRESSION
    zoom_pixels: float = 0
    outliner: Callable[[TrainingSet, OutOfFold, Runtime, Generator], Outliner] | None = None
    regions: TrainRegions | None = None
    dot_windows: float = 0
    dot_suppression: Suppression = NO_SUPPRESSION


def method_for(settings: Settings, taught: bool = False) -> Method:
    """Raises `InputError` for settings that a stage cannot take.

    Args:
        taught: Whether some of the images are model-labelled.
    """
    if taught and settings.is_default and settings.effort == "fast":
        return _pupil(settings)
    return _random_field(settings) if settings.on_regions else _voting(settings)


def suited(settings: Settings, dataset: Dataset, weights: Path | None = None) -> Settings:
    """With the choices made that depend on the data, and on the weights that the user has."""
    # Crops show nothing around an object, and refinement would learn only their borders.
    if settings.method == "full" and are_crops([sample.objects for sample in dataset]):
        message = "the boxes fill their images, which teaches no refinement; training `combined`"
        warnings.warn(f"{dataset.source}: {message}", InputWarning, stacklevel=2)
        return replace(settings, method="combined")
    if weights and _may_grow(settings):
        return replace(settings, backbone="base" if BASE.seems_in(weights) else "small")
    return settings


def _may_grow(settings: Settings) -> bool:
    """Whether training chooses the size of the backbone."""
    return settings.is_default and settings.effort == "balanced" and not settings.backbone


def _random_field(settings: Settings) -> Method:
    backbone = Backbone() if settings.features == "dinov2" else None
    step, variant = TOKEN_STEPS[settings.method], settings.variant
    return Method(
        networks=[backbone] if backbone else [],
        tiling=WholeImage.for_objects,
        budget=Budget(MOST_VIEWS * LONG_SIDE[0] * LONG_SIDE[1]),
        features=partial(
            RegionFeatures.train, backbone=backbone, token_step=step, surrounded=variant > 1
        ),
        proposer=partial(VerifiedInstances.train, variant=variant),
        suppression=Suppression(same=0.5, softness=0.0),  # For an object that two tiles found.
    )


def _pupil(settings: Settings) -> Method:
    features = partial(fine.FineFeatures.train, use_depth=settings.use_depth)
    return _voting(settings, TAUGHT, fine.CELL)._replace(networks=[ResNet()], features=features)


def _voting(settings: Settings, effort: Effort | None = None, cell: int = PATCH) -> Method:
    effort, classic = effort or EFFORTS[settings.effort], settings.features == "classic"
    backbone = effort.backbone
    if settings.backbone:
        backbone = replace(backbone, release=RELEASES[settings.backbone])
    layout: Resolution | Layout = effort.classic_layout if classic else effort.resolution
    if settings.object_size:
        layout = layout if isinstance(layout, Layout) else Layout(layout, *TOKEN_PYRAMID)
        layout = layout._replace(in_pixels=True)
    larger = replace(backbone, release=BASE) if _may_grow(settings) else None
    tokens = partial(TokenFeatures.train, backbone=backbone, larger=larger)
    default = partial(HoughForest.train, trees=effort.trees, search=effort.search)
    full = settings.method == "full"
    head: Callable[..., tuple[Head, OutOfFold]] = WeighedHead.train if classic else BoxHead.train
    regions = effort.regions if settings.is_default else 0
    return Method(
        networks=[] if classic else [backbone],
        tiling=partial(layout.scale, cell=CELL if classic else cell),
        budget=effort.classic_budget if classic else effort.budget,
        features=partial(
            ClassicFeatures.train if classic else tokens, use_depth=settings.use_depth
        ),
        proposer=default if settings.is_default else _published(settings),
        heads=[partial(head, steps=effort.steps)] if full else [],
        suppression=Suppression(),
        # The levels of a pyramid cover all the sizes.
        zoom_pixels=effort.zoom_tokens * PATCH**2 if full and isinstance(layout, Resolution) else 0,
        outliner=FieldOutliner.train,
        regions=partial(train_regions, budget=regions) if regions else None,
        dot_windows=regions,
        # The sizes of dots are guessed, so two boxes on one object overlap less.
        dot_suppression=Suppression(same=0.4, softness=0.06),
    )


def _published(settings: Settings) -> TrainProposer:
    (trees, factor), usual = EFFORTS[settings.effort].published, GROUPINGS[settings.features]
    window, depth = settings.window or usual.window, settings.leaf_depth or usual.depth
    questions = Patches if settings.features == "classic" else Tokens
    # Blocks read all the trees, and one on tokens knows its training images even at its top.
    as_published = (
        questions is Tokens or settings.window or settings.leaf_depth or not settings.oblique
    )
    reader = Grouping(window, depth, settings.oblique).reader if as_published else BlockReader.learn
    return partial(
        PublishedForests.train,
        questions=questions(int(questions.samples * factor)),
        trees=trees,
        reader=None if settings.method == "independent" else reader,
        weight={"independent": 0.0, "grouped": 1.0}.get(settings.method),
        size_prior=not settings.object_size,
    )
