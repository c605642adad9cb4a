import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score
from support import classes, setup_for, values

from ngauto.data.dataset import DEV, TRAIN
from ngauto.data.split import truth_of
from ngauto.diagnosis.importance import permutation_importance
from ngauto.session.analyses import HeldOut, dev_errors, labelled_shift, unlabelled_shift


def random(seed=1):
    return np.random.default_rng(seed)


def errors_of(table, scores, **options):
    """The analysis of made-up predictions, one for each row of the table."""
    setup = setup_for(table, **options)
    rows = np.arange(len(setup.dataset.sample))
    scores = np.asarray(scores, dtype=float).reshape(len(table), -1)[setup.dataset.file_rows]
    return dev_errors(setup.dataset, HeldOut(rows, truth_of(setup.dataset, rows, 0), scores), setup.metric, 0.0, [], [])


def shift_of(train, field, **data):
    """With a model that predicts x0 + x1."""
    dataset = setup_for(train, {"dev": field, **data}).dataset

    def held_out(rows):
        scores = dataset.sample.rows.x[rows, :2].sum(axis=1, keepdims=True)
        return HeldOut(rows, truth_of(dataset, rows, 0), scores)

    source = dataset.rows_from(TRAIN)
    return labelled_shift(dataset, source, held_out(source), held_out(dataset.rows_from(DEV)), None)


def flags(rows, share, seed):
    return values(rows, seed=seed).assign(flag=(random(seed).random(rows) < share).astype(int))


@pytest.mark.parametrize(
    ("change", "kinds", "columns"),
    [
        ({}, (), []),
        ({"x3": lambda table: table.x3 + 1}, ("inputs",), ["x3"]),
        ({"x3": lambda table: table.x3.where(table.x2 > 0)}, ("inputs",), ["x3"]),
        ({"y": lambda table: table.y + 1}, ("labels", "relation"), []),
        ({"y": lambda table: -table.y}, ("relation",), []),
    ],
    ids=["none", "inputs", "emptied", "target", "slope"],
)
def test_a_shift_is_explained(change, kinds, columns):
    shift = shift_of(values(3000), values(2000, seed=1).assign(**change))
    assert (shift.kinds, [column.name for column in shift.columns]) == (kinds, columns)


@pytest.mark.parametrize(("before", "after"), [(0.99, 0.8), (0.01, 0.2)])
def test_a_flag_is_seen_to_move_whichever_value_is_common(before, after):
    (moved,) = shift_of(flags(3000, before, 2), flags(2000, after, 3)).columns
    assert moved.distance == pytest.approx(0.19, abs=0.03)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_hour_of_an_hourly_table_has_not_moved(labelled):
    def hourly(days, seed):
        return values(24 * days, seed=seed).assign(hour=[f"h{hour}" for hour in range(24)] * days)

    train, field = hourly(330, 0), hourly(480, 1)  # every second row, or third, would miss most hours
    if labelled:
        assert shift_of(train, field).columns == ()
    else:
        dataset = setup_for(train, {"unlabelled": field.drop(columns="y")}).dataset
        assert unlabelled_shift(dataset, dataset.rows_from(TRAIN), 0.01, 1000, 0.01).columns == ()


def sentences(count, subjects, seed):
    filler = random(seed).choice([f"word{number}" for number in range(200)], (count, 8))
    return [f"{subjects[row % len(subjects)]} {' '.join(words)}" for row, words in enumerate(filler)]


def test_a_few_groups_own_values_are_no_shift():
    def visits(patients):
        patient = np.repeat(patients, 40)
        return values(len(patient), seed=patients[0]).assign(patient=patient, age=20 + patient * 37 % 60)

    train, field = visits(np.arange(80)), visits(np.arange(100, 104))
    assert shift_of(train, field, group="patient").columns == ()
    assert [it.name for it in shift_of(train, field.assign(x3=field.x3 + 2), group="patient").columns] == ["x3"]


