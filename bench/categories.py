"""AUC on tables with text columns and two classes: `python -m bench.categories FILE.parquet ...`.

The peers are scikit-learn on codes and, if it is installed, YDF at the same depth and leaf size.
"""

import argparse
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from gpuforest import RandomForestClassifier

from .report import markdown_table

N_SPLITS = 5


def ydf_scores(train: pd.DataFrame, labels: Any, test: pd.DataFrame, trees: int, seed: int) -> Any:
    import ydf

    learner = ydf.RandomForestLearner(
        "target", num_trees=trees, max_depth=-1, min_examples=1, random_seed=seed, compute_oob_performances=False
    )
    return learner.train(train.assign(target=labels), verbose=0).predict(test)


def one_split(frame: pd.DataFrame, y: Any, trees: int, seed: int) -> dict[str, float]:
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=seed)
    ours = RandomForestClassifier(trees, oob_score=True, random_state=seed).fit(frame.iloc[train], y[train])
    text = frame.select_dtypes(exclude="number")
    codes = frame.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text}).to_numpy(np.float32)
    stock = ensemble.RandomForestClassifier(trees, n_jobs=-1, random_state=seed).fit(codes[train], y[train])
    scores = {
        "gpuforest": ours.predict_proba(frame.iloc[test])[:, 1],
        "scikit-learn": stock.predict_proba(codes[test])[:, 1],
    }
    if importlib.util.find_spec("ydf"):
        plain = frame.assign(**{name: text[name].astype(object).fillna("") for name in text})
        scores["YDF"] = ydf_scores(plain.iloc[train], y[train], plain.iloc[test], trees, seed)
    areas = {name: roc_auc_score(y[test], score) for name, score in scores.items()}
    shares = ours.oob_decision_function_[:, 1]
    scored = ~np.isnan(shares)
    return areas | {"gpuforest, out of bag": roc_auc_score(y[train][scored], shares[scored])}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.categories", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Parquet files with the label in the column `target`")
    parser.add_argument("--trees", type=int, default=100)
    options, rows = parser.parse_args(), []
    for path in options.files:
        frame = pd.read_parquet(path)
        y = pd.factorize(frame.pop("target"), sort=True)[0]
        means = pd.DataFrame(one_split(frame, y, options.trees, seed) for seed in range(N_SPLITS)).mean()
        rows.append([path.stem, *(f"{area:.4f}" for area in means)])
    print(markdown_table(["data", *means.index], rows))


if __name__ == "__main__":
    main()
