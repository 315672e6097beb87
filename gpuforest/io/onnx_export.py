"""A fitted forest as an ONNX model: its inputs, their features, the trees, and the outputs. See docs/serving.md."""

from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from ..model.fitted import output_classes
from .leaf_votes import VoteShape, vote_shape
from .onnx_features import add_features
from .onnx_graph import TEXT, Graph, Tensor
from .onnx_inputs import FLOAT32, choose_inputs, missing_text
from .onnx_trees import add_trees


def to_onnx(model: Any, float64: bool) -> Any:
    inputs = choose_inputs(model, float64)
    taken = {tensor.name for tensor in inputs}

    def unique_name(name: str) -> str:
        while name in taken:
            name += "_"
        return name

    graph, labels = Graph(unique_name), label_table(model)
    outputs = [tensor._replace(name=unique_name(tensor.name)) for tensor in describe_outputs(model, labels)]
    add_model(graph, model, inputs, outputs, labels)
    return graph.finish(type(model).__name__, inputs, outputs, {"missing_text": missing_text(model.forest_)})


def label_table(model: Any) -> Array | None:
    """Outputs x classes, in the one type that `predict` gives them all, as near as ONNX has it. None in regression."""
    if not model.forest_.classes:
        return None
    n_classes = _shape(model).n_classes
    labels = np.stack([output[np.arange(n_classes).clip(max=len(output) - 1)] for output in output_classes(model)])
    if labels.dtype == object and not any(isinstance(label, str | bytes) for label in labels.flat):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "biuf":
        return labels.astype(np.int64) if labels.dtype.kind in "iu" and labels.max() < 2**63 else labels
    texts = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label) for label in labels.flat
    ]
    return np.array(texts, TEXT).reshape(labels.shape)


def describe_outputs(model: Any, labels: Array | None) -> list[Tensor]:
    """With the names and shapes that skl2onnx gives those of scikit-learn's forests."""
    n_outputs, n_classes = _shape(model)
    if labels is None:
        return [Tensor("variable", FLOAT32, (None, n_outputs))]
    several = (n_outputs,) if n_outputs > 1 else ()
    return [
        Tensor("label", labels.dtype, (None, *several)),
        Tensor("probabilities", FLOAT32, (*several, None, n_classes)),
    ]


def add_model(graph: Graph, model: Any, inputs: list[Tensor], outputs: list[Tensor], labels: Array | None) -> None:
    """All the operators between the inputs and the outputs."""
    shape, features = _shape(model), add_features(graph, model, inputs)
    votes = add_trees(graph, model.forest_, shape, features.name, features.features.argsort())
    if labels is not None:
        votes = _add_labels(graph, votes, labels, outputs[0].name)
    graph.cast(votes, outputs[-1].dtype, output=outputs[-1].name)


def _add_labels(graph: Graph, votes: str, labels: Array, output: str) -> str:
    """Write each output's most probable label, the first of equals. Gives the probabilities."""
    n_outputs, n_classes = labels.shape
    if n_outputs == 1:
        probabilities, winners = votes, graph.add("ArgMax", votes, axis=1, keepdims=0)
    else:
        by_row = graph.reshape(votes, -1, n_outputs, n_classes)
        probabilities = graph.add("Transpose", by_row, perm=[1, 0, 2])
        firsts = graph.integers(np.arange(n_outputs) * n_classes)
        winners = graph.add("Add", graph.add("ArgMax", by_row, axis=2, keepdims=0), firsts)
    graph.add("Gather", graph.constant(labels.ravel()), winners, output=output)
    return probabilities


def _shape(model: Any) -> VoteShape:
    return vote_shape(model.forest_, np.ravel(getattr(model, "n_classes_", [])).tolist())
