"""What the layers below the estimators may ask of a fitted one."""

from typing import Any, Protocol

from gpuforest_kernels.layout import Array

from .forest import Forest
from .training_record import TrainingRecord


class Fitted(Protocol):
    forest_: Forest
    _history_: TrainingRecord
    n_features_in_: int
    n_jobs: int | None
    device: str
    max_bins: int


def output_classes(model: Any) -> list[Array]:
    """Each output's labels. There are none in regression."""
    classes = getattr(model, "classes_", [])
    return classes if isinstance(classes, list) else [classes]
