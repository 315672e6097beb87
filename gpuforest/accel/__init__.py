"""Run scikit-learn's forests and trees on gpuforest, with no change to the program. See docs/accel.md."""

import copy
from typing import Any

from ..estimators.parameters import check_values
from ..estimators.trees import DecisionTreeRegressor
from . import patching, workers
from .options import Options, state
from .twin import current_twin

__all__ = ["install", "is_installed", "to_gpuforest", "uninstall"]


def install(*, verbose: bool = False, device: str = "auto") -> None:
    """From now on, scikit-learn's forests and trees fit and predict with gpuforest, here and in joblib's workers.

    `verbose` says on standard error what ran where, and why. `device` is as for the estimators.
    """
    check_values(DecisionTreeRegressor(device=device), "device")
    workers.switch(Options(bool(verbose), device))


def uninstall() -> None:
    """Restore scikit-learn. Models that were fitted meanwhile keep their trees."""
    workers.switch(None)


def is_installed() -> bool:
    return patching.is_patched()


def to_gpuforest(estimator: Any) -> Any:
    """The gpuforest estimator that has the trees of an accelerated fit, for `save`, `shap_values` and the like."""
    twin = current_twin(estimator)
    if twin is None:
        raise ValueError(
            f"gpuforest did not grow this {type(estimator).__name__}'s trees, or they have been changed since. "
            "Fit it after install(verbose=True) to see why."
        )
    model = copy.copy(twin.model)
    if hasattr(estimator, "feature_names_in_"):
        model.feature_names_in_ = estimator.feature_names_in_
    return model


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext gpuforest.accel`. It keeps the options of an earlier `install`."""
    workers.switch(state.options or Options())


def unload_ipython_extension(shell: Any) -> None:
    uninstall()
