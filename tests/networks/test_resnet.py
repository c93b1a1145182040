import numpy as np
import pytest
from skimage.data import astronaut

from houghforest.networks.layer import DEVIATION, MEAN
from houghforest.networks.resnet import STRIDES, ResNet
from houghforest.networks.weights import RESNET18


def reference(rgb):
    """In floats, with the same padding of the image."""
    torch = pytest.importorskip("torch")
    f, weights = torch.nn.functional, {k: torch.tensor(v) for k, v in RESNET18.read().items()}

    def convolve(x, name, norm, stride=1, padding=0):
        x = f.conv2d(x, weights[f"{name}.weight"], None, stride, padding)
        parts = "running_mean", "running_var", "weight", "bias"
        return f.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    padded = np.pad(rgb, ((0, 6), (0, 6), (0, 0)), constant_values=114)
    x = torch.tensor((padded / 255 - MEAN) / DEVIATION).float().permute(2, 0, 1)[None]
    x = f.max_pool2d(convolve(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage in 1, 2, 3, 4:
        for name, stride in (f"layer{stage}.0", min(stage, 2)), (f"layer{stage}.1", 1):
            y = convolve(x, f"{name}.conv1", f"{name}.bn1", stride, 1).relu()
            if stride == 2:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
            x = (x + convolve(y, f"{name}.conv2", f"{name}.bn2", 1, 1)).relu()
        yield x[0].permute(1, 2, 0).numpy()


def test_every_stage_agrees_with_pytorch():
    rgb = astronaut()[:400:2, :464:2]
    for stride, own, exact in zip(STRIDES, ResNet().load().maps(rgb), reference(rgb), strict=True):
        assert own.shape[:2] == (-(-200 // stride), -(-232 // stride))
        assert np.corrcoef(own.ravel(), exact.ravel())[0, 1] > 0.94, stride


def test_bands_go_through_three_at_a_time():
    pixels, network = (
        np.random.default_rng(0).integers(0, 256, (8, 24, 4), np.uint8),
        ResNet().load(),
    )
    apart = network.maps(pixels[..., :3]), network.maps(pixels[..., [3, 3, 3]])
    for joined, *parts in zip(network.maps(pixels), *apart, strict=True):
        assert np.array_equal(joined, np.dstack(parts))
