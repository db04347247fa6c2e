"""Tables that are read as a stream give what they give in memory."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import churnflow
from churnflow.comparison.metrics import METRICS
from churnflow.comparison.score_metrics import SCORE_METRICS
from churnflow.data import parquet
from churnflow.evaluator import histogram
from churnflow.workflows import streams
from churnflow.workflows.compare import compare
from tests.helpers import numbers, register, scored

COLUMNS = {"champion_column": "old", "candidate_column": "new", "baseline_column": "plain"}
X = ["p", "q", "r"]


@pytest.fixture
def streaming(store, monkeypatch):
    """After this is called, small tables stream, in many batches and few cells."""

    def start(most_cells=4000, most_rows=1000):
        monkeypatch.setattr(streams, "MOST_ROWS", most_rows)
        monkeypatch.setattr(streams, "MOST_CELLS", 1000)
        monkeypatch.setattr(parquet, "_BATCH_ROWS", 7000)
        monkeypatch.setattr(histogram, "MOST_CELLS", most_cells)

    return start


def log(rows=60_000, seed=0):
    y, old, new, plain = scored(rows, seed, noises=(1.0, 0.5, 0.9))
    random = np.random.default_rng(seed)
    more = {
        "w": random.choice([0, 1, 2.5, 9], rows),
        "user": random.integers(300, size=rows),
        "age": random.random(rows),
    }
    table = pd.DataFrame({"y": y, "old": old, "new": new, "plain": plain} | more)
    # In order of the label, no batch is like the whole.
    table = table.assign(region=random.choice(["north", "south", None], rows)).sort_values("y", ignore_index=True)
    table.assign(site=np.where(table.age < 0.2, "a", "b")).to_parquet("log.parquet", row_group_size=9000)
    return table


def counted(metrics):
    names = {name for name in METRICS if name not in SCORE_METRICS}
    return {
        name: value for name, value in metrics.items() if name.removesuffix("_lower").removesuffix("_upper") in names
    }


@pytest.mark.parametrize(
    "options",
    [
        {"cutoffs": [0.1, 0.35], "champion_threshold": 0.3, "slice": "region", "alert_rate": 0.1},
        {"weight_column": "w"},
        {"strata_column": "site", "shares": {"a": 0.6, "b": 0.4}},
    ],
)
def test_counts_are_exact_and_figures_of_scores_close(options, streaming):
    log()
    whole = compare("log.parquet", "y", **COLUMNS, **options)
    streaming()
    found = compare("log.parquet", "y", **COLUMNS, **options)
    assert found.metrics.keys() == whole.metrics.keys()
    assert counted(found.metrics) == pytest.approx(counted(whole.metrics), rel=1e-9)
    pd.testing.assert_frame_equal(found.comparison.by_slice, whole.comparison.by_slice)
    assert (found.comparison.weighted, "histogram" in found.notes[-1]) == (whole.comparison.weighted, True)
    for name in ("roc_auc_change", "pr_auc_change", "log_loss_change", "score_shift"):
        low, high = (found.metrics[f"{name}_{side}"] for side in ("lower", "upper"))
        assert low < whole.metrics[name] < high
        assert 1 < (high - low) / (whole.metrics[f"{name}_upper"] - whole.metrics[f"{name}_lower"]) < 10


def test_a_small_table_needs_no_cluster(store):
    log(2000)
    assert compare("log.parquet", "y", **COLUMNS, ray_address="ray://refused").metrics["rows"] == 2000


def test_tied_scores_and_groups(streaming):
    log().round(1).to_parquet("log.parquet", row_group_size=9000)
    whole, grouped = (compare("log.parquet", "y", **COLUMNS, group=group).metrics for group in (None, "user"))
    streaming(most_cells=20_000)
    found = compare("log.parquet", "y", **COLUMNS)
    assert not found.notes
    for name in ("candidate_roc_auc", "candidate_pr_auc", "rank_correlation", "score_shift_upper"):
        assert found.metrics[name] == pytest.approx(whole[name])
    upper = compare("log.parquet", "y", **COLUMNS, group="user").metrics["bad_churn_upper"]
    assert 0.9 < (upper - grouped["bad_churn"]) / (grouped["bad_churn_upper"] - grouped["bad_churn"]) < 1.6


def test_a_slice_of_numbers_is_cut_at_edges_that_it_names(streaming):
    table = log()
    streaming()
    slices = compare("log.parquet", "y", **COLUMNS, slice="age").comparison.by_slice
    edges = [json.loads(value.replace("(", "[").replace("inf", "9")) for value in slices.value]
    assert (len(slices), slices.rows.sum()) == (5, len(table))
    assert slices.rows.tolist() == pytest.approx([table.age.between(*pair).sum() for pair in edges], rel=0.01)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("y", np.nan, "starts at row 45,001.*missing in 1 rows, first in data row 5,001"),
        ("new", np.nan, "'new' is blank in data row 5,001"),
        ("new", 1.5, "probabilities from 0 to 1"),
        ("w", -1, "not negative"),
    ],
)
def test_one_bad_cell_is_refused(column, value, words, streaming):
    table = log()
    table[column] = table[column].mask(table.index == 50_000, value)
    table.to_parquet("log.parquet", row_group_size=9000)
    streaming()
    with pytest.raises(churnflow.InputError, match=words):
        compare("log.parquet", "y", **COLUMNS, weight_column="w")


@pytest.fixture
def models(store):
    """Of three classes. The log holds the champion's 3,000 rows too."""
    table = numbers(40_000, classes=3).assign(remark="unused")
    table.to_parquet("log.parquet", row_group_size=9000)
    churnflow.train("m", table[:3000].drop(columns="remark"), "y", student=LogisticRegression())
    other = numbers(3000, seed=1, classes=3)
    register("m", mlflow.sklearn, HistGradientBoostingClassifier(max_iter=20).fit(other[X], other.y), "challenger")
    return table


@pytest.mark.parametrize("most_rows", [1000, 50_000])
def test_promote(most_rows, models, streaming):
    whole = churnflow.promote("m", "log.parquet", "y", dry_run=True)
    streaming(most_rows=most_rows)
    found = churnflow.promote("m", "log.parquet", "y")
    assert (found.promoted, found["left_out"], found.decision.attempt) == (True, whole["left_out"], 1)
    assert counted(found.metrics) == pytest.approx(counted(whole.metrics), rel=1e-9)
    assert found.metrics == pytest.approx(whole.metrics, abs=1e-9 if most_rows > 1000 else 0.03, nan_ok=True)
    flips = mlflow.load_table("flipped_rows.json", [found.run_id])
    np.testing.assert_allclose(flips[[*X, "label"]].astype(float), models.loc[flips.row, [*X, "y"]], atol=1e-9)
    (source,) = mlflow.get_run(found.run_id).inputs.dataset_inputs
    assert json.loads(source.dataset.source)["uri"].endswith("/log.parquet")


@pytest.mark.parametrize("design", ["disagreement", "cell", "class"])
def test_sample_draws_the_same_rows(design, models, streaming):
    given = {"target": "y", "champion": "models:/m/1", "candidate": "models:/m/2", "seed": 3}
    whole = churnflow.sample(models, design, 200, **given)
    streaming()
    found = churnflow.sample("log.parquet", design, 200, "drawn.csv", **given)
    pd.testing.assert_frame_equal(found.table, whole.table)
    assert list(pd.read_csv("drawn.csv")) == list(whole.table)
