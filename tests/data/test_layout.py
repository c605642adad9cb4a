"""How columns become the matrix that models learn from, in training and for new rows."""

import subprocess
import sys
from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ngauto.data import encoder, plain_rows
from ngauto.data.dataset import narrowed
from ngauto.data.rows import random_rows
from ngauto.data.usable import Wants
from ngauto.errors import InputError

ROWS = 120
RANDOM = np.random.default_rng(0)
AMOUNT = RANDOM.uniform(40, 200, ROWS).round(2)
WHOLE = RANDOM.integers(2, 24, ROWS)


def table(cells, name="x"):
    return pd.DataFrame({name: cells, "other": np.linspace(0, 1, len(cells)), "y": np.arange(len(cells)) % 2})


def columns_of(dataset, name="x", rows=None):
    layout, x = dataset.layout, (rows or dataset.sample.rows).x
    parts = zip(layout.names, layout.sources, dataset.sample.rows.levels, x.T, strict=True)
    return {part: values for part, source, levels, values in parts if source == name and not levels}


def test_a_sample_of_a_periodic_table_meets_every_phase():
    assert len(set(random_rows(24_000, 1_000) % 24)) == 24


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{it} bhp" for it in AMOUNT], {"bhp": AMOUNT}),
        ([f"{it}kg".replace(".", ",") for it in AMOUNT], {"kg": AMOUNT}),
        ([f"Rs. {it * 100:,.0f}" for it in AMOUNT], {"rs.": AMOUNT * 100}),
        ([f"-{it} °C" for it in AMOUNT], {"°c": -AMOUNT}),
        ([f"{it} m2" for it in AMOUNT], {"m2": AMOUNT}),
        ([f"{it - 1} year{'s' * int(it > 2)}" for it in WHOLE], {"year": WHOLE - 1}),
        ([f"{a}Nm@ {b}00rpm" for a, b in zip(AMOUNT, WHOLE, strict=True)], {"nm": AMOUNT, "rpm": WHOLE * 100}),
        ([f"{it}h 30m" if it % 2 else f"{it}h" for it in WHOLE], {"h": WHOLE + WHOLE % 2 / 2}),
        ([f"{it} kg" if it > 5 else f"{it}000 g" for it in WHOLE], {"kg": WHOLE}),
        ([f"{it}.5k" if it > 5 else f"{it}500" for it in WHOLE], {"k": WHOLE + 0.5}),
        ([f"FY{1900 + row}" for row in range(ROWS)], {"fy": 1900 + np.arange(ROWS)}),
        ([f"{it:02}:30" for it in WHOLE], {"hours": WHOLE + 0.5}),
        ([time(it, 15).strftime("%I:%M %p") for it in WHOLE], {"hours": WHOLE + 0.25}),
        ([time(it, 0, 36) for it in WHOLE], {"hours": WHOLE + 0.01}),
    ],
)
def test_numbers_inside_cells_are_learnt_as_numbers(load, encoder_of, cells, expected):
    dataset = load(table(cells))
    for found in (columns_of(dataset), columns_of(dataset, rows=encoder_of(dataset).encode(table(cells)))):
        assert list(found) == [f"x ({part})" for part in expected]
        np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=1e-5)


@pytest.mark.parametrize("join", ["|".join, "; ".join, list], ids=["bars", "semicolons", "lists"])
def test_each_tag_gets_a_column(load, join):
    names, has = (
        np.array(["drama", "war", "comedy", "music", "crime"]),
        np.random.default_rng(0).random((ROWS, 5)) < 0.5,
    )
    has[:, 0] |= ~has.any(axis=1)
    found = columns_of(load(table([join(names[row].tolist()) for row in has])))
    np.testing.assert_array_equal([found[f"x ({name})"] for name in names], has.T)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{1000 + row}A" for row in range(ROWS)],
        [f"555-{1000 + 37 * row}" for row in range(ROWS)],
        [f"Name{row % 100}, {'ABCDEFG'[row % 7]}" for row in range(ROWS)],
    ],
    ids=["suffixed", "telephone", "names"],
)
def test_codes_that_look_structured_stay_identifiers(load, cells):
    assert load(table(cells)).layout.inputs == ["other"]


