"""A version that the user has trained: stabilized as it is, or taken as the recipe for a retrain."""

import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature
from sklearn.ensemble import RandomForestClassifier

from churnflow import InputError, promote, retrain, stabilize_version
from tests.flavors.champions import NUMBERS, TEXT, categorical, labelled, light
from tests.helpers import alias_of, command, register, strict_json

TABLE, FRESH = (labelled(6000, seed, TEXT) for seed in (1, 2))
X = categorical(TABLE[TEXT])


def forest():
    return RandomForestClassifier(20, min_samples_leaf=3, random_state=0)


def test_the_command_keeps_lightgbms_flavor_by_merging(store):
    for rows, alias in ((2500, "champion"), (6000, None)):
        register("m", mlflow.lightgbm, light().fit(X[:rows], TABLE.y[:rows]), alias)
    FRESH.to_csv("new.csv", index=False)
    run = command(
        "stabilize", "--model", "m", "--candidate", 2, "--data", "new.csv", "--target", "y", "--promote", "--json"
    )
    found = strict_json(run.stdout)
    assert (found["winner"]["method"], found["verdict"], alias_of(store, "m")) == ("merge", "promote", 3), run.stderr
    assert found["metrics"]["bad_churn"] < found["metrics"]["baseline_bad_churn"]
    assert mlflow.lightgbm.load_model("models:/m/3").booster_.num_trees() == 80


@pytest.mark.slow
def test_another_library_needs_pyfunc_only_and_promote_repeats_the_verdict(store, ray_running):
    register("m", mlflow.lightgbm, light().fit(X[NUMBERS][:1000], TABLE.y[:1000]), "champion")
    register("m", mlflow.sklearn, forest().fit(X[NUMBERS], TABLE.y), "challenger")
    with pytest.raises(InputError, match="pass --pyfunc-only"):
        stabilize_version("m", FRESH, "y")
    with pytest.raises(InputError, match="already m@champion"):
        stabilize_version("m", FRESH, "y", candidate=1)
    result = stabilize_version("m", FRESH, "y", pyfunc_only=True, trained_on=TABLE)
    assert (result.winner["method"], result.candidate_version, alias_of(store, "m", "challenger")) == ("guard", 3, 3)
    assert promote("m", FRESH, "y").metrics == pytest.approx(result.metrics)

    # The next retrain follows the candidate's recipe, and knows what both models saw.
    retrain("m", labelled(6000, 3, TEXT), "y", method="baseline")
    assert isinstance(
        mlflow.pyfunc.load_model("models:/m/4").get_raw_model().model.scorer.estimator, RandomForestClassifier
    )


def test_a_versions_recipe_brings_its_settings_and_its_columns(store, ray_running, caplog):
    old = X[NUMBERS][:500]
    register("m", mlflow.lightgbm, light().fit(old, TABLE.y[:500]), "champion", signature=infer_signature(old))
    columns = ["a", "b", "home town"]
    register("m", mlflow.lightgbm, light(num_leaves=7).fit(X[columns][:300], TABLE.y[:300]))
    options = {"trained_on": old, "student": "models:/m/2", "method": "distillation"}
    result = retrain("m", TABLE, "y", **options)
    assert caplog.text.index("further columns 'home town'") < caplog.text.index("Training")
    assert "further columns 'home town'" in result.decision.summary
    new = mlflow.lightgbm.load_model("models:/m/3")
    assert (new.num_leaves, new.feature_name_) == (7, ["a", "b", "home_town"])
    assert np.mean(new.predict(categorical(FRESH[columns])) == FRESH.y) == pytest.approx(
        result.metrics["candidate_accuracy"], abs=0.04
    )
