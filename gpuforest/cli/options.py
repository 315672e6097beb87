"""The arguments of each subcommand. Those of the forest come from the estimators' signatures."""

import ast
import inspect
import io
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from pathlib import Path
from typing import Any

from .._version import __version__
from ..estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ..estimators.quantile_forest import RandomForestQuantileRegressor

QUANTILE_FOREST = "quantile-forest"
ESTIMATORS: dict[str, dict[str, Any]] = {
    "random-forest": {"classification": RandomForestClassifier, "regression": RandomForestRegressor},
    "extra-trees": {"classification": ExtraTreesClassifier, "regression": ExtraTreesRegressor},
    QUANTILE_FOREST: {"regression": RandomForestQuantileRegressor},
}
MISSING_WORDS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?", "<NA>", r"\N"]
_NOT_OPTIONS = "warm_start", "categorical_features"  # one needs an earlier fit, and --categorical covers the other
_EXAMPLES = {
    "train": "train customers.csv --target churned --drop id --output model.gpf",
    "predict": "predict model.gpf new.csv --keep id --proba --output predictions.csv",
    "evaluate": "evaluate model.gpf test.csv",
    "report": "report model.gpf test.csv --held-out --output report.html",
    "demo": "demo --device cpu",
    "compile": "compile model.gpf",
}
_PARAMETERS = {
    "n_estimators": "the number of trees",
    "criterion": "what a split improves: gini or entropy; squared_error or poisson",
    "max_depth": "the most splits from the root to a leaf",
    "min_samples_split": "the fewest rows in a node that is split, or their share",
    "min_samples_leaf": "the fewest rows in a leaf, or their share",
    "min_weight_fraction_leaf": "the least share of all weight in a leaf",
    "max_features": "the columns tried at each split: a count, a share, sqrt, log2 or None for all",
    "max_features_per_tree": "the columns that each tree may use, given in the same way",
    "max_leaf_nodes": "the most leaves in a tree",
    "min_impurity_decrease": "the least gain for which a node is split",
    "bootstrap": "grow each tree on rows drawn with replacement",
    "oob_score": "score each row with the trees that never drew it, as is done by default with the bootstrap",
    "n_jobs": "CPU threads, or None for all cores",
    "random_state": "a seed, for the same forest in each run",
    "verbose": "1 to show progress from the start",
    "class_weight": "balanced, balanced_subsample, or weights such as \"{'yes': 5}\"",
    "ccp_alpha": "the cost of a leaf in cost-complexity pruning",
    "max_samples": "the rows drawn for each tree, or their share",
    "monotonic_cst": "for each column 1, -1 or 0: the prediction only rises, only falls, or is free",
    "max_bins": "the most bins for a column's values",
    "voting": "how the trees' votes are joined: soft, hard or weighted",
    "device": "auto, cpu, cuda or cuda:N",
    "default_quantiles": "what a quantile forest predicts without --quantiles",
}


def flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def forest_parameters(options: Namespace) -> dict[str, Any]:
    """Those that the user gave."""
    return {name: getattr(options, name) for name in _defaults() if name in options}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="gpuforest", description="Random forests for GPUs and CPUs.", **_examples(*_EXAMPLES))
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, job: str, usage: str) -> ArgumentParser:
        return commands.add_parser(name, help=job, description=job, usage=f"%(prog)s {usage}", **_examples(name))

    train = command("train", "train a forest on a table, and save it", "DATA --target COLUMN --output MODEL [options]")
    predict = command("predict", "predict each row of a table", "MODEL DATA [options]")
    evaluate = command("evaluate", "score a model on a table that has labels", "MODEL DATA [options]")
    report = command("report", "write a page about a model", "MODEL [DATA] --output PAGE [options]")
    demo = command("demo", "train a forest on handwritten digits", "[options]")
    compiler = command("compile", "fill the cache of compiled code, as for an image or a server", "[MODEL] [options]")
    compiler.add_argument("model", type=Path, nargs="?", metavar="MODEL", help="compile only what it needs to predict")
    compiler.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")

    for user in predict, evaluate, report:
        user.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
        user.add_argument("--n-jobs", type=int, metavar="N", help="CPU threads (default: all cores)")
    for runner in predict, evaluate, demo:
        runner.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    for reader in train, predict, evaluate, report:
        _add_reader_options(reader, "?" if reader is report else None)
    for reader in train, predict:
        reader.add_argument("more_data", type=Path, nargs="*", default=[], metavar="MORE", help="more Parquet files")
    for scorer in evaluate, report:
        scorer.add_argument("--target", metavar="COLUMN", help="the labels (default: the target of training)")
    _add_train_options(train)
    _add_forest_options(train)
    _add_predict_options(predict)
    report.add_argument("--output", required=True, type=Path, metavar="PAGE", help="the HTML file to write")
    report.add_argument("--held-out", action="store_true", help="state that the model was trained on no row of DATA")
    return parser


