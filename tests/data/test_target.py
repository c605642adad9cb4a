from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ngauto.config import DataConfig
from ngauto.data.target import Target, infer_target
from ngauto.errors import InputError
from ngauto.io.tables import read_first


def table(labels):
    return read_first(DataConfig(train=pd.DataFrame({"x": 1.0, "y": labels}), target="y"), Path())


def infer(*labels, **keys):
    return infer_target([table(it) for it in labels], DataConfig(train="", target="y", **keys))


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["a", "b"], "binary"),
        ([0.5, 1.5] * 3, "binary"),
        ([1, 2, 3] * 5, "multiclass"),
        (list(range(26)) * 6, "multiclass"),
        ([f"{code:02}" for code in range(0, 45, 3)] * 3, "multiclass"),
        (["1", "2", "3", "other"] * 3, "multiclass"),
        (list(range(100, 1600, 100)) * 9, "regression"),
        ([count for count in range(15) for _ in range(40 - 2 * count)] + [0] * 50, "regression"),
        (["0,5", "1,5", "NA", "2,5"], "regression"),
    ],
)
def test_the_task_is_guessed(labels, task):
    assert infer(labels).task == task


def test_the_config_wins_over_the_guess():
    assert infer([1, 2, 3] * 5, task="regression").task == "regression"
    assert infer([100, 20, 3], task="multiclass").classes == ("3", "20", "100")


def test_the_positive_class_is_the_configured_or_the_rarer_one():
    assert infer(["a", "b", "b"]).classes == ("b", "a")
    assert infer(["a", "b", "b"], positive="b").classes == ("a", "b")
    assert infer(["TRUE", "TRUE", "FALSE"], positive=True).classes == ("FALSE", "TRUE")


def test_spellings_of_one_class_merge_under_the_commonest():
    assert infer(["1.0", "1", "1", "0"]).classes == ("1", "0")


def test_classes_sort_naturally_and_may_come_from_dev():
    assert infer(["c10", "c10"], ["c2", "c1"]).classes == ("c1", "c2", "c10")


@pytest.mark.parametrize(
    ("classes", "labels", "indices"),
    [
        (("0", "1"), ["1.0", "0", "2"], [1, 0, -1]),
        (("0.0", "1.0"), [1, 0], [1, 0]),
        (("FALSE", "TRUE"), [True, False], [1, 0]),
        (("01", "02"), [2, 1], [1, 0]),
        (("01", "1"), ["1", "01"], [1, 0]),
        (("None", "NA"), ["NA", "None"], [1, 0]),
    ],
)
def test_a_class_is_recognised_however_another_table_spells_it(classes, labels, indices):
    assert Target(name="y", task="binary", classes=classes).encode(table(labels)).tolist() == indices


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (("0", "-1"), [0, -1]),
        (("0.5", "1.0"), [0.5, 1.0]),
        (("False", "True"), [False, True]),
        (("FALSE", "TRUE"), ["FALSE", "TRUE"]),
        (("01", "2"), ["01", "2"]),
    ],
)
def test_labels_are_typed_only_where_they_spell_the_same(classes, labels):
    assert repr(Target(name="y", task="binary", classes=classes).labels().tolist()) == repr(labels)


def test_digits_that_a_frame_holds_as_text_stay_text():
    assert infer(["0", "1"]).labels().tolist() == ["0", "1"]


def test_regression_targets_read_like_any_number_column():
    target = Target(name="y", task="regression")
    np.testing.assert_array_equal(target.encode(table(["1.200,5", "NA", "inf"])), [1200.5, np.nan, np.nan])
    with pytest.raises(InputError, match=r"data\.train.*'high'"):
        target.encode(table(["1", "high"]))


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (["a", "b", "c"], {"task": "binary"}, "data.task"),
        (["yes", "no"], {"positive": "yess"}, "data.positive.*Did you mean 'yes'"),
        (["a", "a"], {}, "one class"),
        ([2.5, 2.5], {"task": "regression"}, "never varies"),
        (["yes", "no", "Yes"], {}, "both 'yes' and 'Yes'"),
        ([f"id{row}" for row in range(50)], {}, "too many"),
        (list(range(1001)), {"task": "multiclass"}, "1,000 classes"),
    ],
)
def test_a_contradiction_is_refused(labels, keys, message):
    with pytest.raises(InputError, match=message):
        infer(labels, **keys)


@pytest.mark.parametrize("labels", [["low", "high"], ["low", "mid", "high"]])
def test_a_label_that_training_lacks_is_shown(load, labels):
    train = pd.DataFrame({"x": np.arange(12) / 5, "y": labels * (12 // len(labels))})
    with pytest.raises(InputError, match=r"data\.test: 'y' holds 'low\.'"):
        load(train, test=train.assign(y=train.y + "."))
