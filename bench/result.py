"""What one library did on one case."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from bench.libraries import Settings

Stage = Literal["fit", "predict", "predict_proba"]


@dataclass
class Result:
    case: str
    library: str
    settings: Settings
    train_rows: int
    test_rows: int
    repeats: int  # as asked for; a timeout can leave fewer times
    first_call_seconds: float = 0.0
    fit_seconds: list[float] = field(default_factory=list)
    predict_seconds: list[float] = field(default_factory=list)
    predict_proba_seconds: list[float] = field(default_factory=list)  # empty for regression
    score: float = 0.0  # held-out accuracy or R²
    nodes: int = 0
    peak_bytes: int = 0
    error: str | None = None  # if set, the measurements mean nothing

    def seconds(self, stage: Stage) -> float:
        """A regression's `predict` stands in for `predict_proba`."""
        return median(getattr(self, f"{stage}_seconds") or self.predict_seconds)
