import numpy as np
import pytest

from churnflow import InputError, compare

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(400) < 0.3
OLD, NEW = (np.clip(0.2 + 0.6 * TRUTH + RANDOM.normal(size=400) * noise, 0.01, 0.99) for noise in (0.1, 0.3))
BITS, WORDS = 1 * TRUTH, np.where(TRUTH, "yes", "no").astype(object)


def with_one(values, stray):
    return [stray, *map(str, values[1:])]


def test_scores_of_the_other_class_are_refused():
    labels = np.where(TRUTH, "fraud", "legit")
    for arguments in ((labels, OLD, NEW), (labels, labels, NEW), (None, labels, NEW), (BITS, 1 - OLD, 1 - NEW)):
        with pytest.raises(InputError, match="Say which class they are of"):
            compare(*arguments)
    named = compare(labels, OLD, NEW, positive="fraud")
    assert named.metrics == pytest.approx(compare(BITS, OLD, NEW).metrics)
    assert "positive='fraud'" in repr(named)
    # A candidate that alone is the wrong way round is simply worse.
    assert compare(BITS, OLD, 1 - NEW).metrics["accuracy_change"] < -0.5


def test_a_sample_of_the_champions_errors_is_not_taken_for_inverted_scores():
    wrong = np.arange(400) % 4 > 0
    scores, shares = np.where(wrong, 1 - OLD, OLD), {"True": 0.05, "False": 0.95}
    assert compare(BITS, scores, NEW, strata=wrong, shares=shares).metrics["champion_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("labels", "champion", "message"),
    [
        (with_one(BITS, "NA"), BITS, "The label is 'NA' in 1 rows"),
        (with_one(BITS, "NA"), with_one(BITS, "NA"), "The label is 'NA' in 1 rows"),
        (BITS, with_one(BITS, "NA"), "The champion's prediction is 'NA' in 1 rows"),
        (WORDS, with_one(WORDS, "null"), "The champion's prediction is 'null'"),
        (with_one(WORDS, "Yes"), WORDS, "differ only in letter case"),
        (WORDS, with_one(WORDS, "YES"), "differ only in letter case"),
        (2 * BITS - 1, BITS, "The labels are '-1', '1', but the champion answers '0', '1'"),
        (BITS + 1, BITS, "The labels are '1', '2'"),
        (np.arange(400) % 10 + 1, np.arange(400) % 10, "Write both the same way"),
    ],
)
def test_what_would_pass_for_a_class_is_named(labels, champion, message):
    with pytest.raises(InputError, match=message):
        compare(labels, champion, labels)
    assert compare(labels, champion, labels, check_labels=False).metrics["candidate_accuracy"] == 1


@pytest.mark.parametrize(
    ("labels", "champion"),
    [
        (["NA", "EU", "APAC"], ["NA", "EU", "EU"]),
        (["NA", "EU"], ["EU", "EU"]),
        ([0, 1, 2], [0, 1, 1]),
        ([0, 1, 2, 3, 5], [0, 1, 2, 4, 3]),
        (list("aAbBcCdDeE"), list("aabbccddee")),
    ],
    ids=["a region", "one of two", "a new class", "one ends and one begins", "an alphabet"],
)
def test_real_classes_keep_working(labels, champion):
    expected = np.mean(np.array(labels) == np.array(champion))
    assert compare(labels * 50, champion * 50, labels * 50).metrics["champion_accuracy"] == pytest.approx(expected)


def test_a_threshold_on_many_classes_is_refused():
    scores = RANDOM.dirichlet(np.ones(3), 400)
    with pytest.raises(InputError, match="A threshold needs two classes"):
        compare(np.arange(400) % 3, scores, scores, champion_threshold=0.2)


def test_the_baselines_scores_are_read_at_the_champions_threshold():
    assert compare(BITS, NEW, OLD, NEW, champion_threshold=0.2).metrics["baseline_churn"] == 0
