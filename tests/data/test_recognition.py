"""Old rows are found again however they come back, and new rows are not taken for old."""

import io

import numpy as np
import pandas as pd
import pytest

from churnflow import InputError
from churnflow.data import lineage
from churnflow.data.dataset import load
from churnflow.data.lineage import Lineage
from churnflow.data.splitting import SplitRecipe, split
from tests.helpers import customers, discrete, numbers


def remembered(table, folder, **keys):
    """The stored lineage of a model of the table, and the mask of the rows that it has seen."""
    data = load(table, table.columns[-1]).reserve(*keys.values())
    parts = split(data, SplitRecipe(features=data.feature_names, **keys))
    parts.lineage.save(folder)
    return Lineage.read(folder), ~np.isin(range(len(table)), parts.gate)


def find(stored, table, **options):
    return stored.find(load(table, table.columns[-1]), **options)[0]


def exported(table, spelling):
    return pd.read_csv(io.StringIO(table.to_csv(index=False, float_format=spelling)))


def wide(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 40)) * 10.0 ** random.integers(-2, 3, 40).clip(max=0)).add_prefix(
        "x"
    )
    return table.round(3).assign(y=random.integers(2, size=rows))


def people(rows, seed=0):
    return customers(rows, seed).drop(columns="customer")


def refreshed(table, *positions):
    names = table.columns[list(positions)]
    random = np.random.default_rng(1)
    return table.assign(**{name: random.permutation(table[name].to_numpy()) for name in names})


CHANGES = {
    "as it was": lambda table: table,
    "%.2f": lambda table: exported(table, "%.2f"),
    "%.3f": lambda table: exported(table, "%.3f"),
    "%.4f": lambda table: exported(table, "%.4f"),
    "%g": lambda table: exported(table, "%g"),
    "first column refreshed": lambda table: refreshed(table, 0),
    "third column refreshed": lambda table: refreshed(table, 2),
    "capitals": lambda table: table.assign(plan=table.plan.str.upper()) if "plan" in table else table,
}


@pytest.mark.parametrize("make", [numbers, people, wide])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("dropped", [0, 1000])
def test_changed_old_rows_are_found_and_new_ones_are_not(make, change, dropped, tmp_path):
    whole = make(6000)
    stored, seen = remembered(whole[:3000], tmp_path)
    match = find(stored, CHANGES[change](whole)[dropped:])
    assert match.doubt is None
    assert match.seen[: 3000 - dropped][seen[dropped:]].mean() > 0.997
    assert match.seen[3000 - dropped :].mean() < 0.01


@pytest.mark.parametrize("make", [numbers, people, wide])
@pytest.mark.parametrize("spelling", ["%.1f", "%.2g", "%.3g"])
def test_a_rough_export_is_recognised_or_doubted(make, spelling, tmp_path):
    whole = make(6000)
    stored, seen = remembered(whole[:3000], tmp_path)
    match = find(stored, exported(whole, spelling))
    assert match.doubt or match.seen.sum() > 0.99 * seen.sum()


IDS = {
    "zero-padded": lambda ids: ids.map("{:08d}".format),
    "renumbered": lambda ids: np.random.default_rng(0).permutation(ids),
    "shifted": lambda ids: ids + 100_000,
    "restarting": lambda ids: ids % 3000,
}


@pytest.mark.parametrize("make", [people, discrete])
@pytest.mark.parametrize("change", IDS)
def test_ids_that_changed_hide_no_old_row(make, change, tmp_path):
    whole = make(6000).reset_index(names="id")
    stored, seen = remembered(whole[:3000], tmp_path, id="id")
    match = find(stored, whole.assign(id=IDS[change](whole.id)))
    assert match.doubt is None
    np.testing.assert_array_equal(match.seen[:3000], seen)
    assert match.seen[3000:].sum() <= 2


@pytest.mark.parametrize("make", [people, discrete])
def test_a_new_month_whose_ids_restart_keeps_its_rows(make, tmp_path):
    stored, _ = remembered(make(3000).reset_index(names="id"), tmp_path, id="id")
    match = find(stored, make(3000, seed=1).reset_index(names="id"))
    assert (match.doubt, match.seen.sum()) == (None, 0)


def test_ids_find_rows_whose_features_have_all_changed(tmp_path):
    table = numbers(3000).reset_index(names="id")
    stored, seen = remembered(table, tmp_path, id="id")
    np.testing.assert_array_equal(find(stored, refreshed(table, 1, 2, 3)).seen, seen)


