"""The values that settings take. Nothing heavy is imported here, so `--help` can list them."""

from typing import Literal

Method = Literal["full", "hfrf"]
SemanticMethod = Literal["rfrf"]
Features = Literal["dinov2", "classic"]
Effort = Literal["fast", "balanced", "best"]
