from importlib.metadata import entry_points

import numpy as np
import pytest

from churnflow import InputError, fit
from churnflow.checks import check_method
from churnflow.methods import (
    Anchor,
    Distillation,
    DistilledGuard,
    Focal,
    LabelSmoothing,
    Lesson,
    Method,
    Rows,
    WarmStart,
)
from tests.helpers import numbers

# The champion is right on the first row and wrong on the second.
ROWS = Rows(labels=np.array([0, 0]), teacher=np.array([[0.8, 0.2], [0.3, 0.7]]))


@pytest.mark.parametrize("point", entry_points(group="churnflow.methods"), ids=lambda point: point.name)
def test_built_in_methods_conform(point):
    assert point.load().name == point.name
    check_method(point.load())


def test_the_check_refuses_targets_that_are_no_probabilities():
    with pytest.raises(AssertionError, match="add up to 1"):
        check_method(Doubled)


class Doubled(Method):
    name = "doubled"

    def lesson(self, rows):
        return Lesson(2 * rows.one_hot)


def test_distillation():
    np.testing.assert_allclose(Distillation(teacher_weight=0.25).lesson(ROWS).targets, [[0.95, 0.05], [0.825, 0.175]])


@pytest.mark.parametrize(("smoothed", "where_wrong"), [(False, [1, 0]), (True, [0.75, 0.25])])
def test_anchor(smoothed, where_wrong):
    lesson = Anchor(alpha=0.5, epsilon=0.6, smoothed=smoothed).lesson(ROWS)
    np.testing.assert_allclose(lesson.targets, [[0.9, 0.1], where_wrong])
    np.testing.assert_allclose(lesson.weights, [1, 0.6])


def test_warm_start():
    np.testing.assert_allclose(WarmStart(teacher_weight=0.5).lesson(ROWS).targets, [[0.9, 0.1], [0.65, 0.35]])
    with pytest.raises(InputError, match="needs warm_start"):
        fit(lambda x: 1 * (x.r > 0), numbers(500), "y", unseen=True, student="boosted_trees", method="warm_start")


def test_distilled_guard():
    # The ensemble's odds are 1 to 9 and 9 to 1, and the champion's 4 to 1 and 3 to 7.
    rows = Rows(ROWS.labels, ROWS.teacher, ensemble=np.array([[0.1, 0.9], [0.9, 0.1]]))
    targets = DistilledGuard(champion_share=0.5, bonus=np.log(2)).lesson(rows).targets
    np.testing.assert_allclose(targets[:, 0] / targets[:, 1], [2 * (4 / 9) ** 0.5, (27 / 7) ** 0.5 / 2])


def test_focal():
    lesson = Focal(strength=0.1, focus=2).lesson(ROWS)
    np.testing.assert_allclose(lesson.targets, [[1, 0], [1, 0]])
    np.testing.assert_allclose(lesson.logit_weights, [0.3, 0.1])


def test_a_batch_of_rows_gets_its_part_of_the_lesson():
    rows = Rows(np.array([0, 1, 0]), np.array([[0.8, 0.2], [0.3, 0.7], [0.1, 0.9]]), x=np.eye(3), weights=np.arange(3))
    batch = rows.take(np.array([2, 0]))
    np.testing.assert_array_equal(Anchor().lesson(batch).targets, Anchor().lesson(rows).targets[[2, 0]])
    assert (batch.weights.tolist(), batch.x.argmax(axis=1).tolist()) == ([2, 0], [2, 0])


def test_right_means_what_the_champion_serves():
    served = Rows(ROWS.labels, ROWS.teacher, served=np.array([1, 0]))
    np.testing.assert_allclose(Focal(strength=0.1).lesson(ROWS).logit_weights, [0.6, 0.1])
    np.testing.assert_allclose(Focal(strength=0.1).lesson(served).logit_weights, [0.1, 0.6])


@pytest.mark.parametrize("classes", [2, 4, 12])
def test_label_smoothing_matches_an_exhaustive_search(classes):
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(50, classes)), random.integers(classes, size=50)
    logits -= logits.mean(axis=1, keepdims=True)
    nearest = np.linalg.norm(logits[:, None] - logits, axis=2).argsort(axis=1)[:, :5]
    one_hot = np.eye(classes)[labels]
    expected = 0.4 * one_hot + 0.6 * (0.1 / classes + 0.9 * one_hot[nearest].mean(axis=1))
    rows = Rows(labels, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(LabelSmoothing(a=0.6, b=0.1, k=5).lesson(rows).targets, expected, atol=1e-6)
