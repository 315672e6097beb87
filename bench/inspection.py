"""Time each way of looking inside a forest beside its peer, on a table and on a tenth of it.

python -m bench inspection [--data FILE...] [--only NAME...]
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import sklearn.ensemble
import sklearn.inspection
from sklearn.metrics import mean_pinball_loss

import gpuforest
from bench import datasets, machine, report
from bench.datasets import Split
from bench.worker import timed

GROWTH = 10
QUANTILES = [0.05, 0.5, 0.95]
N_NEIGHBORS = 5
SHAP_ROWS, PEER_SHAP_ROWS = 1000, 10
LEGEND = (
    "Our times are the best of the repeats, after a call that loads the kernels. A peer runs once, on all cores if it "
    "can. Forests are fitted on four fifths of the rows; the others are predicted, explained or given neighbours."
)


class Timing(NamedTuple):
    job: str
    ours: float
    peer: str
    theirs: float
    note: str = ""


def _best(options: argparse.Namespace, job: Callable[[], Any]) -> tuple[float, Any]:
    result = job()
    return min(timed(job)[0] for _ in range(options.repeats)), result


def _fit(library: Any, split: Split, options: argparse.Namespace) -> Any:
    forest = library.RandomForestRegressor if split.task == "regression" else library.RandomForestClassifier
    own = {"device": options.device} if library is gpuforest else {}
    return forest(options.trees, n_jobs=-1, random_state=0, **own).fit(split.X_train, split.y_train)


def permutation(split: Split, options: argparse.Namespace) -> Iterator[Timing]:
    data, forest = split[:2], _fit(gpuforest, split, options)
    ours = _best(options, lambda: forest.oob_permutation_importance(*data))[0]
    for whose, model in ("its own", _fit(sklearn.ensemble, split, options)), ("our", forest):
        theirs = timed(lambda own: sklearn.inspection.permutation_importance(own, *data, n_repeats=1), model)[0]
        yield Timing("oob_permutation_importance", ours, f"scikit-learn, one repeat, on {whose} forest", theirs)


def curve(split: Split, options: argparse.Namespace) -> Iterator[Timing]:
    data, forest, stock = split[:2], _fit(gpuforest, split, options), _fit(sklearn.ensemble, split, options)

    def vote_tree_by_tree() -> None:
        for tree, drawn in zip(stock.estimators_, stock.estimators_samples_, strict=True):
            getattr(tree, "predict_proba", tree.predict)(np.delete(split.X_train, drawn, axis=0))

    ours = _best(options, lambda: forest.oob_curve(*data))[0]
    yield Timing("oob_curve", ours, "scikit-learn's trees, only voting out of bag", timed(vote_tree_by_tree)[0])


def shapley(split: Split, options: argparse.Namespace) -> Iterator[Timing]:
    import shap

    forest, X = _fit(gpuforest, split, options), split.X_test[:SHAP_ROWS]
    theirs, expected = timed(shap.TreeExplainer(forest).shap_values, X[:PEER_SHAP_ROWS])
    for rows in X[:1], X[:PEER_SHAP_ROWS], X:
        ours, values = _best(options, lambda rows=rows: forest.shap_values(rows))  # type: ignore[misc]
        gap = np.abs(values[:PEER_SHAP_ROWS] - expected[: len(rows)]).max()
        job, note = f"shap_values, per row of {len(rows):,}", f"greatest difference {gap:.0e}"
        yield Timing(job, ours / len(rows), "shap.TreeExplainer", theirs / len(expected), note)


def _pinball_loss(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean([mean_pinball_loss(y, own, alpha=q) for q, own in zip(QUANTILES, predicted.T, strict=True)]))


def quantiles(split: Split, options: argparse.Namespace) -> Iterator[Timing]:
    import quantile_forest

    if split.task != "regression":
        return
    settings = {"n_estimators": options.trees, "min_samples_leaf": options.min_samples_leaf, "random_state": 0}
    forest = gpuforest.RandomForestQuantileRegressor(device=options.device, **settings)
    peer = quantile_forest.RandomForestQuantileRegressor(n_jobs=-1, **settings)
    ours = _best(options, lambda: forest.fit(*split[:2]))[0]
    yield Timing("quantile fit", ours, "quantile-forest", timed(peer.fit, *split[:2])[0])
    ours, predicted = _best(options, lambda: forest.predict(split.X_test, QUANTILES))
    theirs, expected = timed(peer.predict, split.X_test, QUANTILES)
    ratio = _pinball_loss(split.y_test, predicted) / _pinball_loss(split.y_test, expected)
    yield Timing("quantile predict", ours, "quantile-forest", theirs, f"pinball loss {ratio - 1:+.1%}")


def neighbors(split: Split, options: argparse.Namespace) -> Iterator[Timing]:
    forest = _fit(gpuforest, split, options)

    def mark_leaves(X: np.ndarray) -> Any:
        nodes = forest.apply(X) + forest.forest_.trees.node_starts[:-1]
        arrays = np.ones(nodes.size, np.int32), nodes.ravel(), np.arange(0, nodes.size + 1, options.trees)
        return scipy.sparse.csr_array(arrays, shape=(len(X), forest.forest_.n_nodes))

    ours = _best(options, lambda: forest.neighbors(split.X_test, split.X_train, N_NEIGHBORS))[0]
    theirs = timed(lambda: mark_leaves(split.X_test) @ mark_leaves(split.X_train).T)[0]
    yield Timing("neighbors", ours, "SciPy's sparse product of our leaves, unranked", theirs)


# Each job, with the package that its peer needs.
JOBS = {
    "permutation": (permutation, "sklearn"),
    "curve": (curve, "sklearn"),
    "shap": (shapley, "shap"),
    "quantiles": (quantiles, "quantile_forest"),
    "neighbors": (neighbors, "scipy"),
}


def _measure(name: str, data: datasets.Dataset, options: argparse.Namespace) -> Iterator[list[str]]:
    whole = datasets.shuffled_split(datasets.fill_missing(data))  # quantile-forest takes no missing values
    for n_rows in len(whole.y_train) // GROWTH, len(whole.y_train):
        split = whole._replace(X_train=whole.X_train[:n_rows], y_train=whole.y_train[:n_rows])
        split = split._replace(X_test=whole.X_test[: n_rows // 4], y_test=whole.y_test[: n_rows // 4])
        for measure, _ in map(JOBS.__getitem__, options.only):
            for job, ours, peer, theirs, note in measure(split, options):
                times = [report.duration(ours), peer, report.duration(theirs), f"{theirs / ours:.1f}"]
                yield [name, f"{n_rows:,}", job, *times, note]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench inspection", description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="Parquet files (default: a generated table)")
    parser.add_argument("--rows", type=int, default=20_000, help="of the generated table")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--min-samples-leaf", type=int, default=1, help="of the quantile forests")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(argv)
    for name in [name for name in options.only if not find_spec(JOBS[name][1])]:
        print(f"Leaving out {name}, since {JOBS[name][1]} is not installed.", file=sys.stderr)
        options.only.remove(name)

    tables = {name: datasets.read_parquet(path) for name, path in datasets.find_parquet(options.data).items()}
    tables = tables or {
        "higgs-like": datasets.Dataset(*datasets.higgs_like(options.rows, task="regression"), "regression")
    }
    lines = []
    for name, data in tables.items():
        for line in _measure(name, data, options):
            print(", ".join(line), file=sys.stderr, flush=True)
            lines.append(line)
    table = report.markdown_table(["data", "rows", "job", "time", "peer", "its time", "lead", "note"], lines)
    print(report.machine_list(machine.describe()), table, f"{options.trees} trees. {LEGEND}", sep="\n\n")


if __name__ == "__main__":
    main()
