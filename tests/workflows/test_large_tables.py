"""`search_rows` makes a small table count as large."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import churnflow
from churnflow import limits
from churnflow.data import recognition
from churnflow.data.large import sample_for_search, search_rows
from churnflow.search import cohorts
from tests.helpers import QUICK, alias_of, numbers

TABLE = numbers(20_000).assign(day=np.arange(20_000) // 100)
X = ["p", "q", "r"]


@pytest.fixture
def trained(monkeypatch):
    """The number of rows that each student had, by its name and fold."""
    sizes, make = {}, cohorts.make_cohort

    def noting(specs, data, worker):
        sizes.update({(spec.name, spec.fold): len(data.training) + len(data.validation) for spec in specs})
        return make(specs, data, worker)

    monkeypatch.setattr(cohorts, "make_cohort", noting)
    return sizes


@pytest.mark.parametrize("time", [None, "day"])
def test_only_the_baseline_and_the_winner_learn_every_row(time, trained):
    old = TABLE[:4000]
    champion = LGBMClassifier(n_estimators=30, verbose=-1).fit(old[X], old.y)
    config = {"search_rows": 3000, "methods": {"distillation": {"teacher_weight": [0.7, 0.9]}}, "tolerance": 0.05}
    config["gain_share"] = 0
    result = churnflow.fit(champion, TABLE, "y", trained_on=old, time=time, config=config)
    judging, winner = result.metrics["rows"], result.winner["name"]
    assert 2700 < judging < 3300
    assert (trained["baseline", 0], trained["baseline", -1], trained[winner, -1]) == (20_000 - judging, 20_000, 20_000)
    assert 2700 < trained[winner, 0] < 3300
    assert (sum(fold == -1 for _, fold in trained), winner.split()[0]) == (2, "distillation")


def test_a_guard_is_judged_again_and_then_retrained(store, ray_running, monkeypatch):
    monkeypatch.setattr(recognition, "_MANY_ROWS", 1000)
    table, config = TABLE.drop(columns="day"), QUICK | {"search_rows": 3000, "methods": ["guard"]}
    churnflow.train("m", table[:300], "y", config=QUICK)
    result = churnflow.retrain("m", table, "y", config=config)
    assert result.metrics["candidate_accuracy"] > result.metrics["baseline_accuracy"] - 0.005
    again = churnflow.promote("m", table, "y")
    assert (again.metrics["wins"], alias_of(store, "m")) == (result.metrics["wins"], 2)
    more = pd.concat([table.round(3), numbers(3000, seed=1)])
    assert churnflow.retrain("m", more, "y", config=config | {"helpers": False})["left_out"] >= 20_000


def test_rows_that_the_student_cannot_hold_are_refused_before_training(trained, monkeypatch):
    champion = LGBMClassifier(n_estimators=3, verbose=-1).fit(TABLE[X][:400], TABLE.y[:400])
    monkeypatch.setattr(limits, "free_memory", lambda: 1e6)
    with pytest.raises(churnflow.InputError, match="To train on all 20,000 rows"):
        churnflow.fit(champion, TABLE, "y", trained_on=TABLE[:400], config={"search_rows": 3000})
    assert not trained


def test_a_rare_class_makes_the_sample_larger_and_is_in_it():
    labels = np.repeat([0, 1, 2], [4_989_995, 10_000, 5])
    assert [search_rows(pd.Series(own), None) for own in (labels, labels[::5], np.arange(len(labels)) % 2)] == [
        1_000_000,
        None,
        250_000,
    ]
    drawn = labels[sample_for_search(labels, 100_000, np.zeros(len(labels), dtype=bool))]
    assert np.bincount(drawn).tolist() == pytest.approx([100_000, 200, 5], rel=0.15)
