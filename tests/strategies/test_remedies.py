"""Each remedy mends a planted fault, and declines with a reason where it does not apply."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from support import GOAL, TREE, accepted, classes, ring, shifted, values

from ngauto.strategies import REMEDIES

LINEAR = {"family": "linear"}
RMSE = {"human_level": 0.3, "thresholds": dict.fromkeys(GOAL["thresholds"], 0.05)}


def test_lambda_rises_against_variance(runner):
    audit = runner.only("lambda", classes(2000, columns=20), goal=GOAL, model={"estimator": TREE})
    assert accepted(audit)[0] == ("variance", "lambda")
    assert runner.error_on(classes(5000, columns=20, seed=9)) < 0.11


def test_lambda_falls_against_bias(runner):
    audit = runner.only("lambda", values(1000), goal=RMSE, model=LINEAR | {"params": {"lambda": 5000}})
    assert accepted(audit)[0] == ("bias", "lambda")
    assert (audit.outcome, audit.summary[0]) == ("closed", "bias was closed by lambda.")


@pytest.mark.parametrize("penalty", [{"alpha": 1000.0}, {"C": 0.001}], ids=str)
def test_a_logistic_regression_is_tuned_by_whichever_penalty_the_user_set(runner, penalty):
    model = {"estimator": "sklearn.linear_model:LogisticRegression", "params": penalty}
    audit = runner.only("lambda", classes(400), goal={"metric": "log_loss", "human_level": 0.2}, model=model, trials=2)
    assert audit.history.finished.paste.keys() == penalty.keys()


def test_a_knob_for_a_penalty_that_is_unset_starts_from_its_default(runner):
    knobs = {"C": {"role": "lambda", "inverse": True, "low": 0.1, "high": 1e4, "log": True}}
    model = {"estimator": "sklearn.linear_model:LogisticRegression", "knobs": knobs}
    assert runner.diagnose(classes(200), model=model).start.champion.lead.get("C") == 1


def test_capacity_grows_a_stump(runner):
    audit = runner.only(
        "capacity", classes(3000, ring), goal=GOAL, model={"estimator": TREE, "params": {"max_depth": 1}}
    )
    assert accepted(audit)[0] == ("bias", "capacity")
    assert runner.error_on(classes(5000, ring, seed=9)) < 0.1


def test_polynomial_degree_bends_a_line_and_is_credited(runner):
    audit = runner.only("polynomial_degree", classes(3000, ring), goal=GOAL, model=LINEAR)
    assert (audit.history.rounds[0].gap, audit.history.rounds[0].effect) == ("bias", "narrowed")
    assert audit.history.champion.lead.get("degree") > 1
    assert audit.summary[0].startswith("bias was narrowed by polynomial_degree")
    assert audit.history.diagnosis.errors.dev < 0.1


def test_polynomial_degree_falls_against_variance(runner):
    model = LINEAR | {"params": {"degree": 5, "lambda": 0.001}}
    audit = runner.only("polynomial_degree", values(300), goal=RMSE, model=model)
    assert accepted(audit)[0] == ("variance", "polynomial_degree")
    assert audit.history.champion.lead.get("degree") < 5


def test_train_longer_adds_rounds(runner):
    model = {"family": "lightgbm", "params": {"rounds": 10, "learning_rate": 0.01}}
    audit = runner.only("train_longer", values(1000), goal=RMSE, model=model, run={"budget": "15s"}, trials=3)
    assert accepted(audit)[0] == ("bias", "train_longer")
    assert audit.history.finished.test.value < 0.5


def test_train_longer_slows_a_booster_that_stopped_after_a_few_steps(runner):
    model = {"family": "lightgbm", "params": {"learning_rate": 0.4, "leaves": 60}}
    audit = runner.only("train_longer", values(1000), goal=RMSE | {"human_level": 0}, model=model, trials=1)
    first, gentler = audit.history.champions[0][1][0], audit.history.trials[audit.history.rounds[0].tried[0]]
    assert first.length < 30
    assert gentler.length > 3 * first.length


def test_more_features_finds_a_product(runner):
    audit = runner.only("more_features", values(1500, lambda x: x[:, 0] * x[:, 1]), goal=RMSE, model=LINEAR)
    assert accepted(audit)[0] == ("bias", "more_features")
    assert audit.history.finished.test.value < 0.36


def test_architecture_replaces_a_line(runner):
    audit = runner.only("architecture", classes(1000, ring), goal=GOAL, model=LINEAR | {"replace": True}, trials=5)
    assert accepted(audit)[0] == ("bias", "architecture")
    assert runner.error_on(classes(5000, ring, seed=9)) < 0.1


def test_architecture_changes_the_kernel_of_a_named_svm(runner):
    model = {"family": "svm", "params": {"kernel": "linear"}}
    audit = runner.only("architecture", classes(800, ring), goal=GOAL, model=model, trials=5)
    assert audit.history.champion.lead.family == "svm"
    assert audit.history.champion.lead.get("kernel") != "linear"


def test_early_stopping_cuts_boosting_short(runner):
    model = {"family": "lightgbm", "params": {"rounds": 400, "learning_rate": 0.3}}
    audit = runner.only("early_stopping", classes(800), goal={"human_level": 0.2}, model=model, trials=3)
    assert accepted(audit)[0] == ("variance", "early_stopping")
    delivered = audit.history.finished.members[0].recipe
    assert delivered.get("rounds") * delivered.get("learning_rate") < 100 * 0.3


def test_fewer_features_drops_idle_columns(runner):
    audit = runner.only("fewer_features", values(200, columns=80), goal=RMSE, model=LINEAR)
    assert accepted(audit)[0] == ("variance", "fewer_features")
    assert audit.history.diagnosis.errors.dev < 0.35


def test_augmentation_smooths_a_table_model(runner):
    model = LINEAR | {"params": {"lambda": 1e-4}}
    audit = runner.only(
        "augmentation", values(120, columns=70, noise=1), goal={"human_level": 1}, model=model, trials=8
    )
    assert accepted(audit)[0] == ("variance", "augmentation")


def test_augmentation_shifts_and_turns_images(runner):
    rows = load_digits(as_frame=True).frame.rename(columns={"target": "y"}).head(400)
    options = {"data": {"image_shape": [8, 8]}, "goal": {"metric": "error", "human_level": 0}, "trials": 2}
    audit = runner.only("augmentation", rows, model={"estimator": TREE}, **options)
    assert accepted(audit)[0] == ("variance", "augmentation")
    assert audit.history.champion.lead.get("augment.shift") > 0


def test_augmentation_makes_rows_resemble_deployment(runner):
    audit = runner.only("augmentation", classes(2000), data={"dev": shifted(1000)}, goal=GOAL, model=LINEAR)
    assert accepted(audit)[0] == ("mismatch", "augmentation")
    assert runner.error_on(shifted(5000, seed=9)) < 0.08


def test_more_data_uses_the_reserve(runner):
    reserve = {"reserve": values(2000, columns=60, seed=1)}
    audit = runner.only("more_data", values(130, columns=60), data=reserve, goal=RMSE, model=LINEAR)
    assert accepted(audit)[0] == ("variance", "more_data")
    assert audit.history.diagnosis.errors.dev < 0.36


def test_blend_averages_models_that_err_differently(runner):
    rows = values(600, lambda x: x[:, 0] + x[:, 1] * x[:, 2] + (x[:, 3] > 0), columns=6)
    audit = runner.run(rows, remedies={"only": ["architecture", "blend"]}, trials=8)
    assert ("variance", "blend") in accepted(audit)
    assert sum(member.weight for member in audit.history.champion.members) == pytest.approx(1, abs=0.01)


def test_adapt_mends_a_moved_sensor_and_opens_no_phantom_bias(runner):
    audit = runner.only("adapt", classes(3000), data={"dev": shifted(1500)}, goal=GOAL, model=LINEAR)
    assert accepted(audit)[0] == ("mismatch", "adapt")
    assert audit.history.diagnosis.gaps["bias"].verdict == "closed"
    assert runner.error_on(shifted(5000, seed=9)) < 0.08


def test_grow_dev_follows_a_search_on_a_tiny_dev_set(runner):
    options = {"data": {"split": [0.77, 0.03, 0.2]}, "goal": {"human_level": 0.2}, "model": {"estimator": TREE}}
    audit = runner.run(
        classes(1000, columns=20), remedies={"only": ["lambda", "capacity", "grow_dev"]}, trials=80, **options
    )
    grown = next(past for past in audit.history.rounds if past.remedy == "grow_dev")
    assert (grown.gap, grown.accepted, grown.sizes.dev) == ("dev_overfit", True, 800)
    assert grown.after.gaps["dev_overfit"].value < grown.before.gaps["dev_overfit"].value
    first, last = audit.history.start.diagnosis.errors.dev, audit.history.diagnosis.errors.dev
    assert audit.total_gain == pytest.approx(first - last)


def rare(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pd.DataFrame({"x": x, "y": (random.logistic(size=rows) < 1.5 * x - 4).astype(int)})


def test_threshold_finds_rare_positives(runner):
    audit = runner.only("threshold", rare(6000), goal={"metric": "f1", "human_level": 0.5}, model=LINEAR)
    assert accepted(audit) == [("bias", "threshold")]
    assert audit.history.finished.threshold < 0.35
    fresh = rare(5000, seed=1)
    assert (
        runner.model.predict(fresh) == (runner.model.predict_proba(fresh)[:, 1] > audit.history.finished.threshold)
    ).all()


DECLINED = {
    "lambda": "no knob with the role lambda",
    "capacity": "no knob with the role capacity",
    "polynomial_degree": "takes the table as read",
    "train_longer": "no knob with the role length",
    "more_features": "takes the table as read",
    "architecture": "model.replace is off",
    "early_stopping": "does not train in rounds",
    "fewer_features": "takes the table as read",
    "augmentation": "no knob with the role augmentation",
    "more_data": "more training rows",
    "blend": "model.replace is off",
    "adapt": "mismatch: closed or not applicable",
    "grow_dev": "dev_overfit: closed",
    "threshold": "log_loss does not depend",
    "transfer": "no column of text or images",
}


def test_every_remedy_declines_a_pipeline_with_no_knobs_and_says_why(runner):
    audit = runner.run(classes(500), model={"estimator": make_pipeline(GaussianNB())})
    assert not audit.history.rounds
    assert audit.declined.keys() == REMEDIES.keys()
    assert {name: words for name, words in DECLINED.items() if words not in audit.declined[name]} == {}


def test_a_degree_on_many_columns_is_narrowed_to_those_that_matter(runner):
    rows = classes(1500, ring, columns=300)
    audit = runner.only("polynomial_degree", rows, goal=GOAL, model=LINEAR, run={"memory": "1GB"}, trials=2)
    assert audit.history.champion.lead.get("features.keep") < 0.1
    assert not audit.failures


def test_a_degree_too_large_for_memory_is_declined_before_any_allocation(runner):
    model = {"estimator": make_pipeline(PolynomialFeatures(1), GaussianNB())}
    rows = classes(1000, lambda x: x[:, 0] * x[:, 1] > 0, columns=500)
    audit = runner.only("polynomial_degree", rows, goal=GOAL, model=model, run={"memory": "1GB"})
    assert not audit.history.rounds
    assert "GB of run.memory" in audit.declined["polynomial_degree"]


def test_a_well_known_estimator_needs_no_table_of_knobs(runner):
    model = {"estimator": GradientBoostingClassifier, "params": {"n_estimators": 10, "max_depth": 1}}
    audit = runner.only(
        "capacity",
        classes(600, lambda x: (x[:, 0] > -0.5) ^ (x[:, 1] > -0.5) ^ (x[:, 2] > 0.8)),
        goal=GOAL,
        model=model,
        trials=3,
    )
    assert audit.history.finished.paste["max_depth"] > 1


def test_a_careless_booster_leaps_to_typical_values_on_the_side_of_its_gap(runner):
    model = {"estimator": "lightgbm:LGBMRegressor", "params": {"num_leaves": 400, "min_child_samples": 60}}
    audit = runner.only("capacity", values(1500), goal={"human_level": 0}, model=model, trials=2)
    leap = audit.history.trials[audit.history.rounds[0].tried[0]].recipe
    assert audit.history.rounds[0].gap == "bias"
    assert (leap.get("num_leaves"), leap.get("min_child_samples")) == (400, 15)  # fewer leaves would add bias


def test_early_stopping_slows_a_hot_booster(runner):
    model = {"estimator": "lightgbm:LGBMClassifier", "params": {"learning_rate": 0.5, "min_child_samples": 2}}
    audit = runner.only("early_stopping", classes(800), goal={"human_level": 0.2}, model=model, trials=2)
    assert audit.history.champion.lead.get("learning_rate") < 0.1


@pytest.mark.slow
def test_edges_are_tried_first_where_pixels_overfit(runner):
    rows = load_digits(as_frame=True).frame.rename(columns={"target": "y"}).head(400)
    audit = runner.run(rows, data={"image_shape": [8, 8]}, goal={"human_level": 0.1}, run={"budget": "10s"}, trials=1)
    assert (audit.history.rounds[0].gap, audit.history.rounds[0].remedy) == ("variance", "more_features")
