from dataclasses import replace

import numpy as np
import pytest

from churnflow import Policy
from churnflow.comparison.weighting import Weighting
from churnflow.ensemble.predictor import Predictor
from churnflow.methods import Baseline, Candidate, Guard
from churnflow.runtime.nodes import Single
from churnflow.runtime.predictions import decide
from churnflow.search.scoring import Figures, Scored
from churnflow.search.selection import Selector
from churnflow.search.stages import fit_ensemble, select
from churnflow.search.training import Students

LABELS = np.arange(1000) % 2


def setting(*wrong_rows):
    """A champion and plain students, each wrong on the given rows."""
    cache = {}
    for rows in wrong_rows:
        says = np.where(np.isin(np.arange(1000), rows), 1 - LABELS, LABELS)
        cache[Single((0, 1), None, None)] = decide((0, 1), 0.2 + 0.6 * np.eye(2)[says], None)
    champion, *nodes = cache
    baseline, *others = (Candidate(str(number), Baseline(), node, {}) for number, node in enumerate(nodes))
    students = Students(
        champion=champion,
        baseline=baseline,
        others=tuple(others),
        members=((baseline.node,),),
        methods=(Guard(),),
        predict=Predictor(None, (0, 1), cache),
        threshold=None,
        class_weights=np.ones(2),
    )
    rows = {"classes": (0, 1), "labels": LABELS, "champion": cache[champion], "weighting": Weighting()}
    return Selector(**rows, positive=1, policy=Policy(), gain_share=0.5, max_models=16), students


def test_the_baseline_is_not_its_own_referee():
    # Both students fix 100 answers. The baseline breaks 50, and the other 10.
    selector, students = setting(range(200), [*range(100), *range(500, 550)], [*range(100, 200), *range(600, 610)])
    selection = select(students.others, students, fit_ensemble(students, selector), selector)
    assert [item.figures.expected_gain for item in selection.scored] == pytest.approx([0.05, 0.09])
    assert selection.winner is students.others[0]


def scored_at(students, points, **counted):
    """Candidates with these expected gains and bad churn. The first is the baseline."""
    counted = {"objective": 0, "accuracy": 0, "churn": 0, "bad_churn": 0, "gain_error": 0.002} | counted
    counted |= {"gain": counted["objective"], "movement": counted["churn"], "harm": counted["bad_churn"]}
    return [
        Scored(students.baseline, Figures(**counted, expected_gain=gain, expected_harm=bad)) for gain, bad in points
    ]


def test_in_time_order_a_gain_within_noise_of_the_baselines_is_enough():
    selector, students = setting(range(200), range(100))
    scored = scored_at(students, [(0.010, 0.03), (0.011, 0.02), (0.009, 0.005), (0.0075, 0.001)])
    for times, picked in ((None, 1), (np.arange(1000), 2)):
        choice = replace(selector, times=times).choose(scored[0], scored[1:], students.predict, single_model=False)
        assert choice.winner is scored[picked]


@pytest.mark.parametrize(("times", "gain", "wins"), [(None, 0.04, True), (LABELS, 0.04, False), (LABELS, 0.2, True)])
def test_in_time_order_a_fresh_student_needs_a_far_larger_gain_than_a_guard(times, gain, wins):
    selector, students = setting(range(200), range(100))
    baseline, guard = scored_at(students, [(gain, 0.03), (0.01, 0.02)])
    guard = replace(guard, candidate=replace(guard.candidate, from_champion=True))
    choice = replace(selector, times=times).choose(baseline, [guard], students.predict, single_model=False)
    assert (choice.winner is baseline) == wins


def test_no_gain_in_log_loss_excuses_more_movement_than_the_rules_allow():
    selector, students = setting(range(200), range(100))
    (baseline,) = scored_at(students, [(0.1, 0.03)], churn=0.07)
    rivals = [*scored_at(students, [(0.5, 0.02)], churn=0.3), *scored_at(students, [(0.12, 0.02)], churn=0.06)]
    selector = replace(selector, policy=Policy(objective="log_loss"), gain_share=0)
    assert selector.choose(baseline, rivals, students.predict, single_model=False).winner is rivals[1]


def test_ranking_quality_is_taken_while_scores_move_a_quarter_as_far_as_the_baselines():
    selector, students = setting(range(200), range(100))
    scored = scored_at(students, [(0.001, 0.08), (0.003, 0.001), (0.005, 0.019), (0.009, 0.021)])
    selector = replace(selector, policy=Policy(objective="roc_auc"), gain_share=0)
    assert selector.choose(scored[0], scored[1:], students.predict, single_model=False).winner is scored[2]


