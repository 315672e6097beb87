"""After `gpuforest compile`, jobs find all their kernels."""

import subprocess
import sys

import pytest

from tests.models.make import FOLDER

pytestmark = pytest.mark.slow

PROGRAM = """
import sys, warnings
import numpy as np, pandas as pd
import gpuforest
from gpuforest.cli import main
from gpuforest_kernels import cache
from tests.models.make import wide_table

asked, read = [], cache.read
cache.read = lambda path: (asked.append(path.name.partition("-")[0]), read(path))[1]
assert main(["compile", *sys.argv[1:]]) == 0
compiled, asked, frame = set(asked), [], wide_table()
if sys.argv[1:]:
    model = gpuforest.load(sys.argv[1])
    for rows in frame, frame[:1]:
        model.predict(rows[list(model.feature_names_in_)])
    assert not any("grow" in name or "rank" in name for name in compiled), compiled
else:
    rng = np.random.default_rng(0)
    wide, tall = rng.random((300, 400), np.float32), np.asfortranarray(rng.random((80_000, 3)))
    for X in frame, wide, tall, tall[::2, :2].astype(np.float32), (wide * 9).astype(np.uint8):
        for y in np.arange(len(X)) % 5, np.arange(len(X)) % 2, rng.random(len(X)):
            forest = gpuforest.RandomForestClassifier if y.dtype.kind == "i" else gpuforest.ExtraTreesRegressor
            model = forest(3, bootstrap=True, oob_score=True, min_samples_leaf=3, max_leaf_nodes=9).fit(X, y)
            model.predict(X), model.predict(X[:1]), model.feature_importances_, model.shap_values(X[:2])
assert not asked, asked
"""


@pytest.mark.parametrize("model", [None, "means", "classes", "quantiles", "id3"])
def test_nothing_is_left_to_compile(model):
    arguments = [FOLDER / f"{model}.gpf"] if model else []
    done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
