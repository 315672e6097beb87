from pathlib import Path

import pytest

from gpuforest.cli import train
from gpuforest.cli.options import build_parser
from gpuforest.cli.survey import read_for_training
from tests.cli.test_command_line import shell as shell


@pytest.fixture
def read(shell):
    """What `train` would fit: each column's values, with the labels as y."""

    def read_file(content, *options, name="data.csv", target="y"):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["train", name, "--target", target, "--output", "model.gpf", *options]
        data = train._understand(build_parser().parse_args(arguments), map)
        X = read_for_training(data.source.pieces[0], data.columns, data.source.conventions)
        y = data.labels.y
        return X.to_pydict() | {"y": y.tolist()}

    return read_file
