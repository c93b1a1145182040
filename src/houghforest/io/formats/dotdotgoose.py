"""DotDotGoose's point files: the dots of all the images in one folder, by class."""

from pathlib import Path
from typing import Any

import numpy as np

from houghforest.io.builder import Builder


def read(builder: Builder, file: Path, document: dict[str, Any]) -> None:
    """Adds the images that were counted. The file also lists those that were merely loaded."""
    for name in document["classes"]:
        builder.declare(str(name))
    for image, classes in document["points"].items():
        if not classes:
            builder.leave_out([image], file, "unlabelled image", "has no points, and is left out")
            continue
        sheet = builder.sheet(image, file, split=builder.split_of(file))
        # DotDotGoose shows an image as it is stored, without its EXIF rotation.
        stored = sheet.orientation.size(sheet.size)
        for name, points in classes.items():
            for point in points:
                with sheet.reading(f"a point of {name}"):
                    xy = np.array([[point["x"], point["y"]]], float)
                    sheet.add_dots(name, sheet.orientation.points(xy, stored))