def test_a_new_subject_in_texts_is_named_by_its_words():
    train = values(600).assign(review=sentences(600, ["phone", "movie"], 1))
    (moved,) = shift_of(train, values(300, seed=1).assign(review=sentences(300, ["pizza"], 2))).columns
    assert moved.change.startswith("'pizza' in 0% → 100%")
    assert not shift_of(train, values(300, seed=1).assign(review=sentences(300, ["phone", "movie"], 2))).columns


def test_the_bad_slice_is_found_with_what_fixing_it_would_gain():
    table = classes(3000, flipped=0).assign(site=random().choice(list("abcde"), 3000))
    wrong = (table.site == "c") & (random(2).random(3000) < 0.5)
    errors = errors_of(table, np.where((table.y == 1) ^ wrong, 1, -1), goal={"metric": "error"}, data={"positive": 1})
    assert [one.where for one in errors.slices] == ["site is 'c'"]
    assert errors.slices[0].most_gain == pytest.approx(wrong.mean())
    assert np.sum(errors.confusion) - np.trace(errors.confusion) == wrong.sum()


def test_a_bad_slice_is_found_in_the_last_column_of_a_wide_table():
    table = values(3000, columns=300)
    errors = errors_of(table, table.y + random().normal(size=3000) * np.where(table.x299 > 0.5, 2, 0.5))
    assert "x299 > " in errors.slices[0].model_dump_json()


def test_even_error_gives_no_slices():
    table = values(3000).assign(site=random().choice(list("abcdefgh"), 3000))
    assert errors_of(table, table.x0 + table.x1).slices == ()


def test_a_slice_with_less_loss_than_the_rest_is_not_listed():
    """Most of its rows miss by more than others do, but the few wild misses all lie outside it."""
    table = values(3000, noise=0).assign(site=["a", "b", "c"] * 1000)
    miss = np.where(table.site == "a", 1.0, 0.1)
    assert [one.where for one in errors_of(table, table.y + miss).slices] == ["site is 'a'"]
    miss[table.index[table.site != "a"][:20]] = 100
    assert all(one.error > one.error_elsewhere for one in errors_of(table, table.y + miss).slices)


def test_a_slice_of_dates_is_written_as_a_date():
    table = values(1000, noise=0).assign(day=pd.date_range("2020-01-01", periods=1000))
    errors = errors_of(table, table.y + np.where(table.index > 900, 3, 0.1))
    assert errors.slices[0].where == "day > 2022-06-19"


def test_the_analysis_does_not_depend_on_the_order_of_the_rows():
    table = values(12_000).assign(slot=[f"h{hour}" for hour in range(24)] * 500)
    table["predicted"] = table.y + np.where(table.slot == "h7", 2, 0.1) * random().normal(size=len(table))
    in_order, shuffled = (
        errors_of(one.drop(columns="predicted"), one.predicted) for one in (table, table.sample(frac=1, random_state=0))
    )
    assert in_order.slices[0].where == shuffled.slices[0].where == "slot is 'h7'"
    assert in_order.curves.scatter == shuffled.curves.scatter


def test_a_suspect_label_shows_its_place_in_the_file_its_identifier_and_its_text():
    table = classes(300, flipped=0).assign(ticket_id=[f"T{n}" for n in range(300)], note=sentences(300, ["a"], 1))
    scores = np.where(table.y == 1, 5, -5)
    table["y"] = table.y.map({0: "no", 1: "yes"})
    table.loc[:9, "y"] = None
    table.loc[42, "y"] = {"no": "yes", "yes": "no"}[table.y[42]]
    (suspect,) = errors_of(table, scores, data={"positive": "yes"}).suspects
    assert (suspect.row, suspect.identifier, suspect.text) == (43, "ticket_id = T42", table.note[42])
    assert suspect.label == table.y[42] != suspect.predicted


