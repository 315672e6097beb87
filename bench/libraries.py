"""Each library's forest on matched settings. None is imported until it is asked for."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

from bench.datasets import Task

# The share of distinct rows in a bootstrap sample, for a library that samples only without replacement.
BOOTSTRAP_SHARE = 1 - 1 / math.e


@dataclass(frozen=True)
class Settings:
    task: Task
    columns: int
    trees: int
    max_depth: int | None
    threads: int

    @property
    def max_features(self) -> int:
        return math.isqrt(self.columns) if self.task == "classification" else self.columns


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


def _forest(module_name: str, settings: Settings, **parameters: Any) -> Any:
    module = import_module(module_name)
    classify = settings.task == "classification"
    return (module.RandomForestClassifier if classify else module.RandomForestRegressor)(
        n_estimators=settings.trees,
        max_depth=settings.max_depth,
        max_features="sqrt" if classify else 1.0,
        random_state=0,
        **parameters,
    )


def _threaded_forest(module_name: str, settings: Settings, **parameters: Any) -> Any:
    return _forest(module_name, settings, n_jobs=settings.threads, **parameters)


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
    return model.forest_.n_nodes


def _sklearn_nodes(model: Any) -> int:
    return sum(tree.tree_.node_count for tree in model.estimators_)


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
            partial(_threaded_forest, "gpuforest", device="cpu"),
            _gpuforest_nodes,
        ),
        Library(
            "gpuforest-cuda",
            "cuda",
            ("gpuforest", "cupy", "numba_cuda"),
            partial(_threaded_forest, "gpuforest", device="cuda"),
            _gpuforest_nodes,
        ),
        Library("sklearn", "cpu", ("sklearn",), partial(_threaded_forest, "sklearn.ensemble"), _sklearn_nodes),
        Library(
            "sklearnex",
            "cpu",
            ("sklearnex",),
            partial(_threaded_forest, "sklearnex.ensemble"),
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
            partial(_forest, "cuml.ensemble"),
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
