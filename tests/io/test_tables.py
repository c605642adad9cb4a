import bz2
import gzip
import lzma
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas import testing

from ngauto.config import DataConfig
from ngauto.errors import InputError
from ngauto.io import delimited, limits
from ngauto.io.schema import Schema
from ngauto.io.tables import read_first, read_like, stream_tables

CLEAN = "size,town,y\n1.5,Köln,a\n1200.25,Bonn,b\n,Köln,a\n-3,,b\n"
EXPECTED = pd.DataFrame({"size": [1.5, 1200.25, np.nan, -3], "town": ["Köln", "Bonn", "Köln", None]})
GERMAN = "size;town;y\n1,5;Köln;a\n1.200,25;Bonn;b\n;Köln;a\n-3;;b\n"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 64)


def assert_frame_equal(found, expected):
    """Under pandas 2, a frame that is built by hand has nanoseconds."""
    times = dict.fromkeys(expected.select_dtypes("datetime"), "datetime64[us]")
    testing.assert_frame_equal(found, expected.astype(times))


def streamed(source, schema):
    return pd.concat([table.frame for table in stream_tables(source, schema)], ignore_index=True)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "windows-1252": GERMAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Sales, by town\n\n" + CLEAN,
    "title over semicolons": "Sales\n" + GERMAN,
    "padded title": "Sales;;\n;;\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data only": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "empty rows": CLEAN.replace("b\n", "b\n\n  \n") + ",,\n,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("Köln", ' "Köln"'),
    "thousands": CLEAN.replace("1200.25", '"$1,200.25"').replace("-3", "(3)"),
    "words for gaps": CLEAN.replace("\n,", "\nn/a,").replace(",,", ",NULL,"),
    "header repeated": CLEAN.replace("b\n,", "b\nsize,town,y\n,"),
    "total and footnote": CLEAN + "Total,,4\nSource: our own books\n",
    "saved index": ",size,town,y\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CLEAN.split()[1:])),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_reads_like_the_clean_one_however_it_was_saved(read, write, content):
    table = read(content)
    assert_frame_equal(table.frame, EXPECTED)
    assert table.target.tolist() == ["a", "b", "a", "b"]
    assert_frame_equal(streamed(write(content, "new.csv"), read(CLEAN).schema), EXPECTED)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, write, suffix, module):
    assert_frame_equal(read(write(module.compress(CLEAN.encode()), f"t.csv.{suffix}")).frame, EXPECTED)


def test_zip_parquet_sheet_frame_and_loader_agree(read, write, tmp_path):
    frame = EXPECTED.assign(y=[1, 0, 1, 0]).set_axis([7, 3, 3, 1])
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    write("import pandas\ndef load(): return pandas.read_parquet(__file__.replace('load.py', 't.parquet'))", "load.py")
    for train in ("t.parquet", "t.xlsx", frame, "load.py:load"):
        table = read_first(DataConfig(train=train, target="y"), tmp_path)
        assert_frame_equal(table.frame, EXPECTED)
        assert table.target.tolist() == [1, 0, 1, 0]
    assert_frame_equal(read(tmp_path / "t.zip").frame, EXPECTED)


def test_the_sheet_with_the_target_is_read(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("rows")
    for row in (["when", "x", "y"], [datetime(2024, 3, 4), 1.234, "a"], [datetime(2024, 3, 5, 6), "n/a", "b"]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    expected = pd.DataFrame({"when": [datetime(2024, 3, 4), datetime(2024, 3, 5, 6)], "x": [1.234, np.nan]})
    assert_frame_equal(read(tmp_path / "t.xlsx").frame, expected)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"data\.sheet"):
        read(tmp_path / "t.xlsx")
    assert_frame_equal(read(tmp_path / "t.xlsx", sheet="rows").frame, expected)


def test_a_configured_encoding_is_used_but_utf8_is_still_recognised(read, write):
    text = "town,y\nŽďár,a\nŁódź,b\n"
    table = read(text.encode("cp1250"), encoding="cp1250")
    assert table.frame.town.tolist() == ["Žďár", "Łódź"]
    assert_frame_equal(streamed(write(text, "new.csv"), table.schema), table.frame)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", "inf", "-Infinity", "?"], [1000, 2, np.inf, -np.inf, np.nan]),
        (["1 234,5", "−2", "3-"], [1234.5, -2, -3]),
        (["1,234", "1,234,567", "1,23,456"], [1234, 1234567, 123456]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["1,50 €", "20 €"], [1.5, 20]),
        (["TRUE", "false", ""], [1, 0, np.nan]),
        (["Y", "N"], [1, 0]),
    ],
)
def test_spellings_of_numbers(column, cells, values):
    np.testing.assert_array_equal(column(cells).frame.x, np.array(values, float), strict=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "10"],
        ["1", "2", "3+"],
        ["F", "F"],
        ["$5", "€5"],
        ["9007199254740993", "9007199254740995"],
        ["1.2.3", "1.2.10"],
        ["40-47-84", "20-00-00"],
        ["None", "Mild"],
    ],
)
def test_codes_and_words_stay_as_written(column, cells):
    assert column(cells).frame.x.tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-04", "2024-12-31 18:30"],
        ["2024/3/4", "2024/12/31 18:30:00"],
        ["2024-03-04T01:00:00+01:00", "2024-12-31T18:30:00Z"],
        ["2024-03-04 02:00 GMT+2", "2024-12-31 18:30 UTC"],
        ["04/03/2024", "31/12/2024 18:30"],
        ["3/4/24", "12/31/24 6:30 PM"],
        ["04.03.2024", "31.12.2024 18:30"],
        ["4 Mar 2024", "December 31, 2024 18:30"],
    ],
)
def test_spellings_of_dates(column, cells):
    assert column(cells).frame.x.tolist() == [datetime(2024, 3, 4), datetime(2024, 12, 31, 18, 30)]


