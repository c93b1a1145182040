"""Which scale, features and finder each method and effort is made of."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from houghforest.data import Dataset
from houghforest.data.arrays import Floats
from houghforest.errors import InputError, InputWarning
from houghforest.features.classic import ClassicFeatures
from houghforest.features.depth import Depth
from houghforest.features.learned import Engine, LearnedFeatures
from houghforest.features.pyramid import Layout, Pyramid
from houghforest.features.scale import Scale, are_crops
from houghforest.features.views import Grid, View
from houghforest.models.choices import Size
from houghforest.models.efforts import (
    CLASSIC_BUDGETS,
    EFFORTS,
    MANY_CLASSES,
    PIXELS_PER_STEP,
    PUBLISHED_FORESTS,
)
from houghforest.models.trained import Settings
from houghforest.networks import cache
from houghforest.networks.dinov2 import Backbone
from houghforest.networks.weights import BASE, RELEASES
from houghforest.runtime import Workers
from houghforest.training.material import Budget, Material
from houghforest.voting.candidates import Candidates
from houghforest.voting.examples import BACKGROUND, Example, Labels
from houghforest.voting.finder import Finder
from houghforest.voting.grouped import Grouping
from houghforest.voting.independent import Patches, Tokens
from houghforest.voting.polish import Polish, Steps
from houghforest.voting.published import Plan, Published
from houghforest.voting.voter import Voter

GROUPINGS = {"classic": Grouping(window=5, depth=6), "dinov2": Grouping(window=3, depth=10)}
"""A token sees far more than a patch, and a window must stay smaller than an object."""

TOKEN_PYRAMID = 1.6, 80
"""The ratio and tile of the pyramid that learned features use when object sizes are given."""


@dataclass(frozen=True)
class Recipe:
    """What the user asked of training; `Detector` explains each field."""

    settings: Settings
    backbone: Size | None = None
    mirror: bool | None = None
    channels: Sequence[int] | None = None
    use_depth: bool = True
    object_size: tuple[float, float] | None = None
    window: int | None = None
    leaf_depth: int | None = None
    oblique: bool = True

    def __post_init__(self) -> None:
        method, sizes = self.settings.method, self.object_size
        if sizes is not None and not (np.shape(sizes) == (2,) and 0 < sizes[0] <= sizes[1] < 1e6):
            raise InputError(f"object size is {sizes}, but it must be the least and the greatest")
        if sizes is not None and method == "hfrf":
            raise InputError("the hfrf method searches no scales, so it takes no object size")
        if self.backbone and (self._classic or method == "hfrf"):
            raise InputError(f"{method} on {self.settings.features} has no choice of backbone")
        asked = self.window is not None or self.leaf_depth is not None or not self.oblique
        if asked and (self._default or method in ("independent", "hfrf")):
            raise InputError(
                f"window, leaf depth and axis-aligned tests set the grouped forest, which {method} "
                f"on {self.settings.features} does not have; use grouped or combined"
            )
        try:
            self.plan()
        except ValueError as error:
            raise InputError(str(error)) from None

    @property
    def _classic(self) -> bool:
        return self.settings.features == "classic"

    @property
    def _default(self) -> bool:
        return self.settings.method == "full" and not self._classic

    def suiting(self, dataset: Dataset, weights: Path | None = None) -> "Recipe":
        """With the choices made that depend on the data, and on the weights that the user has."""
        recipe = self._unless_crops(dataset)
        if recipe.backbone or not recipe._default or recipe.settings.effort != "balanced":
            return recipe
        classes = {i for sample in dataset for i in sample.objects.class_id[~sample.crowd].tolist()}
        base = BASE.seems_in(weights) if weights else len(classes) >= MANY_CLASSES
        return replace(recipe, backbone="base" if base else "small")

    def _unless_crops(self, dataset: Dataset) -> "Recipe":
        """Crops show nothing around an object, and refinement would learn only their borders."""
        refined = self.settings.method == "full"
        if not (refined and are_crops([sample.objects for sample in dataset])):
            return self
        message = "the boxes fill their images, which teaches no refinement; training `combined`"
        warnings.warn(f"{dataset.source}: {message}", InputWarning, stacklevel=2)
        return replace(self, settings=self.settings._replace(method="combined"))

    def budget(self) -> Budget:
        if self._classic:
            budget = CLASSIC_BUDGETS[self.settings.effort]
        else:
            budget = EFFORTS[self.settings.effort].budget
        if self.object_size is None:
            return budget
        layout = budget.resolution
        layout = layout if isinstance(layout, Layout) else Layout(layout, *TOKEN_PYRAMID)
        return budget._replace(resolution=layout._replace(in_pixels=True))

    def search_scale(self, learned: Scale) -> Scale:
        """The scale to predict at. Training looks at the sizes of its own objects regardless."""
        if self.object_size and isinstance(learned, Pyramid):
            return learned.searching(self.object_size, self.budget().cell)
        return learned

    def network(self) -> Backbone:
        usual = EFFORTS[self.settings.effort].backbone
        return replace(usual, release=RELEASES[self.backbone]) if self.backbone else usual

    def fetch(self, engine: Engine) -> None:
        """Load any weights now, so that their absence is reported before the slow work."""
        if not self._classic:
            self.network().load(engine.weights, device=engine.device)

    def features(
        self,
        material: Material,
        views: Sequence[View],
        engine: Engine,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple[LearnedFeatures | ClassicFeatures, list[Grid]]:
        """The features, and the grid of each view."""
        depth = Depth.learn(views) if self.use_depth else None
        pairs = zip(material.frames, views, strict=False)
        lacking = sorted({image for (image, _), view in pairs if view.depth is None})
        if depth and lacking:
            warnings.warn(
                f"{len(lacking)} of the training images, such as "
                f"{material.samples[lacking[0]].name}, have no depth map; it counts as unknown",
                InputWarning,
                stacklevel=2,
            )
        if self._classic:
            return ClassicFeatures.learn(views, depth, workers)
        interest = [_interest(*pair) for pair in zip(views, material.labels, strict=True)]
        backbone = self.network()
        learned = LearnedFeatures.learn(views, interest, backbone, engine, workers, random, depth)
        cache.trim()
        return learned

    def plan(self) -> Plan:
        """The forests of a published method."""
        method, features, effort, _ = self.settings
        trees, factor = PUBLISHED_FORESTS[effort]
        questions = Patches if self._classic else Tokens
        usual = GROUPINGS[features]
        window = usual.window if self.window is None else self.window
        depth = usual.depth if self.leaf_depth is None else self.leaf_depth
        grouping = None if method == "independent" else Grouping(window, depth, self.oblique)
        weight = {"independent": 0.0, "grouped": 1.0}.get(method)
        return Plan(questions(int(questions.samples * factor)), trees, grouping, weight)

    def finder(
        self,
        examples: Sequence[Example],
        class_count: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple[Finder, list[Candidates]]:
        """The finder, and its out-of-fold candidates for each example."""
        voter: Voter | Published
        if self._default:
            trees = EFFORTS[self.settings.effort].trees
            voter, maxima = Voter.train(examples, class_count, trees, workers, random)
        else:
            voter, maxima = Published.train(examples, class_count, self.plan(), workers, random)
        if self.settings.method != "full":
            return Finder(voter, None), maxima
        steps = self.steps(examples)
        polish, found = Polish.train(examples, maxima, class_count, steps, workers, random)
        return Finder(voter, polish), found

    def steps(self, examples: Sequence[Example]) -> Steps:
        least, most = EFFORTS[self.settings.effort].steps
        pixels = sum(np.prod(example.grid.pixels.shape[:2]) for example in examples)
        return Steps(int(np.clip(pixels // PIXELS_PER_STEP, least, most)), least)


def _interest(view: View, labels: Labels) -> Floats:
    """Each cell's weight in the projection: objects get two thirds, however small they are."""
    owners = labels.owners(view.valid)
    on_object, background = owners >= 0, owners == BACKGROUND
    return 2 * on_object / max(on_object.sum(), 1) + background / max(background.sum(), 1)