def _examples(*commands: str) -> dict[str, Any]:
    lines = ["examples:" if len(commands) > 1 else "example:", *(f"  gpuforest {_EXAMPLES[name]}" for name in commands)]
    return {"epilog": "\n".join(lines), "formatter_class": RawDescriptionHelpFormatter}


def _add_list(parser: Any, name: str, metavar: str, meaning: str, **more: Any) -> None:
    parser.add_argument(name, nargs="+", action="extend", default=[], metavar=metavar, help=meaning, **more)


def _add_train_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to learn")
    add("--output", required=True, type=Path, metavar="MODEL", help="the model file to write")
    _add_list(parser, "--drop", "COLUMN", "columns to leave out, such as ids")
    _add_list(parser, "--categorical", "COLUMN", "columns to read as categories, whatever they hold")
    add("--weight", metavar="COLUMN", help="the column that has each row's weight")
    add("--task", choices=["classification", "regression"], help="classes or amounts (default: from the target)")
    add("--estimator", choices=ESTIMATORS, default="random-forest", help="the kind of forest (default: random-forest)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster to train on, such as tcp://host:8786")


def _add_predict_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, help="a CSV, TSV or Parquet file (default: CSV on standard output)")
    _add_list(parser, "--keep", "COLUMN", "columns to copy in front of the predictions, such as an id")
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    _add_list(
        parser, "--quantiles", "LEVEL", "from 0 to 1, each a column of a quantile forest's predictions", type=float
    )


def _add_reader_options(parser: ArgumentParser, n_files: Any) -> None:
    formats = "a text table, plain or as .gz, .zst or .bz2; a workbook such as .xlsx; Parquet, or a folder of it"
    parser.add_argument("data", type=Path, nargs=n_files, metavar="DATA", help=formats)
    group = parser.add_argument_group("reading the table", "Needed only where a message asks for one.")
    add = group.add_argument
    add("--encoding", type=_encoding, default="utf-8", help="any codec of Python, such as cp1252 (default: utf-8)")
    add("--sheet", help="a workbook's sheet, by name or number (default: the one with the columns)")
    add("--separator", help=r"between fields, such as ';' or '\t' (default: detected)")
    add("--header", action=BooleanOptionalAction, help="whether the table has a row of names (default: detected)")
    add("--skip-rows", type=_count, default=0, metavar="N", help="lines to pass over before the table is looked for")
    add("--quote", default='"', help='the character around fields that hold a separator (default: ")')
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' before the decimals (default: detected)")
    add("--thousands", metavar="MARK", help="the mark between groups of three digits (default: detected)")
    add("--date-format", metavar="FORMAT", help="in strptime's codes, such as %%d/%%m/%%Y (default: detected)")
    _add_list(group, "--missing", "WORD", "more words for a missing value")
    add("--no-default-missing", action="store_true", help=f"take as values: {' '.join(MISSING_WORDS)}")


def _add_forest_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the forest", "The estimators' parameters, with values as in Python.")
    for name, defaults in _defaults().items():
        meaning = _PARAMETERS.get(name, f"the estimator's {name}")
        if isinstance(defaults[0], bool):
            group.add_argument(flag(name), action=BooleanOptionalAction, default=SUPPRESS, help=meaning)
        else:
            meaning += f" (default: {' or '.join(dict.fromkeys(map(str, defaults)))})"
            group.add_argument(flag(name), type=_literal, default=SUPPRESS, metavar="VALUE", help=meaning)


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ArgumentTypeError(f"Python knows no text encoding {name!r}. Try cp1252, latin-1 or utf-16.") from None
    return name


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 0.")
    return int(text)


def _defaults() -> dict[str, list[Any]]:
    """Each parameter's default in each estimator that has it."""
    defaults: dict[str, list[Any]] = {}
    for estimator in (estimator for tasks in ESTIMATORS.values() for estimator in tasks.values()):
        for name, parameter in inspect.signature(estimator).parameters.items():
            if name not in _NOT_OPTIONS:
                defaults.setdefault(name, []).append(parameter.default)
    return defaults


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
