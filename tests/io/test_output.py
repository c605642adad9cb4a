import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ngauto.errors import InputError
from ngauto.io.output import check_output_name, write_predictions

TABLE = pd.DataFrame({"prediction": ["Köln", "a,b", "c"], "proba": [0.25, 0.5, 0.125]})
FORMULAS = ["=1+1", "+A1+B1", "+A1", "-A1", "-2+3", "@SUM(A1)", "\t=A1", "+cmd|' /c calc'!A0", "-$B$2", "+2*-3"]
HARMLESS = ["-", "+ve", "-3", "+1.5e-3", "a=b", "@ana", "=", "+/-"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *[(f"out.csv{suffix}", pd.read_csv) for suffix in ("", ".gz", ".bz2", ".xz", ".zip")],
        ("out.csv.zst", lambda path: pd.read_csv(pa.input_stream(path))),
        ("OUT.TSV.GZ", lambda path: pd.read_csv(path, sep="\t")),
        ("out.pq", pd.read_parquet),
        ("out.2024.parquet", pd.read_parquet),
        ("out.xlsx", lambda path: pd.read_excel(path, engine="calamine")),
    ],
)
def test_the_name_decides_the_format(tmp_path, name, read):
    assert write_predictions(iter([TABLE[:2], TABLE[2:]]), tmp_path / "partial", name) == 3
    assert_frame_equal(read((tmp_path / "partial").rename(tmp_path / name)), TABLE)


@pytest.mark.parametrize("name", ["model.json", "out.xls", "out.parquet.gz", "out.feather"])
def test_other_formats_are_refused(name):
    with pytest.raises(InputError, match=name):
        check_output_name(name)


def test_formulas_stay_text_in_csv_and_other_labels_stay_as_written(tmp_path):
    write_predictions([pd.DataFrame({"=name": FORMULAS + HARMLESS})], tmp_path / "out.csv", "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)["'=name"].tolist()
    assert written == [f"'{cell}" for cell in FORMULAS] + HARMLESS


def test_a_sheet_holds_formulas_and_long_identifiers_as_text(tmp_path):
    table = pd.DataFrame({"=name": FORMULAS, "id": 2**60 + 1})
    write_predictions([table], tmp_path / "out.xlsx", "out.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[2:4]] == ["=1+1", str(2**60 + 1)]
