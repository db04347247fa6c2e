import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from churnflow.data.fingerprints import mix
from churnflow.data.folds import STOPS, TRAINS, UNUSED, cross_fitted, forward


def rows(seed, size=3000):
    """Hashes that repeat, as a group's do, and which rows are new."""
    random = np.random.default_rng(seed)
    groups = random.integers(size // 3, size=size)
    return mix(groups.astype(np.uint64)), groups % 5 > 1


@given(st.integers(0, 100), st.integers(2, 5))
def test_each_new_row_is_held_by_one_fold_that_never_sees_its_group(seed, count):
    hashes, is_new = rows(seed)
    folds = cross_fitted(hashes, is_new, count)
    np.testing.assert_array_equal(folds.judging, np.flatnonzero(is_new))
    assert sorted(np.concatenate([fold.held for fold in folds.each])) == list(range(is_new.sum()))
    for fold in folds.each:
        assert not np.isin(hashes[folds.judging[fold.held]], hashes[fold.roles != UNUSED]).any()
        assert not np.isin(hashes[fold.roles == STOPS], hashes[fold.roles == TRAINS]).any()
        assert len(set(folds.groups[fold.held])) == 1


def test_every_row_trains_in_one_of_three_folds():
    folds = cross_fitted(*rows(0), 3)
    assert np.any([fold.roles == TRAINS for fold in folds.each], axis=0).all()


def test_a_single_fold_holds_a_third_of_the_new_rows_in_two_groups():
    hashes, is_new = rows(0, 30_000)
    folds = cross_fitted(hashes, is_new, 1)
    assert 0.3 < len(folds.judging) / is_new.sum() < 0.37
    assert 0.45 < folds.groups.mean() < 0.55


def test_a_very_large_table_gets_two_folds_and_keeps_most_rows_for_training():
    folds = cross_fitted(mix(np.arange(1_000_000, dtype=np.uint64)), np.ones(1_000_000, dtype=bool), 3)
    assert [round(np.mean(fold.roles == UNUSED), 2) for fold in folds.each] == [0.15, 0.15]


@given(st.integers(0, 100), st.integers(0, 39))
def test_in_time_order_a_fold_learns_only_from_earlier_moments(seed, first_new):
    hashes, moments = rows(seed)[0], np.random.default_rng(seed).integers(40, size=3000).astype(float)
    folds = forward(moments, hashes, moments >= first_new, 3, 0.3)
    assert first_new <= moments[folds.judging].min() <= max(first_new, 29)
    assert len(set(folds.groups)) > 1
    for fold in folds.each:
        assert moments[fold.roles != UNUSED].max() == moments[folds.judging[fold.held]].min() - 1
