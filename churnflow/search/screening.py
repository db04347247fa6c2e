"""Successive halving over the default methods: one setting of each trains in one fold, and the best go on.

The ensemble judges them, not the fold's labels, so those rows can still judge the winner.
"""

import math
from dataclasses import replace

import numpy as np

from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.predictions import decide
from churnflow.search.choosing import allowed_candidates, fit_ensemble
from churnflow.search.folding import in_fold
from churnflow.search.planning import Search
from churnflow.search.space import Space
from churnflow.search.training import Students, student_specs

_FRACTION_KEPT = 1 / 3
# A method is stopped if a candidate that needs no training gains as much, with at most this fraction of its bad churn
# for each point gained.
_CLEARLY_FEWER = 0.85
_PRICE_OF_BAD_CHURN = 0.5
# Students of the ensemble have yet to train. Mixes of it with the champion stand for them, with this much of the gain.
_KEPT_BY_IMITATION, _CHAMPION_SHARES = 0.6, (0.2, 0.4, 0.6, 0.8)


def screen(search: Search, students: Students) -> tuple[Students, list[Space]]:
    """The students with a record of those that are stopped, and the methods that go on."""
    if not search.screened:
        return students, []
    selector, folds = search.selector, search.task.each_fold
    # Half of a single fold stands for it, so that the other half can weigh the ensemble.
    part = slice(None) if len(folds) > 1 else np.flatnonzero(selector.groups == 1)
    others = selector.without(held := folds[-1].held[part])
    ensemble, own = fit_ensemble(students, others), selector.only(held)
    assert ensemble is not None
    predict = students.predict.only(held)
    expect = own.estimator(predict(ensemble.full).soft / students.class_weights).expected
    untrained = (candidate.node for candidate in allowed_candidates(students, ensemble, others))
    rivals = [expect(predict.knowing({})(node)) for node in untrained]
    if any(space.kind.learns_from_ensemble for space in search.spaces):
        imitated = (expect(predict.knowing({})(node)) for node in _mixes(ensemble.full, students.champion))
        rivals += [(_KEPT_BY_IMITATION * gain, bad_churn) for gain, bad_churn in imitated]
    answers, worth = {}, {}
    for number, space in enumerate(search.screened):
        (spec,) = student_specs(search, [space.probe])
        if (scores := students.probes[in_fold(spec, len(folds) - 1, students.sets).key].probabilities) is None:
            continue
        answers[number] = decide(selector.classes, scores[part], students.threshold)
        gain, bad_churn = expect(answers[number])
        if not any(more >= gain and bad * gain <= _CLEARLY_FEWER * bad_churn * more for more, bad in rivals):
            worth[number] = gain - _PRICE_OF_BAD_CHURN * bad_churn
    kept = sorted(worth, key=worth.__getitem__, reverse=True)[: math.ceil(_FRACTION_KEPT * len(search.screened))]
    stopped = [
        (search.screened[number].probe, own.counter(found)) for number, found in answers.items() if number not in kept
    ]
    return replace(students, stopped=tuple(stopped)), [search.screened[number] for number in kept]


def _mixes(ensemble: Mixture, champion: Node) -> list[Mixture]:
    return [
        replace(ensemble, pools=(Pool((champion,), (1.0,), share), Pool((ensemble,), (1.0,), 1 - share)))
        for share in _CHAMPION_SHARES
    ]