def test_the_curves_agree_with_scikit_learn_and_show_overconfidence():
    odds = 1.5 * random().normal(size=5000)
    table = classes(5000).assign(y=(random(2).random(5000) < expit(odds)).astype(int), w=random(3).integers(1, 4, 5000))
    honest, bold = (errors_of(table, odds * scale, data={"positive": 1, "weight": "w"}).curves for scale in (1, 3))
    (ranking,) = honest.ranking
    assert ranking.roc_auc == pytest.approx(roc_auc_score(table.y, odds, sample_weight=table.w))
    assert ranking.average_precision == pytest.approx(average_precision_score(table.y, odds, sample_weight=table.w))
    assert np.trapezoid(*np.transpose(ranking.roc)[::-1]) == pytest.approx(ranking.roc_auc, abs=0.002)
    assert sum(one.low <= one.predicted <= one.high for one in honest.calibration) >= 9
    assert bold.calibration[-1].high < bold.calibration[-1].predicted


def test_residuals_show_a_model_that_is_too_timid():
    table = values(2000)
    residuals = errors_of(table, 0.5 * (table.x0 + table.x1)).curves.residuals
    assert residuals[0].high < 0 < residuals[-1].low
    assert sum(one.rows for one in residuals) == 2000


def test_the_worst_texts_are_grouped_by_their_subject():
    subjects = ["refund invoice overdue", "password login locked", "parcel courier delayed", *["hello"] * 27]
    table = pd.DataFrame(
        {"message": sentences(240, [f"{one} {one}" for one in subjects], 1), "y": random().integers(0, 2, 240)}
    )
    wrong = ~table.message.str.startswith("hello")
    errors = errors_of(table, np.where((table.y == 1) ^ wrong, 2, -2), goal={"metric": "error"}, data={"positive": 1})
    assert {group.words[:3] for group in errors.groups} == {tuple(sorted(one.split())) for one in subjects[:3]}
    assert [group.most_gain for group in errors.groups] == pytest.approx([8 / 240] * 3)
    assert all(group.words[0] in example.text for group in errors.groups for example in group.examples)


def test_the_worst_photos_are_grouped_by_likeness_with_thumbnails(tmp_path):
    colours = [(200, 20, 20), (20, 200, 20), (20, 20, 200), (120, 120, 120)] * 6
    for number, colour in enumerate(colours):
        pixels = np.array(colour) + np.kron(random(number).integers(-15, 15, (8, 8, 3)), np.ones((25, 25, 1)))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{number}.png")
    table = pd.DataFrame({"photo": [str(tmp_path / f"{number}.png") for number in range(24)], "y": [0, 1] * 12})
    wrong = np.arange(24) % 4 < 3
    errors = errors_of(table, np.where((table.y == 1) ^ wrong, 2, -2), data={"positive": 1})

    def strongest_channel(example):
        return np.array(Image.open(io.BytesIO(base64.b64decode(example.thumbnail)))).mean(axis=(0, 1)).argmax()

    assert sorted(tuple({*map(strongest_channel, group.examples)}) for group in errors.groups) == [(0,), (1,), (2,)]
    assert not errors.slices


def test_importance_tells_one_text_column_from_another():
    table = values(300, rule=lambda x: 0 * x[:, 0], noise=0).assign(
        a=sentences(300, ["a"], 1), b=sentences(300, ["b"], 2)
    )
    setup = setup_for(table.assign(y=random().normal(size=300)))
    sample = setup.dataset.sample
    weights = random().normal(size=sample.rows.words.shape[1] // 2)

    def predict(rows):
        return (rows.words[:, : len(weights)] @ weights + rows.x[:, 0])[:, None]

    exact = type(sample)(sample.rows, predict(sample.rows)[:, 0], sample.weight, sample.unit)
    shares = permutation_importance(predict, exact, setup.dataset.layout, setup.metric.objective, seconds=60)
    assert list(shares) == ["a", "x0"]
