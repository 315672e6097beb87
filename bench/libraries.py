"""Each library's model on matched settings. None is imported until it is asked for."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

from bench.datasets import Task

# The share of distinct rows in a bootstrap sample, for a library that samples only without replacement.
BOOTSTRAP_SHARE = 1 - 1 / math.e


@dataclass(frozen=True)
class Option:
    """How a case's model differs from a plain random forest."""

    kind: Literal["RandomForest", "ExtraTrees", "DecisionTree", "AdaBoost"] = "RandomForest"
    parameters: dict[str, Any] = field(default_factory=dict)  # in scikit-learn's words; under AdaBoost, the trees'
    weighted: bool = False
    peers: tuple[str, ...] | None = None  # the outside libraries that run it with their own code, if not all do

    @property
    def is_forest(self) -> bool:
        return self.kind in ("RandomForest", "ExtraTrees")

    def __str__(self) -> str:
        parameters = (f"{name}={value}" for name, value in self.parameters.items())
        return ", ".join([self.kind, *parameters, *["sample weights"] * self.weighted])


@dataclass(frozen=True)
class Settings:
    task: Task
    columns: int
    trees: int
    max_depth: int | None
    threads: int
    option: Option = field(default_factory=Option)

    @property
    def max_features(self) -> int:
        return math.isqrt(self.columns) if self.task == "classification" and self.option.is_forest else self.columns


@dataclass(frozen=True)
class Library:
    name: str
    device: Literal["cpu", "cuda"]
    modules: tuple[str, ...]  # what must be installed
    build: Callable[[Settings], Any]
    count_nodes: Callable[[Any], int]
    verify: Callable[[Any], None] = lambda model: None  # raises if other code than the library's fitted the model
    by_default: bool = True
    note: str = ""  # where its settings cannot match the others'

    @property
    def ours(self) -> bool:
        return self.modules[0] == "gpuforest"

    def supports(self, option: Option) -> bool:
        return self.ours or option.peers is None or self.name in option.peers


def _estimator(module_name: str, kind: str, task: Task, **parameters: Any) -> Any:
    name = kind + ("Classifier" if task == "classification" else "Regressor")
    return getattr(import_module(module_name), name)(random_state=0, **parameters)


def _model(module_name: str, settings: Settings, **parameters: Any) -> Any:
    """The module's forest or tree, or scikit-learn's AdaBoost over the module's trees."""
    option, task = settings.option, settings.task
    parameters |= {"max_depth": settings.max_depth, **option.parameters}
    if option.is_forest:
        parameters |= {"n_estimators": settings.trees, "max_features": "sqrt" if task == "classification" else 1.0}
        return _estimator(module_name, option.kind, task, **parameters)
    tree = _estimator(module_name, "DecisionTree", task, **parameters)
    if option.kind == "DecisionTree":
        return tree
    return _estimator("sklearn.ensemble", option.kind, task, estimator=tree, n_estimators=settings.trees)


def _threaded_model(module_name: str, settings: Settings, **parameters: Any) -> Any:
    return _model(module_name, settings, n_jobs=settings.threads, **parameters)


def _sklearn_model(settings: Settings) -> Any:
    """Its single trees are in another module, and run on one thread."""
    return (
        _threaded_model("sklearn.ensemble", settings) if settings.option.is_forest else _model("sklearn.tree", settings)
    )


def _xgboost_forest(settings: Settings, device: str) -> Any:
    """One boosting round of parallel trees, with no shrinkage and next to no regularisation."""
    import xgboost

    return (xgboost.XGBClassifier if settings.task == "classification" else xgboost.XGBRegressor)(
        n_estimators=1,
        num_parallel_tree=settings.trees,
        learning_rate=1.0,
        reg_lambda=1e-5,
        min_child_weight=0,  # a sum of hessians: the default of 1 would ask for four or more rows in a class leaf
        max_depth=settings.max_depth or 0,
        subsample=BOOTSTRAP_SHARE,
        colsample_bynode=min((settings.max_features + 0.5) / settings.columns, 1.0),  # XGBoost rounds down
        tree_method="hist",
        device=device,
        n_jobs=settings.threads,
        random_state=0,
    )


def _gpuforest_nodes(model: Any) -> int:
    return model.forest_.n_nodes if hasattr(model, "forest_") else sum(map(_gpuforest_nodes, model.estimators_))


def _sklearn_nodes(model: Any) -> int:
    return sum(tree.tree_.node_count for tree in getattr(model, "estimators_", [model]))


def _xgboost_nodes(model: Any) -> int:
    return sum(tree.count("\n") for tree in model.get_booster().get_dump())


def _cuml_nodes(model: Any) -> int:
    forest = model.as_treelite()
    return sum(int(forest.get_tree_accessor(index).get_field("num_nodes")[0]) for index in range(forest.num_tree))


def _verify_onedal(model: Any) -> None:
    if not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("it handed the fit to plain scikit-learn, as it does when values are missing")


def _verify_xgboost_cuda(model: Any) -> None:
    device = json.loads(model.get_booster().save_config())["learner"]["generic_param"]["device"]
    if not device.startswith("cuda"):
        raise RuntimeError("it found no usable GPU and fell back to the CPU")


_XGBOOST_NOTE = (
    "XGBoost runs one round of parallel trees on 256 bins. It draws 63% of the rows without replacement in place of "
    "a bootstrap, splits on gradients, and with more than two classes grows a whole forest for each class."
)

LIBRARIES = {
    library.name: library
    for library in (
        Library(
            "gpuforest-cpu",
            "cpu",
            ("gpuforest",),
            partial(_threaded_model, "gpuforest", device="cpu"),
            _gpuforest_nodes,
        ),
        Library(
            "gpuforest-cuda",
            "cuda",
            ("gpuforest", "cupy", "numba_cuda"),
            partial(_threaded_model, "gpuforest", device="cuda"),
            _gpuforest_nodes,
        ),
        Library("sklearn", "cpu", ("sklearn",), _sklearn_model, _sklearn_nodes),
        Library(
            "sklearnex",
            "cpu",
            ("sklearnex",),
            partial(_threaded_model, "sklearnex.ensemble"),
            _sklearn_nodes,
            _verify_onedal,
            note="scikit-learn-intelex uses its default of 256 bins.",
        ),
        Library(
            "xgboost-cpu",
            "cpu",
            ("xgboost",),
            partial(_xgboost_forest, device="cpu"),
            _xgboost_nodes,
            by_default=False,  # the slowest by far on deep trees
            note=_XGBOOST_NOTE,
        ),
        Library(
            "xgboost-cuda",
            "cuda",
            ("xgboost",),
            partial(_xgboost_forest, device="cuda"),
            _xgboost_nodes,
            _verify_xgboost_cuda,
            note=_XGBOOST_NOTE,
        ),
        Library(
            "cuml",
            "cuda",
            ("cuml",),
            partial(_model, "cuml.ensemble"),
            _cuml_nodes,
            note="cuML uses its default of 128 bins.",
        ),
    )
}


def usable(has_gpu: bool) -> list[str]:
    """The libraries to run when none is named."""
    return [
        library.name
        for library in LIBRARIES.values()
        if library.by_default and (has_gpu or library.device == "cpu") and all(map(find_spec, library.modules))
    ]
