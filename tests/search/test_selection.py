from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from churnflow import Policy
from churnflow.comparison.weighting import Weighting
from churnflow.methods import Baseline, Trained, Workshop
from churnflow.runtime.answers import decide
from churnflow.runtime.nodes import Single
from churnflow.search.scoring import Scored
from churnflow.search.selection import Selector

LABELS = np.arange(1000) % 2


def setting(*wrong_rows):
    """A champion and plain students, each wrong on the given rows."""
    memo = {}
    for rows in wrong_rows:
        says = np.where(np.isin(np.arange(1000), rows), 1 - LABELS, LABELS)
        memo[Single((0, 1), None, None)] = decide((0, 1), 0.2 + 0.6 * np.eye(2)[says], None)
    champion, *nodes = memo
    students = [Trained(str(number), Baseline(), node, {}) for number, node in enumerate(nodes)]
    workshop = Workshop(
        (0, 1), champion, students, [nodes[:1]], None, LABELS, np.ones(1000), np.ones(2), (1, 1), None, 16, memo
    )
    return Selector((0, 1), LABELS, memo[champion], Weighting(), 1, Policy(), 0.5), workshop


def test_the_baseline_is_not_its_own_referee():
    # Both students fix 100 answers. The baseline breaks 50, and the other 10.
    selector, workshop = setting(range(200), [*range(100), *range(500, 550)], [*range(100, 200), *range(600, 610)])
    scored = selector.score_all(workshop.students, workshop)
    assert [item.gain for item in scored] == pytest.approx([0.05, 0.09])
    assert selector.choose(scored, workshop).winner is scored[1]


def test_in_time_order_a_steady_gain_beats_a_larger_one_that_turns_into_a_loss():
    # The champion is wrong on every fourth row. The baseline fixes the early ones and breaks late rows.
    wrong = np.arange(0, 1000, 4)
    swinging, steady = [*wrong[125:], *range(901, 1000, 2)], wrong[wrong % 20 > 0]
    selector, workshop = setting(wrong, swinging, steady)
    for times, picked in ((None, 0), (np.arange(1000), 1)):
        timed = replace(selector, times=times)
        scored = timed.score_all(workshop.students, workshop)
        assert timed.choose(scored, workshop).winner is scored[picked]


@pytest.mark.parametrize(
    ("points", "picked"),
    [
        # Half an error of headroom fits under 80% of the best gain.
        ([(0.010, 0.05), (0.0105, 0.01), (0.0111, 0.02), (0.019, 0.04)], 2),
        # The best is near the baseline, so headroom is a quarter of the way to it.
        ([(0.010, 0.05), (0.0101, 0.01), (0.0103, 0.02), (0.011, 0.04)], 2),
        # A point of accuracy for a tenth of a point of bad churn is taken.
        ([(0.020, 0.05), (0.025, 0.010), (0.035, 0.011)], 2),
    ],
)
def test_the_winner_clears_the_baseline_with_headroom(points, picked):
    selector, workshop = setting(range(200), range(100))
    trained = SimpleNamespace(node=workshop.students[0].node)
    scored = [Scored(trained, 0, 0, 0, risk, gain, risk, error=0.002) for gain, risk in points]
    assert selector.choose(scored, workshop).winner is scored[picked]
