"""The `gpuforest` command. Each subcommand is the `run` of the module of its name."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .options import build_parser

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
_EXTRAS = dict.fromkeys(["duckdb", "pyarrow", "python_calamine"], ("Reading files", "cli"))
_EXTRAS |= dict.fromkeys(["jinja2", "matplotlib"], ("A report", "cli,plots"))


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = _show_warning
            import_module(f".{options.command}", __name__).run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails aloud
        return PIPE_CLOSED
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in _EXTRAS:
            raise
        job, extra = _EXTRAS[package]
        return _fail(f"{job} needs {package}. In a checkout, run: pip install '.[{extra}]'")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, RuntimeError, MemoryError) as error:
        return _fail(str(error) or type(error).__name__)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"gpuforest: {message}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"gpuforest: warning: {message}", file=sys.stderr)
