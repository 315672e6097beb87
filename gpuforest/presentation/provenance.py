"""What can be known of whether a model was trained on some rows, and so what their scores may be called.

A model keeps a checksum of its training rows, and no copy. So it recognises all of them in their order, and can then
score them out of bag. Of other rows it can show signs that it has seen them, but it can never show that it has not.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..prediction.voting import average_votes, class_shares, find_leaves
from ..runtime.devices import cpu_backend
from ..runtime.progress import Progress
from ..training.out_of_bag.chances import TooFewOutOfBag
from ..training.out_of_bag.replay import Bags, RunningVotes, ballots
from ..training.out_of_bag.scores import of_scored
from .summary import has_bags, predicts_quantiles

CHECKED_TREES = 16
LUCKY_ROWS = 30  # a good model may well get this many new rows right
# An error must lie this many standard errors, and this part, below the out-of-bag error to count as a sign.
STANDARD_ERRORS, LEAST_DROP = 3.0, 0.05
# Only a third of the trees vote out of bag, which overstates the error by a part of up to this over their number.
FEW_TREES = 4


class Standing(NamedTuple):
    label: str
    reason: str
    trust: str  # "known", "assumed" or "doubted"


class Scored(NamedTuple):
    """The rows that may be scored, which may be none."""

    standing: Standing
    actual: Array  # amounts, or places among the classes with -1 for any other label
    predicted: Array  # amounts, or rows x classes of shares
    weights: Array | None = None  # how many rows each stands for, if heavy rows are seldom out of bag
    has_fine_shares: bool = True  # whether the shares can be scored as probabilities


OUT_OF_BAG = Standing(
    "Out of bag", "These are the training rows. Each is predicted only by the trees that never drew it.", "known"
)
_VOUCHED = Standing(
    "Held out, as stated",
    "The command was given --held-out. The model keeps no copy of its rows, so it cannot confirm that.",
    "assumed",
)
_UNPROVEN = Standing(
    "Held out only if these rows are new",
    "This is not the training table as it was given, but the model keeps no copy of its rows and cannot rule out that "
    "some are here. Any that are make the scores too good. If you know that none is, pass --held-out.",
    "assumed",
)
_MEND = (
    "Scores on training rows are too good, so none are shown. Give new rows{}. "
    "If you know that these rows are new, pass --held-out."
)


def score_honestly(model: Any, table: Table, actual: Array, is_vouched: bool) -> Scored:
    """For a model with one output. `is_vouched` is the user's word that the rows are held out."""
    if (scored := _out_of_bag(model, table, actual)) is not None:
        return scored
    predicted = _present(model, average_votes(model.forest_, table, cpu_backend(model.n_jobs)))
    too_good = _beats_out_of_bag(model, actual, predicted) if _has_reference(model) else _never_errs(actual, predicted)
    signs = f"{_has_same_size(model, table) or _fills_every_leaf(model, table)} {too_good}".strip()
    if not signs:
        return Scored(_VOUCHED if is_vouched else _UNPROVEN, actual, predicted)
    if is_vouched:
        reason = f"The command was given --held-out, but these may be training scores. {signs}"
        return Scored(Standing("In doubt: may include training rows", reason, "doubted"), actual, predicted)
    mend = _MEND.format(", or the training table unchanged and in its order for scores out of bag" * has_bags(model))
    return Scored(
        Standing("Not scored: may include training rows", f"{signs} {mend}", "doubted"), actual[:0], predicted[:0]
    )


def labels_of(model: Any, actual: Array) -> Array:
    """As `fit` takes them."""
    return model.classes_[actual] if model.forest_.classes else actual


def _present(model: Any, votes: Array) -> Array:
    forest = model.forest_
    return class_shares(votes, forest, [model.classes_], cpu_backend(1))[0] if forest.classes else votes[:, 0]


def _out_of_bag(model: Any, table: Table, actual: Array) -> Scored | None:
    """None unless these are the training rows, and some tree left some out."""
    if model.forest_.classes and actual.min() < 0:
        return None
    try:
        bags = Bags(model, table, labels_of(model, actual), cpu_backend(model.n_jobs))
    except ValueError:
        return None
    running = RunningVotes(bags)
    for rows, votes in ballots(bags, Progress(False, "cpu"), "scored"):
        running.add(rows, votes)
    rows, kept = np.flatnonzero(running.weights), model._history_["kept"]
    votes = running.means(rows)
    row_errors = np.zeros(len(bags.targets))
    n_trees = model.forest_.n_trees
    row_errors[rows] = bags.errors(votes, rows)
    actual, predicted = actual[rows if kept is None else kept[rows]], _present(model, votes)
    try:
        weights = of_scored(running.row_weights(row_errors, n_trees), rows)
    except TooFewOutOfBag as shortfall:
        reason = f"These are the training rows. {shortfall} Or give new rows."
        return Scored(Standing("Not scored: too few rows out of bag", reason, "doubted"), actual[:0], predicted[:0])
    return Scored(OUT_OF_BAG, actual, predicted, weights, bags.chances.have_fine_shares(n_trees))


def _has_reference(model: Any) -> bool:
    """Whether `oob_score_` is the accuracy or the R² of the trees' mean vote."""
    is_default = not hasattr(model, "_oob_metric_") and not predicts_quantiles(model)
    return is_default and not np.isnan(getattr(model, "oob_score_", np.nan))


def _has_same_size(model: Any, table: Table) -> str:
    """As a copy has that was reordered or edited."""
    sizes = model._history_["n_rows"], model._history_["n_given"]  # without and with the rows that had no weight
    return "The table has exactly as many rows as the training table." * (table.shape[0] in sizes)


def _fills_every_leaf(model: Any, table: Table) -> str:
    """A table that holds all the training rows, in any order, sends each leaf as many rows as it was grown on."""
    forest = model.forest_
    n_rows = model._history_["n_rows"]
    cpu = cpu_backend(model.n_jobs)
    if table.shape[0] < n_rows:
        return ""
    leaves = find_leaves(forest.on(cpu), range(min(forest.n_trees, CHECKED_TREES)), table, cpu)
    for tree, reached in enumerate(leaves.T):
        grown_on = -forest.tree_nodes(tree)["child"]
        if (np.bincount(reached, minlength=len(grown_on)) < grown_on).any():
            return ""
    return "The table could hold all the training rows: it is larger, and fills every leaf that was checked."


def _beats_out_of_bag(model: Any, actual: Array, predicted: Array) -> str:
    """Whether the error is too far below the out-of-bag error for chance. Easier rows would do that too."""
    expected = (1 - model.oob_score_) * max(1 - LEAST_DROP - FEW_TREES / model.forest_.n_trees, 0)
    if model.forest_.classes:
        drop, spread = expected - (predicted.argmax(axis=1) != actual).mean(), (expected * (1 - expected)) ** 0.5
    else:
        allowed = expected * (actual - actual.mean()) ** 2
        drops = allowed - (actual - predicted) ** 2
        drop, spread = drops.mean(), max(drops.std(), allowed.std())
    standard_error = spread * (1 / len(actual) + 1 / model._history_["n_rows"]) ** 0.5
    is_sign = drop > STANDARD_ERRORS * standard_error
    return "The model does better on these rows than out of bag, by more than chance explains." * bool(is_sign)


def _never_errs(actual: Array, predicted: Array) -> str:
    is_right = predicted.argmax(axis=1) == actual if predicted.ndim == 2 else np.isclose(predicted, actual, 1e-9, 0)
    is_sign = len(actual) > LUCKY_ROWS and is_right.all()
    return "The model is right on every row, as deep trees are on their training rows." * bool(is_sign)
