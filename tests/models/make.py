"""Write the fixtures of the current format: `python -m tests.models.make`. Leave those of a released format alone."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import gpuforest
from gpuforest.model.forest import FORMAT

N_ROWS = 120
FOLDER = Path(__file__).with_name(f"format-{FORMAT}")


def table():
    """Made by arithmetic alone, so that it never changes."""
    row = np.arange(N_ROWS)
    return pd.DataFrame(
        {
            "size": np.where(row % 9 == 0, np.nan, row * 37 % 101 / 7),
            "count": row * 5 % 13,
            "colour": np.array(["red", "green", "blue", "grün"])[row * row % 7 % 4],
        }
    )


def wide_table():
    """With a category of many levels, an ordered one, and a column that float32 cannot hold."""
    row = np.arange(N_ROWS)
    grades = pd.Categorical(row % 4, range(5), ordered=True)
    return table().assign(shop=[f"shop {number}" for number in row % 70], grade=grades, second=1.7e9 + row * 7 % 50)


def predictions(model):
    X = wide_table()[list(model.feature_names_in_)]
    shares = np.asarray(model.predict_proba(X)).tolist() if hasattr(model, "classes_") else None
    return {"predict": model.predict(X).tolist(), "predict_proba": shares}


def fit_models():
    X, row = table(), np.arange(N_ROWS)
    numbers, amount = X[["size", "count"]], X["count"] / 3 + (X["colour"] == "red") * 2 + row % 4
    labels, common = np.array(["low", "middle", "high"])[(amount // 3).astype(int) % 3], {"random_state": 0}
    classifier = gpuforest.RandomForestClassifier(3, max_depth=4, class_weight={"low": 2}, **common)
    return {
        "classes": classifier.fit(numbers, labels),
        "weighted": gpuforest.RandomForestClassifier(3, voting="weighted", **common).fit(numbers, amount > 4),
        "regression": gpuforest.RandomForestRegressor(20, max_depth=2, oob_score=True, **common).fit(numbers, amount),
        "outputs": gpuforest.DecisionTreeRegressor(max_depth=3, **common).fit(numbers, np.c_[amount, row]),
        "id3": gpuforest.ID3Classifier(max_depth=2).fit(X, labels),
        "categories": gpuforest.RandomForestClassifier(3, max_depth=4, **common).fit(X, labels),
        "means": gpuforest.RandomForestRegressor(3, max_depth=6, **common).fit(wide_table(), amount + row % 70 / 9),
        "quantiles": gpuforest.RandomForestQuantileRegressor(5, default_quantiles=[0.1, 0.8], **common).fit(X, amount),
        "monotonic": gpuforest.RandomForestRegressor(3, max_depth=4, monotonic_cst=[1, 0], **common).fit(
            numbers, amount
        ),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    models = fit_models()
    for name, model in models.items():
        model.save(FOLDER / f"{name}.gpf")
    (FOLDER / "all.pickle").write_bytes(pickle.dumps(models, protocol=5))
    (FOLDER / "predictions.json").write_text(json.dumps({name: predictions(model) for name, model in models.items()}))
