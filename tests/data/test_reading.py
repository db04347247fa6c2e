import gzip

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from churnflow import InputError
from churnflow.data.columns import fit_table, kind_of
from churnflow.data.dataset import load
from churnflow.data.reading import Dialect
from tests.helpers import pictures

CLEAN = "size,price,town,label\n1,2.5,Zürich,NA\n2,3.5,#1,007\n3,,Bern,None\n4,1.25,Bern,yes\n"
EXPECTED = pd.DataFrame(
    {
        "size": [1, 2, 3, 4],
        "price": [2.5, 3.5, np.nan, 1.25],
        "town": ["Zürich", "#1", "Bern", "Bern"],
        "label": ["NA", "007", "None", "yes"],
    }
)
SAVED = {
    "clean.csv": CLEAN.encode(),
    "semicolons.csv": CLEAN.replace(",", ";").encode(),
    "tabs.tsv": CLEAN.replace(",", "\t").encode(),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode(),
    "mixed line ends.csv": CLEAN.replace("\n", "\r\n", 2).encode(),
    "title.csv": ("Export of March\n\n" + CLEAN).encode(),
    "padded title.csv": ("Export of March,,,\n,,,\n" + CLEAN).encode(),
    "empty rows.csv": (CLEAN.replace("\n3", "\n\n,,,\n3") + ",,,\n\n").encode(),
    "line of spaces.csv": CLEAN.replace("\n3", "\n   \n3").encode(),
    "spaces.csv": CLEAN.replace("size,price", " size , price").encode(),
    "blank number.csv": CLEAN.replace("3,,", "3, ,").encode(),
    "na number.csv": CLEAN.replace("3,,", "3,NA,").encode(),
    "trailing commas.csv": CLEAN.replace("\n", ",\n").encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "odd [name]*.csv": CLEAN.encode(),
    "lines.jsonl": EXPECTED.to_json(orient="records", lines=True).encode(),
    "lines.jsonl.gz": gzip.compress(EXPECTED.to_json(orient="records", lines=True).encode()),
    "table.parquet": EXPECTED.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    data = load(tmp_path / name, "LABEL")
    pd.testing.assert_frame_equal(data.table, EXPECTED)
    assert data.target == "label"


def test_a_workbook_with_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        EXPECTED.to_excel(book, index=False, startrow=2)
        book.sheets["Sheet1"]["A1"] = "Export of March"
    pd.testing.assert_frame_equal(load(tmp_path / "book.xlsx", "label").table, EXPECTED)


def test_an_ambiguous_file_names_the_option_that_reads_it(tmp_path):
    (old := tmp_path / "old.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(InputError, match="--encoding cp1252"):
        load(old)
    pd.testing.assert_frame_equal(load(old, "label", Dialect(encoding="cp1252")).table, EXPECTED)
    (commas := tmp_path / "commas.csv").write_text("price;y\n" + "".join(f"{n},5;{n % 2}\n" for n in range(30)))
    with pytest.raises(InputError, match="--decimal"):
        kind_of(load(commas).column("price"))
    assert load(commas, "y", Dialect(decimal=",")).column("price")[2] == 2.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,y\n", "no rows"),
        ("a,b,y\n1,2,x\n3,4\n5,6,z\n7,8,z\n", "same number of fields"),
        ("a,y\n1,x\n2,\n", "missing in 1 rows, first in data row 2"),
        ("a,y,Y\n1,x,x\n", "more than one column is called"),
        ("a,why\n1,x\n", "no column 'y'"),
        ("a,y\n" + "".join(f"1,{n / 7}\n" for n in range(100)), "a measured number"),
        ("a,y\n" + "".join(f"1,id{n}\n" for n in range(100)), "an id"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "bad.csv", "y")


@pytest.mark.parametrize("spelling", ["4 485,04", "4\u00a0485,04", "4\u202f485,04", "4.485,04", "4'485,04"])
def test_thousands_may_be_marked_beside_decimal_commas(spelling, tmp_path):
    (tmp_path / "rows.csv").write_text(f"price;y\n{spelling};0\n3,5;1\nNA;1\n", "utf-8")
    found = load(tmp_path / "rows.csv", "y", Dialect(decimal=",")).column("price")
    np.testing.assert_array_equal(found, [4485.04, 3.5, np.nan])


def test_labels_that_are_codes_keep_their_spelling(tmp_path):
    (tmp_path / "rows.csv").write_text("old,y\n250.1,250.10\n250.10,250.1\n")
    assert load(tmp_path / "rows.csv", "y").table.to_dict("list") == {
        "old": ["250.1", "250.10"],
        "y": ["250.10", "250.1"],
    }


def test_numbered_columns_are_no_repeats(tmp_path):
    (tmp_path / "lags.csv").write_text("price,price_1,y\n1,2,x\n")
    assert load(tmp_path / "lags.csv", "y").feature_names == ("price", "price_1")


def test_an_image_folder_and_an_npz_file_hold_the_same_rows(tmp_path):
    x, y = pictures(6)
    for number, (image, label) in enumerate(zip(x, y, strict=True)):
        (tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / label / f"{number}.png")
    order = np.argsort(y, kind="stable")
    np.savez(tmp_path / "images.npz", x=x[order], y=y[order])
    folder, arrays = load(tmp_path / "images"), load(tmp_path / "images.npz", "label")
    np.testing.assert_array_equal(folder.features, arrays.features)
    assert folder.labels.tolist() == arrays.labels.tolist()


def test_awkward_columns_encode_to_finite_numbers():
    table = pd.DataFrame(
        {
            "constant": 3,
            "empty": np.nan,
            "endless": [np.inf, -np.inf, 1, 2] * 10,
            "day": [f"2026-01-{day:02d}" for day in range(1, 21)] * 2,
            "town": ["a", "b", None, "a"] * 10,
            "code": [f"x{n}" for n in range(40)],
        }
    )
    encoder = fit_table(table, list(table))
    encoded = encoder.encode(table.assign(town="unseen", day=pd.to_datetime(table.day)))
    outputs = pd.DataFrame(encoded, columns=[name for name, _ in encoder.outputs])
    assert np.isfinite(encoded).all()
    assert "code" not in outputs
    assert outputs.day[:20].is_monotonic_increasing
    assert not outputs.town.to_numpy().any()
    with pytest.raises(ValueError, match="'endless' should hold numbers"):
        encoder.encode(table.assign(endless="many"))


def test_published_files(public_data):
    bank, telco = load(public_data / "bank-full.csv.gz", "y"), load(public_data / "telco_churn.csv.gz", "churn")
    assert bank.table.shape == (45_211, 17)
    assert set(bank.labels) == {"yes", "no"}
    assert [kind_of(telco.column(name)) for name in ("customerID", "TotalCharges", "Contract")] == [
        "id",
        "number",
        "category",
    ]


def test_true_and_false_are_booleans_but_yes_and_no_are_not(tmp_path):
    (tmp_path / "flags.csv").write_text("a,b\nTRUE,yes\nFALSE,no\n")
    assert load(tmp_path / "flags.csv").table.to_dict("list") == {"a": [True, False], "b": ["yes", "no"]}


@pytest.mark.parametrize("spelling", ["\u2212{}", "({})", "{}-", "${}", "{}%"])
def test_dressed_numbers_are_not_taken_for_categories(spelling):
    with pytest.raises(InputError, match="Write plain numbers"):
        kind_of(pd.Series([spelling.format(n) if n % 2 else str(n) for n in range(30)], name="amount"))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"])
def test_dates_that_are_not_iso_are_named_as_such(spelling):
    assert kind_of(pd.Series(pd.date_range("2026-01-01", periods=30).strftime(spelling))) == "local date"


def test_day_counts_do_not_pass_for_the_dates_that_a_model_learnt():
    dates = pd.DataFrame({"day": ["2026-01-01", "2026-02-01", None]})
    encoder = fit_table(dates, ["day"])
    np.testing.assert_array_equal(encoder.encode(dates.astype("datetime64[s]")), encoder.encode(dates))
    assert encoder.encode(pd.DataFrame({"day": [np.nan]})).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="day counts"):
        encoder.encode(pd.DataFrame({"day": [46023]}))


def test_predicted_classes_called_na_are_not_gaps():
    table = pd.DataFrame({"y": ["NA", "1", "None"], "old": ["NA", "1", "1"], "new": ["NA", "None", "NA"]})
    pd.testing.assert_frame_equal(load(table, "y").table, table)


def test_a_count_is_no_target():
    shares = np.random.default_rng(0).lognormal(5, 1.5, 5000).astype(int)
    with pytest.raises(InputError, match="a measured number"):
        load(pd.DataFrame({"x": 1, "shares": shares}), "shares")
