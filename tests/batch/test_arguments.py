import numpy as np
import pytest

import houghforest as hf


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"model": "model.safetensors"}, r"model is of type str.*hf\.load"),
        ({"inputs": None}, "input is of type NoneType"),
        ({"inputs": b"images"}, "input is of type bytes"),
        ({"inputs": np.zeros((9, 9, 3))}, "ndarray.*predict_many"),
        ({"inputs": []}, "no images"),
        ({"confidence": "0.5"}, "confidence is of type str"),
        ({"scale": "2"}, "scale"),
        ({"scale": (1, 2)}, "scale is of type tuple"),
        ({"every": 2.5}, "every is of type float"),
    ],
)
def test_a_wrong_argument_is_named_at_the_call(folder, model, wrong, cause):
    with pytest.raises(hf.InputError, match=cause):
        hf.predict_files(**{"model": model, "inputs": "images"} | wrong)


def test_results_name_a_wrong_argument_too(scenes):
    (sample,) = scenes(1)
    for call, cause in [
        (lambda: hf.overlay(sample.read(), [sample.objects]), "found is of type list"),
        (lambda: hf.overlay(np.zeros((9, 8)), sample.objects), r"\(8, 9\), but found has \(192"),
        (lambda: hf.html_report({}), "evaluation is of type dict"),
        (lambda: sample.objects.to_pandas(0.65), "pixel_size is of type float"),
    ]:
        with pytest.raises(hf.InputError, match=cause):
            call()
