"""Time gpuforest beside the installed peers, on matched settings. Progress goes to stderr, the report to stdout."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import joblib

from bench import cases, libraries, machine, report, runner
from bench.cases import Case
from bench.datasets import MOST_CLASSES
from bench.libraries import LIBRARIES

# Benchmarks of their own, each run as `python -m bench NAME`.
SUITES = "paths", "inspection", "presentation", "large_data"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"Cases that run when no data is given: {', '.join(case.name for case in cases.DEFAULT_CASES)}. "
        f"Cases that run only when named: {', '.join(case.name for case in cases.LARGE_CASES)}. "
        f"`--cases options` runs these, each beside the peers that support it: {', '.join(cases.GROUPS['options'])}. "
        f"`python -m bench NAME --help` describes these other benchmarks: {', '.join(SUITES)}. "
        "Exits with 1 if gpuforest fails a case.",
    )
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[], metavar="PATH", help="Parquet files, or folders of them")
    add("--target", default="target", help="the label column (default: %(default)s)")
    add(
        "--task",
        choices=["classification", "regression"],
        help="for --data (default: classification if the labels are not numbers, or are whole numbers with at most "
        f"{MOST_CLASSES} distinct values)",
    )
    add("--fashion-mnist", type=Path, metavar="FOLDER", help="a folder with Fashion-MNIST's four gzipped IDX files")
    add(
        "--cases",
        nargs="+",
        default=[],
        metavar="NAME",
        help="the cases to run; a file's case has the file's stem as its name, and if none is named all files run too",
    )
    add(
        "--libraries",
        nargs="+",
        choices=list(LIBRARIES),
        metavar="NAME",
        help="any of %(choices)s (default: those that are installed and have their device, except xgboost-cpu)",
    )
    add("--trees", type=positive, help="default: the case's own")
    add("--max-depth", type=int, help="0 for unlimited (default: the case's own)")
    add("--threads", type=positive, default=joblib.cpu_count(), help="default: every usable core")
    add("--repeats", type=positive, default=3, help="default: %(default)s")
    add(
        "--timeout",
        type=float,
        default=900,
        metavar="SECONDS",
        help="for one library on one case; the fits that finish in time count (default: %(default)s)",
    )
    add("--json", type=Path, metavar="FILE", help="keep the raw numbers here, updated after each result")
    add("--plot", type=Path, metavar="FILE", help="draw the CPU back end's leads here")
    return parser


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    file_cases = cases.from_files(options.data, options.fashion_mnist, options.target, options.task)
    chosen = cases.select(options.cases, file_cases)
    if options.trees:
        chosen = [case if case.option.kind == "DecisionTree" else replace(case, trees=options.trees) for case in chosen]
    if options.max_depth is not None:
        chosen = [replace(case, max_depth=options.max_depth or None) for case in chosen]
    return chosen


def run(options: argparse.Namespace) -> int:
    host = machine.describe()
    names = options.libraries or libraries.usable(has_gpu=bool(host.gpus))
    results = []
    for case in chosen_cases(options):
        for result in runner.run_case(case, names, options.threads, options.repeats, options.timeout):
            results.append(result)
            print(report.progress_line(result), file=sys.stderr, flush=True)
            if options.json:
                options.json.write_text(report.as_json(host, results))
    print(report.markdown(host, results))
    if options.plot:
        import_module("bench.plot").plot_leads(results, options.plot)
    return int(any(result.error and LIBRARIES[result.library].ours for result in results))


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in SUITES:
        return import_module(f"bench.{arguments[0]}").main(arguments[1:]) or 0
    parser = make_parser()
    options = parser.parse_args(arguments)
    try:
        return run(options)
    except (OSError, ValueError) as error:  # about the data or a path: a library's errors stay in its own process
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
