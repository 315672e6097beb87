"""Random forests for GPUs and CPUs. One seed gives one forest, on every device."""

from .forests import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .id3 import ID3Classifier
from .model_file import load
from .quantile_forest import RandomForestQuantileRegressor
from .sklearn_export import ExportError
from .trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExportError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "load",
]
__version__ = "0.1.0"
