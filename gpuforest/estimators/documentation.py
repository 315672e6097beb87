"""What each parameter means, for `help()` on any estimator that has it."""

import inspect
import textwrap
from typing import TypeVar

from sklearn.base import ClassifierMixin

from ..model.criteria import CRITERIA

Class = TypeVar("Class", bound=type)

WIDTH = 100
_COUNT = 'int, float, "sqrt", "log2" or None'
# Each parameter's forms, and its meaning.
PARAMETERS = {
    "n_estimators": ("int", "The number of trees."),
    "default_quantiles": (
        'float, list of floats or "mean"',
        "What `predict` gives unless told otherwise, and what `score`, `oob_prediction_` and `oob_score_` are of.",
    ),
    "criterion": ("{criteria}", "How the quality of a split is measured."),
    "splitter": ('"best" or "random"', "Search each feature for its best cut, or try one random cut of each."),
    "max_depth": ("int or None", "The most splits from the root to a leaf. None sets no limit."),
    "min_samples_split": ("int or float", "The fewest rows of a node that may split. A float is a share of all rows."),
    "min_samples_leaf": ("int or float", "The fewest rows of a leaf. A float is a share of all rows."),
    "min_weight_fraction_leaf": ("float", "The least share of the total weight that a leaf must have."),
    "max_features": (_COUNT, "How many features a node tries. A float is a share of them, and None is all."),
    "max_leaf_nodes": ("int or None", "The most leaves of a tree, which keeps the splits that gain most."),
    "min_impurity_decrease": (
        "float",
        "The least impurity that a split must remove, times its node's share of weight.",
    ),
    "bootstrap": ("bool", "Whether each tree draws its rows with replacement, or takes them all."),
    "oob_score": (
        "bool, function or str",
        "Whether to score each row with the trees that never drew it. A function metric(y, predicted) or a scorer's "
        "name replaces the default score.",
    ),
    "n_jobs": (
        "int or None",
        "CPU threads. None uses every core that the process may use, or its share inside a joblib worker.",
    ),
    "random_state": ("int, RandomState or None", "The seed. One seed gives one model, on every device."),
    "verbose": ("int", "Whether to report progress."),
    "warm_start": ("bool", "Whether `fit` keeps the trees so far, and adds more up to `n_estimators`."),
    "class_weight": (
        'dict, list of dicts, "balanced" or None',
        'Each class\'s weight, with a dict for each output. "balanced" gives the classes equal totals, and a '
        "forest's \"balanced_subsample\" does so within each tree's draws.",
    ),
    "ccp_alpha": ("float", "The cost of a leaf in cost-complexity pruning. 0 prunes nothing."),
    "max_samples": ("int, float or None", "How many rows each tree draws. A float is a share of the total weight."),
    "monotonic_cst": (
        "list, dict or None",
        "For each feature, 1 if the prediction must rise with it, -1 if it must fall, and otherwise 0.",
    ),
    "max_features_per_tree": (_COUNT, "How many of the columns each tree sees. `max_features` then draws from those."),
    "voting": (
        '"soft", "hard" or "weighted"',
        "Average the leaves' shares, or give each tree one vote, or a vote as large as its out-of-bag accuracy.",
    ),
    "categorical_features": (
        "list of names, positions or booleans, or None",
        "Columns of numbers to treat as categories. Columns of text or of a categorical type always are.",
    ),
    "max_bins": ("int", "The most levels that a column keeps. One with no more distinct values keeps them all."),
    "device": (
        '"auto", "cpu", "cuda" or "cuda:N"',
        '"auto" takes a usable GPU unless the job is too small to gain from it. After a fit, `device_` and '
        "`device_reason_` say where it ran and why.",
    ),
}
_ATTRIBUTES = "\n\nAttributes\n"


def documented(cls: Class) -> Class:
    """Add the parameters to a class's docstring, ahead of any attributes."""
    classifies = issubclass(cls, ClassifierMixin)
    criteria = " or ".join(f'"{name}"' for name, criterion in CRITERIA.items() if criterion.classifies == classifies)
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        forms, meaning = PARAMETERS[name]
        automatic = '"auto", ' * (name in getattr(cls, "_automatic", ()))
        lines.append(f"{name} : {automatic}{forms.format(criteria=criteria)}, default={parameter.default!r}")
        lines += textwrap.wrap(meaning, WIDTH, initial_indent="    ", subsequent_indent="    ")
    summary, heading, attributes = inspect.cleandoc(cls.__doc__ or "").partition(_ATTRIBUTES)
    cls.__doc__ = summary + "\n\n" + "\n".join(lines) + heading + attributes + "\n"
    return cls
