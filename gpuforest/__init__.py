"""Random forests for GPUs and CPUs. One seed gives one forest, on every device."""

from .estimators import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
__version__ = "0.1.0"
