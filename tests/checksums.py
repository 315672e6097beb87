"""Seeded forests, whose checksums in checksums.json hold on every device and under every version of the dependencies.

After a change that is meant to alter the trees, write them anew with `python -m tests.checksums`.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

from gpuforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

FILE = Path(__file__).with_suffix(".json")

# RandomState's stream is frozen, and sums and products of its draws round alike everywhere.
DRAWS = np.random.RandomState(0).random_sample((600, 8))
NUMBERS = np.where(DRAWS[:, 7:] < 0.1, np.nan, DRAWS[:, :5])
SHOPS, COLOURS = (DRAWS[:, 5] * 90).astype(int), (DRAWS[:, 6] * 5).astype(int)
TABLE = pd.DataFrame({"size": NUMBERS[:, 0], "shop": SHOPS.astype(str), "colour": pd.Categorical(COLOURS)})
AMOUNTS = 3 * DRAWS[:, 0] + 4 * DRAWS[:, 1] * DRAWS[:, 2] + SHOPS % 3 + COLOURS % 2
CLASSES, WEIGHTS = (AMOUNTS // 2).astype(int), DRAWS[:, 4] + 0.1

CASES = {
    "regression": (RandomForestRegressor(), NUMBERS, AMOUNTS, None),
    "two classes": (RandomForestClassifier(), NUMBERS, AMOUNTS > 4, None),
    "balanced classes": (RandomForestClassifier(class_weight="balanced"), NUMBERS, CLASSES, WEIGHTS),
    "extra trees": (ExtraTreesClassifier(), NUMBERS, CLASSES, None),
    "entropy": (RandomForestClassifier(criterion="entropy", ccp_alpha=0.005), NUMBERS, CLASSES, None),
    "poisson": (RandomForestRegressor(criterion="poisson", bootstrap=False), NUMBERS, AMOUNTS, WEIGHTS),
    "categories": (RandomForestRegressor(), TABLE, AMOUNTS, None),
}


def checksum(name, device):
    """Of every bit of the trees and of their predictions."""
    model, X, y, weights = CASES[name]
    model.set_params(n_estimators=4, random_state=0, device=device).fit(X, y, weights)
    arrays = *model.forest_.trees, getattr(model, "predict_proba", model.predict)(X)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


if __name__ == "__main__":
    FILE.write_text(json.dumps({name: checksum(name, "cpu") for name in CASES}, indent=2) + "\n")
