"""Students that build on a LightGBM or XGBoost champion's trees."""

from dataclasses import replace

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost

from churnflow.data.dataset import load
from churnflow.methods import Baseline
from churnflow.models import loading, model
from churnflow.models.outputs import Reading
from churnflow.runtime.answers import log, softmax
from churnflow.search.cohorts import CohortJob, Plan
from churnflow.search.task import Part, Task
from churnflow.students.sklearn.rebuilding import rebuild
from tests.helpers import PLACE, numbers, register

KINDS = {
    "lightgbm": lambda **more: lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1, **more),
    "xgboost": lambda **more: xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, **more),
}


def towns(classes, names):
    """The label follows the town, and the first town in sorted order is one that the champion never saw."""
    table = numbers(1500, classes=classes)
    table["town"] = np.array(names)[np.where(table.q > 1, table.index % classes, table.y) + 1]
    table.loc[1400:, "town"] = names[0]
    return table


def material(library, table, **settings):
    features = table.drop(columns="y")
    early = features[:400].astype({"town": "category"})
    old = KINDS[library](**settings).fit(early, table.y[:400])
    options = {"serialization_format": "cloudpickle"} if library == "lightgbm" else {}
    register("m", getattr(mlflow, library), old, **options)
    champion = model.open_model(loading.load("models:/m/1", "champion"), load(table[:400], "y"), Reading())
    classes = tuple(old.classes_.tolist())
    rows = Part(features, table.y.to_numpy()), Part(features[:400], table.y.to_numpy()[:400])
    task = Task(classes, tuple(features), *rows, 0, champion.node(classes))
    return task.material(rebuild(champion), None), old.predict_proba(early)


def trained(given, warm=False):
    return CohortJob((Plan("student", Baseline(), 0, 0, warm),)).run(replace(PLACE, fetch=lambda key: given))[0]


@pytest.mark.parametrize("library", KINDS)
@pytest.mark.parametrize(("classes", "names"), [(2, ["a", "b", "c"]), (3, [5, 10, 20, 30])])
def test_a_merged_booster_gives_the_weighted_mean_of_the_margins(library, classes, names, store):
    given, old = material(library, towns(classes, names))
    student = trained(given)
    merged = given.student.between(given.start, student.scorer, 0.3)
    expected = softmax(0.3 * log(old) + 0.7 * log(student.probabilities))
    assert np.abs(expected - student.probabilities).max() > 0.01
    np.testing.assert_allclose(merged.probabilities(given.check_x), expected, atol=1e-5)


def test_a_warm_start_begins_with_the_champions_answers_despite_a_new_category(store):
    given, old = material("lightgbm", towns(2, ["a", "b", "c"]))
    warm = trained(given, warm=True).scorer.estimator
    request = given.check_x.assign(town=pd.Categorical(given.check_x.town.tolist()))
    np.testing.assert_allclose(warm.predict_proba(request, num_iteration=8), old, atol=1e-9)


@pytest.mark.parametrize(
    ("library", "settings"),
    [("lightgbm", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}), ("xgboost", {"booster": "dart"})],
)
def test_trees_that_do_not_simply_add_up_are_not_merged(library, settings, store):
    given, _ = material(library, towns(2, ["a", "b", "c"]), **settings)
    assert given.student.between(given.start, trained(given).scorer, 0.5) is None
