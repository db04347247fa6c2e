"""Figures that others have published, and scikit-learn's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from churnflow import compare
from tests.helpers import paired, unbalanced_traffic


def test_fagerland_lydersen_laake():
    found = compare(*paired(59, 6, 16, 80)).metrics
    assert (found["wins"], found["losses"]) == (6, 16)
    assert (found["mcnemar_p"], found["mcnemar_mid_p"]) == pytest.approx((0.052479, 0.034690), abs=1e-6)
    change = [found[f"accuracy_change{side}"] for side in ("", "_lower", "_upper")]
    assert change == pytest.approx([-0.0621, -0.1240, -0.0054], abs=5e-5)
    ratio = [found[f"win_loss_ratio{side}"] for side in ("", "_lower", "_upper")]
    assert ratio == pytest.approx([0.375, 0.1514, 0.9287], abs=5e-5)


def test_mcnemar_agrees_with_mlxtend_and_scipy():
    assert compare(*paired(0, 121, 59, 0)).metrics["mcnemar_p"] == pytest.approx(4.43445e-6, rel=1e-5)
    for wins, losses in [(0, 5), (7, 7), (30, 12)]:
        expected = stats.binomtest(wins, wins + losses).pvalue
        assert compare(*paired(9, wins, losses, 9)).metrics["mcnemar_p"] == pytest.approx(expected)


def test_tensorflow_model_analysis_flip_rates():
    found = compare(None, [0.1, 0.9, 0.1, 0.9], [0.9, 0.1, 0.2, 0.8], sample_weight=[1, 2, 3, 4]).metrics
    assert [found[name] for name in ("churn", "negative_to_positive", "positive_to_negative")] == pytest.approx(
        [0.3, 0.1, 0.2]
    )


@pytest.mark.parametrize(("events", "method"), [(0, "exact"), (3, "exact"), (40, "wilson")])
def test_rates_take_the_standard_intervals(events, method):
    found = compare(*paired(500 - events, 0, events, 0)).metrics
    expected = stats.binomtest(events, 500).proportion_ci(method=method)
    assert (found["bad_churn_lower"], found["bad_churn_upper"]) == pytest.approx(expected)


def test_unbalanced_traffic_is_weighted_to_production():
    table, shares = unbalanced_traffic()
    comparison = compare(table.y, table.old, table.new, strata=table.cell, shares=shares)
    found, moved = comparison.metrics, comparison.error_transfer()
    assert pytest.approx((0.7747, 0.1253), abs=5e-5) == (moved.TN.TN, moved.FP.TN)
    assert comparison.error_transfer(weighted=False).FP.TN == 348
    assert (found["champion_automation_rate"], found["candidate_automation_rate"]) == pytest.approx(
        (0.901, 0.8065), abs=5e-5
    )
    assert (found["champion_miss_rate"], found["candidate_miss_rate"]) == pytest.approx((0.001, 0.0037), abs=5e-5)
    assert found["effective_rows"] == pytest.approx(3065, abs=1)
    assert found["wins"] > found["losses"]
    assert found["accuracy_change_upper"] < 0
    assert "mcnemar_p" not in found


@pytest.mark.parametrize("classes", [2, 5])
def test_side_by_side_metrics_match_scikit_learn(classes):
    random = np.random.default_rng(0)
    labels, weights = random.integers(classes, size=800), random.random(800)
    scores = np.exp(random.normal(size=(2, 800, classes)) + 2 * np.eye(classes)[labels]).round(1) + 0.01
    old, new = scores / scores.sum(axis=2, keepdims=True)
    comparison = compare(labels, old, new, sample_weight=weights)
    found, said, options = comparison.metrics, new.argmax(axis=1), {"sample_weight": weights}
    average = "binary" if classes == 2 else "macro"
    for name in ("precision", "recall", "f1"):
        expected = getattr(reference, f"{name}_score")(labels, said, average=average, **options)
        assert found[f"candidate_{name}"] == pytest.approx(expected)
    ranked = (labels, new[:, 1]) if classes == 2 else (np.eye(classes)[labels], new)
    assert found["candidate_roc_auc"] == pytest.approx(reference.roc_auc_score(*ranked, **options))
    assert found["candidate_pr_auc"] == pytest.approx(reference.average_precision_score(*ranked, **options))
    assert found["candidate_balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(labels, said, **options)
    )
    assert found["f1_change"] == pytest.approx(found["candidate_f1"] - found["champion_f1"])
    np.testing.assert_allclose(
        comparison.confusion("candidate"), reference.confusion_matrix(labels, said, normalize="all", **options)
    )


def test_backward_compatibility_scores():
    found = compare(*paired(70, 5, 10, 15)).metrics
    assert found["trust_compatibility"] == pytest.approx(70 / 80)
    assert found["relative_negative_flip_rate"] == pytest.approx(0.1 / (0.8 * 0.25))


def test_the_threshold_sweep_agrees_with_comparing_at_each_threshold():
    random = np.random.default_rng(1)
    labels = random.integers(2, size=300)
    old, new = (np.clip(0.3 * labels + random.random(300) * 0.7, 0, 1).round(2) for _ in range(2))
    comparison = compare(labels, old, new, champion_threshold=0.4)
    at = {
        cut: compare(labels, old, new, champion_threshold=0.4, candidate_threshold=cut).metrics
        for cut in np.unique(new)
    }
    for row in comparison.threshold_sweep.itertuples():
        found = at[row.threshold]
        assert (row.churn, row.bad_churn, row.accuracy) == pytest.approx(
            (found["churn"], found["bad_churn"], found["candidate_accuracy"])
        )
    metrics = comparison.metrics
    assert metrics["threshold_matching_recall"] == max(
        cut for cut in at if at[cut]["candidate_recall"] >= metrics["champion_recall"]
    )
    assert at[metrics["threshold_least_bad_churn"]]["bad_churn"] == min(found["bad_churn"] for found in at.values())


def test_serving_both_models():
    table = compare([1, 1, 1, 0, 0], [0.9, 0.6, 0.1, 0.7, 0.1], [0.9, 0.1, 0.8, 0.1, 0.1]).combinations
    assert table.recall.to_dict() == pytest.approx(
        {
            "champion": 2 / 3,
            "candidate": 2 / 3,
            "either says positive": 1,
            "both say positive": 1 / 3,
            "mean score": 1 / 3,
        }
    )
    assert table.precision["either says positive"] == pytest.approx(3 / 4)
