"""Let skl2onnx convert our estimators wherever it meets one: alone, at the end of a pipeline, or inside another."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpuforest_kernels.layout import Array

from ..runtime.warning import warn
from .after_import import after_import
from .onnx_export import add_model, describe_outputs, label_table
from .onnx_graph import ML, ML_OPSET, TEXT, Graph, Tensor
from .onnx_inputs import check_inputs, column_names
from .sklearn_export import ExportError

LEAST_OPSET = 11  # the first that compares floats for equality
# skl2onnx itself acts on `zipmap` and `output_class_labels`. A forest's raw scores are its probabilities.
CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [False, True],
    "raw_scores": [False, True],
}


def register_with_skl2onnx(exported: Iterable[Any]) -> None:
    """Those that are estimators with `to_onnx`. It takes effect when skl2onnx is imported, before or after this."""
    after_import("skl2onnx", partial(_register, [cls for cls in exported if hasattr(cls, "to_onnx")]))


def _register(classes: list[type]) -> None:
    try:
        from skl2onnx import update_registered_converter

        for cls in classes:
            options = CLASSIFIER_OPTIONS if issubclass(cls, ClassifierMixin) else None
            update_registered_converter(cls, f"Gpuforest{cls.__name__}", _declare_outputs, _convert, options=options)
    except Exception as error:  # which must not fail the import of either package
        warn(f"This skl2onnx cannot convert gpuforest's estimators ({error!r}). Upgrade it, or use model.to_onnx().")


def _declare_outputs(operator: Any) -> None:
    from skl2onnx.common import data_types

    model = operator.raw_operator._as_mean("skl2onnx")
    labels = _labels(model, operator.scope_inst)
    for variable, tensor in zip(operator.outputs, describe_outputs(model, labels), strict=False):
        if labels is None:
            is_double = isinstance(operator.inputs[0].type, data_types.DoubleTensorType)
            kind = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
        else:
            kinds = {"O": data_types.StringTensorType, "i": data_types.Int64TensorType, "f": data_types.FloatTensorType}
            kind = kinds[tensor.dtype.kind]
        variable.type = kind(list(tensor.shape))


def _labels(model: Any, scope: Any) -> Array | None:
    """skl2onnx knows only text and int64."""
    labels = label_table(model)
    if labels is None:
        return None
    options = scope.get_options(model, {"zipmap": True, "nocl": False})
    if len(labels) > 1 and options["zipmap"]:
        raise ExportError("ZipMap cannot hold the classes of several outputs. Pass options={'zipmap': False}.")
    if options["nocl"]:
        return np.indices(labels.shape, np.int64)[1]
    if labels.dtype != TEXT and (labels.astype(np.int64) != labels).any():
        raise ExportError("skl2onnx takes only labels that are text or int64. Use model.to_onnx(), or the option nocl.")
    return labels if labels.dtype == TEXT else labels.astype(np.int64)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator._as_mean("skl2onnx")
    if container.target_opset_any_domain("") < LEAST_OPSET or container.target_opset_any_domain(ML) < ML_OPSET:
        raise ExportError(
            f"{type(model).__name__} needs opset {LEAST_OPSET} or later, and {ML_OPSET} of {ML}. "
            f"Leave target_opset out, or pass {{'': {LEAST_OPSET}, '{ML}': {ML_OPSET}}}."
        )
    graph = Graph(scope.get_unique_variable_name)
    inputs = _read_inputs(graph, model, list(operator.inputs))
    outputs = [_as_tensor(graph, variable) for variable in operator.outputs]
    add_model(graph, model, inputs, outputs, _labels(operator.raw_operator, scope))
    for node in graph.nodes:
        version = ML_OPSET if node.domain == ML else None  # None is the latest that the target allows
        container.add_node(node.op_type, list(node.input), list(node.output), node.domain, version, node.name)
        container.nodes[-1].attribute.extend(node.attribute)


def _read_inputs(graph: Graph, model: Any, variables: list[Any]) -> list[Tensor]:
    """By name if they have the names of the fit, and otherwise in their order."""
    by_name, names = {variable.raw_name: variable for variable in variables}, column_names(model)
    if names and set(names) == set(by_name):
        variables = [by_name[name] for name in names]
    inputs = [_as_tensor(graph, variable) for variable in variables]
    for place, tensor in enumerate(inputs):
        if len(tensor.shape) != 2 or tensor.shape[1] is None:  # a vector, or a step's result of unknown width
            width = model.forest_.n_columns if len(inputs) == 1 else 1
            name = tensor.name if len(tensor.shape) == 2 else graph.reshape(tensor.name, -1, width)
            inputs[place] = Tensor(name, tensor.dtype, (None, width))
    check_inputs(model, inputs)
    return inputs


def _as_tensor(graph: Graph, variable: Any) -> Tensor:
    dtype = graph.dtype_of(variable.type.to_onnx_type().tensor_type.elem_type)
    return Tensor(variable.full_name, dtype, tuple(variable.type.shape or ()))
