"""`gpuforest report`."""

import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from gpuforest import ExtraTreesClassifier, ID3Classifier, RandomForestClassifier, RandomForestRegressor
from gpuforest.cli import main
from gpuforest.data.matching import match_columns
from gpuforest.data.tables import read_table
from gpuforest.presentation.class_curves import MOST_POINTS, measure_curves
from gpuforest.presentation.confusion import count_confusions
from gpuforest.presentation.dependence import measure_dependences
from gpuforest.presentation.provenance import score_honestly
from tests.fitted_models import fitted

from .test_presentation import SHOWN, Page, awkward_table, mixed_table

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.integers(999, size=3000) / 8, "b": RANDOM.integers(999, size=3000) / 8})
X["soil"] = RANDOM.choice(np.array(["clay", "sand", None]), 3000)
AMOUNTS = (X["a"] + 40 * (X["soil"] == "clay") + RANDOM.normal(0, 40, 3000)).round().to_numpy()
LABELS = np.array(["low", "mid", "top"])[np.digitize(AMOUNTS, [50, 100])]
TRAINING, NEW = slice(1000), slice(1000, 1600)
TASKS = {"classes": (RandomForestClassifier, LABELS), "amounts": (RandomForestRegressor, AMOUNTS)}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(task, weights=None, **parameters):
    estimator, y = TASKS[task]
    return estimator(60, random_state=0, **parameters).fit(X[TRAINING], y[TRAINING], weights), y


def report(model, table=None, *options):
    model.save("model.gpf")
    if table is not None:
        table.to_csv("data.csv", index=False)
    assert main(["report", "model.gpf", *["data.csv"] * (table is not None), "--output", "page.html", *options]) == 0
    return Page(Path("page.html").read_text(encoding="utf-8"))


def after(page, text, count=1):
    start = page.texts.index(text) + 1
    return page.texts[start : start + count]


def images(page):
    sources = [value.partition("base64,")[2] for name, value in page.attributes if name == "src"]
    return [ElementTree.fromstring(base64.b64decode(source)) for source in sources]


def scored(model, y, rows, is_vouched=False):
    actual = model.classes_.searchsorted(y[rows]) if hasattr(model, "classes_") else y[rows]
    return score_honestly(model, match_columns(read_table(X.iloc[rows]), model.forest_.columns), actual, is_vouched)


def test_the_training_file_is_scored_out_of_bag_even_if_it_is_said_to_be_held_out(capsys):
    model, y = fit("classes")
    page = report(model, X.assign(y=y)[TRAINING], "--held-out")
    assert "is the training table, and not held out" in capsys.readouterr().err
    predicted = model.classes_[fit("classes", oob_score=True)[0].oob_decision_function_.argmax(axis=1)]
    assert after(page, "data.csv") == ["Out of bag"]
    assert after(page, "Accuracy") == [f"{(predicted == y[TRAINING]).mean():.4f}"]
    cells = np.reshape(after(page, "Recall", 15), (3, 5))
    assert_array_equal(cells[:, 1:4].astype(int), metrics.confusion_matrix(y[TRAINING], predicted))
    assert "Rise in out-of-bag error when shuffled" in page.texts and len(images(page)) == 1 + 3 + 3


@pytest.mark.parametrize(
    ("options", "label"), [([], "Held out only if these rows are new"), (["--held-out"], "Held out, as stated")]
)
def test_new_rows_are_held_out_only_on_the_users_word(options, label, capsys):
    model, y = fit("amounts", oob_score=True)
    page = report(model, X.assign(y=y)[NEW], *options)
    assert after(page, "data.csv") == [label] and label in capsys.readouterr().out
    assert after(page, "R²") == [f"{metrics.r2_score(y[NEW], model.predict(X[NEW])):.4f}"]
    assert len(images(page)) == 2 + 3


@pytest.mark.parametrize("task", TASKS)
def test_each_score_stands_beside_that_of_a_constant_guess(task):
    model, y = fit(task)
    page = report(model, X.assign(y=y)[NEW], "--held-out")
    if task == "classes":
        assert after(page, "Accuracy", 2)[1] == f"against {pd.Series(y[NEW]).value_counts(normalize=True).max():.4f}"
    else:
        assert after(page, "RMSE", 2)[1] == f"against {y[NEW].std():.5g}"
    assert ({"ROC curve", "Precision-recall curve", "Calibration"} <= set(page.texts)) == (task == "classes")