def test_free_text_is_told_from_categories(column):
    assert column([f"this is message {i}" for i in range(30)]).schema.columns[0].kind == "text"
    assert column([f"skilled office worker {i % 3}" for i in range(30)]).schema.columns[0].kind == "category"


def test_ambiguous_dates_need_the_key_which_then_holds_for_prediction(column, write):
    with pytest.raises(InputError, match=r"'03/04/2024'.*data\.day_first"):
        column(["03/04/2024", "05/06/2024"])
    schema = column(["03/04/2024", "05/06/2024"], day_first=True).schema
    assert streamed(write("x\n01/02/2025\n", "new.csv"), schema).x.tolist() == [datetime(2025, 2, 1)]
    with pytest.raises(InputError, match=r"data\.day_first"):
        column(["12/31/2024"], day_first=True)


def test_an_ambiguous_mark_needs_the_key_or_another_column(read):
    with pytest.raises(InputError, match=r"'1\.234'.*data\.decimal"):
        read("x;y\n1.234;a\n987;b\n")
    assert read("x;y\n1.234;a\n987;b\n", decimal=",").frame.x.tolist() == [1234, 987]
    assert "thousands separator" in read('x,y\n"1,234",a\n987,b\n').notes[0]
    assert read("x;z;y\n1.234;0,5;a\n987;1;b\n").frame.x.tolist() == [1234, 987]


def test_a_word_among_numbers_is_missing_and_a_mistyped_number_is_refused(column):
    numbers = list(range(1, 40))
    table = column([*numbers, "unknown"])
    assert table.frame.x.isna().tolist() == [False] * 39 + [True]
    assert "'unknown'" in table.notes[0]
    with pytest.raises(InputError, match=r"'4O'.*data\.types"):
        column([*numbers, "4O"])
    assert column([*numbers, "4O"], types={"x": "number"}).frame.x.sum() == sum(numbers)


def test_a_type_is_decided_from_the_whole_file(column, small_blocks):
    assert column([*["1", "2"] * 50, "3+"]).frame.x.tolist() == [*["1", "2"] * 50, "3+"]
    assert column([*["10"] * 100, "07"]).frame.x.tolist() == [*["10"] * 100, "07"]


def test_a_file_and_its_pandas_frame_are_coded_alike(read, write):
    path = write("pain,zip,region,flag,grade,y\nNone,01234,NA,TRUE,1,a\nMild,90210,EU,FALSE,,b\n")
    table = read(path, types={"grade": "category"})
    assert table.frame.iloc[0].fillna("gap").tolist() == ["None", "01234", "gap", 1, "1"]
    assert_frame_equal(streamed(pd.read_csv(path), table.schema), table.frame)
    from_frame = read(pd.read_csv(path))
    assert_frame_equal(streamed(path, from_frame.schema), from_frame.frame)


def test_a_word_beside_empty_cells_keeps_its_own_category(column):
    table = column(["None", "", "NA", "EU"])
    assert table.frame.x.fillna("gap").tolist() == ["None", "gap", "NA", "EU"]
    assert "keep_default_na" in table.notes[0]


