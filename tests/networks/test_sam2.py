import numpy as np
import pytest
from skimage import data

from houghforest.networks import sam2
from houghforest.networks.layer import DEVIATION, MEAN
from houghforest.networks.sam import decoder, encoder
from houghforest.networks.weights import SAM2_TINY

HELMET = [139, 170, 256, 256]
FACE, SUIT = [112, 60], [80, 180]


@pytest.fixture(scope="module")
def photo():
    return np.ascontiguousarray(data.astronaut()[::2, ::2])


@pytest.fixture(scope="module")
def exact():
    return sam2.load_network(arithmetic="floats")


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def test_the_graphs_equal_the_reference_implementation(photo, exact, monkeypatch):
    import torch
    import transformers

    for part in encoder, decoder:  # The reference stretches its positions over any image.
        monkeypatch.setattr(part, "LEAST_CANVAS", 0)
    source = {"pretrained_model_name_or_path": SAM2_TINY.repository, "revision": SAM2_TINY.revision}
    config = transformers.Sam2Config.from_pretrained(**source)
    config.prompt_encoder_config.image_size = 256
    config.vision_config.backbone_feature_sizes = [[64, 64], [32, 32], [16, 16]]
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    model = transformers.Sam2Model.from_pretrained(**source, config=config)
    pixels = torch.tensor(((photo / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]).float()
    # The reference counts from the centres of pixels.
    box = {"input_boxes": torch.tensor([[HELMET]]) - 0.5}
    points = {"input_points": torch.tensor([[[FACE, SUIT]]]) - 0.5}
    points["input_labels"] = torch.tensor([[[1, 0]]])
    cases = (
        (sam2.Prompt.of(HELMET), box),
        (sam2.Prompt.of(inside=FACE, outside=SUIT), points),
        (sam2.Prompt.of(HELMET, FACE, SUIT), box | points),
    )
    image = exact.encode(photo)
    with torch.inference_mode():
        theirs = model.get_image_embeddings(pixels)
        for prompt, inputs in cases:
            both = [model(image_embeddings=theirs, multimask_output=x, **inputs) for x in (0, 1)]
            found = exact.decode(image, prompt)
            logits = np.concatenate([x.pred_masks[0, 0] for x in both])
            assert np.abs(found.logits - logits).max() < 0.01
            quality = np.concatenate([x.iou_scores[0, 0] for x in both])
            assert found.quality == pytest.approx(quality, abs=1e-3)


def test_the_smallest_image_has_masks(photo):
    network = sam2.Sam().load()
    found = network.decode(network.encode(photo[:32, :32]), sam2.Prompt.of(inside=[9, 9]))
    assert found.logits.shape == (4, 8, 8)
    assert np.isfinite(found.logits).all()


def test_the_number_of_threads_changes_nothing(photo):
    one, three = (sam2.load_network(threads=x).encode(photo[:96]).maps for x in (1, 3))
    assert all(np.array_equal(one[name], three[name]) for name in one)


@pytest.mark.parametrize("arithmetic", ["", "onnx"], ids=["fastest", "onnx"])
def test_integers_and_a_window_barely_change_a_mask(photo, exact, arithmetic):
    prompt, fast = sam2.Prompt.of(HELMET), sam2.load_network(arithmetic=arithmetic)
    whole = exact.decode(exact.encode(photo), prompt)
    part = fast.decode(fast.encode(photo), prompt, within=[120, 150, 300, 300])
    assert part.window.tolist() == [112, 144, 256, 256]
    assert overlap(part.logits[0] > 0, whole.logits[0, 36:, 28:] > 0) > 0.95


@pytest.mark.parametrize("size", [(96, 288), (480, 64), (64, 64)])
def test_an_image_of_any_shape_is_outlined_in_its_place(size):
    y, x = np.indices(size) + 0.5
    centre = np.array([size[1] - 30, size[0] - 34])
    disc = np.hypot(x - centre[0], y - centre[1]) < 20
    network = sam2.Sam().load()
    image = network.encode(np.where(disc[..., None], [220, 60, 50], 110).astype(np.uint8))
    found = network.decode(image, sam2.Prompt.of([centre - 20, centre + 20]))
    expected = disc.reshape(size[0] // 4, 4, -1, 4).mean((1, 3)) > 0.5
    assert overlap(found.logits[0] > 0, expected) > 0.8
