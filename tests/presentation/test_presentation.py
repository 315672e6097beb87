"""`describe()`, a tree as text and as a picture, and the plots."""

import datetime as dt
import re
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser
from io import StringIO
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, RandomForestRegressor
from gpuforest.presentation.outline import outline_tree
from tests import fitted_models
from tests.fitted_models import CASES, fitted

matplotlib.use("agg")

AWKWARD = ["<script>alert(1)</script>", "$x^$ and $y$", "\x1b[2J\n\u202e", "Москва"]
SHOWN = ["<script>alert(1)</script>", "$x^$ and $y$", r"\x1b[2J\n\u202e", "Москва"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


class Page(HTMLParser):
    """What a browser would find in some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts += [text.strip()] * bool(text.strip())


def mixed_table(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(40, size=n_rows) / 4),
            "soil": rng.choice(np.array(["clay", "loam", "peat", "sand", "silt", None]), n_rows),
            "town": [f"t{code}" for code in rng.integers(100, size=n_rows)],  # too many levels for a set
            "sown": [dt.date(1969, 12, 20) + dt.timedelta(int(days)) for days in rng.integers(30, size=n_rows)],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "ms"),
            "wet": rng.random(n_rows) < 0.5,
        }
    )
    return X, rng.normal(size=n_rows)


def awkward_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(AWKWARD, 200) for name in AWKWARD})
    return X, np.array(AWKWARD)[(AWKWARD[0] == X).sum(axis=1) % 4]


def holds(condition, X):
    """Read a condition as a person would."""
    name, relation, value, or_missing = re.fullmatch(r"(\w+) (\S+) (.+?)( or missing)?", condition).groups()
    column = X[name]
    if relation == "is":
        return column.isna() == (value == "missing")
    if relation in ("in", "="):
        is_met = column.astype(str).isin(value.strip("{}").split(", "))
    else:
        threshold = {"sown": dt.date.fromisoformat, "seen": pd.Timestamp}.get(name, float)(value)
        is_met = column <= threshold if relation == "<=" else column > threshold
    return is_met | (column.isna() & bool(or_missing))


def follow(text, X):
    """Each line's outcome, and the rows that reach it."""
    path = []
    for line in text.splitlines():
        condition, outcome = line.replace("|   ", "").split(" -> ")
        del path[line.count("|   ") :]
        path.append(path[-1] & holds(condition, X) if path else pd.Series(True, X.index))
        yield outcome, path[-1].to_numpy()


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_following_the_text_of_a_tree_gives_its_counts_means_and_impurities(splitter, monkeypatch, tmp_path):
    monkeypatch.setattr("gpuforest.presentation.tree_text.MOST_LEVELS", 100)
    X, y = mixed_table()
    X["town"] = X["town"].str[:2]  # with means, training rows would not go the way of new ones
    DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, y).save(tmp_path / "model")
    text = gpuforest.load(tmp_path / "model").to_text()
    assert all(f"   {name} " in text for name in X) and len(text.splitlines()) == 2 * len(X) - 1
    for outcome, rows in follow(text, X):
        mean, n_rows, error = map(float, re.fullmatch(r"(\S+), (\d+) rows?, squared error (\S+)", outcome).groups())
        assert n_rows == rows.sum()
        assert (mean, error) == pytest.approx((y[rows].mean(), y[rows].var()), rel=6e-3, abs=1e-9)


@pytest.mark.parametrize("model", [ID3Classifier(), DecisionTreeClassifier(criterion="entropy", random_state=0)])
def test_following_the_text_of_a_classifier_gives_its_class_counts(model):
    X, y = mixed_table(150)
    X, y = X.drop(columns="town"), np.array(list("abcd"))[np.digitize(y, [-1, 0, 1])]
    for outcome, rows in follow(model.fit(X, y).to_text(), X):
        counts = pd.Series(y[rows]).value_counts()
        assert {label: int(n) for label, n in re.findall(r"(\w): (\d+)", outcome)} == counts.to_dict()
        assert outcome[0] == counts.sort_index().idxmax()
        entropy = -(counts / rows.sum() * np.log2(counts / rows.sum())).sum()
        assert float(re.search(r"entropy ([^,]+)", outcome)[1]) == pytest.approx(entropy, rel=6e-3)


