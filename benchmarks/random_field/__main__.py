"""The random field paper's tables and plots: `python -m benchmarks.random_field`."""

import argparse
from pathlib import Path

import cv2

from benchmarks.random_field import bounds, instances, semantic

TABLES = {
    "msrc21": (semantic.report, ["dinov2", "classic"]),
    "camvid": (semantic.report, ["dinov2", "classic"]),
    "pennfudan": (instances.report, ["dinov2", "classic"]),
    "sysu_shape": (instances.report, ["classic"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--features", nargs="+", choices=["dinov2", "classic"])
    parser.add_argument("--plots", type=Path, help="the SVG file for the plots of the error bounds")
    parser.add_argument("--brief", action="store_true", help="the main table, and no strokes")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in arguments.sets:
        report, usual = TABLES[name]
        for features in arguments.features or usual:
            print(f"## {name}, {features} features\n", flush=True)
            report(name, features, arguments.brief)
    if arguments.plots:
        bounds.plot(arguments.plots)


if __name__ == "__main__":
    main()
