"""Random forests for GPUs and CPUs. One seed gives one forest, on every device."""

import importlib
import sys
from types import ModuleType

from ._version import __version__ as __version__
from .estimators.forests import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .estimators.id3 import ID3Classifier
from .estimators.quantile_forest import RandomForestQuantileRegressor
from .estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from .io.model_file import load
from .io.skl2onnx_converter import register_with_skl2onnx
from .io.sklearn_export import ExportError

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExportError",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "load",
]

register_with_skl2onnx(map(globals().get, __all__))


def __getattr__(name: str) -> ModuleType:
    """`gpuforest.accel` needs no import of its own, and costs nothing until it is used."""
    if name != "accel":
        raise AttributeError(f"module 'gpuforest' has no attribute {name!r}")
    return importlib.import_module("gpuforest.accel")


# A pickle names the modules of its classes. These are where format 1 had them.
sys.modules.update(
    {
        f"gpuforest.{name}": sys.modules[f"gpuforest.estimators.{name}"]
        for name in ("forests", "trees", "id3", "quantile_forest")
    }
    | {"gpuforest.forest": sys.modules["gpuforest.model.forest"]}
)