def test_a_later_tree_of_a_forest_counts_the_rows_that_it_drew():
    X, y = mixed_table()
    forest = RandomForestRegressor(4, random_state=0).fit(X.drop(columns="town"), y)
    draws, text = np.bincount(forest.estimators_samples_[3], minlength=len(y)), forest.to_text(3, max_depth=2)
    assert text == forest.to_text(-1, max_depth=2) != forest.to_text(0, max_depth=2)
    assert max(line.count("|") for line in text.splitlines()) == 2 and " ...\n" in text + "\n"
    for outcome, rows in follow(text, X):
        assert float(outcome.split(",")[0]) == pytest.approx(np.average(y[rows], weights=draws[rows]), rel=1e-4)
        assert f" {np.count_nonzero(draws[rows])} row" in outcome
        assert f"weight {draws[rows].sum()}," in outcome or draws[rows].max() == 1


@pytest.mark.parametrize("case", ["monotonic", "outputs", "class outputs", "a class without weight", "two classes"])
def test_the_nodes_are_those_that_scikit_learn_is_given(case):
    forest, y, weights = CASES[case]
    forest = clone(forest).set_params(random_state=0).fit(fitted_models.X.astype(np.float32), y, weights)
    tree = forest.estimators_[2].tree_

    def compare(node, number):
        assert (node.rows, node.weight) == pytest.approx(
            (tree.n_node_samples[number], tree.weighted_n_node_samples[number])
        )
        assert node.impurity == pytest.approx(tree.impurity[number])
        values = tree.value[number]
        assert_allclose(
            node.predictions, values.round(9).argmax(axis=1) if hasattr(forest, "classes_") else values[:, 0]
        )
        for child, own in zip(node.children, (tree.children_left, tree.children_right), strict=False):
            compare(child, own[number])

    compare(outline_tree(forest, 2, 3).nodes[0], 0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([dt.time(9), dt.time(10)], "x <= 09:30:00"),
        ([dt.timedelta(hours=-3), dt.timedelta(0)], "x <= -1:30:00"),
        ([1_700_000_000, 1_700_000_001], "x <= 1700000000.5"),
        (np.float32([1.9, 3]), "x <= 2.45"),
        ([1.0, 1 + 2**-40], "x <= 1.0000000000004547"),
        ([1.0, np.nan], "x is present"),
    ],
)
def test_thresholds(values, expected):
    text = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), [0, 1]).to_text()
    assert re.match(rf"\|   {re.escape(expected)}( or missing)? -> 0 ", text.splitlines()[1])


def test_a_set_that_reaches_the_last_bit():
    conditions = [line.split(" -> ")[0] for line in fitted_models.with_sets().to_text().splitlines()]
    assert conditions[-1] == f"|   x[0] in {{0, 2, {', '.join(map(str, range(52, 64)))}}}"
    assert conditions[2] == "|   |   x[0] = 1"


def test_the_top_of_a_tree_takes_no_memory_for_other_trees_or_for_nodes_x_classes():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    monotonic = RandomForestRegressor(60, monotonic_cst=[1, 0], random_state=0).fit(X, X.sum(axis=1))
    classes = DecisionTreeClassifier(splitter="random", random_state=0).fit(X, rng.integers(300, size=3000))
    for model, whole in (monotonic, monotonic.forest_.n_nodes * 16), (classes, classes.forest_.n_nodes * 300 * 8):
        peaks = []
        for _ in range(3):  # one of them may compile, or see one of Python's own tables grow
            tracemalloc.start()
            model.to_text(max_depth=2)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert min(peaks) < whole / 4


