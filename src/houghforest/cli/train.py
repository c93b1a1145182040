"""`houghforest train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from houghforest.cli import console, options
from houghforest.errors import InputError
from houghforest.settings import BackboneSize, EffortName, FeatureName, MethodName

if TYPE_CHECKING:
    from houghforest.data import Dataset, Sample


def train(
    data: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    images: options.Images = None,
    limit: options.Limit = None,
    unlabelled: Annotated[tuple[Path, ...], Parameter(negative=(), show_default=False)] = (),
    method: MethodName = "full",
    features: FeatureName = "dinov2",
    effort: EffortName = "balanced",
    backbone: BackboneSize | None = None,
    mirror: Annotated[bool | None, Parameter(negative="--no-mirror")] = None,
    channels: str | None = None,
    use_depth: Annotated[bool, Parameter("--depth", negative="--no-depth")] = True,
    object_size: tuple[float, float] | None = None,
    window: int | None = None,
    leaf_depth: int | None = None,
    oblique: Annotated[bool, Parameter(negative="--axis-aligned")] = True,
    device: options.Device = "cpu",
    weights: options.Weights = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn from labelled images and write a model.

    Parameters
    ----------
    data
        A label file or a folder, whose format is recognised. Several are joined.
    output
        The model file to write, such as cells.safetensors.
    unlabelled
        A folder of other images. The default model labels up to 150, to learn from too.
    method
        The default, or one of the published methods. Label images are learned by rfrf.
    features
        What the forests look at.
    effort
        Trades time for accuracy, in training and in prediction.
    backbone
        The size of DINOv2. By default base for best, and for balanced if small confuses classes.
    mirror
        Learn from mirror images too. On, unless that would merge a left and a right class.
    channels
        The bands to use and their order, counted from 1, such as 3,1.
    use_depth
        Learn from the maps in a depth/ folder beside images/, if there is one.
    object_size
        MIN MAX: the sizes to search for, as roots of areas in pixels. By default, from the boxes.
    window
        Group leaves as published, in one window with this many cells along its side.
    leaf_depth
        For the grouped forest, the depth at which the first trees are cut.
    oblique
        For the grouped forest, whether a test weighs several trees.
    seed
        The same data and seed give the same model.
    """
    import houghforest as hf
    from houghforest.cli.label_summary import describe_labels, read_training
    from houghforest.cli.model_summary import print_estimates
    from houghforest.cli.progress import showing_progress
    from houghforest.io.output import Guard

    common: dict[str, Any] = {"channels": _numbers(channels), "weights": weights, "seed": seed}
    dataset = read_training(data, images)[:limit]
    has_label_images = any(sample.read_classes for sample in dataset)
    model: hf.Detector | hf.Segmenter
    if method == "rfrf" or (method == "full" and has_label_images):
        if device != "cpu":
            raise InputError("the rfrf method runs only on the CPU")
        if backbone or object_size or window or leaf_depth or not oblique:
            raise InputError("the rfrf method takes no backbone, and no settings for votes")
        if unlabelled:
            raise InputError("the rfrf method cannot learn from unlabelled images")
        model = hf.Segmenter(features, mirror=mirror, jobs=jobs, **common)
    else:
        common |= {"effort": effort, "mirror": mirror, "device": device, "use_depth": use_depth}
        common |= {"object_size": object_size, "backbone": backbone}
        common |= {"window": window, "leaf_depth": leaf_depth, "oblique": oblique}
        model = hf.Detector(method, features, jobs=jobs, **common)
    guard = Guard(dataset.files, overwrite)
    guard.check(output)
    dataset = describe_labels(dataset, "Training on")
    more: dict[str, Any] = {}
    if unlabelled:  # `fit` keeps the images of other splits out of those that the teacher labels.
        held_out = [x for path in data for x in _held_out(hf.read_dataset(path, images))]
        own = [replace(sample, split="train") for sample in dataset]
        dataset, more = replace(dataset, samples=own + held_out), {"unlabelled": unlabelled}
    with showing_progress() as progress:
        model.fit(dataset, progress=progress, **more)
    with guard.writing(output) as temporary:
        model.save(temporary)
    print_estimates(model)
    console.note(f"Wrote {output}")


def _held_out(dataset: "Dataset") -> list["Sample"]:
    return [sample for sample in dataset if sample.split in ("val", "test")]


def _numbers(channels: str | None) -> tuple[int, ...] | None:
    try:
        return None if channels is None else tuple(map(int, channels.replace(",", " ").split()))
    except ValueError:
        raise InputError(f"--channels is {channels!r}, but it must be like 3,1") from None
