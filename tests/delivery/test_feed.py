import numpy as np
import pandas as pd
import pytest

from ngauto.delivery.model import Model


def named(model, rows):
    return [alarm.column for alarm in model.check(rows)]


@pytest.mark.parametrize("size", [1, 30, 3000])
def test_sound_batches_raise_no_alarm(blend, sales, size):
    model = blend.model
    assert sum(bool(model.check(sales(size, seed))) for seed in range(1, 41)) == 0


@pytest.mark.parametrize(
    ("column", "broken", "finding"),
    [
        ("a", lambda rows: np.nan, "empty in 100% of rows, against 0% in training"),
        ("a", lambda rows: rows.a.mask(rows.index % 20 == 0), "empty in 5% of rows"),
        ("b", lambda rows: 60 * rows.b, "outside training's range"),
        ("b", lambda rows: rows.b / 60, "at most"),
        ("b", lambda rows: rows.b.mask(rows.index % 20 == 0, -999), "outside training's range"),
        ("c", lambda rows: 0.0, "at most"),
        ("region", lambda rows: "north", "of rows, against"),
        ("region", lambda rows: rows.region.str[0], "a category that training never met in 100% of rows"),
        ("region", lambda rows: None, "empty in 100% of rows"),
    ],
)
def test_a_broken_column_is_named_and_no_other(blend, sales, column, broken, finding):
    (alarm,) = blend.model.check(sales(700, 1).assign(**{column: broken}))
    assert alarm.column == column
    assert finding in alarm.finding


def test_predict_warns_once_in_order_of_importance(blend, sales, caplog):
    stored, broken = blend.model, sales(200, 1).assign(a=lambda rows: rows.a + 1.5, c=np.nan)
    model = Model(stored.manifest.but(importance={"a": 0.9, "b": 0.1}), stored.fitted, stored.attachments)
    model.predict(broken)
    model.predict(broken)
    (message,) = caplog.messages
    assert message.index("'a' (90% of the model's importance)") < message.index("'c' (0% of")


def test_an_unseen_category_is_shown(blend, caplog):
    blend.model.predict({"a": 0, "b": 0, "c": 0, "region": "nort\x1bh"})
    assert "1 cell of 'region'" in caplog.text
    assert "'nort\\x1bh'" in caplog.text


def test_a_sorted_file_is_judged_as_a_whole(blend, sales):
    assert named(blend.model, sales(120_000, 1).sort_values("a")) == []


def test_new_values_of_an_open_ended_category_are_expected(deliver, sales):
    def rows(count, seed):
        return sales(count, seed).assign(
            town=np.char.add("t", np.random.default_rng(seed).zipf(1.3, count).astype(str))
        )

    model, new = deliver(rows(2000, 0), "linear", data={"types": {"town": "category"}}).model, rows(2000, 1)
    assert np.mean(~new.town.isin(model.manifest.layout.categories["town"])) > 0.05
    assert named(model, new) == []
    assert named(model, new.assign(town=new.town.str.upper())) == ["town"]


def test_one_day_of_a_panel_is_sound_although_its_season_and_trend_are_its_own(deliver):
    def panel(days):
        day = np.repeat(days, 40)
        noise = np.random.default_rng(days[0]).normal(size=(3, len(day)))
        columns = {"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "weekday": day % 7, "counter": day}
        return pd.DataFrame(columns | {"heat": np.sin(day / 9) + noise[0] / 20, "price": noise[1], "y": noise[2]})

    model = deliver(panel(np.arange(200)), "linear", data={"time": "when"}).model
    assert [named(model, panel([day])) for day in range(200, 230, 3)] == [[]] * 10
    assert set(named(model, panel([201]).assign(heat=100.0, price=0.0, when=pd.Timestamp(0)))) == {
        "heat",
        "price",
        "when",
    }


def test_one_groups_rows_are_sound(deliver, sales):
    def visits(patients):
        rows = sales(30 * len(patients), patients[0]).assign(patient=np.repeat(patients, 30))
        return rows.assign(age=20 + rows.patient * 37 % 60)

    model = deliver(visits(np.arange(100)), "linear", data={"group": "patient"}).model
    assert named(model, visits([101, 102])) == []
    assert named(model, visits([101, 102]).assign(age=lambda rows: 365 * rows.age)) == ["age"]


def test_rows_like_the_dev_file_are_sound(deliver, sales):
    def deployed(count, seed):
        return sales(count, seed).assign(a=lambda rows: rows.a + 2)

    model = deliver(sales(1000), "linear", data={"dev": deployed(400, 1)}).model
    assert named(model, deployed(500, 2)) == named(model, sales(500, 2)) == []
    assert named(model, deployed(500, 2).assign(a=-2.0)) == ["a"]
