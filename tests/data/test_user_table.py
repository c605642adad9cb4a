"""What a user's own model and metric are given."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ngauto.config import DataConfig
from ngauto.data.layout import Layout
from ngauto.data.reserve import ReserveBatch, read_reserve, with_reserve
from ngauto.data.split import truth_of
from ngauto.data.usable import Wants

ROWS = 24
TABLE = Wants(table=True)
TURN = np.arange(ROWS) % 3
OWN = pd.DataFrame(
    {
        "risk": pd.Categorical.from_codes(TURN, ["low", "medium", "high", "extreme"], ordered=True),
        "store": pd.Categorical.from_codes(TURN, [30, 10, 20]),
        "band": pd.cut(TURN, [-1, 0.5, 2]),
        "count": TURN.astype("int16"),
        "flag": TURN > 0,
        "maybe": pd.array([1, None, 3])[TURN],
        "small": (TURN / 4).astype("float32"),
        "at": pd.date_range("2024-03-04 09:00", periods=ROWS, freq="7h", tz="Asia/Tokyo"),
        "day": np.array(["2024-01-31", "2024-02-29", "2024-03-31"])[TURN],
        "answer": np.array(["yes", "no", "no"])[TURN],
        "zip": np.array(["01234", "90210", "10115"])[TURN],
    }
)
LABELLED = OWN.assign(y=np.arange(ROWS) % 2)


def test_a_dataframe_arrives_as_it_is_in_training_and_at_prediction(load, encoder_of, as_csv):
    dataset = load(LABELLED.set_axis(range(100, 100 + ROWS)), TABLE)
    assert_frame_equal(dataset.sample.rows.frame, OWN)
    for source in (LABELLED[LABELLED.columns[::-1]], as_csv(OWN), OWN.to_dict("records")):
        assert_frame_equal(encoder_of(dataset).encode(source).frame, OWN)


def test_values_are_not_respelt(load, encoder_of):
    own = pd.DataFrame({"region": np.array([" EU", "NA", "TRUE"])[TURN], "id": 2**60 + TURN})
    dataset = load(own.assign(y=LABELLED.y), TABLE)
    assert_frame_equal(dataset.sample.rows.frame, own)
    assert_frame_equal(encoder_of(dataset).encode(own).frame, own)


def test_other_tables_get_the_training_tables_categories_and_dtypes(load, as_csv, tmp_path):
    later = LABELLED.assign(small=LABELLED.small + 1)
    dataset = load(LABELLED, TABLE, dev=later.astype({"risk": str, "count": float}), test=as_csv(later))
    data = DataConfig(train="", target="y")
    read_reserve(later, dataset, data, tmp_path).save(tmp_path / "batch")
    frame = with_reserve(dataset, ReserveBatch.load(tmp_path / "batch"), data).sample.rows.frame
    assert_frame_equal(frame, pd.concat([LABELLED, later, later, later], ignore_index=True).drop(columns="y"))


def test_a_parquet_file_has_dtypes_of_its_own(load, tmp_path):
    columns = ["risk", "count", "flag", "maybe", "small", "at", "zip"]
    LABELLED[[*columns, "y"]].to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(load("t.parquet", TABLE).sample.rows.frame, OWN[columns])


@pytest.mark.parametrize("labels", [[2, 0, 1], [0.5, "b", 7], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_keep_labels_that_are_not_text_and_match_by_them(load, encoder_of, labels):
    frame = LABELLED[["small", "count", "y"]].set_axis(pd.Index(labels), axis=1)
    dataset, own = load(frame, TABLE, target=str(labels[2])), frame.iloc[:, :2]
    for found in (dataset.sample.rows.frame, encoder_of(dataset).encode(frame.iloc[:, ::-1]).frame):
        assert found.columns.tolist() == labels[:2]
        np.testing.assert_array_equal(found, own)


def test_a_files_categories_are_categoricals_with_the_same_codes_at_prediction(load, encoder_of, as_csv):
    path = as_csv(LABELLED[["risk", "count", "flag", "maybe", "y"]])
    dataset = load(path, TABLE)
    assert dataset.sample.rows.frame.dtypes.map(str).tolist() == ["category", "int64", "bool", "float64"]
    new = pd.DataFrame({"risk": ["medium", "dire"], "count": [1, None], "flag": True, "maybe": 1})
    frame = encoder_of(dataset).encode(new).frame
    assert (frame.risk.tolist(), frame.risk.cat.codes[0]) == (["medium", "dire"], 2)
    np.testing.assert_array_equal(frame["count"], [1, np.nan])


def test_a_model_of_format_1_still_gets_sorted_categoricals_and_floats(load):
    dataset = load(LABELLED[["risk", "store", "count", "y"]], TABLE)
    stored = dataset.layout.model_dump(include={"numbers", "categories", "dates", "texts", "origins", "as_read"})
    frame = Layout(**stored, categoricals={"risk": "text", "store": "number"}).rows(dataset.examples).frame
    assert frame.risk.cat.categories.tolist() == ["high", "low", "medium"]
    assert (frame.store.cat.categories.tolist(), frame["count"].dtype) == ([10, 20, 30], float)


def test_row_numbers_reach_only_a_model_that_selects_by_position(load):
    frame = LABELLED[["small", "y"]].assign(row=range(ROWS))
    assert load(frame, TABLE).layout.as_read == ("small",)
    assert load(frame, Wants(table=True, by_position=True)).layout.as_read == ("small", "row")


@pytest.mark.parametrize("is_file", [False, True])
def test_a_metric_can_read_ignored_columns_of_the_right_rows(load, as_csv, is_file):
    frame = pd.DataFrame({"amount": np.arange(ROWS) + 100.01, "x": TURN, "w": np.minimum(np.arange(ROWS), 1)})
    frame["y"] = [1, 0, None, *(TURN[3:] % 2)]
    dataset = load(as_csv(frame) if is_file else frame, Wants(all_columns=True), ignore=["amount"], weight="w")
    assert dataset.file_rows[:2].tolist() == [1, 3]
    assert truth_of(dataset, np.array([1, 0]), 0).table.to_dict("list") == {
        "amount": [103.01, 101.01],
        "x": [0, 1],
        "w": [1, 1],
    }


def test_a_row_can_be_shown_by_its_identifiers_and_text_alone(load, as_csv):
    frame = pd.DataFrame(
        {
            "customer_id": [f"{row:04}" for row in range(ROWS)],
            "ticket": range(500, 500 + ROWS),
            "note": [f"the parcel was {row} days late" for row in range(ROWS)],
            "x": TURN / 4,
            "unused": TURN,
            "y": LABELLED.y,
        }
    )
    dataset = load(as_csv(frame), ignore=["unused", "customer_id"])
    assert dataset.identifiers == ("customer_id", "ticket")
    assert dataset.cells(np.array([7])).to_dict("records") == [frame.iloc[7, :3].to_dict()]
