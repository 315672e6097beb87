"""Write an ONNX graph from NumPy arrays. No other module imports onnx, and this one only when a graph is begun."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from .._version import __version__

ML = "ai.onnx.ml"
# The first with thresholds in float64, and the last that skl2onnx takes. All three date from ONNX 1.11.
ML_OPSET = 3
OPSET = 16
IR_VERSION = 8
TEXT = np.dtype(object)


class Tensor(NamedTuple):
    """An input or an output of a graph."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # with None for the rows


class Graph:
    """Each method that adds an operator gives the name of its result."""

    def __init__(self, unique_name: Callable[[str], str]) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError("to_onnx() needs the onnx package. Install it with `pip install onnx`.") from error
        self._onnx = onnx
        self._unique_name = unique_name
        self._model = onnx.ModelProto()
        self.nodes = self._model.graph.node

    def add(self, operator: str, *inputs: str, domain: str = "", output: str = "", **attributes: Any) -> str:
        name = self._unique_name(f"forest_{operator}_{len(self.nodes)}")
        node = self.nodes.add(op_type=operator, input=inputs, output=[output or name], name=name, domain=domain)
        node.attribute.extend(self._onnx.helper.make_attribute(*pair) for pair in attributes.items())
        return output or name

    def add_list(self, name: str, parts: Iterable[Array]) -> None:
        """Give the last operator a long attribute of integers, bytes or float64. onnx's helper would check each one."""
        attribute, kinds = self.nodes[-1].attribute.add(name=name), self._onnx.AttributeProto
        parts = list(parts)
        if parts[0].dtype == np.float64:
            attribute.type = kinds.TENSOR
            attribute.t.CopyFrom(self._onnx.numpy_helper.from_array(np.concatenate(parts)))
            return
        is_text = parts[0].dtype == TEXT
        attribute.type = kinds.STRINGS if is_text else kinds.INTS
        for part in parts:
            (attribute.strings if is_text else attribute.ints).extend(part.tolist())

    def constant(self, values: Any) -> str:
        return self.add("Constant", value=self._onnx.numpy_helper.from_array(np.asarray(values)))

    def integers(self, values: Any) -> str:
        return self.constant(np.asarray(values, np.int64))

    def cast(self, values: str, dtype: Any, output: str = "") -> str:
        return self.add("Cast", values, to=self._element_type(dtype), output=output)

    def reshape(self, values: str, *shape: int) -> str:
        return self.add("Reshape", values, self.integers(shape))

    def n_bytes(self) -> int:
        return self._model.ByteSize()

    def dtype_of(self, element_type: int) -> np.dtype[Any]:
        return self._onnx.helper.tensor_dtype_to_np_dtype(element_type)

    def finish(self, name: str, inputs: list[Tensor], outputs: list[Tensor], metadata: dict[str, str]) -> Any:
        """The `onnx.ModelProto`."""
        model, helper = self._model, self._onnx.helper
        model.graph.name = name
        model.graph.input.extend(map(self._describe, inputs))
        model.graph.output.extend(map(self._describe, outputs))
        model.ir_version = IR_VERSION
        model.opset_import.extend([helper.make_opsetid("", OPSET), helper.make_opsetid(ML, ML_OPSET)])
        model.producer_name = "gpuforest"
        model.producer_version = __version__
        helper.set_model_props(model, metadata)
        return model

    def _describe(self, tensor: Tensor) -> Any:
        return self._onnx.helper.make_tensor_value_info(tensor.name, self._element_type(tensor.dtype), tensor.shape)

    def _element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