def test_the_summary_as_text_and_as_html(tmp_path):
    X, y = fitted_models.X[:, :3], np.where(fitted_models.Y > 0, "yes", "no")
    forest = gpuforest.RandomForestClassifier(40, oob_score=True, device="cpu").fit(X.astype(np.float32), y)
    leaves, depths = zip(*((tree.get_n_leaves(), tree.get_depth()) for tree in forest.estimators_), strict=True)
    forest.save(tmp_path / "model")
    summary = gpuforest.load(tmp_path / "model").describe()
    facts = {
        "Task": "classification, 2 classes: no, yes",
        "Data": "300 rows, 3 columns: 3 numbers",
        "Device": f"fitted on cpu, because {forest.device_reason_}",
        "Trees": f"40, with {min(leaves)} to {max(leaves)} leaves and depth {min(depths)} to {max(depths)}",
        "Settings": "n_estimators=40",
        "Out of bag": f"accuracy {forest.oob_score_:.4f}",
    }
    lines, texts = str(summary).splitlines(), Page(summary._repr_html_()).texts
    assert [re.split(": +", line, maxsplit=1) for line in lines[1:7]] == [list(fact) for fact in facts.items()]
    assert texts[1:13] == [part for fact in facts.items() for part in fact]
    ranked = sorted(((share, f"x[{index}]") for index, share in enumerate(forest.feature_importances_)), reverse=True)
    assert [(line.split()[0], line.split()[-1]) for line in lines[8:]] == [(f"{s:.3f}", name) for s, name in ranked]


def test_the_summary_says_what_the_out_of_bag_score_is():
    def worst(actual, predicted):
        return abs(actual - predicted).max()

    X, y = fitted_models.X, fitted_models.Y
    assert re.search(r"Out of bag: worst \d", str(RandomForestRegressor(40, oob_score=worst).fit(X, y).describe()))
    assert "Out of bag: R2 " in str(fitted("regression").describe())
    assert "Out of bag: not scored" in str(fitted("weights").describe())
    assert "Out of bag: no score" in str(fitted("outputs").describe())


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_model_can_be_described_and_drawn(case):
    model = fitted(case)
    assert len(str(model.describe()).splitlines()) == 8 + model.n_features_in_
    boxes = model.plot_tree(max_depth=1).findobj(FancyBboxPatch)
    assert sum(box.axes is not None and box.get_zorder() == 2 for box in boxes) == min(
        len(model.forest_.tree_nodes(0)), 3
    )


