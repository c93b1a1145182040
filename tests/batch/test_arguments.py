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
