"""Run a script or a module as Python would, with scikit-learn's forests and trees on gpuforest."""

import argparse
import os
import runpy
import sys

from . import install


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m gpuforest.accel",
        usage="%(prog)s [-v] [--device DEVICE] (script | -m module) [ARGS]",
        description=__doc__,
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say what ran where, and why")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module in place of a script")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or module, and its own arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, or a module after -m")
    name = options.program[0]
    if not options.is_module and not os.path.exists(name):
        parser.error(f"there is no script {name!r}. For a module, put -m before it")
    try:
        install(verbose=options.verbose, device=options.device)
    except ValueError:
        parser.error(f"--device must be auto, cpu, cuda or cuda:N. Got {options.device!r}")

    sys.argv = options.program
    if options.is_module:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    runpy.run_path(name, run_name="__main__")


if __name__ == "__main__":
    main()
