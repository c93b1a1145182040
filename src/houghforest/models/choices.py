"""The values that settings take. Nothing heavy is imported here, so `--help` can list them."""

from typing import Literal

Method = Literal["full", "independent", "grouped", "combined", "hfrf"]
SemanticMethod = Literal["rfrf"]
Features = Literal["dinov2", "classic"]
Size = Literal["small", "base"]
Effort = Literal["fast", "balanced", "best"]
Device = Literal["cpu", "cuda"]

StatedScale = float | Literal["image"] | None
"""Objects' size in pixels as a multiple of training's; `"image"` if they grow with the image."""