def drawn_texts(ax):
    """Matplotlib writes a formula as many pieces, and plain text as one."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := StringIO(), format="svg")
    return [text.text for text in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [ID3Classifier(), DecisionTreeClassifier(random_state=0)])
def test_awkward_names_stay_text(model):
    model.fit(*awkward_table())
    for text in str(model.describe()), model.to_text():
        assert text.replace("\n", "").isprintable() and all(name in text for name in SHOWN)
    page = Page(model.describe()._repr_html_())
    assert "script" not in page.tags and set(SHOWN) <= set(page.texts)
    assert set(SHOWN) <= set(drawn_texts(model.plot_importances()))
    assert set(SHOWN) <= set(drawn_texts(model.plot_tree(max_depth=1)))


@pytest.mark.parametrize("dpi", [72, 130])
def test_in_a_picture_all_text_is_inside_boxes_that_are_apart_and_inside_the_figure(dpi):
    X, y = mixed_table()
    ax = DecisionTreeClassifier(random_state=0).fit(X.add_prefix("W" * 80), y.round().astype(int)).plot_tree()
    ax.figure.set_dpi(dpi)
    ax.figure.draw_without_rendering()
    boxes = [patch.get_window_extent() for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    others = [*boxes, ax.get_legend().get_window_extent()]
    assert len(boxes) > 6 and not any(first.overlaps(second) for first, second in combinations(others, 2))
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in others)
    for text in ax.texts:
        assert any(box.count_contains(text.get_window_extent().corners()) == 4 for box in boxes)


def test_a_picture_merges_the_lightest_of_many_branches():
    X = pd.DataFrame({"town": np.repeat([f"t{size}" for size in range(1, 21)], range(1, 21))})
    texts = [text.get_text() for text in ID3Classifier().fit(X, np.arange(210) == 0).plot_tree().texts]
    assert [text for text in texts if "town =" in text] == [f"town = t{size}" for size in range(14, 21)]
    assert texts[-4] == "town in {13 other levels}" and texts[-2] == "False: 90, True: 1"


def test_the_plots_show_the_importances_and_the_curve():
    forest, X, y = fitted("regression"), fitted_models.X, fitted_models.Y
    shuffled, curve = forest.oob_permutation_importance(X, y), forest.oob_curve(X, y)
    for data, importances in ((), forest.feature_importances_), ((X, y), shuffled.importances_mean):
        ax, top = forest.plot_importances(*data, top=3), np.argsort(importances)[:0:-1]
        assert [label.get_text() for label in ax.get_yticklabels()] == [f"x[{index}]" for index in top]
        assert_allclose([bar.get_width() for bar in ax.patches], importances[top])
        assert ax.yaxis_inverted()
    assert_allclose(np.ptp(ax.collections[0].get_segments(), axis=1)[:, 0], 2 * shuffled.standard_errors[top])
    own = pyplot.subplots()[1]
    assert forest.plot_oob_curve(X, y, ax=own) is own
    assert_allclose(own.lines[-1].get_xydata(), np.c_[curve.n_trees, curve.errors])


@pytest.mark.parametrize(
    ("case", "call", "words"),
    [
        ("regression", lambda model: model.to_text(30), "from 0 to 29"),
        ("regression", lambda model: model.plot_tree(0.5), "whole number"),
        ("regression", lambda model: model.to_text(max_depth=-1), "max_depth"),
        ("regression", lambda model: model.plot_importances(top=0), "top"),
        ("regression", lambda model: model.plot_importances(fitted_models.X), "both X and y"),
        ("regression", lambda model: model.plot_oob_curve(fitted_models.X[::-1], fitted_models.Y), "not the training"),
        ("tree", lambda model: model.plot_tree(max_depth=None), "300 leaves.*Lower max_depth"),
        ("tree", lambda model: model.plot_oob_curve(fitted_models.X, fitted_models.Y), "is one tree"),
    ],
)
def test_bad_arguments(case, call, words):
    with pytest.raises(ValueError, match=words):
        call(fitted(case))
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("method", ["describe", "to_text", "plot_tree", "plot_importances"])
@pytest.mark.parametrize("model", [ID3Classifier(), RandomForestRegressor()])
def test_an_unfitted_model(model, method):
    with pytest.raises(NotFittedError):
        getattr(model, method)()


def test_without_the_extra_text_works_and_pictures_say_what_to_install(tmp_path):
    fitted("tree").save(tmp_path / "model")
    program = """
import sys, gpuforest
from gpuforest.cli import main
assert not [name for name in sys.modules if name.startswith(("matplotlib", "jinja2", "gpuforest.presentation."))]
sys.modules["matplotlib"] = sys.modules["jinja2"] = None
model = gpuforest.load(sys.argv[1])
assert "<table" in model.describe()._repr_html_() and model.to_text()
for plot in model.plot_tree, model.plot_importances:
    try:
        plot()
    except ImportError as error:
        print(error)
sys.exit(main(["report", sys.argv[1], "--output", sys.argv[1] + ".html"]))
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "model"], capture_output=True, text=True)
    assert result.stdout.count("pip install '.[plots]'") == 2, result.stderr
    assert result.stderr == "gpuforest: A report needs jinja2. In a checkout, run: pip install '.[cli,plots]'\n"


def test_a_loaded_model_still_names_its_own_out_of_bag_metric(tmp_path):
    def misses(actual, predicted):
        return float((actual != predicted).sum())

    gpuforest.RandomForestClassifier(30, oob_score=misses, random_state=0).fit(
        *load_breast_cancer(return_X_y=True)
    ).save(tmp_path / "model.gpf")
    assert "misses" in str(gpuforest.load(tmp_path / "model.gpf").describe())
