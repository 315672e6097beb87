"""`gpuforest predict`: a row of output for each row of a table, in its order."""

from argparse import Namespace
from typing import Any

import pyarrow as pa
from sklearn.base import is_classifier

from .. import load
from .features import read_features
from .reading import read_file
from .writing import check_output, write_table


def open_model(options: Namespace) -> Any:
    """To run on this machine's devices, whichever it was trained on."""
    return load(options.model).set_params(device=options.device, n_jobs=options.n_jobs)


def run(options: Namespace) -> None:
    if options.output:
        check_output(options.output, options.data, options.model)
    model = open_model(options)
    if options.proba and not is_classifier(model):
        raise ValueError(f"--proba needs a classifier, and {options.model} holds a {type(model).__name__}.")
    X = read_features(read_file(options), model, options)
    if options.proba:
        shares = model.predict_proba(X)
        columns = {"prediction": model.classes_[shares.argmax(axis=1)]}
        columns |= {f"probability_{label}": own for label, own in zip(model.classes_, shares.T, strict=True)}
    else:
        columns = {"prediction": model.predict(X)}
    write_table(pa.table(columns), options.output)