def test_at_cutoffs_an_overconfident_students_gain_does_not_set_the_target():
    selector, students = setting(range(200), range(100))
    scored = scored_at(students, [(0.001, 0.03), (0.02, 0.025), (0.004, 0.005)])
    for cutoffs, picked in (((), 1), ((0.1, 0.6), 2)):
        choice = replace(selector, cutoffs=cutoffs).choose(scored[0], scored[1:], students.predict, single_model=False)
        assert choice.winner is scored[picked]


def test_under_a_ranking_objective_a_small_move_among_crowded_scores_does_more_harm():
    scores = np.append(np.linspace(0.001, 0.01, 900), np.linspace(0.1, 0.8, 100))
    old, crowded, sparse = (
        decide((0, 1), np.column_stack([1 - own, own]), None)
        for own in (scores, scores + 0.002 * (scores < 0.1), scores + 0.1 * (scores >= 0.1))
    )
    selector = replace(setting(range(200), range(100))[0], champion=old)
    for objective, is_more in (("roc_auc", True), ("log_loss", False)):
        measure = replace(selector, policy=Policy(objective=objective)).counter
        assert (measure(crowded).harm > measure(sparse).harm) == is_more


def test_a_candidate_that_the_baseline_beats_on_both_counts_never_wins():
    selector, students = setting(range(200), range(100))
    (baseline,) = scored_at(students, [(0.010, 0.03)], objective=0.9, bad_churn=0.02)
    for bad_churn, wins in ((0.021, False), (0.019, True)):
        hopeful = scored_at(students, [(0.02, 0.01)], objective=0.89, bad_churn=bad_churn)
        assert (selector.choose(baseline, hopeful, students.predict, single_model=False).winner is hopeful[0]) == wins


@pytest.mark.parametrize(("defaults", "gain", "wins"), [(True, 0.05, False), (False, 0.05, True), (True, 0.2, True)])
def test_more_churn_than_the_rules_allow_wins_only_with_a_far_larger_gain(defaults, gain, wins):
    selector, students = setting(range(200), range(100))
    (baseline,) = scored_at(students, [(0.010, 0.03)], churn=0.07)
    rivals = [*scored_at(students, [(gain, 0.02)], churn=0.3), *scored_at(students, [(0.02, 0.02)], churn=0.06)]
    selector = replace(selector, policy=Policy(defaults=defaults, rules=[{"metric": "accuracy_change", "above": 0}]))
    assert (selector.choose(baseline, rivals, students.predict, single_model=False).winner is rivals[0]) == wins


@pytest.mark.parametrize("is_new", [False, True])
def test_with_a_new_class_the_better_candidate_wins_though_it_flips_more(is_new):
    selector, students = setting(range(200), range(100))
    (baseline,) = scored_at(students, [(0.17, 0.015)], churn=0.21)
    rivals = scored_at(students, [(0.20, 0.005)], churn=0.24)
    champion = decide((0,), np.ones((1000, 1)), None).over((0, 1)) if is_new else selector.champion
    selector = replace(selector, champion=champion, policy=Policy(class_margin=None))
    assert (selector.choose(baseline, rivals, students.predict, single_model=False).winner is rivals[0]) == is_new


@pytest.mark.parametrize(
    ("points", "picked"),
    [
        # The headroom, 0.4 of the baseline's gain and a quarter of its error, fits under 80% of the best gain.
        ([(0.010, 0.05), (0.0144, 0.01), (0.0146, 0.02), (0.019, 0.04)], 2),
        # The best is near the baseline, so headroom is half of the way to it.
        ([(0.010, 0.05), (0.0104, 0.011), (0.0106, 0.02), (0.011, 0.04)], 2),
        # A point of accuracy for a tenth of a point of bad churn is taken.
        ([(0.020, 0.05), (0.025, 0.010), (0.035, 0.011)], 2),
        # Bad churn within a fifth of the baseline's is free.
        ([(0.0, 0.05), (0.0300, 0.0001), (0.0301, 0.0099), (0.0302, 0.0105)], 2),
    ],
)
def test_the_winner_clears_the_baseline_with_headroom(points, picked):
    selector, students = setting(range(200), range(100))
    scored = scored_at(students, points)
    assert selector.choose(scored[0], scored[1:], students.predict, single_model=False).winner is scored[picked]
