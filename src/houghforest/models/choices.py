"""The values that settings take. Nothing heavy is imported here, so `--help` can list them."""

from typing import Literal

Method = Literal["full"]
Features = Literal["dinov2"]
Effort = Literal["fast", "balanced", "best"]
