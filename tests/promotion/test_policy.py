import numpy as np
import pytest

from churnflow import InputError, Policy, Rule, compare
from tests.helpers import paired, unbalanced_traffic


def results(decision):
    return {finding.rule: finding.result for finding in decision.findings}


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((4000, 150, 100, 750), "promote"),
        ((40_000, 510, 500, 9000), "promote"),
        ((40_000, 500, 510, 9000), "reject"),
        ((4000, 100, 200, 700), "reject"),
        ((4000, 0, 0, 1000), "reject"),
        ((300, 11, 10, 79), "inconclusive"),
    ],
)
def test_the_default_policy(counts, verdict):
    assert Policy().decide(compare(*paired(*counts))).verdict == verdict


def test_inconclusive_says_about_how_many_more_rows_settle_it():
    counts = np.array([300, 11, 10, 79])
    times = 1 + Policy().decide(compare(*paired(*counts))).more_rows / counts.sum()
    assert Policy().decide(compare(*paired(*counts * int(1.2 * times)))).verdict == "promote"
    assert Policy().decide(compare(*paired(*counts * int(0.6 * times)))).verdict == "inconclusive"


def test_always_saying_negative_is_more_accurate_and_is_rejected():
    table, shares = unbalanced_traffic()
    comparison = compare(table.y, table.old, 0 * table.old, strata=table.cell, shares=shares)
    decision = Policy().decide(comparison)
    assert comparison.metrics["accuracy_change_lower"] > 0
    assert (decision.verdict, results(decision)["No class loses recall"]) == ("reject", "fail")
    assert "class '1'" in decision.summary


def test_a_large_drop_on_too_few_rows_is_inconclusive():
    labels, champion, candidate = (np.append(column, [2] * 4) for column in paired(4000, 200, 100, 700))
    candidate[-1] = 0
    decision = Policy().decide(compare(labels, champion, candidate))
    assert (decision.verdict, results(decision)["No class loses recall"]) == ("inconclusive", "unsettled")


def test_the_class_rule_allows_for_the_number_of_classes():
    labels = np.repeat(np.arange(50), 1000)
    candidate = np.where(np.arange(50_000) < 66, 1, labels)
    policy = Policy(defaults=False, rules=[Rule(metric="accuracy_change", per="class", at_least=-0.05, reads="doubt")])
    assert policy.decide(compare(labels, labels, candidate)).verdict == "promote"
    assert policy.decide(compare(labels[:2000], labels[:2000], candidate[:2000])).verdict == "reject"


def test_more_churn_than_the_baseline_is_rejected_and_no_baseline_blocks_nothing():
    labels, champion, candidate = paired(4000, 200, 100, 700)
    calmer = np.where(np.arange(5000) % 3, champion, candidate)
    assert Policy().decide(compare(labels, champion, candidate, calmer)).verdict == "reject"
    found = results(Policy().decide(compare(labels, champion, candidate)))
    assert found["No more churn than the baseline"] == found["Drop-in"] == "not applicable"


@pytest.mark.parametrize("objective", ["accuracy", "log_loss", None], ids=str)
@pytest.mark.parametrize(
    ("broken", "plain_broken", "verdict"), [(0, 0, "promote"), (10, 20, "promote"), (60, 20, "reject")]
)
def test_learning_a_new_class_better_than_the_baseline_is_no_excess_churn(objective, broken, plain_broken, verdict):
    labels = np.repeat([0, 1, 2], 2000)
    answers = champion, candidate, baseline = labels % 2, labels.copy(), labels.copy()
    candidate[:broken], baseline[:plain_broken], baseline[-500:] = 1, 1, 0
    if objective:
        answers = [0.02 + 0.94 * np.eye(3)[one] for one in answers]
        answers[0] = 0.02 * np.array([1, 1, 0]) + 0.96 * np.eye(3)[champion]
    comparison = compare(labels, *answers)
    assert comparison.metrics["churn_ratio_lower"] > 1
    assert comparison.metrics["bad_churn_saving"] == pytest.approx((plain_broken - broken) / 6000)
    assert Policy(objective=objective or "accuracy").decide(comparison).verdict == verdict


