"""YOLO11n on one thread. For each image named on stdin, prints its seconds in PyTorch and in ONNX.

Untrained weights take the same time, but find nothing to suppress. `benchmarks.yolo` runs this.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from unittest import mock

import cv2
import numpy as np
import onnxruntime
import torch

REPEATS = 2


def seconds(model: object, pixels: np.ndarray) -> float:
    """From pixels to boxes, at 640 pixels along the longer side and with the least padding."""
    start = time.process_time()
    model(pixels, rect=True, verbose=False)
    return time.process_time() - start


def load() -> list[object]:
    # PyPI's torchvision fails beside a CPU build of PyTorch. Only suppression would call it.
    sys.modules["torchvision"] = mock.NonCallableMock(spec=[])
    from ultralytics import YOLO

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = partial(onnxruntime.InferenceSession, sess_options=options)
    exported = YOLO("yolo11n.yaml").export(format="onnx", dynamic=True, simplify=False)
    models = [YOLO("yolo11n.yaml"), YOLO(exported, task="detect")]
    with mock.patch("onnxruntime.InferenceSession", lambda path, *_, **__: session(path)):
        for model in models:
            seconds(model, np.zeros((480, 640, 3), np.uint8))
    return models


def main() -> None:
    with redirect_stdout(sys.stderr):
        models = load()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for line in sys.stdin:
        pixels = cv2.imread(line.rstrip("\n"))
        times = [min(seconds(model, pixels) for _ in range(REPEATS)) for model in models]
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
