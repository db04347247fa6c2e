"""Students that build on a LightGBM or XGBoost champion's trees."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from churnflow.data.dataset import load
from churnflow.methods import Baseline, Rows
from churnflow.models.hints import ModelHints
from churnflow.models.loading import load_with_files
from churnflow.models.model import open_model
from churnflow.runtime.predictions import log, softmax
from churnflow.students.choosing import StudentRequest, choose
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet
from tests.helpers import numbers
from tests.students.cohorts import run, spec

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


def on_champion(library, table, **settings):
    features = table.drop(columns="y")
    early = features[:400].astype({"town": "category"})
    old = KINDS[library](**settings).fit(early, table.y[:400])
    champion = open_model(load_with_files(old, "champion"), load(table[:400], "y"), ModelHints())
    classes, names = champion.classes, tuple(features)
    rows = Rows.without_teacher(table.y.to_numpy(), len(classes), x=features)
    task = Task(
        classes=classes,
        names=names,
        training=rows,
        selection=rows.take(slice(400)),
        seed=0,
        champion=champion.node(classes),
    )
    student = choose(StudentRequest(), features, names, len(classes), champion=champion).student
    return TrainingSet.of(task, student), old.predict_proba(early)


def trained(given, warm=False):
    return run([spec(Baseline(), warm=warm)], given)[0]


@pytest.mark.parametrize("library", KINDS)
@pytest.mark.parametrize(("classes", "names"), [(2, ["a", "b", "c"]), (3, [5, 10, 20, 30])])
def test_a_merged_booster_gives_the_weighted_mean_of_the_margins(library, classes, names):
    given, old = on_champion(library, towns(classes, names))
    student = trained(given)
    merged = given.student.between(given.start, student.scorer, 0.3)
    expected = softmax(0.3 * log(old) + 0.7 * log(student.probabilities))
    assert np.abs(expected - student.probabilities).max() > 0.01
    np.testing.assert_allclose(merged.probabilities(given.validation.x), expected, atol=1e-5)


def test_a_warm_start_begins_with_the_champions_answers_despite_a_new_category():
    given, old = on_champion("lightgbm", towns(2, ["a", "b", "c"]))
    warm = trained(given, warm=True).scorer.estimator
    request = given.validation.x.assign(town=pd.Categorical(given.validation.x.town.tolist()))
    np.testing.assert_allclose(warm.predict_proba(request, num_iteration=8), old, atol=1e-9)


@pytest.mark.parametrize(
    ("library", "settings"),
    [("lightgbm", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}), ("xgboost", {"booster": "dart"})],
)
def test_trees_that_do_not_simply_add_up_are_not_merged(library, settings):
    given, _ = on_champion(library, towns(2, ["a", "b", "c"]), **settings)
    assert given.student.between(given.start, trained(given).scorer, 0.5) is None
