"""The arguments of each subcommand. Those of the forest come from the estimators' signatures."""

import ast
import inspect
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from .._version import __version__
from ..estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

ESTIMATORS: dict[str, dict[str, Any]] = {
    "random-forest": {"classification": RandomForestClassifier, "regression": RandomForestRegressor},
    "extra-trees": {"classification": ExtraTreesClassifier, "regression": ExtraTreesRegressor},
}
MISSING_WORDS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]
_NOT_OPTIONS = "warm_start", "categorical_features"  # one needs an earlier fit, and --categorical covers the other


def flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def forest_parameters(options: Namespace) -> dict[str, Any]:
    """Those that the user gave."""
    return {name: getattr(options, name) for name in _defaults() if name in options}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="gpuforest", description="Random forests for GPUs and CPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, job: str, usage: str) -> ArgumentParser:
        return commands.add_parser(name, help=job, description=job, usage=f"%(prog)s {usage} [options]")

    train = command("train", "train a forest on a table, and save it", "DATA --target COLUMN --output MODEL")
    predict = command("predict", "predict each row of a table", "MODEL DATA")
    evaluate = command("evaluate", "score a model on a table that has labels", "MODEL DATA")
    report = command("report", "write a page about a model", "MODEL [DATA] --output PAGE")
    demo = commands.add_parser("demo", help="train a forest on handwritten digits")

    for own in predict, evaluate, report:
        own.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
        own.add_argument("--n-jobs", type=int, help="CPU threads (default: all cores)")
    for own in predict, evaluate, demo:
        own.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    for own in train, predict, evaluate, report:
        _add_reader_options(own, "?" if own is report else None)

    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    train.add_argument("--target", required=True, metavar="COLUMN", help="the column to learn")
    train.add_argument("--output", required=True, type=Path, metavar="MODEL", help="the model file to write")
    train.add_argument("--drop", **columns, help="columns to leave out, such as ids")
    train.add_argument("--categorical", **columns, help="columns to read as categories, whatever they hold")
    train.add_argument("--task", choices=["classification", "regression"], help="default: from the target's values")
    train.add_argument("--estimator", choices=ESTIMATORS, default="random-forest")
    for own in train, predict:
        own.add_argument("more_data", type=Path, nargs="*", default=[], metavar="MORE", help="more Parquet files")
    train.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to train on, such as tcp://host:8786")
    _add_forest_options(train)

    predict.add_argument("--output", type=Path, help="a CSV, TSV or Parquet file (default: CSV on standard output)")
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    for own in evaluate, report:
        own.add_argument("--target", metavar="COLUMN", help="the labels (default: the target of training)")
    report.add_argument("--output", required=True, type=Path, metavar="PAGE", help="the HTML file to write")
    report.add_argument("--held-out", action="store_true", help="state that the model was trained on no row of DATA")
    return parser


def _add_reader_options(parser: ArgumentParser, n_files: Any) -> None:
    formats = "CSV or TSV, plain or as .gz or .zst; or Parquet"
    parser.add_argument("data", type=Path, nargs=n_files, metavar="DATA", help=formats)
    group = parser.add_argument_group("reading text files")
    group.add_argument("--separator", help=r"between fields, such as ';' or '\t' (default: detected)")
    group.add_argument("--header", action=BooleanOptionalAction, help="whether the first row has the names")
    group.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines above the table")
    group.add_argument("--encoding", default="utf-8", help="utf-8 (the default), utf-16 or latin-1")
    group.add_argument("--quote", default='"', help="the character around fields that hold a separator")
    group.add_argument("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (the default) or ','")
    group.add_argument("--thousands", default="", metavar="MARK", help="the mark between groups of three digits")
    group.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, for dates that are not ISO 8601")
    group.add_argument(
        "--missing", nargs="+", action="extend", default=[], metavar="WORD", help="more words for a missing value"
    )
    group.add_argument("--no-default-missing", action="store_true", help=f"take as values: {' '.join(MISSING_WORDS)}")


def _add_forest_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the forest", "The estimators' parameters, with values as in Python.")
    for name, defaults in _defaults().items():
        if isinstance(defaults[0], bool):
            group.add_argument(flag(name), action=BooleanOptionalAction, default=SUPPRESS)
        else:
            shown = " or ".join(dict.fromkeys(map(str, defaults)))
            group.add_argument(flag(name), type=_literal, default=SUPPRESS, metavar="VALUE", help=f"default: {shown}")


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
