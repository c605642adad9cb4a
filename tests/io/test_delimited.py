"""Whatever table is written, in whatever dialect, the same values come back."""

import csv
from datetime import datetime
from unittest.mock import patch

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from ngauto.config import DataConfig
from ngauto.errors import InputError
from ngauto.io import delimited
from ngauto.io.tables import read_first, stream_tables

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
words = st.text('abü€ ,;|"\t\n#', max_size=8).map(lambda inner: f"w{inner}w")
rows = st.tuples(
    st.none() | st.floats(allow_nan=False),
    st.none() | words,
    st.dates(datetime(1950, 1, 1).date(), datetime(2060, 1, 1).date()),
    st.sampled_from(["None", "NA", "01", "1.0", "sí"]),
)


@seeded
@given(
    rows=st.lists(rows, max_size=12),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Report\n\n"]),
    block=st.sampled_from([16, 4096]),
)
def test_a_written_table_reads_back(tmp_path_factory, rows, dialect, dates, encoding, line_end, quoting, title, block):
    settling = (0.5, "word", datetime(2024, 12, 31).date(), "a")  # shows the decimal mark and the order of dates
    frame = pd.DataFrame([settling, *rows], columns=["x", "kind", "day", "y"]).astype({"day": "datetime64[us]"})
    text = frame.to_csv(
        index=False, sep=dialect[0], date_format=dates, lineterminator=line_end, quoting=quoting,
        float_format=lambda value: repr(float(value)).replace(".", dialect[1]),
    )  # fmt: skip
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_bytes((title + text).encode(encoding))
    with patch.object(delimited, "BLOCK_CHARACTERS", block):
        table = read_first(DataConfig(train=path, target="y"), path.parent)
        again = pd.concat([batch.frame for batch in stream_tables(path, table.schema)], ignore_index=True)
    assert_frame_equal(table.frame, frame.drop(columns="y"), check_exact=True)
    assert_frame_equal(again, table.frame, check_exact=True)
    assert table.target.tolist() == frame.y.tolist()


@seeded
@given(st.lists(st.sampled_from([*',;\n\n" y1', "0.5", "1,5", "NA", "01", "3/4/2024", "é", "inf"]), max_size=30))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text("x,y\n" + "".join(pieces), encoding="utf-8")
    try:
        table = read_first(DataConfig(train=path, target="y"), path.parent)
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert len(table.frame) == len(table.target) > 0
