"""The named cases: a data set each, with the model to grow on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import datasets
from bench.datasets import Dataset, Split, Task
from bench.libraries import Option

DEFAULT_TREES = 100
# Fewer trees on the larger public sets keep the slowest library to seconds.
TREES_BY_NAME = {"flights": 30, "covertype": 50, "protein": 50, "fashion-mnist": 20}
# Generated cases hold out a quarter as many rows as they train on, within limits that keep the score steady and
# prediction short.
FEWEST_TEST_ROWS = 2_000
MOST_TEST_ROWS = 1_000_000
# The training rows of each option's two cases.
OPTION_ROWS = {"small": 2_000, "large": 100_000}


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable[[], Split]
    trees: int = DEFAULT_TREES
    max_depth: int | None = None
    option: Option = field(default_factory=Option)


def generated(
    train_rows: int,
    columns: int = datasets.HIGGS_COLUMNS,
    task: Task = "classification",
    n_classes: int = 2,
    transform: Callable[[np.ndarray], Any] | None = None,
    outputs: int = 1,
) -> Callable[[], Split]:
    """Return a loader of data like HIGGS, with held-out rows on top of `train_rows`."""

    def load() -> Split:
        test_rows = min(max(train_rows // 4, FEWEST_TEST_ROWS), MOST_TEST_ROWS)
        X, y = datasets.higgs_like(train_rows + test_rows, columns, task, n_classes)
        if outputs > 1:
            y = datasets.several_outputs(X, y, outputs)
        if transform:
            X = transform(X)
        return Split(X[:train_rows], y[:train_rows], X[train_rows:], y[train_rows:], task)

    return load


def stored(name: str, read: Callable[[], Dataset]) -> Case:
    """Make a case of real data. Missing values are filled, because not every peer takes them."""
    return Case(
        name, lambda: datasets.shuffled_split(datasets.fill_missing(read())), TREES_BY_NAME.get(name, DEFAULT_TREES)
    )


def small_and_large(
    name: str, option: Option, trees: tuple[int, int] = (100, 10), max_depth: int | None = None, **data: Any
) -> list[Case]:
    """Make an option's two cases. `trees` has a count for each, and `data` goes to `generated`."""
    return [
        Case(f"{name}-{size}", generated(rows, **data), count, max_depth, option)
        for (size, rows), count in zip(OPTION_ROWS.items(), trees, strict=True)
    ]


DEFAULT_CASES = (
    stored("digits", partial(datasets.bundled, "digits", "classification")),
    stored("breast-cancer", partial(datasets.bundled, "breast_cancer", "classification")),
    stored("diabetes", partial(datasets.bundled, "diabetes", "regression")),
    Case("higgs-400k", generated(320_000), trees=10),  # 400,000 rows, of which a fifth are held out
    Case("rows-500", generated(500)),
    Case("columns-10k", generated(200, columns=10_000)),
    Case("classes-100", generated(10_000, n_classes=100)),
    Case("depth-8", generated(50_000), max_depth=8),
    Case("one-hot", generated(20_000, transform=datasets.one_hot)),
    # The one case that keeps its NaN. A library that cannot take them fails it.
    Case("missing-30", generated(20_000, transform=partial(datasets.blank_cells, share=0.3))),
)

# scikit-learn-intelex hands a fit to plain scikit-learn unless oneDAL has the option.
SKLEARN, WITH_ONEDAL = ("sklearn",), ("sklearn", "sklearnex")
OUT_OF_BAG = Option(parameters={"oob_score": True}, peers=(*WITH_ONEDAL, "cuml"))

OPTION_CASES = (
    *small_and_large("extra-trees", Option("ExtraTrees", peers=WITH_ONEDAL)),
    *small_and_large("entropy", Option(parameters={"criterion": "entropy"}, peers=SKLEARN)),
    *small_and_large("weights", Option(weighted=True, peers=SKLEARN)),
    *small_and_large("weights-no-bootstrap", Option(parameters={"bootstrap": False}, weighted=True, peers=WITH_ONEDAL)),
    *small_and_large("outputs-4", Option(peers=SKLEARN), trees=(50, 4), task="regression", outputs=4),
    *small_and_large("sparse", Option(peers=SKLEARN), trees=(100, 4), transform=datasets.sparse_one_hot),
    *small_and_large("ccp-alpha", Option(parameters={"ccp_alpha": 1e-3}, peers=SKLEARN)),
    *small_and_large("max-leaf-nodes", Option(parameters={"max_leaf_nodes": 64}, peers=WITH_ONEDAL)),
    *small_and_large("min-impurity-decrease", Option(parameters={"min_impurity_decrease": 1e-3}, peers=WITH_ONEDAL)),
    *small_and_large("single-tree", Option("DecisionTree", peers=SKLEARN), trees=(1, 1)),
    *small_and_large("oob", OUT_OF_BAG),
    *small_and_large("adaboost", Option("AdaBoost", peers=SKLEARN), trees=(50, 50), max_depth=1),
)
GROUPS = {"options": [case.name for case in OPTION_CASES]}

LARGE_CASES = (
    Case("higgs-1m", generated(1_000_000), max_depth=16),
    Case("higgs-1m-deep", generated(1_000_000)),
    Case("higgs-1m-wide", generated(1_000_000, columns=220), max_depth=16),
    Case("higgs-1m-regression", generated(1_000_000, task="regression"), max_depth=16),
    Case("higgs-1m-classes-100", generated(1_000_000, n_classes=100), max_depth=16),
    Case("higgs-1m-oob", generated(1_000_000), max_depth=16, option=OUT_OF_BAG),
    Case("higgs-5m", generated(5_000_000), max_depth=16),
    Case("higgs-5m-deep", generated(5_000_000)),
    Case("higgs-10m-deep", generated(10_000_000), trees=500),
)


def from_files(
    paths: Sequence[Path], fashion_mnist: Path | None = None, target: str = "target", task: Task | None = None
) -> list[Case]:
    cases = [
        stored(name, partial(datasets.read_parquet, path, target, task))
        for name, path in datasets.find_parquet(paths).items()
    ]
    if fashion_mnist:
        if not any(fashion_mnist.glob("*-ubyte.gz")):
            raise ValueError(f"{fashion_mnist} is not a folder of gzipped IDX files (*-ubyte.gz).")
        cases.append(stored("fashion-mnist", partial(datasets.read_fashion_mnist, fashion_mnist)))
    return cases


def select(names: Sequence[str], file_cases: Sequence[Case] = ()) -> list[Case]:
    """Choose the named cases or groups, and also every case from a file unless the names pick among those."""
    if not names:
        return list(file_cases or DEFAULT_CASES)
    known = {case.name: case for case in (*DEFAULT_CASES, *OPTION_CASES, *LARGE_CASES, *file_cases)}
    names = [member for name in names for member in ([name] if name in known else GROUPS.get(name, [name]))]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"No case is called {', '.join(unknown)}. Choose from {', '.join([*GROUPS, *known])}.")
    named = [known[name] for name in dict.fromkeys(names)]
    return named if any(case in file_cases for case in named) else [*file_cases, *named]