def test_a_declared_category_is_not_taken_apart(load):
    assert not load(table([f"{it} bhp" for it in WHOLE]), types={"x": "category"}).layout.patterns


@pytest.mark.parametrize(("name", "first"), [("year", 1960), ("x", 1900), ("week_number", 1), ("age", 0)])
def test_the_time_of_a_table_with_a_row_for_each_is_no_identifier(load, name, first):
    assert name in load(table(first + np.arange(ROWS), name)).layout.inputs


def test_lists_of_floats_become_numbers(load, encoder_of, as_csv, tmp_path):
    vectors = RANDOM.normal(size=(ROWS, 3)).astype(np.float32)
    frame = table(vectors.tolist())
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet", as_csv(frame)):
        dataset = load(source)
        np.testing.assert_array_equal(dataset.sample.rows.x[:, 1:], vectors)
        np.testing.assert_array_equal(encoder_of(dataset).encode(frame).x, dataset.sample.rows.x)
    with pytest.raises(InputError, match="'x' holds a list of 2 numbers"):
        encoder_of(dataset).encode({"x": [0.5, 1.5], "other": 0})
    assert columns_of(load(table([[0.5, 2.5], [1.5]] * 10)))["x (mean)"].tolist() == [1.5] * 20


@pytest.mark.parametrize("values", [AMOUNT * 1e30, AMOUNT * 1e300, AMOUNT * 1e-60, 10**AMOUNT, 10**-AMOUNT])
def test_huge_and_tiny_values_keep_their_order(load, values):
    x = columns_of(load(table(values)))["x"]
    assert np.abs(x).max() < 1e18
    assert pd.Series(x).corr(pd.Series(values), method="spearman") > 0.999


def test_infinity_first_met_at_prediction_counts_as_the_end_of_the_training_range(load, encoder_of):
    rows = encoder_of(load(table(AMOUNT))).encode(table([np.inf, -np.inf, 1e300, 500]))
    np.testing.assert_allclose(rows.x[:, 0], [AMOUNT.max(), AMOUNT.min(), AMOUNT.max(), 500], rtol=1e-6)


def test_a_placeholder_date_lies_just_beyond_the_real_ones(load):
    days = [*pd.date_range("2024-01-01", periods=101).strftime("%Y-%m-%d"), "9999-12-31"]
    found = columns_of(load(table(days)))
    assert found["x (days)"].tolist() == [*range(-100, 1), 10]
    np.testing.assert_array_equal(found["x (day_of_week)"][[0, 6, -1]], [0, 6, np.nan])


def test_a_resumed_run_reads_and_encodes_as_it_did(load):
    frame = table([f"{it} bhp" for it in WHOLE])
    before = load(frame, types={"x": "category"})
    resumed = load(frame, Wants(table=True, resumed=(narrowed(before.schema, before.layout), before.layout)))
    assert (resumed.layout, resumed.hashes) == (before.layout, before.hashes)