def test_a_missing_or_undefined_metric_never_promotes():
    labels, champion, candidate = paired(4000, 200, 100, 700)
    assert Policy().decide(compare(None, champion, candidate)).verdict == "inconclusive"
    needs_scores = Policy(rules=[{"metric": "candidate_roc_auc", "at_least": 0, "reads": "estimate"}])
    assert needs_scores.decide(compare(labels, champion, candidate)).verdict == "inconclusive"
    only_baseline = Policy(defaults=False, rules=[{"metric": "churn_ratio", "at_most": 9}])
    assert only_baseline.decide(compare(labels, champion, champion, champion)).verdict == "inconclusive"
    assert only_baseline.decide(compare(labels, champion, candidate), differences=[]).verdict == "inconclusive"


def test_each_further_try_faces_a_stricter_level():
    comparison = compare(*paired(4000, 135, 125, 740))
    assert [Policy().decide(comparison, attempt=attempt).verdict for attempt in (1, 3)] == ["promote", "inconclusive"]


def test_other_objectives_can_prefer_the_less_accurate_model():
    labels = np.repeat([0, 1], [19_000, 1000])
    champion = np.repeat([0, 0, 1], [19_000, 700, 300])
    candidate = np.repeat([0, 1, 0, 1], [18_300, 700, 100, 900])
    comparison = compare(labels, champion, candidate)
    assert Policy().decide(comparison).verdict == "reject"
    for settings in (
        {"objective": "balanced_accuracy"},
        {"objective": "f1"},
        {"objective": "cost", "costs": {"false_negative": 20}},
    ):
        assert Policy(**settings).decide(comparison).verdict == "promote"
    cheap_misses = Policy(objective="cost", costs={"errors": {"1": {"0": 0.5}}})
    assert cheap_misses.decide(comparison).verdict == "reject"
    assert comparison.estimate("candidate_cost", costs=cheap_misses.costs).value == pytest.approx((700 + 50) / 20_000)


def test_rules_from_yaml_per_slice_and_advisory(tmp_path):
    (tmp_path / "policy.yaml").write_text(
        "rules:\n"
        "  - {metric: bad_churn, at_most: 1e-3, per: region, only: no}\n"
        "  - {metric: churn, at_most: 0.01, blocking: false}\n"
    )
    policy, columns = Policy.load(tmp_path / "policy.yaml"), paired(20_000, 200, 100, 700)
    spared, hit = (np.where(np.arange(21_000) < 10_000, *names) for names in (("no", "se"), ("se", "no")))
    decision = policy.decide(compare(*columns, slices={"region": spared}))
    assert (decision.verdict, results(decision)["churn at most 1.00%"]) == ("promote", "fail")
    assert policy.decide(compare(*columns, slices={"region": hit})).verdict == "reject"
    with pytest.raises(InputError, match="no slice"):
        policy.decide(compare(*columns))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: [{metric: bad_chrun, at_most: 0.1}]", "Did you mean 'bad_churn'"),
        ("rules: [{metric: churn, atmost: 0.1}]", "Unknown setting 'atmost'"),
        ("rules: [{metric: churn}]", "exactly one of"),
        ("rules: [{metric: churn, at_most: .nan}]", "at_most"),
        ("rules: [{metric: wins, at_least: 3, reads: bound}]", "has no interval"),
        ("margin: 0.1\nmargin: 0.2", "appears twice"),
        ("defaults: false", "needs a blocking rule"),
        ("objective: cost", "Costs must be given"),
        ("", "must be a mapping"),
        ("- a list", "must be a mapping"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_policy_is_refused(text, message, tmp_path):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Policy.load(tmp_path / "policy.yaml")
