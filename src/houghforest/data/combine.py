"""Several datasets as one."""

from collections.abc import Sequence
from dataclasses import replace

from houghforest.data.dataset import Dataset, Problem, Sample


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """All their samples, with classes matched by name.

    An image that several of them label keeps the labels of the last. Splits are dropped: else a
    dataset that names a training split would push out one that names none.
    """
    if len(datasets) == 1:
        return datasets[0]
    classes = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.classes))
    problems = [problem for dataset in datasets for problem in dataset.problems]
    samples: dict[object, Sample] = {}
    names: set[str] = set()
    for number, dataset in enumerate(datasets, 1):
        for sample in dataset.with_classes(classes):
            image, name = sample.path.resolve() if sample.path else sample, sample.name
            if image in samples:
                names.remove(samples[image].name)
                problems.append(Problem("relabelled image", name, f"{dataset.source} counts"))
            while name in names:
                name = f"{number}/{name}"
            names.add(name)
            samples[image] = replace(sample, name=name, split="")
    return Dataset(
        list(samples.values()),
        classes,
        datasets[0].category_ids if datasets[0].classes == classes else None,
        problems,
        " and ".join(dataset.source for dataset in datasets),
        [file for dataset in datasets for file in dataset.files],
    )
