"""Weights, quantiles, copied columns, what --output may replace, and what the commands say of their scores."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest.cli import main, reading
from gpuforest.cli.options import build_parser
from tests.cli.test_command_line import CLEAN, as_text, plants

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RANDOM.integers(999, size=200) / 4, "w": RANDOM.integers(4, size=200)})
FRAME["label"] = (FRAME["x"] + RANDOM.normal(0, 30, 200)).round(1)
X = FRAME[["x"]]
FOREST = {"n_estimators": 30, "random_state": 0, "max_features": None, "device": "cpu"}


def written(shell, *options):
    return pd.read_csv(io.StringIO("\n".join(shell.predict(FRAME.to_csv(index=False), *options))))


def test_weights_come_from_a_column_that_is_no_feature(shell):
    assert shell.train(FRAME.to_csv(index=False) + "1,,\n", "--weight", "W") == 0, shell.error
    expected = gpuforest.RandomForestRegressor(**FOREST).fit(X, FRAME["label"], FRAME["w"])
    assert_array_equal(gpuforest.load("model.gpf").predict(X), expected.predict(X))


@pytest.mark.parametrize(("row", "words"), [("1,,2", "'' in row 201, not a weight"), ("1,-1,2", "'-1' in row 201")])
def test_a_bad_weight_is_named(shell, row, words):
    assert shell.train(FRAME.to_csv(index=False) + row, "--weight", "w") == 1 and words in shell.error


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_quantile_forest(shell, monkeypatch, in_pieces):
    if in_pieces:
        monkeypatch.setattr(reading, "WHOLE_CELLS", 0)
        monkeypatch.setattr(reading, "PIECE_CELLS", 150)
    FRAME.to_parquet("data.parquet")
    assert shell.train(None, "--estimator", "quantile-forest", "--weight", "w", name="data.parquet") == 0, shell.error
    expected = gpuforest.RandomForestQuantileRegressor(**FOREST).fit(X, FRAME["label"], FRAME["w"])
    table = written(shell, "--quantiles", "0.05", "0.5", "0.95")
    assert list(table) == ["quantile_0.05", "quantile_0.5", "quantile_0.95"]
    assert_allclose(table, expected.predict(X, [0.05, 0.5, 0.95]))
    assert_allclose(written(shell)["prediction"], table["quantile_0.5"])
    assert shell.use("predict", "x\n1\n", "--quantiles", "5") == 1 and "from 0 to 1" in shell.error


def test_several_default_quantiles_get_a_column_each(shell):
    shell.train(FRAME.to_csv(index=False), "--estimator", "quantile-forest", "--default-quantiles", "[0.1, 0.9]")
    assert list(written(shell)) == ["quantile_0.1", "quantile_0.9"]
    assert shell.use("evaluate", FRAME[:50].to_csv(index=False)) == 0 and "RMSE" in shell.out


def test_quantiles_need_a_quantile_forest(shell):
    shell.train(FRAME.to_csv(index=False))
    assert (
        shell.use("predict", "x,w\n1,1\n", "--quantiles", "0.5") == 1 and "--estimator quantile-forest" in shell.error
    )


def test_kept_columns_are_copied_as_they_are_and_formulas_stay_text(shell):
    shell.train(CLEAN)
    ids = ["007", "NA", "", "1,50", "-5", 'a "b"\nc', "=1+1", " @A1"]
    rows = [[cell, *row] for cell, row in zip(["=id", *ids], plants(), strict=False)]
    assert shell.use("predict", as_text(rows), "--keep", "=id", "height") == 0
    expected = [[cell, row[1], row[-1]] for cell, row in zip([*ids[:6], "'=1+1", "' @A1"], rows[1:], strict=True)]
    assert list(csv.reader(io.StringIO(shell.out))) == [["'=id", "height", "prediction"], *expected]
    assert shell.use("predict", as_text(rows), "--keep", "=id", "--output", "out.parquet") == 0
    assert pd.read_parquet("out.parquet")["=id"].tolist() == ids
    assert shell.use("predict", CLEAN.replace("label", "prediction"), "--keep", "prediction") == 1
    assert "name of a column that is written" in shell.error


def test_numbers_are_written_without_noise(shell):
    shell.train("x,label\n" + "1,0.1\n2,0.7\n3,1234567.89\n" * 20)
    assert shell.predict("x\n1\n2\n3\n")[1:] == ["0.1", "0.7", "1234567.89"]


@pytest.mark.parametrize("name", ["other.csv", "scored.csv", "other.parquet", "other.gpf", "new.xlsx"])
def test_predictions_replace_no_other_kind_of_file(shell, name):
    shell.train(CLEAN)
    Path("other.csv").write_text("a,b\n1,2\n")
    Path("scored.csv").write_bytes(CLEAN.replace("label", "prediction").encode())
    Path("other.gpf").write_bytes(Path("model.gpf").read_bytes())
    FRAME.to_parquet("other.parquet")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert shell("predict", "model.gpf", "data.csv", "--output", name) == 1 and name in shell.error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.zst", "out.parquet"])
def test_predictions_replace_predictions(shell, name):
    shell.train(CLEAN)
    for options in (
        ["--keep", "soil", "--proba"],
        [],
        ["--keep", "height", "soil", "sown"],
        ["--keep", "height", "soil", "sown"],
    ):
        assert shell.use("predict", CLEAN, "--output", name, *options) == 0, shell.error


def test_a_model_replaces_only_a_model(shell):
    assert shell.train(CLEAN) == shell.train(CLEAN) == 0
    Path("model.gpf").write_text("a,b\n")
    assert shell.train(CLEAN) == 1 and "which is no model" in shell.error
    assert Path("model.gpf").read_text() == "a,b\n"


@pytest.mark.parametrize("estimator", ["random-forest", "quantile-forest"])
def test_evaluate_scores_the_training_file_out_of_bag(shell, estimator):
    content = FRAME.to_csv(index=False)
    shell.train(content, "--estimator", estimator)
    r2 = f"{gpuforest.load('model.gpf').oob_score_:.4f}"
    assert f"R2 {r2}, against 0 for always guessing the mean" in shell.out
    assert shell.use("evaluate", content) == 0 and "Out of bag: this is the training file" in shell.out
    assert re.search(f"R2: +{r2}, against 0.0000 .*\nRMSE: .*against {FRAME['label'].std(ddof=0):.5g}", shell.out)
    assert shell.use("evaluate", FRAME[::-1].to_csv(index=False)) == 0 and "may be the training file" in shell.error
    assert shell.use("evaluate", FRAME[:50].to_csv(index=False)) == 0 and "training" not in shell.out + shell.error


def test_scores_of_classes_stand_beside_those_of_the_majority(shell):
    shell.train(CLEAN)
    assert "against 0.6667 for always guessing the majority, 'yes'" in shell.out
    shell.use("evaluate", CLEAN)
    entropy = -(np.log(2 / 3) * 2 / 3 + np.log(1 / 3) / 3)
    assert re.findall(r"against (\S+)", shell.out) == ["0.6667", f"{entropy:.4f}", "0.5000"]


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "report", "demo"])
def test_help_explains_every_option_and_has_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([command, "--help"])
    example = re.search(r"example:\n  gpuforest (.*)", capsys.readouterr().out)[1]
    parser = build_parser()
    assert parser.parse_args(example.split()).command == command
    actions = parser._subparsers._group_actions[0].choices[command]._actions
    assert [action.dest for action in actions if not action.help or "the estimator's" in action.help] == []
