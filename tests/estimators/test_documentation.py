import inspect
import pydoc
import re

import pytest

import gpuforest
from gpuforest.estimators.documentation import PARAMETERS

ESTIMATORS = [getattr(gpuforest, name) for name in gpuforest.__all__ if name.endswith(("Classifier", "Regressor"))]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_help_lists_each_parameter_with_its_default_and_meaning(estimator):
    listed = re.findall(r"^ \|  (\w+) : .*, default=(.*)\n \|      \S", pydoc.plain(pydoc.render_doc(estimator)), re.M)
    parameters = inspect.signature(estimator).parameters.values()
    assert listed == [(parameter.name, repr(parameter.default)) for parameter in parameters]


def test_each_entry_is_some_estimators_parameter():
    assert set(PARAMETERS) == {name for estimator in ESTIMATORS for name in estimator().get_params()}


def test_each_task_lists_its_own_criteria():
    assert '"gini"' in gpuforest.ExtraTreeClassifier.__doc__ and "gini" not in gpuforest.ExtraTreeRegressor.__doc__
