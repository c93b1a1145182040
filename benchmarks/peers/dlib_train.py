"""dlib's HOG detector, one for each class: `python -m benchmarks.peers.dlib_train SET`."""

import cyclopts
import dlib
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.data import boxes

LARGEST_WINDOW = 80 * 80
"""dlib's default, in pixels. It cannot find objects much smaller than its window."""


def train_class(dataset: hf.Dataset, images: list[np.ndarray], class_id: int) -> object:
    """A detector for one class. dlib refuses boxes of mixed shape, so all get the mean aspect."""
    labels = [sample.objects.xyxy[sample.objects.class_id == class_id] for sample in dataset]
    width, height = boxes.sides(np.concatenate(labels)).T
    stretch = np.mean(width / height) ** np.array([0.5, -0.5])

    def reshaped(xyxy: np.ndarray) -> list[dlib.rectangle]:
        sides = np.sqrt(boxes.areas(xyxy))[:, None] * stretch
        corners = boxes.from_centres(boxes.centres(xyxy), sides).round().astype(int)
        return [dlib.rectangle(*box) for box in corners.tolist()]

    options = dlib.simple_object_detector_training_options()
    options.add_left_right_image_flips = True
    options.detection_window_size = int(min(LARGEST_WINDOW, np.median(width * height)))
    options.num_threads = 1
    return dlib.train_simple_object_detector(images, list(map(reshaped, labels)), options)


def main(name: str, limit: int = common.FEW) -> None:
    """Train on the first images of a set."""
    dataset = common.read_split(name, "train")[:limit]
    images = [np.ascontiguousarray(sample.read().pixels) for sample in dataset]
    for class_id in np.unique(np.concatenate([sample.objects.class_id for sample in dataset])):
        train_class(dataset, images, class_id)


if __name__ == "__main__":
    cyclopts.run(main)
