"""Save and load a fitted estimator as one safetensors file, with no pickle and no code. See docs/model-file.md."""

import json
import os
import re
import zlib
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.host.id3 import ID3_NODE
from gpuforest_kernels.layout import Array

from ..model.forest import FACTS, FORMAT, Forest
from ..model.migration import migrate
from ..model.training_record import is_mixed
from ..training.settings import as_mapping
from . import packing
from .atomic import replacing
from .model_checks import check_columns, check_id3, check_shape, check_training_rows, check_trees_model, require
from .plain_values import decode, encode

Class = TypeVar("Class", bound=type)

_ESTIMATORS: dict[str, Any] = {}  # by name
_FITTED = re.compile(r"_?[a-z][a-z0-9_]*_")  # the name of a fitted attribute
_DTYPES = {"I8", "I16", "I32", "U8", "U16", "U32", "F32", "F64"}
# What a description of the wrong form raises as it is read.
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def storable(cls: Class) -> Class:
    """Let a model file hold this class, though not its subclasses."""
    _ESTIMATORS[cls.__name__] = cls
    return cls


def save(model: Any, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model)
    name = type(model).__name__
    if _ESTIMATORS.get(name) is not type(model):
        raise TypeError(f"A model file holds no code, so it cannot hold the subclass {name}. Use pickle for it.")
    parameters = model.get_params(deep=False)
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
    if "monotonic_cst" in parameters and hasattr(model, "feature_names_in_"):
        parameters["monotonic_cst"] = as_mapping(parameters["monotonic_cst"])
    attributes = {key: value for key, value in vars(model).items() if _FITTED.fullmatch(key)}
    if _is_id3(model):
        tensors, attributes["nodes_"] = {}, {field: model.nodes_[field] for field in ID3_NODE.names or ()}
    else:
        tensors = packing.pack(model.forest_.trees)
        attributes["forest_"] = {fact: getattr(model.forest_, fact) for fact in FACTS}
    description = {
        "estimator": name,
        "parameters": {key: encode(value, tensors) for key, value in parameters.items()},
        "attributes": {key: encode(value, tensors) for key, value in sorted(attributes.items())},
    }
    write_tensors(tensors | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}, path)


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` wrote. Raises ValueError if the file is damaged, foreign or too new."""
    tensors, version = read_tensors(path)
    try:
        with np.errstate(all="ignore"):
            return _build(json.loads(tensors["description"].tobytes()), tensors, version)
    except _MALFORMED as error:
        problem = error if type(error) is ValueError else repr(error)
        raise ValueError(f"{path} is not a valid gpuforest model: {problem}.") from error


def _build(description: dict[str, Any], tensors: dict[str, Array], version: int) -> Any:
    parameters, attributes = (
        {key: decode(value, tensors) for key, value in description[part].items()}
        for part in ("parameters", "attributes")
    )
    require(all(map(_FITTED.fullmatch, attributes)), "an attribute is unknown")
    model = _ESTIMATORS[description["estimator"]](**parameters)
    vars(model).update(attributes)
    if _is_id3(model):
        fields = model.nodes_
        model.nodes_ = np.zeros(len(fields["column"]), ID3_NODE)
        for field in ID3_NODE.names or ():
            model.nodes_[field] = fields[field]
        check_id3(model)
    else:
        model.forest_ = _build_forest(model.forest_, tensors, version)
        check_trees_model(model, is_classifier(model))
    if "default_quantiles" in model.get_params():
        require(not is_mixed(model._history_), "a quantile forest comes from several fits")
        check_training_rows(model._training_rows_, model.forest_, model._history_["n_rows"])
    return model


def _build_forest(facts: dict[str, Any], tensors: dict[str, Array], version: int) -> Forest:
    """The trees are unpacked against the facts that every format has, since a migration may need them."""
    no_trees: Any = None
    shape = Forest(no_trees, facts["n_features"], facts["criterion"], facts["classes"], facts["n_outputs"])
    check_shape(shape)
    trees = packing.unpack(tensors, shape)
    facts = migrate(facts, version, trees.nodes)
    forest = Forest(trees, **{fact: facts[fact] for fact in FACTS})
    check_columns(forest)
    return forest


def _is_id3(model: Any) -> bool:
    return hasattr(type(model), "node")


def write_tensors(tensors: dict[str, Array], path: str | os.PathLike[str]) -> None:
    content = safetensors.numpy.save(tensors | {"checksum": _checksum(tensors)}, {"gpuforest": str(FORMAT)})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read_tensors(path: str | os.PathLike[str]) -> tuple[dict[str, Array], int]:
    """And the number of the file's format."""
    with open(path, "rb") as start:  # which also raises the usual errors for a path that cannot be read
        is_ours = b'"gpuforest"' in start.read(64)
    foreign = f"{path} is not a gpuforest model file. Those are written by a model's save(), and are not pickles."
    damaged = f"{path} is damaged: it was cut short or changed after it was saved. Copy or save it again."
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version, names = (file.metadata() or {}).get("gpuforest", ""), file.keys()
            require(re.fullmatch(r"[1-9][0-9]{0,8}", version), foreign)
            require(int(version) <= FORMAT, f"{path} has format {version}, from a newer gpuforest. Upgrade to open it.")
            require(all(file.get_slice(name).get_dtype() in _DTYPES for name in names), damaged)
            tensors = {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(damaged if is_ours else foreign) from error
    require(np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)), damaged)
    return tensors, int(version)


def _checksum(tensors: dict[str, Array]) -> Array:
    """A CRC-32 for each tensor, in the order of their names."""
    labels = {name: f"{name} {tensor.dtype} {tensor.size}".encode() for name, tensor in tensors.items()}
    return np.array([zlib.crc32(tensors[name], zlib.crc32(labels[name])) for name in sorted(tensors)], np.uint32)