def test_the_curves_of_four_rows():
    shares = np.array([0.1, 0.4, 0.35, 0.8])
    (curves,) = measure_curves(np.array([0, 0, 1, 1]), np.c_[1 - shares, shares])
    assert (curves.place, curves.share, curves.auc) == (1, 0.5, 0.75)
    assert_allclose(curves.average_precision, (1 + 2 / 3) / 2)
    assert_allclose(curves.roc, [[0, 0, 0.5, 0.5, 1], [0, 0.5, 0.5, 1, 1]])
    assert_allclose(curves.precision_recall, [[1, 1, 0.5, 0.5, 0], [0.5, 2 / 3, 0.5, 1, 1]])
    assert_allclose(curves.calibration, [[0.85 / 3, 0.8], [1 / 3, 1]])
    assert measure_curves(np.ones(4, int), np.c_[1 - shares, shares]) == []


def test_many_classes_and_rows_get_few_curves_of_few_points():
    random = np.random.default_rng(0)
    actual = np.repeat(np.arange(-1, 8), np.arange(1, 10) * 200)
    shares = random.dirichlet(np.ones(8), len(actual))
    measured = measure_curves(actual, shares)
    assert [curves.place for curves in measured] == [3, 4, 5, 6, 7]
    for curves in measured:
        assert len(curves.roc.x) <= MOST_POINTS
        expected = metrics.roc_auc_score(actual == curves.place, shares[:, curves.place])
        assert_allclose([curves.auc, metrics.auc(*curves.roc)], expected, atol=0.002)


def test_a_reordered_training_file_gets_no_scores():
    model, y = fit("classes")
    page = report(model, X.assign(y=y)[TRAINING][::-1])
    assert after(page, "data.csv") == ["Not scored: may include training rows"]
    assert not {"Accuracy", "Recall"} & set(page.texts)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("rows", "parameters"),
    [
        (np.arange(1000)[::-1], {"max_depth": 2}),
        (np.arange(1000), {"bootstrap": False, "max_depth": 3}),
        (np.arange(3000), {}),
        (np.arange(100), {"bootstrap": False}),
        (np.arange(500), {"oob_score": True}),
        (np.arange(400, 1300), {"oob_score": True}),
    ],
    ids=["reordered", "no bootstrap", "all and more", "a part, learned by heart", "a part", "an overlap"],
)
def test_signs_of_training_rows_withhold_the_scores_or_put_them_in_doubt(task, rows, parameters):
    model, y = fit(task, **parameters)
    withheld, vouched = scored(model, y, rows), scored(model, y, rows, is_vouched=True)
    assert withheld.standing.label.startswith("Not scored") and not len(withheld.actual)
    assert vouched.standing.label.startswith("In doubt") and len(vouched.actual) == len(rows)


@pytest.mark.parametrize("task", TASKS)
def test_new_rows_raise_no_alarm_however_few_or_many(task):
    model, y = fit(task, oob_score=True)
    for size in 1, 5, 30, 300, 999:
        for start in range(1000, 3000, max(size, 200))[:-1]:
            assert scored(model, y, np.arange(start, start + size)).standing.trust == "assumed"


@pytest.mark.parametrize("edit", [{"y": np.roll(LABELS, 1)}, {"a": X["a"].round(-1)}])
def test_an_edited_training_file_gets_no_scores(edit):
    model, y = fit("classes")
    page = report(model, X.assign(y=y).assign(**edit)[TRAINING])
    assert after(page, "data.csv") == ["Not scored: may include training rows"]


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("parameters", [{"voting": "hard"}, {"voting": "weighted"}, {"class_weight": {"low": 20}}])
def test_out_of_bag_predictions_are_those_of_the_fit(parameters):
    weights = np.arange(1000) % 3
    model, y = fit("classes", weights, oob_score=True, **parameters)
    result, shares = scored(model, y, TRAINING), model.oob_decision_function_
    rows = (weights > 0) & ~np.isnan(shares[:, 0])
    assert_allclose(result.predicted, shares[rows])
    assert_array_equal(model.classes_[result.actual], y[TRAINING][rows])


