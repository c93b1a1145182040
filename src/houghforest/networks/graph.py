"""Writing a network as an ONNX graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from houghforest.data.arrays import Array
from houghforest.networks.layer import Layer

MICROSOFT = "com.microsoft"


class Graph:
    """Collects nodes. An operand is the name of an input or an earlier result, or a constant.

    Args:
        quantised: Whether `linear` multiplies in 8 bits.
    """

    def __init__(self, quantised: bool) -> None:
        import onnx  # It is slow to import, and a cached graph does not need it.

        self.quantised, self._onnx = quantised, onnx
        self._body = onnx.GraphProto(name="network")

    def input(self, name: str, dtype: DTypeLike, *shape: int | None) -> str:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._body.input.append(self._onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, kind: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        """The result of an operator that has one."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, count: int, *operands: str | ArrayLike, **how: Any) -> list[str]:
        """The results of an operator that has `count`."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        results = [f"{kind}{len(self._body.node)}.{index}" for index in range(count)]
        self._body.node.append(self._onnx.helper.make_node(kind, names, results, **how))
        return results

    def linear(self, x: str, layer: Layer) -> str:
        """In 8 bits, all of `x` shares one step."""
        if not self.quantised:
            return self.exact_linear(x, layer)
        operands = x, *layer.quantised(), "", layer.bias
        return self.op("DynamicQuantizeMatMul", *operands, domain=MICROSOFT)

    def exact_linear(self, x: str, layer: Layer) -> str:
        return self.op("Add", self.op("MatMul", x, layer.weight), layer.bias)

    def gelu(self, x: str) -> str:
        return self.op("FastGelu" if self.quantised else "Gelu", x, domain=MICROSOFT)

    def gelu_linear(self, x: str, layer: Layer) -> str:
        """After GELU a few tokens are a hundred times the rest, so each is scaled by itself."""
        x = self.gelu(x)
        peak = self.op("Add", self.op("ReduceMax", x, [-1]), 0.3)
        product = self.linear(self.op("Div", x, peak), layer._replace(bias=0 * layer.bias))
        return self.op("Add", self.op("Mul", product, peak), layer.bias)

    def serialised(self, *outputs: str) -> Array:
        """The model's bytes, as an array for the cache."""
        helper = self._onnx.helper
        self._body.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(self._body, opset_imports=opsets, ir_version=9)
        return np.frombuffer(model.SerializeToString(), np.uint8)

    def _constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"constant{len(self._body.initializer)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._body.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name