def test_rows_with_no_target_are_left_out_and_counted(read):
    table = read("x,y\n1,None\n2,\n3, NA \n")
    assert (table.frame.x.tolist(), table.target.tolist()) == ([1, 3], ["None", "NA"])
    assert table.notes == ("train.csv: left out 1 row with no 'y'.",)


def test_a_file_with_no_header_is_matched_by_position(read, write):
    table = read("1.5,a,7\n2.5,b,9\n", target=2)
    assert table.frame.to_dict("list") == {"column_1": [1.5, 2.5], "column_3": [7, 9]}
    for new in ("1.5,7\n2.5,9\n", "1.5,a,7\n2.5,b,9\n", "column_3,column_1\n7,1.5\n9,2.5\n"):
        assert_frame_equal(streamed(write(new, "new.csv"), table.schema), table.frame)
    assert read("1,5;2,5\n3,5;4,1\n", target=1, decimal=",").frame.column_2.tolist() == [2.5, 4.1]
    assert read("Sizes, new\n\nx;y\n1,5;a\n2,5;b\n", target=-1).frame.x.tolist() == [1.5, 2.5]
    assert read("Sizes,\nx,y\n1.5,a\n2.5,b\n", target=-1).schema.target == "y"


def test_other_tables_match_by_name_through_a_stored_schema(read, write, tmp_path):
    schema = Schema.model_validate_json(read(GERMAN).schema.model_dump_json())
    write("y,extra,TOWN,size\na,0,Ulm,1.234\n", "dev.csv")
    table = read_like("dev.csv", schema, tmp_path, "data.dev")
    assert table.frame.to_dict("list") == {"size": [1.234], "town": ["Ulm"]}
    assert read_like(EXPECTED, schema, tmp_path, "data.unlabelled", labelled=False).target is None
    with pytest.raises(InputError, match=r"data\.dev has no column 'town'"):
        read_like(pd.DataFrame({"size": [1], "y": "a"}), schema, tmp_path, "data.dev")
    with pytest.raises(InputError, match=r"dev\.csv: column 'size' holds 'big'"):
        read_like(write("size,town,y\nbig,Ulm,a\n", "dev.csv"), schema, tmp_path, "data.dev")


def test_streaming_keeps_every_row_in_order_with_chosen_columns_as_written(read, write, small_blocks):
    rows = [f'{i:04},{i},"line\n{i}"' for i in range(50)]
    path = write("\n".join(["id,size,town", ",,", *rows]), "new.csv")
    batches = list(stream_tables(path, read(CLEAN).schema, keep=["id"]))
    typed, kept = pd.concat([it.frame for it in batches]), pd.concat([it.kept for it in batches])
    assert len(batches) > 5
    np.testing.assert_array_equal(typed["size"], [np.nan, *range(50)])
    assert kept.id.tolist()[1:] == [f"{i:04}" for i in range(50)]


def test_an_empty_table_streams_one_empty_batch(read, write):
    schema = read(CLEAN).schema
    for source in (write("size,town\n", "new.csv"), EXPECTED.head(0)):
        (table,) = stream_tables(source, schema)
        assert_frame_equal(table.frame, EXPECTED.head(0))


