"""What the semantic and the instance random field share: reading regions, training, inference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import cv2
import numpy as np

from houghforest.data import Dataset, Raster, Sample
from houghforest.data.arrays import Bools, Ints, expect
from houghforest.errors import InputError
from houghforest.features.intensity import Intensity
from houghforest.field.potentials import Evidence
from houghforest.field.region_forest import LabelledImage, RegionForest, RegionGraph
from houghforest.field.sampler import RESTARTS, Field, Labelling, most_probable
from houghforest.field.samples import LEAST_SHARE, RegionSamples
from houghforest.models.choices import Features
from houghforest.networks import cache
from houghforest.networks.dinov2 import Backbone
from houghforest.regions.describer import Describer, Regions, Tokens, working_copy
from houghforest.regions.hierarchy import Hierarchy
from houghforest.regions.relations import VARIANTS, relate
from houghforest.regions.textons import TEXTURE_RESPONSES
from houghforest.runtime import Workers

MOST_IMAGES = 600
"""Of more training images a random choice is used: memory and inference grow with their number."""
DESCRIBER_IMAGES = 32
HELD_BACK_SHARE, MOST_HELD_BACK = 0.2, 50

Labeller = Callable[[Sample, Hierarchy], RegionSamples]


@dataclass(frozen=True)
class RegionSettings:
    """What the user chose; see `Segmenter`."""

    features: str = "dinov2"
    variant: int = 3
    channels: Sequence[int] | None = None
    weights: Path | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in ("features", get_args(Features)), ("variant", tuple(VARIANTS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}, but must be one of {choices}")
        if self.seed < 0:
            raise InputError(f"seed is {self.seed}, but it must be 0 or more")


@dataclass(frozen=True, eq=False)
class RegionReader:
    """From an image to its described regions."""

    intensity: Intensity
    backbone: Backbone | None
    describer: Describer

    def __post_init__(self) -> None:
        projection, bands = self.describer.token_projection, len(self.intensity.low)
        expect(self.describer.textons.spread, np.float32, bands + TEXTURE_RESPONSES)
        width = self.backbone and self.backbone.width(bands)
        if width != (projection and len(projection.basis)):
            raise ValueError("the projection does not fit the backbone")

    @classmethod
    def learn(
        cls, samples: Sequence[Sample], settings: RegionSettings, workers: Workers
    ) -> "RegionReader":
        intensity = Intensity.learn(workers.stream(lambda s: s.read(), samples), settings.channels)
        backbone = Backbone() if settings.features == "dinov2" else None
        few = samples[:: -(-len(samples) // DESCRIBER_IMAGES)]
        images = workers.map(lambda sample: working_copy(intensity.apply(sample.read())), few)
        tokens = _tokens(backbone, settings.weights, remember=True)
        return cls(intensity, backbone, Describer.learn(images, tokens, settings.seed, workers))

    def read(self, raster: Raster, weights: Path | None, *, remember: bool = False) -> Regions:
        raster = self.intensity.conform(raster)
        tokens = _tokens(self.backbone, weights, remember)
        return self.describer.describe(working_copy(self.intensity.apply(raster)), tokens)


class Solution(NamedTuple):
    """An image's field and its best labelling, whose classes count along `evidence.classes`."""

    hierarchy: Hierarchy
    evidence: Evidence
    labelling: Labelling

    @classmethod
    def find(cls, forest: RegionForest, regions: Regions) -> "Solution":
        evidence = forest.evidence(graph_of(regions))
        return cls.best(regions.hierarchy, evidence, forest.field(evidence))

    @classmethod
    def best(
        cls, hierarchy: Hierarchy, evidence: Evidence, field: Field, restarts: int = RESTARTS
    ) -> "Solution":
        return cls(hierarchy, evidence, most_probable(field, np.random.default_rng(0), restarts))


HeldBack = list[tuple[Sample, Solution]]


class Learned(NamedTuple):
    """A model's parts, and its solutions for training images that were hidden from it meanwhile."""

    reader: RegionReader
    forest: RegionForest
    held_back: HeldBack


def train(
    dataset: Dataset, label: Labeller, class_count: int, settings: RegionSettings, workers: Workers
) -> Learned:
    """Grow a forest without some images, weight its field on those, and grow it again on all."""
    rng = np.random.default_rng(settings.seed)
    samples = [dataset[i] for i in np.sort(rng.permutation(len(dataset))[:MOST_IMAGES]).tolist()]
    reader = RegionReader.learn(samples, settings, workers)
    hidden, kept = hold_back(samples, rng), {}

    def labelled(sample: Sample) -> LabelledImage:
        raster = sample.read()
        regions = reader.read(raster, settings.weights, remember=True)
        if sample in hidden:
            kept[sample] = regions.hierarchy
        hierarchy = regions.hierarchy
        taught = _with_data(label(sample, hierarchy), hierarchy, raster.valid)
        return LabelledImage(graph_of(regions), taught)

    images = dict(zip(samples, workers.map(labelled, samples, "Finding regions"), strict=True))
    cache.trim()
    images = {sample: image for sample, image in images.items() if len(image.samples.regions)}
    if not images:
        raise InputError(f"{dataset.source}: no region of any image is mostly labelled")
    grow = partial(
        RegionForest.grow,
        class_count=class_count,
        variant=settings.variant,
        seed=settings.seed,
        workers=workers,
    )
    forest = grow(list(images.values()))
    hidden = [sample for sample in hidden if sample in images]
    if not 0 < len(hidden) < len(images):
        return Learned(reader, forest, [])
    trial = grow([image for sample, image in images.items() if sample not in hidden])
    trial = trial.weighted_on([images[sample] for sample in hidden], workers)

    def solved(sample: Sample) -> tuple[Sample, Solution]:
        evidence = trial.evidence(images[sample].graph)
        return sample, Solution.best(kept[sample], evidence, trial.field(evidence), restarts=1)

    held_back = workers.map(solved, hidden, "Checking")
    return Learned(reader, replace(forest, weights=trial.weights), held_back)


def graph_of(regions: Regions) -> RegionGraph:
    centroids, _ = regions.hierarchy.ellipses
    return RegionGraph(regions.features, centroids, relate(regions.hierarchy))


def hold_back(samples: Sequence[Sample], rng: np.random.Generator) -> list[Sample]:
    """About a fifth of the samples, in whole source groups."""
    groups = list(dict.fromkeys(sample.group or sample.name for sample in samples))
    share = min(HELD_BACK_SHARE, MOST_HELD_BACK / len(samples))
    chosen = {groups[i] for i in rng.permutation(len(groups))[: round(share * len(groups))]}
    return [sample for sample in samples if (sample.group or sample.name) in chosen]


def resized_labels(labels: Ints, size: Sequence[int]) -> Ints:
    """A map of whole numbers at another width and height."""
    return cv2.resize(labels.astype(np.int16), size, interpolation=cv2.INTER_NEAREST_EXACT)


def _with_data(samples: RegionSamples, hierarchy: Hierarchy, valid: Bools | None) -> RegionSamples:
    if valid is None:
        return samples
    with_data = resized_labels(valid, hierarchy.finest.shape[::-1])
    share = hierarchy.sums(with_data)[:, 0] / hierarchy.areas
    return RegionSamples(*(column[share[samples.regions] >= LEAST_SHARE] for column in samples))


def _tokens(backbone: Backbone | None, weights: Path | None, remember: bool) -> Tokens | None:
    return partial(backbone.load(weights).tokens, remember=remember) if backbone else None
