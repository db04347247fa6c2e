import numpy as np
import pandas as pd
import pytest

from churnflow import InputError
from churnflow.data.dataset import load
from churnflow.data.fingerprints import hash_columns, hash_features
from churnflow.data.lineage import Lineage
from churnflow.data.splitting import SplitRecipe, split
from churnflow.data.times import since
from tests.helpers import customers

FEATURES = "a", "b", "c", "visits", "plan"


def parts_by_customer(source, recipe):
    data = load(source, "left")
    found = split(data, recipe)
    return [set(data.column("customer").iloc[rows]) for rows in (found.training, found.selection, found.gate)]


@pytest.mark.parametrize("keys", [{}, {"id": "customer"}, {"group": "visits"}, {"time": "day"}])
def test_a_row_keeps_its_part_through_a_csv_export_with_an_extra_column(keys, tmp_path):
    table = customers(2000).assign(visits=np.arange(2000) // 4, day=pd.date_range("2026-01-01", periods=2000, freq="h"))
    table.to_parquet(tmp_path / "first.parquet")
    export = table.assign(extra=1, visits=table.visits * 1.0).sample(frac=1, random_state=0).iloc[:, ::-1]
    export.rename(columns=str.upper).to_csv(tmp_path / "later.csv", index=False)
    recipe = SplitRecipe(features=FEATURES, **keys)
    first = parts_by_customer(tmp_path / "first.parquet", recipe)
    assert parts_by_customer(tmp_path / "later.csv", recipe) == first
    assert [len(part) / 2000 for part in first] == pytest.approx([0.7, 0.15, 0.15], abs=0.05)


def test_added_rows_move_no_hashed_row():
    recipe = SplitRecipe(features=FEATURES)
    few, many = parts_by_customer(customers(2000)[:500], recipe), parts_by_customer(customers(2000), recipe)
    assert all(small < large for small, large in zip(few, many, strict=True))


def test_the_hashes_are_those_that_stored_models_hold():
    table = pd.DataFrame({"number": [1.5, np.nan], "text": ["é", "007"]})
    assert hash_features(table, ["number", "text"]).tolist() == [17261754443789584248, 8558701922363474695]
    assert hash_columns([pd.Series([7, 8])], 2, exact=True).tolist() == [14443330131291089725, 10202481135936232824]
    assert hash_features(np.ones((1, 2, 2), dtype=np.uint8), ()).tolist() == [9975446342451915815]


def test_a_few_copies_stay_together_and_thousands_are_spread():
    table = customers(1000)
    table = pd.concat([table, table[:50], table.iloc[[999] * 3000]], ignore_index=True)
    found = split(load(table, "left"), SplitRecipe(features=FEATURES))
    assert np.isin(range(50), found.gate).tolist() == np.isin(range(1000, 1050), found.gate).tolist()
    assert np.isin(range(1050, 4050), found.gate).mean() == pytest.approx(0.15, abs=0.03)


def test_time_order_keeps_one_moment_together():
    data = load(customers(1000).assign(day=np.arange(1000)[::-1] // 7), "left")
    found = split(data, SplitRecipe(features=FEATURES, time="day"))
    days = [data.column("day").iloc[rows] for rows in (found.training, found.selection, found.gate)]
    assert days[0].max() < days[1].min() <= days[1].max() < days[2].min()


def test_a_badly_skewed_split_is_refused():
    with pytest.raises(InputError, match="too few distinct values"):
        split(
            load(customers(1000).assign(shop=np.arange(1000) % 2), "left"), SplitRecipe(features=FEATURES, group="shop")
        )


def test_rows_that_the_champion_saw_are_left_out_of_the_judging(tmp_path):
    data = load(customers(3000), "left")
    first = split(data, SplitRecipe(features=FEATURES, id="customer"))
    first.lineage.save(tmp_path)
    # Another recipe, and a file that has lost its id column.
    later = split(
        load(data.table.drop(columns="customer"), "left"), SplitRecipe(features=FEATURES), Lineage.read(tmp_path)
    )
    assert set(later.gate) <= set(first.gate)
    assert not set(later.selection) & set(first.training)
    assert later.left_out > 500


def test_holdout_rows_judge_and_their_copies_do_not_train():
    table = customers(1000)
    data = load(pd.concat([table, table[900:]]), "left")
    found = split(data, SplitRecipe(features=FEATURES), holdout=np.arange(1100) >= 1000)
    assert found.training.tolist() == list(range(900))
    assert sorted([*found.selection, *found.gate]) == list(range(1000, 1100))


def test_holdout_since_takes_dates():
    data = load(customers(4).assign(day=["2026-01-30", "2026-01-31", "2026-02-01", "2026-02-02"]), "left")
    assert since(data, "day", "2026-02-01").tolist() == [False, False, True, True]
    with pytest.raises(InputError, match="ISO date"):
        since(data, "day", "01/02/2026")


@pytest.mark.parametrize("spelling", ["%m.%Y", "%m%Y", "%d%m%Y", "%Y.%-m"])
def test_dates_that_sort_wrongly_as_numbers_are_refused(spelling, tmp_path):
    days = pd.date_range("2019-01-01", periods=1000)
    for name, column in (("wrong.csv", days.strftime(spelling)), ("right.csv", days.strftime("%Y.%m"))):
        customers(1000).assign(month=column).to_csv(tmp_path / name, index=False)
    recipe = SplitRecipe(features=FEATURES, time="month")
    assert split(load(tmp_path / "right.csv", "left"), recipe).gate.min() > 800
    with pytest.raises(InputError, match="sort wrongly as numbers"):
        split(load(tmp_path / "wrong.csv", "left"), recipe)


def test_what_an_outside_model_saw_stays_unknown():
    own = split(load(customers(100), "left"), SplitRecipe(features=FEATURES)).lineage
    assert own.complete
    assert not (own + Lineage.read(None)).complete


def test_mammography_keeps_its_shares(public_data):
    data = load(public_data / "mammography.parquet", "class")
    sizes = split(data, SplitRecipe(features=data.feature_names)).sizes
    assert [size / len(data) for size in sizes.values()] == pytest.approx([0.7, 0.15, 0.15], abs=0.015)