@pytest.mark.parametrize("renumbered", [False, True])
def test_new_rows_of_an_old_group_count_as_seen(renumbered, tmp_path):
    whole = numbers(4000)
    whole.insert(0, "shop", np.arange(4000) % 500)
    stored, seen = remembered(whole[:3000], tmp_path, group="shop")
    match = find(stored, whole.assign(shop=499 - whole.shop) if renumbered else whole)
    np.testing.assert_array_equal(match.seen, np.tile(seen[:500], 8))


@pytest.mark.parametrize("values", [2, 4, 5, 6, 8])
@pytest.mark.parametrize("new_rows", [300, 3000, 12_000])
def test_new_discrete_rows_are_new_though_most_equal_an_old_one(values, new_rows, tmp_path):
    old, new = discrete(4000, values=values), discrete(new_rows, seed=1, values=values)
    stored, seen = remembered(old, tmp_path)
    both = find(stored, pd.concat([old, new]))
    np.testing.assert_array_equal(both.seen, np.append(seen, [False] * new_rows))
    alone = find(stored, new)
    # With 32 kinds of row, a file three times as long cannot be told from one that holds the old table.
    assert (alone.doubt, alone.seen.sum()) == (None, seen.sum() if (values, new_rows) == (2, 12_000) else 0)


def test_some_old_discrete_rows_among_new_ones_are_a_doubt(tmp_path):
    old = discrete(4000)
    stored, _ = remembered(old, tmp_path)
    window = pd.concat([old[2000:], discrete(2000, seed=1)])
    recipe = SplitRecipe(features=tuple(old.columns[:-1]))
    with pytest.raises(InputError, match=r"which cannot be told.*--holdout FILE.*--unseen"):
        split(load(window, "y"), recipe, stored)
    assert split(load(window, "y"), recipe, stored, unseen=True).left_out == 0


def test_a_table_with_every_row_doubled_does_not_pass_for_a_discrete_one(tmp_path):
    old = numbers(2000)
    stored, _ = remembered(pd.concat([old, old]), tmp_path)
    match = find(stored, pd.concat([old[:600], numbers(1400, seed=1)]))
    assert match.doubt or match.seen[:600].mean() > 0.8


def test_the_same_customers_a_month_later_are_new_rows(tmp_path):
    table = people(3000)
    stored, _ = remembered(table, tmp_path)
    later = table.assign(visits=table.visits + 1, left=people(3000, seed=1).left)
    assert not find(stored, later).seen.any()


def test_a_time_column_that_was_respelt_or_left_out_hides_no_old_row(tmp_path):
    table = numbers(3000)
    table.insert(0, "day", pd.date_range("2026-01-01 00:30", periods=3000, freq="h"))
    stored, seen = remembered(table, tmp_path, time="day")
    for later in (table.assign(day=table.day.dt.floor("D")), table.drop(columns="day")):
        np.testing.assert_array_equal(find(stored, later).seen, seen)


def test_changed_rows_of_a_table_too_large_for_views_are_a_doubt(tmp_path, monkeypatch):
    monkeypatch.setattr(lineage, "MOST_ROWS_WITH_VIEWS", 1000)
    table = people(5000)
    stored, seen = remembered(table, tmp_path)
    np.testing.assert_array_equal(find(stored, table).seen, seen)
    assert find(stored, exported(table, "%.2f")).doubt
    assert not find(stored, people(5000, seed=1)).doubt


@pytest.mark.parametrize("make", [people, discrete])
def test_a_holdout_costs_only_its_own_copies(make):
    table, recipe = make(5000), SplitRecipe(features=tuple(make(10).columns[:-1]))
    for history in (table[:4000], exported(table, "%.2f")):
        data = load(pd.concat([history, table[4000:]]), table.columns[-1])
        assert len(split(data, recipe, holdout=np.arange(len(data)) >= len(history)).training) == 4000


def test_a_lineage_keeps_each_row_once(tmp_path):
    table = people(3000)
    stored, _ = remembered(table[:2000], tmp_path)
    later = split(load(table[500:], "left"), SplitRecipe(features=tuple(table.columns[:-1])), stored)
    assert [len(record.parts) for record in (later.lineage + later.inherited).records] == [2500, 500]
