import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from churnflow import InputError, compare
from tests.helpers import paired

tables = st.integers(2, 5).flatmap(
    lambda classes: st.lists(st.tuples(*[st.integers(0, classes - 1)] * 4, st.integers(1, 4)), min_size=1, max_size=40)
).map(lambda rows: np.array([(0, 0, 0, 0, 1), (1, 1, 1, 1, 2), *rows]).T)  # fmt: skip
COUNTS = "rows", "effective_rows", "wins", "losses", "mcnemar_p", "mcnemar_mid_p"


def estimates(metrics):
    return {
        name: value for name, value in metrics.items() if not name.endswith(("_lower", "_upper")) and name not in COUNTS
    }


@given(tables, st.sampled_from(["plain", "weights", "strata", "groups"]))
def test_identities_hold_and_intervals_hold_their_estimates(table, design):
    *columns, extra = table
    options = {
        "plain": {},
        "weights": {"sample_weight": extra},
        "strata": {"strata": extra % 2, "shares": {0: 0.9, 1: 0.1}},
        "groups": {"groups": extra},
    }
    found = compare(*columns, **options[design]).metrics
    assert found["churn"] == pytest.approx(found["good_churn"] + found["bad_churn"] + found["lateral_churn"])
    assert found["accuracy_change"] == pytest.approx(found["good_churn"] - found["bad_churn"])
    assert found["accuracy_change"] == pytest.approx(found["candidate_accuracy"] - found["champion_accuracy"])
    for name, value in found.items():
        if f"{name}_lower" in found and not np.isnan(value):
            assert found[f"{name}_lower"] - 1e-9 <= value <= found[f"{name}_upper"] + 1e-9, name


@given(tables, st.randoms())
def test_row_order_changes_nothing(table, random):
    order = random.sample(range(table.shape[1]), table.shape[1])
    before, after = (compare(*rows[:4], sample_weight=rows[4]).metrics for rows in (table, table[:, order]))
    assert after == pytest.approx(before, nan_ok=True)


@given(tables)
def test_label_type_changes_nothing(table):
    labels, champion, candidate, baseline, _ = table
    expected = compare(labels, champion, candidate, baseline).metrics
    mixed = compare(labels.astype(str), champion * 1.0, pd.Categorical(candidate), baseline.tolist())
    assert mixed.metrics == pytest.approx(expected, nan_ok=True)
    assert compare(*np.array(list("abcde"))[table[:4]]).metrics == pytest.approx(expected, nan_ok=True)


@given(tables)
def test_repeating_a_row_is_doubling_its_weight(table):
    weighted = compare(*table[:4], sample_weight=table[4]).metrics
    repeated = compare(*np.repeat(table[:4], table[4], axis=1)).metrics
    assert estimates(weighted) == pytest.approx(estimates(repeated), nan_ok=True)


def test_undefined_ratios_are_not_padded():
    labels, champion, candidate = paired(5, 2, 0, 1)
    found = compare(labels, champion, candidate, champion).metrics
    assert found["win_loss_ratio"] == found["churn_ratio"] == np.inf
    assert np.isnan(compare(labels, champion, champion, champion).metrics["churn_ratio"])


def test_churn_needs_no_labels():
    found = compare(None, list("aabb"), list("abbb"), list("bbbb")).metrics
    assert (found["churn"], found["churn_ratio"]) == (0.25, 0.5)
    assert "bad_churn" not in found


def test_labels_stay_what_they_are():
    assert compare(["caf\u00e9", "bar"], ["cafe\u0301", "bar"], ["bar", "bar"]).metrics["losses"] == 1
    assert compare(["007", "7", "NA"], ["007", "7", "NA"], ["7", "7", "NA"]).metrics["losses"] == 1
    assert compare([True, False], [1, 0], ["1", "1"]).metrics["losses"] == 1


