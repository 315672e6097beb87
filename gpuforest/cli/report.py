"""`gpuforest report`: one HTML page about a model and, if a table is given, how it does there."""

import warnings
from argparse import Namespace
from typing import Any

from ..io.atomic import replacing
from ..io.model_file import load
from ..presentation.page import Labelled, write_page
from ..presentation.provenance import OUT_OF_BAG
from .evaluate import read_labelled
from .predict import refuse_id3
from .writing import check_output, show


def run(options: Namespace) -> None:
    check_output(options.output, *filter(None, [options.model, options.data]))
    if options.output.suffix.lower() not in (".html", ".htm") and options.output.is_file():
        raise ValueError(f"--output would overwrite {options.output}, which is no page. Choose a name ending in .html.")
    if not options.data and (options.held_out or options.target):
        raise ValueError("--held-out and --target describe a table. Name one after the model.")
    model = load(options.model)
    if hasattr(model, "forest_"):
        model.set_params(device="cpu", n_jobs=options.n_jobs)
    page, scored = write_page(model, options.model.name, _read(model, options) if options.data else None)
    with replacing(options.output) as draft:
        draft.write_text(page, encoding="utf-8")
    if scored is not None:
        if options.held_out and scored.standing == OUT_OF_BAG:
            warnings.warn(f"{options.data} is the training table, and not held out.", stacklevel=1)
        show("Scores", f"{scored.standing.label}. {scored.standing.reason}")
    show("Saved", str(options.output))


def _read(model: Any, options: Namespace) -> Labelled:
    refuse_id3(model)
    rows = read_labelled(model, options)
    return Labelled(options.data.name, rows.X, rows.actual, options.held_out)
