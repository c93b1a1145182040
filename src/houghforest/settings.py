"""What the user asked of training. Nothing heavy is imported, so `--help` can list the choices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

from houghforest.errors import InputError, check_choice, whole_number
from houghforest.storage.schema import stored

DetectorMethod = Literal["full", "independent", "grouped", "combined", "hfrf"]
MethodName = Literal[DetectorMethod, "rfrf"]
FeatureName = Literal["dinov2", "classic"]
EffortName = Literal["fast", "balanced", "best"]
BackboneSize = Literal["small", "base"]
Device = Literal["cpu", "cuda"]

StatedScale = float | Literal["image"] | None
"""Objects' size in pixels as a multiple of training's; `"image"` if they grow with the image."""


@stored(
    "method features effort backbone mirror channels use_depth object_size window leaf_depth "
    "oblique variant seed"
)
@dataclass(frozen=True)
class Settings:
    """`Detector` and `Segmenter` explain each. `None` leaves a choice to the data."""

    method: MethodName = "full"
    features: FeatureName = "dinov2"
    effort: EffortName = "balanced"
    backbone: BackboneSize | None = None
    mirror: bool | None = None
    channels: Sequence[int] | None = None
    use_depth: bool = True
    object_size: tuple[float, float] | None = None
    window: int | None = None
    leaf_depth: int | None = None
    oblique: bool = True
    variant: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        choices: dict[str, Any] = {"method": MethodName, "features": FeatureName}
        choices |= {"effort": EffortName, "backbone": Literal[BackboneSize, None]}
        choices |= {"mirror": Literal[True, False, None], "variant": Literal[1, 2, 3]}
        choices |= dict.fromkeys(["use_depth", "oblique"], Literal[True, False])
        plain = {x: check_choice(x, getattr(self, x), get_args(choices[x])) for x in choices}
        plain["seed"] = whole_number("seed", self.seed, least=0)
        for name in "window", "leaf_depth":
            if getattr(self, name) is not None:
                plain[name] = whole_number(name.replace("_", " "), getattr(self, name))
        if self.channels is not None:
            numbers = self.channels if isinstance(self.channels, Iterable) else [self.channels]
            plain["channels"] = tuple(whole_number("a channel", x) for x in numbers)
        if self.object_size is not None:
            plain["object_size"] = _size_range(self.object_size)
        vars(self).update(plain)
        self._check_together()

    @property
    def on_regions(self) -> bool:
        """Whether the method is a random field over a whole image's regions."""
        return self.method in ("hfrf", "rfrf")

    @property
    def is_default(self) -> bool:
        return (self.method, self.features) == ("full", "dinov2")

    def _check_together(self) -> None:
        method, named = self.method, f"{self.method} on {self.features}"
        if self.object_size and self.on_regions:
            raise InputError(f"the {method} method searches no scales, so it takes no object size")
        if self.backbone and (self.features == "classic" or self.on_regions):
            raise InputError(f"{named} has no choice of backbone")
        grouped = not (self.is_default or self.on_regions or method == "independent")
        if (self.window or self.leaf_depth or not self.oblique) and not grouped:
            raise InputError(
                f"window, leaf depth and axis-aligned tests set the grouped forest, which {named} "
                "does not have; use grouped or combined"
            )


def _size_range(sizes: Any) -> tuple[float, float]:
    match list(sizes) if isinstance(sizes, Iterable) else sizes:
        case [Real() as least, Real() as most] if 0 < float(least) <= float(most) < 1e6:
            return float(least), float(most)
    raise InputError(f"object size is {sizes}, but it must be the least and the greatest")