def test_the_positive_class_is_the_later_one_unless_named():
    columns = ["yes", "no", "no"], ["yes", "no", "no"], ["yes", "yes", "no"]
    assert compare(*columns).metrics["candidate_recall"] == 1
    assert compare(*columns, positive="no").metrics["candidate_recall"] == 0.5
    assert compare([2, 10], [2, 10], [2, 10]).positive == "10"
    assert compare(["fraud", "ok"], [0.9, 0.1], [0.9, 0.6], positive="fraud").metrics["losses"] == 1


def test_copies_within_groups_do_not_narrow_an_interval():
    columns = paired(150, 20, 10, 20)
    once, copied = (
        compare(*columns).metrics,
        compare(*np.repeat(columns, 10, axis=1), groups=np.repeat(range(200), 10)).metrics,
    )
    width = lambda found: found["accuracy_change_upper"] - found["accuracy_change_lower"]  # noqa: E731
    assert width(once) <= width(copied) < 1.2 * width(once)


def test_no_events_in_a_heavy_stratum_still_leave_room_for_some():
    labels, strata = np.repeat([0, 1], 100), np.repeat(["common", "rare"], 100)
    candidate = np.where(np.arange(200) >= 190, 0, labels)
    found = compare(labels, labels, candidate, strata=strata, shares={"common": 0.99, "rare": 0.01}).metrics
    assert found["bad_churn"] == pytest.approx(0.001)
    assert 0.03 < found["bad_churn_upper"] < 0.045


def test_classes_and_slices_come_worst_first():
    labels = np.repeat(list("abc"), 100)
    candidate = np.where((labels == "b") & (np.arange(300) % 4 == 0), "a", labels)
    slices = {"half": np.where(np.arange(300) % 2, "odd", None), "size": np.arange(300.0)}
    comparison = compare(labels, labels, candidate, slices=slices)
    assert comparison.by_class.loc[0, ["class", "accuracy_change"]].tolist() == ["b", -0.25]
    assert comparison.by_slice.groupby("slice").size().to_dict() == {"half": 2, "size": 5}
    assert comparison.by_slice.query("slice == 'half'").value.tolist() == ["(missing)", "odd"]


def test_memory_does_not_grow_with_the_cube_of_the_classes():
    columns = np.random.default_rng(0).integers(1000, size=(4, 50_000))
    tracemalloc.start()
    found = compare(*columns).metrics
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["churn"] == np.mean(columns[1] != columns[2])
    assert peak < 50e6


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], [], []), {}, "not empty"),
        (([0, 1], [0, 1], [0]), {}, "2 labels, but 1"),
        ((["a", None], ["a", "b"], ["a", "b"]), {}, "labels are missing in 1 rows"),
        (([0, 1], [0, np.nan], [0, 1]), {}, "missing in 1 rows"),
        ((["no", "yes"], [0, 1], [0, 1]), {}, "share no class"),
        (([0, 1], [0.5, 1.5], [0, 1]), {}, "from 0 to 1"),
        (([0, 1],) * 3, {"sample_weight": [1, -1]}, "not negative"),
        (([0, 1],) * 3, {"sample_weight": [1, np.nan]}, "none missing"),
        (([0, 1],) * 3, {"strata": ["a", "b"]}, "go together"),
        (
            ([0, 1],) * 3,
            {"strata": ["a", "a"], "shares": {"a": 0.5, "b": 0.5}},
            "'b' have a share of production but no rows",
        ),
        (([0, 1],) * 3, {"strata": ["a", "b"], "shares": {"a": 1}}, "No share is given for the strata 'b'"),
        (([0, 1],) * 3, {"strata": ["a", "b"], "shares": {"a": 0.2, "b": 0.2}}, "add up to 1"),
        (([0, 1],) * 3, {"positive": 7}, "none of the classes"),
        (([0, 1],) * 3, {"candidate_threshold": 0.2}, "needs scores"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(InputError, match=message):
        compare(*arguments, **options)