MIXED = pd.DataFrame(
    {
        "size": AMOUNT,
        "member": np.where(WHOLE % 2, "yes", "no"),
        "town": np.array(["Köln", "Bonn", "7", "True"])[WHOLE % 4],
        "zip": np.array(["01234", "90210"])[WHOLE % 2],
        "at": pd.Timestamp("2022-01-01") + pd.to_timedelta(WHOLE * 1001, "h"),
        "power": [f"{it} bhp" for it in AMOUNT],
        "note": [f"Parcel {row} was late" for row in range(ROWS)],
        "y": WHOLE % 2,
    }
)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        dict.fromkeys(MIXED),
        dict.fromkeys(MIXED, np.nan),
        {
            "size": np.inf,
            "member": True,
            "town": " Ko\u0308ln ",
            "zip": 1234,
            "at": "2023-05-06T07:08:09",
            "note": "NA",
        },
        {"size": 3, "member": "NO", "town": 7.0, "at": date(2023, 5, 6), "power": 90},
        {"town": "Ulm", "zip": "N/A", "at": datetime(9999, 12, 31)},
    ],
)
def test_plain_rows_are_encoded_alike_without_the_reader(load, encoder_of, monkeypatch, changes):
    rows, record = encoder_of(load(MIXED)), MIXED.iloc[0].to_dict() | changes
    many = [record] * (plain_rows.FEW_ROWS + 1)
    (expected,) = rows.batches(many)
    monkeypatch.delattr(encoder, "stream_tables")
    for source in (record, pd.DataFrame([record]), pd.DataFrame(many)):
        (found,) = rows.batches(source)
        np.testing.assert_array_equal(found.rows.x, expected.rows.x[: len(found.rows)])
        assert (found.rows.words[0] != expected.rows.words[0]).nnz == 0
        assert {name: list(it) for name, it in found.unseen.items()} == {
            name: list(it) for name, it in expected.unseen.items()
        }


def test_one_row_gets_the_readers_errors_and_names_unseen_values(load, encoder_of):
    rows, record = encoder_of(load(MIXED)), MIXED.iloc[0].to_dict()
    assert rows.encode(record | {"size": "1,200.5"}).x[0, 0] == 1200.5
    unseen = next(rows.batches(record | {"town": "Ulm", "power": "77 kW"})).unseen
    assert unseen == {"town": {"Ulm": 1}, "power": {"77 kW": 1}}
    for change, message in (({"size": "big"}, "'size' holds 'big'"), ({"at": "2024-01-01T00:00Z"}, "time zone")):
        with pytest.raises(InputError, match=message):
            rows.encode(record | change)
    with pytest.raises(InputError, match="no column 'size'"):
        rows.encode(MIXED.head(1).drop(columns="size"))


def test_encoding_imports_neither_scikit_learn_nor_scipy():
    script = "import sys, ngauto.data.encoder; print({'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.fixture
def photos(tmp_path):
    """Twelve pictures in a subfolder for each class. The last is a smaller copy of the first."""
    paths = [tmp_path / "photos" / ("cat", "dog")[number % 2] / f"{number:02}.png" for number in range(12)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number % 11).integers(0, 255, (6, 6, 3), np.uint8)
        Image.fromarray(pixels).resize((96, 96), Image.BICUBIC).resize((96 if number < 11 else 72,) * 2).save(path)
    return paths


def test_a_folder_with_a_subfolder_for_each_class_is_a_table(load, encoder_of, photos, tmp_path):
    dataset = load("photos", target="animal")
    assert sorted(dataset.target.classes) == ["cat", "dog"]
    assert dataset.sample.unit[0] == dataset.sample.unit[-1]
    assert len(set(dataset.sample.unit)) == 11
    cats = encoder_of(dataset).encode(tmp_path / "photos" / "cat")
    np.testing.assert_array_equal(cats.x, dataset.sample.rows.x[:6])


def test_a_column_of_paths_is_relative_to_its_file_and_a_missing_file_is_named(load, as_csv, photos, tmp_path):
    frame = table([f"{path.parent.name}/{path.name}" for path in photos]).assign(y=[None, *[0, 1] * 5, 0])
    dataset = load(as_csv(frame, "photos/train.csv"))
    assert dataset.sample.rows.images["x"].tolist() == [str(path) for path in photos[1:]]
    moved = (tmp_path / "photos").rename(tmp_path / "moved")
    assert load(moved / "train.csv").hashes == dataset.hashes
    (moved / "cat" / "04.png").unlink()
    with pytest.raises(InputError, match=r"'x', row 5: .*04\.png does not exist"):
        load(moved / "train.csv")