def test_partial_dependence_is_the_mean_prediction_with_a_column_replaced():
    table, y = mixed_table(200)
    model = ExtraTreesClassifier(5, random_state=0).fit(table, np.digitize(y, [-1, 1]))
    coded = match_columns(read_table(table), model.forest_.columns)
    dependences = measure_dependences(model, coded, range(table.shape[1]))
    assert [dependence.name for dependence in dependences] == list(table)
    for name, kind, grid, labels, means in dependences:
        values = pd.to_datetime((grid * 1000).round(), unit="ms") if kind in ("date", "datetime") else grid
        if labels:
            values = [{"(missing)": None, "True": True, "False": False}.get(label, label) for label in labels]
        assert 2 <= len(values) <= 20
        assert_allclose(means, [model.predict_proba(table.assign(**{name: value})).mean(axis=0) for value in values])


def test_the_rarest_of_many_classes_are_merged_and_unknown_labels_count_as_wrong():
    actual = np.r_[np.repeat(np.arange(40), np.arange(1, 41)), -1]
    predicted = np.where(actual % 2, 0, actual)
    confusion = count_confusions(actual, predicted, [f"c{place}" for place in range(40)])
    assert confusion.actual == [*(f"c{place}" for place in range(15, 40)), "(15 others)", "(unknown)"]
    merged = [np.where(places < 0, 99, np.where(places < 15, 50, places)) for places in (actual, predicted)]
    assert_array_equal(confusion.counts, metrics.confusion_matrix(*merged)[:, :-1])
    assert_allclose(confusion.recalls[-4:], [1, 0, sum(range(1, 16, 2)) / sum(range(16)), 0])


def test_awkward_names_stay_text_and_the_page_loads_nothing():
    table, y = awkward_table()
    model = RandomForestClassifier(20, random_state=0).fit(table, y)
    page = report(model, table.assign(y=y))
    assert set(SHOWN) <= set(page.texts) and all(text.isprintable() for text in page.texts if "\\x1b" in text)
    assert not page.tags & {"script", "link", "iframe", "a"}
    assert all(value.startswith("data:image/svg+xml;") for name, value in page.attributes if name == "src")
    assert {SHOWN[1], SHOWN[2], SHOWN[3]} <= {text.text for text in images(page)[-1].findall(".//{*}text")}
    assert not any(image.findall(".//{*}script") for image in images(page))


def test_dates_and_flags():
    table, y = mixed_table(100)
    page = report(RandomForestRegressor(20, random_state=0).fit(table, y), table.assign(y=y))
    texts = {text.text for image in images(page) for text in image.findall(".//{*}text")}
    assert after(page, "data.csv") == ["Out of bag"]
    assert {"True", "(missing)", "clay", "2024-01-01"} <= texts and any(text.startswith("1969-12-2") for text in texts)


@pytest.mark.parametrize("case", ["outputs", "class outputs", "one class", "only roots", "tree", "id3"])
def test_any_model_has_a_page_without_a_table(case):
    model = ID3Classifier().fit(X[:50], LABELS[:50]) if case == "id3" else fitted(case)
    page = report(model)
    assert "all rows" in page.texts and after(page, "Task") == [model.describe().facts["Task"]]
    assert ("id", "scores") not in page.attributes


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("model.gpf data.csv --output model.gpf", "would overwrite the input"),
        ("model.gpf data.csv --output data.csv", "would overwrite the input"),
        ("model.gpf --output data.csv", "would overwrite data.csv, which is no page"),
        ("model.gpf --output nowhere/page.html", "Cannot write"),
        ("model.gpf --held-out --output page.html", "Name one after the model"),
        ("data.csv --output page.html", "not a gpuforest model"),
        ("model.gpf data.csv --output page.html", "no labels"),
        ("id3.gpf data.csv --output page.html", "ID3"),
    ],
)
def test_a_refusal_changes_no_file(arguments, words, capsys):
    RandomForestClassifier(2).fit(X[:50], LABELS[:50]).save("model.gpf")
    ID3Classifier().fit(X[:50], LABELS[:50]).save("id3.gpf")
    X[:50].to_csv("data.csv", index=False)
    Path("page.html").write_text("an earlier page")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["report", *arguments.split()]) == 1
    assert re.match(f"gpuforest: .*{words}", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_rows_without_weight_count_towards_the_size_of_the_training_table():
    model, y = fit("classes", np.arange(1000) % 3)
    assert scored(model, y, slice(1600)).standing.label.startswith("Not scored")
    assert "exactly as many rows" in scored(model, y, np.arange(1000)[::-1]).standing.reason
