"""The encoders give the same values for one row as for many, in whatever form the rows arrive."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from churnflow.runtime.encoders import CategoryColumn, Inputs, NumberColumn, TableEncoder
from churnflow.runtime.formats import OutputFormat
from churnflow.runtime.predictions import Predictions

AMOUNT = NumberColumn("amount", center=1, scale=2, squash=False, flag_missing=True)
COLOR = CategoryColumn("color", ("Red", "a", "1", ""), ignores_case=True)
DAY = NumberColumn("day", center=0, scale=86_400, squash=False, flag_missing=False, dates=True)
ENCODER = TableEncoder(("amount", "unused", "color"), (COLOR, AMOUNT))
TABLE = pd.DataFrame({"amount": [3, np.nan], "unused": "x", "color": ["red", "green"]}, index=[7, 7])


def assert_encodes(column, cells, expected):
    encoder, table = TableEncoder((column.name,), (column,)), pd.DataFrame({column.name: cells})
    for rows in ([], list(range(len(table))), *([row] for row in range(len(table)))):
        np.testing.assert_array_equal(encoder.encode(table.iloc[rows]), np.float32(expected)[rows], strict=True)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([1, 0, None], dtype=dtype)
        for dtype in ("float32", "Int64", "Float64", "boolean", "int64[pyarrow]", "category", object)
    ]
    + [pd.Series([" 1.0", "false", "N/A"], dtype=dtype) for dtype in ("string", "category", object)],
)
def test_numbers_of_any_type(cells):
    assert_encodes(AMOUNT, cells, [[0, 0], [-0.5, 0], [0, 1]])


def test_booleans_are_numbers_and_outliers_are_clipped():
    assert_encodes(AMOUNT, [True, False], [[0, 0], [-0.5, 0]])
    assert_encodes(AMOUNT, [np.inf, -1e300], [[1e4, 0], [-1e4, 0]])


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_categories_of_any_type(dtype):
    cells = pd.Series(["RED ", "a", "1.0", None, "?", "A", "green"], dtype=dtype)
    assert_encodes(COLOR, cells, np.eye(5)[[0, 1, 2, 3, 3, 4, 4], :4])
    assert_encodes(replace(COLOR, ignores_case=False), cells[:2], np.eye(5)[[4, 1], :4])


@pytest.mark.parametrize("dtype", ["int64", "float32", "Int64", "category"])
def test_numbers_as_categories(dtype):
    assert_encodes(COLOR, pd.Series([1, 2], dtype=dtype), [[0, 0, 1, 0], [0, 0, 0, 0]])


def test_dates():
    days = pd.Series(["1970-01-03", None, "1970-01-01"])
    for cells in (days, pd.to_datetime(days), pd.to_datetime(days, utc=True).dt.tz_convert("Asia/Tokyo")):
        assert_encodes(DAY, cells, [[2], [0], [0]])
    with pytest.raises(ValueError, match=r"'day' should hold dates.*the number 45000"):
        TableEncoder(("day",), (DAY,)).encode(pd.DataFrame({"day": [45_000]}))


@pytest.mark.parametrize(
    "features",
    [
        TABLE,
        TABLE[["color", "unused", "amount"]].assign(extra=1),
        TABLE.rename(columns={"amount": " Amount"}),
        TABLE.set_axis(range(3), axis=1),
        TABLE.to_numpy(),
        TABLE.to_numpy().tolist(),
        TABLE.to_dict("list"),
    ],
)
def test_any_form_of_request(features):
    assert ENCODER.encode(features).tolist() == [[1, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1]]
    sent = Inputs(ENCODER.inputs, ("float64", "string", "string")).encode(features)
    pd.testing.assert_frame_equal(sent, TABLE.set_axis(sent.index), check_dtype=False)


def test_errors_name_the_requests_column():
    with pytest.raises(ValueError, match="lacks columns that the model takes: 'unused'"):
        ENCODER.encode(TABLE.drop(columns="unused"))
    with pytest.raises(ValueError, match="'AMOUNT' should hold numbers or ISO dates, but has 'many'"):
        ENCODER.encode(TABLE.assign(amount="many").rename(columns=str.upper))


@pytest.mark.parametrize("rows", [1, 30_000])
def test_each_number_column_keeps_its_own_settings(rows):
    random = np.random.default_rng(0)
    values = np.where(random.random((rows, 5)) < 0.2, np.nan, random.normal(scale=50, size=(rows, 5)))
    columns = tuple(NumberColumn(str(at), at / 3, at + 0.7, at % 2 == 0, at % 3 == 0) for at in range(5))
    expected = []
    for column, cells in zip(columns, values.T, strict=True):
        scaled = np.float32(np.nan_to_num((cells - column.center) / column.scale))
        expected += [np.arcsinh(scaled) if column.squash else scaled, np.isnan(cells)][: 1 + column.flag_missing]
    np.testing.assert_array_equal(TableEncoder(tuple("01234"), columns).encode(values).T, expected)


def test_a_used_encoder_is_the_same_key_in_another_process():
    ENCODER.encode(TABLE)
    assert replace(ENCODER, columns=(AMOUNT,)) not in {ENCODER: 1}
    code = "import dataclasses, pickle, sys; e = pickle.load(sys.stdin.buffer); assert dataclasses.replace(e) in {e: 1}"
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(ENCODER), check=True)


@pytest.mark.parametrize("categories", [["b", "a"], ["a", "b"], ["a"], ["a", "new"], None])
def test_a_booster_gets_its_own_codes(categories):
    cells = ["a"] if categories is None else pd.Categorical(["a"], categories)
    sent = Inputs(("x",), ("category",), categories=(("x", ("b", "a")),)).encode(pd.DataFrame({"x": cells}))
    assert (sent.x.cat.categories[:2].tolist(), sent.x.cat.codes.tolist()) == (["b", "a"], [1])


@pytest.mark.parametrize(("cell", "text"), [("a", "a"), (2, "2")])
def test_text_keeps_none_and_nan_apart(cell, text):
    table = pd.DataFrame({"x": [cell, None, np.nan, pd.NA]}, dtype=object)
    assert repr(Inputs(("x",), ("string",)).encode(table).x.tolist()) == repr([text, None, np.nan, np.nan])
    assert table.x[3] is pd.NA


@pytest.mark.parametrize("tensor", [None, "float64"])
def test_a_model_that_works_in_place_leaves_the_request_alone(tensor):
    table = pd.DataFrame({"a": [1.0, 3.0], "b": [5.0, 9.0]})
    sent = Inputs(("a", "b"), (None, "float64"), tensor).encode(table)
    StandardScaler(copy=False).fit_transform(sent)
    assert table.to_numpy().tolist() == [[1, 5], [3, 9]]


def test_labels_keep_their_type():
    for classes, kind in (((0, 1), "i"), ((False, True), "b"), ((0.0, 1.0), "f")):
        predictions = Predictions((0, 1), np.array([1])).over(classes)
        assert OutputFormat().write(predictions).dtype.kind == kind


def test_a_missing_label_is_refused():
    with pytest.raises(ValueError, match="no label for some rows"):
        OutputFormat().read(np.array(["a", None], dtype=object), (), None)
