from datetime import datetime

import pandas as pd
import pytest

from ngauto.errors import InputError
from ngauto.io.tables import stream_tables

DAYS = pd.date_range("2021-01-04", periods=700)


def predicted(cells, schema):
    return next(stream_tables(pd.DataFrame({"x": cells}), schema)).frame.x.tolist()


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%d/%m/%y", "%m-%d-%y", "%d.%m.%y"])
def test_the_place_of_a_two_digit_year_is_found_and_holds_for_prediction(column, form):
    table = column(DAYS.strftime(form))
    assert table.frame.x.tolist() == DAYS.tolist()
    assert predicted([datetime(2023, 2, 5).strftime(form)], table.schema) == [datetime(2023, 2, 5)]


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d"])
def test_dates_that_could_have_the_year_at_either_end_need_a_key(column, form):
    cells = DAYS[:12].strftime(form)
    with pytest.raises(InputError, match=r"data\.year_first"):
        column(cells)
    assert column(cells, year_first=True).frame.x.tolist() == DAYS[:12].tolist()
    assert column(cells, day_first=True).frame.x[0] == datetime(2004, 1, 21)


@pytest.mark.parametrize(
    ("form", "placeholder", "year"),
    [
        ("%m/%d/%Y", "12/31/9999", 9999),
        ("%d.%m.%Y", "31.12.9999", 9999),
        ("%d/%m/%Y", "01/01/0001", 1),
        ("%Y-%m-%d", "9999-01-01 00:00:00", 9999),
        ("%Y/%m/%d", "4712/12/31", 4712),
        ("%d-%b-%Y", "31-Dec-9999", 9999),
        ("%m/%d/%Y", "99/99/9999", None),
    ],
)
def test_placeholders_leave_a_column_of_dates(column, form, placeholder, year):
    dates = column([placeholder] * 60 + list(DAYS[:40].strftime(form))).frame.x
    assert dates[60:].tolist() == DAYS[:40].tolist()
    assert dates[0].year == year if year else pd.isna(dates[0])


@pytest.mark.parametrize("zoned", [["2024-03-04T09:00+09:00"], pd.to_datetime(["2024-03-04T09:00+09:00"])])
@pytest.mark.parametrize("plain", [["2024-03-04 09:00"], pd.to_datetime(["2024-03-04 09:00"])])
def test_zoned_and_plain_times_are_not_mixed(read, zoned, plain):
    for trained, given in ((zoned, plain), (plain, zoned)):
        schema = read(pd.DataFrame({"x": trained, "y": 1})).schema
        assert predicted(trained, schema) == [datetime(2024, 3, 4, 0 if trained is zoned else 9)]
        with pytest.raises(InputError, match=r"'x'.*time zone"):
            predicted(given, schema)


def test_one_column_may_not_mix_them_either(column):
    with pytest.raises(InputError, match="no time zone, such as '2024-03-05 09:00'"):
        column(["2024-03-04T09:00+09:00", "2024-03-05 09:00"])
