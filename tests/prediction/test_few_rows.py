"""The shortcuts of `predict`, for a few rows and for rows with a majority, give what the full path gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.prediction.few_rows import few_votes
from gpuforest_kernels.cpu.backend import CpuBackend
from tests.forests import make_data, votes


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "size": np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300)).astype(np.float32),
        "count": rng.integers(9, size=300),
        "flag": rng.random(300) < 0.5,
        "colour": rng.choice(["red", "green", "blue", None], 300),
        "code": rng.integers(4, size=300),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module", params=[RandomForestClassifier, RandomForestRegressor])
def model(request, frame):
    y = frame["count"] % 3 + (frame["colour"] == "red") + frame["code"] // 2 + (frame["size"] > 0)
    return request.param(20, categorical_features=["code"], random_state=0).fit(frame, y)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_few_rows_of_a_frame(model, frame, convert):
    assert few_votes(model, convert(frame[:16])) is not None
    assert_array_equal(votes(model, convert(frame[:16])), votes(model, frame)[:16])
    assert_array_equal(model.predict(convert(frame[5:6])), model.predict(frame)[5:6], strict=True)


def test_an_unseen_level_in_a_few_rows(model, frame):
    changed = frame.assign(colour="mauve", code=77)
    assert_array_equal(votes(model, changed[:3]), votes(model, changed)[:3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[frame.columns[::-1]], "same order"),
        (lambda frame: frame.assign(size=np.inf), "infinity in column 'size'"),
        (lambda frame: frame.assign(count=pd.Timestamp(0)), "must hold numbers"),
        (lambda frame: frame.assign(count="many"), "must hold numbers"),
        (lambda frame: frame.assign(colour=1), "same kind of values"),
    ],
)
def test_a_bad_row_is_refused_as_a_batch_is(model, frame, change, message):
    with pytest.raises(ValueError, match=message):
        model.predict(change(frame[:1]))


def test_a_refit_is_not_answered_by_the_old_trees():
    X, forest = np.arange(8.0)[:, None], RandomForestRegressor(3)
    assert [forest.fit(X, np.full(8, value)).predict(X[:1])[0] for value in (1.0, 2.0)] == [1, 2]
    with pytest.raises(ValueError, match="infinity"):
        forest.predict(np.array([[-np.inf]]))


@pytest.mark.parametrize("n_classes", [1, 2, 5])
@pytest.mark.parametrize(
    "parameters", [{}, {"min_samples_leaf": 9}, {"voting": "hard"}, {"voting": "weighted"}], ids=str
)
def test_rows_with_a_majority_stop_early_with_the_most_probable_class(n_classes, parameters, monkeypatch):
    monkeypatch.setattr("gpuforest.prediction.voting.DECIDING_STEPS", -100)
    X, y = make_data(n_classes, 3000, missing=True)
    forest = RandomForestClassifier(20, random_state=0, device="cpu", **parameters).fit(X[:1000], y[:1000])
    expected, walked, add_votes = forest.classes_[forest.predict_proba(X).argmax(axis=1)], [], CpuBackend.add_votes

    def count_and_add(self, model, chosen, block, counts, votes):
        walked.append(len(chosen) * len(block))
        add_votes(self, model, chosen, block, counts, votes)

    monkeypatch.setattr(CpuBackend, "add_votes", count_and_add)
    assert_array_equal(forest.predict(X), expected)
    assert 0 < sum(walked) < 20 * len(X)