def test_typed_frames_are_converted_and_left_unchanged(read):
    zoned = pd.to_datetime(["2024-03-04 01:00+01:00", None])
    frame = pd.DataFrame({0: pd.array([1, None]), 1: pd.Categorical([5, 6]), 2: zoned, 3: [True, None], "y": [1, 2]})
    before = frame.copy()
    table = read(frame)
    expected = {"0": [1, np.nan], "1": ["5", "6"], "2": [datetime(2024, 3, 4), None], "3": [1, np.nan]}
    assert_frame_equal(table.frame, pd.DataFrame(expected))
    assert_frame_equal(streamed(frame, table.schema), table.frame)
    assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("", {}, "train.csv is empty"),
        ("x,y\n", {}, "train.csv has no rows"),
        ("y\na\n", {}, "no column to learn from"),
        ("x,y,y\n1,a,a\n", {}, "more than one column named 'y'"),
        ("x,y\n1,a\n2,b,c\n3,a\n", {}, "'2,b,c' has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,a\n', {}, "quote"),
        ('{"x": 1, "y": 2}', {}, "not a table"),
        ("kind,x\nham,1\nspam,2\nham,3\n", {"target": "spam"}, "no column 'spam'"),
        ("a,b\nc,d\ne,f\n", {"target": 1}, "data.header"),
        ("1,5;2,5\n3,5;4,1\n", {"target": 1}, "semicolons"),
        (CLEAN, {"target": 4}, "from 1 to 3"),
        (CLEAN, {"ignore": ["twon"]}, "data.ignore.*Did you mean 'town'"),
        (CLEAN, {"time": "town"}, "data.time.*date or number"),
        (CLEAN, {"weight": "town"}, "data.weight.*number"),
        (CLEAN, {"types": {"town": "number"}}, "data.types"),
        (CLEAN, {"encoding": "klingon"}, "data.encoding"),
    ],
)
def test_bad_input_is_refused_with_its_cause(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx", "t.zip"])
def test_a_damaged_file_is_named(read, write, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(write(CLEAN, name))


def test_limits_are_refused(read, column, monkeypatch):
    with pytest.raises(InputError, match="limit of 1,000,000 bytes"):
        column(["a", "b" * 1_000_001])
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        read(CLEAN)


@pytest.mark.parametrize("word", ["Köln", "−2 m", "€", "東京", "½ µg", "…"])
def test_utf8_is_never_taken_for_another_encoding(column, word):
    assert column([word]).frame.x.tolist() == [word]


def test_accents_are_composed_under_any_version_of_arrow(column):
    assert column(["Ko\u0308ln", "K\u00f6ln"]).frame.x.tolist() == ["K\u00f6ln"] * 2


def test_rows_that_end_early_keep_their_places(read, small_blocks):
    lines = [f"{row},a,{row}" if row % 3 else f"{row},b" for row in range(40)]
    table = read("x,y,z\n" + "\n".join(lines))
    assert table.frame.x.tolist() == list(range(40))
    np.testing.assert_array_equal(table.frame.z, [row if row % 3 else np.nan for row in range(40)])
    assert "'0,b' end early" in table.notes[0]


@pytest.mark.parametrize(
    ("last", "known", "is_kept"),
    [
        ("Total,7,east", (), True),
        ("Total,7,", (), True),
        ("Total,3,", ["Total"], True),
        ("Total,3,", (), False),
        ("Esso on the ring road,,", ["Esso on the ring road"], True),
        ("Source: our books,,", (), False),
    ],
)
def test_a_last_row_is_predicted_unless_it_plainly_is_no_data(read, write, last, known, is_kept):
    schema = read("brand,litres,area,y\nEsso,1,east,a\nShell,2,west,b\n").schema
    path = write(f"brand,litres,area\nEsso,1,east\nShell,2,west\n{last}\n", "new.csv")
    assert sum(len(table.frame) for table in stream_tables(path, schema, categories=[known])) == (3 if is_kept else 2)


def test_a_complete_row_called_total_is_trained_on(read):
    assert len(read("brand,litres,y\nEsso,1,a\nShell,2,b\nTotal,9,a\n").frame) == 3
    assert len(read("brand,litres,y\nEsso,1,a\nShell,2,b\nTotal,3,2\n").frame) == 2


def test_a_number_names_the_column_with_that_label(read):
    frame = pd.DataFrame([[1, 2, 3, 4]])
    assert [read(frame, target=target).target[0] for target in (0, 3, -2)] == [1, 4, 3]
    with pytest.raises(InputError, match='Write "3" for it, or "2"'):
        read(frame.to_csv(index=False), target=3, header=True)


def test_parquet_keeps_what_pandas_stored(read, tmp_path):
    frame = pd.DataFrame(
        {"store": pd.Categorical([7, 5, 7]), "card": pd.array([None, 2**60 + 1, 2**60 + 2]), "y": [0, 1, 0]},
        index=pd.Index([10.5, 30.5, 20.5], name="visit"),
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (tmp_path / "t.parquet", frame):
        table = read(source, target=-1)
        assert table.frame.fillna("").to_dict("list") == {
            "store": ["7", "5", "7"],
            "card": ["", str(2**60 + 1), str(2**60 + 2)],
        }
        assert read(source, time="visit").frame.visit.tolist() == [10.5, 30.5, 20.5]
        assert next(stream_tables(source, table.schema, keep=["card"])).kept.card[2] == 2**60 + 2


def test_a_partitioned_folder_is_one_table(read, tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": [0, 1, 0], "year": [2023, 2024, 2024], "town": ["a", "a", "b"]})
    frame.to_parquet(tmp_path / "sales", partition_cols=["year", "town"])
    (tmp_path / "sales" / "_SUCCESS").touch()
    table = read(tmp_path / "sales")
    assert_frame_equal(table.frame, frame.drop(columns="y").astype({"year": float}))
    assert_frame_equal(streamed(tmp_path / "sales", table.schema), table.frame)
