"""Generated frames on which a forest easily does worse than it could: many or idle categories, and rare events."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from bench.datasets import Dataset

Rng = np.random.Generator


def _numbers(rng: Rng, n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("x")


def _named(codes: np.ndarray) -> list[str]:
    return [f"level {code}" for code in codes]


def _shops(rng: Rng, n_levels: int, n_rows: int, n_classes: int = 0, tilts: bool = False) -> Dataset:
    """Each shop shifts the target, or tilts its slope. Classes are the target's quantiles."""
    shop, X = rng.integers(n_levels, size=n_rows), _numbers(rng, n_rows)
    effect = rng.normal(size=n_levels)[shop] * (X["x1"].to_numpy() + 0.5 if tilts else 1)
    y = effect + X["x0"].to_numpy() + rng.normal(size=n_rows) / 2
    X["shop"] = _named(shop)
    if n_classes:
        return Dataset(X, y.argsort().argsort() * n_classes // n_rows, "classification")
    return Dataset(X, y, "regression")


def _idle(rng: Rng, n_columns: int, n_levels: int, classifies: bool = False) -> Dataset:
    X, y = make_friedman1(1000, 5, noise=1, random_state=int(rng.integers(2**31)))
    idle = {f"idle{index}": _named(rng.integers(n_levels, size=len(y))) for index in range(n_columns)}
    frame = pd.DataFrame(X).add_prefix("x").assign(**idle)
    return Dataset(frame, (y > np.median(y)) * 1, "classification") if classifies else Dataset(frame, y, "regression")


def _ids(rng: Rng) -> Dataset:
    y, X = rng.integers(2, size=1000), _numbers(rng, 1000)
    return Dataset(X.assign(x0=X["x0"] + 1.5 * y, id=_named(10_000 + np.arange(1000))), y, "classification")


def _rare(rng: Rng, is_rare: Callable[[pd.DataFrame], pd.Series]) -> Dataset:
    X = _numbers(rng, 25_000)
    return Dataset(X, is_rare(X).to_numpy(np.int32), "classification")


def _heavy_tail(rng: Rng) -> Dataset:
    X = _numbers(rng, 10_000)
    y = X["x1"] + 50 * (X["x0"] > 2.8) + rng.normal(size=len(X))
    return Dataset(X, y.to_numpy(), "regression")


# Each split has a table of its own, since a rare class is too few rows for one table to tell.
TABLES: dict[str, Callable[[Rng], Dataset]] = {
    "50 shops": partial(_shops, n_levels=50, n_rows=4000),
    "70 shops": partial(_shops, n_levels=70, n_rows=4000),
    "2,000 shops": partial(_shops, n_levels=2000, n_rows=20_000),
    "200 shops, 2 classes": partial(_shops, n_levels=200, n_rows=8000, n_classes=2),
    "200 shops, 5 classes": partial(_shops, n_levels=200, n_rows=8000, n_classes=5),
    "200 shops tilt a slope": partial(_shops, n_levels=200, n_rows=8000, tilts=True),
    "2 idle columns of 50 levels": partial(_idle, n_columns=2, n_levels=50),
    "4 idle columns of 12 levels": partial(_idle, n_columns=4, n_levels=12),
    "2 idle columns, 2 classes": partial(_idle, n_columns=2, n_levels=50, classifies=True),
    "an id for each row": _ids,
    "a rare tail": partial(_rare, is_rare=lambda X: X["x0"] > 3),
    "two rare tails": partial(_rare, is_rare=lambda X: X["x0"].abs() > 3.1),
    "a narrow band": partial(_rare, is_rare=lambda X: (X["x0"] - 0.3).abs() < 0.003),
    "a rare corner": partial(_rare, is_rare=lambda X: (X["x0"] > 1.7) & (X["x1"] > 1.7)),
    "a rare, large step": _heavy_tail,
}
# Where ten splits are too few to tell: one holds out about 12 rows of the band, and the votes on those are close.
TABLE_SPLITS = {"a narrow band": 40}
