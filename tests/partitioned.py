"""Tables and options for which a fit in parts, here or on a cluster, must give the forest of an ordinary fit."""

import itertools

import joblib
import numpy as np
import pandas as pd

from gpuforest import DecisionTreeRegressor, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

N_ROWS = 600
# The first part is empty, as is one in the middle. One has a single row, and one has no row with weight.
CUTS = [0, 0, 1, 200, 200, 230, 450, N_ROWS]


def make_frame():
    """Only the last part has the soil "peat", the class "rare" and any value of `late`."""
    rng, is_last = np.random.default_rng(0), np.arange(N_ROWS) >= CUTS[-2]
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
            "fine": 1 + rng.integers(50, size=N_ROWS) * 1e-12,
            "soil": np.where(is_last & (rng.random(N_ROWS) < 0.5), "peat", rng.choice(["clay", "sand"], N_ROWS)),
            "plot": rng.integers(90, size=N_ROWS),
            "sown": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=N_ROWS), "D"),
            "late": pd.Series(np.where(is_last, rng.random(N_ROWS) < 0.5, None), dtype=object),
        }
    )
    amounts = X["size"].fillna(0).to_numpy() + (X["soil"] == "clay").to_numpy() + rng.normal(size=N_ROWS)
    labels = np.where(is_last & (amounts > 1), "rare", np.where(amounts > 0.5, "yes", "no"))
    return X, amounts, labels


FRAME, AMOUNTS, LABELS = make_frame()
NUMBERS = FRAME[["size", "fine", "plot"]].to_numpy(np.float32)
WEIGHTS = np.arange(N_ROWS) % 4 * 0.7
WEIGHTS[200:230] = 0


def forest(kind=RandomForestClassifier, **parameters):
    return kind(**{"n_estimators": 27, "max_depth": 6, "oob_score": True, "random_state": 0} | parameters)


def regressor(**parameters):
    return forest(RandomForestRegressor, **parameters)


# Each is (estimator, X, y, weights).
CASES = {
    "table": (forest(categorical_features=["plot"]), FRAME, LABELS, None),
    "weights": (regressor(categorical_features=["late"], max_bins=20), FRAME, AMOUNTS, WEIGHTS),
    "weightless class": (forest(), FRAME, LABELS, 1.0 * (LABELS != "no")),
    "balanced": (forest(class_weight="balanced", voting="hard", max_samples=0.5), NUMBERS, LABELS, WEIGHTS),
    "subsample": (forest(class_weight="balanced_subsample", max_features_per_tree=2), NUMBERS, LABELS, None),
    "weighted votes": (forest(voting="weighted", categorical_features=[2]), NUMBERS, LABELS, WEIGHTS),
    "outputs": (forest(), FRAME, np.stack([AMOUNTS > 0, AMOUNTS.round().clip(0, 2)], axis=1).astype(int), None),
    "pruned": (regressor(ccp_alpha=0.01, max_leaf_nodes=12, monotonic_cst=[1, 0, 0]), NUMBERS, AMOUNTS, None),
    "extra trees": (forest(ExtraTreesRegressor, oob_score=False), NUMBERS, np.c_[AMOUNTS, AMOUNTS**2], WEIGHTS),
    "one tree": (DecisionTreeRegressor(criterion="poisson", random_state=0), FRAME, AMOUNTS**2, None),
}


def cut(rows, cuts=CUTS):
    return [rows[start:stop] for start, stop in itertools.pairwise(cuts)]


def digest(value):
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, joblib.hash(value.tolist() if value.dtype == object else value.tobytes())
    if isinstance(value, dict):
        return {name: digest(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [digest(item) for item in value]
    return digest(value.__getstate__()) if hasattr(value, "trees") else value


def learned(model):
    """Every fitted attribute but those that say where the fit ran, in a form that compares bit for bit."""
    return digest({name: value for name, value in vars(model).items() if name.endswith("_") and "device" not in name})
