import io
import json
import pickle

import numpy as np
import pytest
from models.examples import EXAMPLES, SAMPLES, fitted_example
from models.samples import fit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

from ngauto.features.scaling import Scaler
from ngauto.features.storable import KINDS
from ngauto.models import storage
from ngauto.models.base import Family, Predictor
from ngauto.models.parallel import scores_of_each
from ngauto.models.trees import TreeNodes, Trees


def header_of(stored):
    return np.load(io.BytesIO(stored))["header"].tobytes().decode()


def with_header(stored, old, new):
    arrays, archive = dict(np.load(io.BytesIO(stored))), io.BytesIO()
    assert old in header_of(stored)
    np.savez(archive, **arrays | {"header": np.frombuffer(header_of(stored).replace(old, new).encode(), np.uint8)})
    return archive.getvalue()


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_built_in_model_is_plain_data_and_predicts_the_same_once_loaded(name):
    model, rows = fitted_example(name)
    stored = storage.dumps(model)
    assert not storage.holds_pickle(stored)
    assert b"ngauto" not in stored
    assert b"sklearn" not in stored
    loaded, expected = storage.loads(stored), model.scores(rows)
    np.testing.assert_allclose(loaded.scores(rows), expected, atol=1e-5)
    np.testing.assert_allclose(loaded.scores(rows.take(np.array([7]))), expected[[7]], atol=1e-3)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(loaded)).scores(rows), expected, atol=1e-5)
    assert storage.dumps(loaded) == stored


class Neighbours(Family):
    name = "neighbours"

    def knobs(self, shape):
        return {}

    def starts(self, shape, seconds):
        return [{}]

    def fit(self, params, train, fitting):
        return FittedNeighbours(train)


class FittedNeighbours(Predictor):
    def __init__(self, train):
        self.scaler = Scaler(train.rows)
        self.model = KNeighborsRegressor().fit(self.scaler(train.rows), train.y)

    def scores(self, rows):
        return self.model.predict(self.scaler(rows))[:, None]


def test_only_the_users_own_part_of_a_model_is_pickled():
    sample = SAMPLES["values"]
    model = fit(Neighbours(), sample, {"features.keep": 0.5})
    stored = storage.dumps(model)
    assert storage.holds_pickle(stored)
    assert (stored.count(b'"type": "pickle"'), stored.count(b'"type": "fitted"') > 1) == (1, True)
    np.testing.assert_array_equal(storage.loads(stored).scores(sample.rows), model.scores(sample.rows))


@pytest.mark.parametrize(
    "spoil",
    [lambda it: it[:-40], lambda it: it[:300] + b"?" * 8 + it[308:], lambda it: b"", lambda it: b"text"],
    ids=["cut", "overwritten", "empty", "foreign"],
)
def test_a_damaged_model_is_refused(spoil):
    with pytest.raises(storage.UnreadableModel, match="does not load"):
        storage.loads(spoil(storage.dumps(fitted_example("linear")[0])))


@pytest.mark.parametrize("newer", ['"kind": "scaler", "version": 99', '"kind": "future", "version": 1'])
def test_a_model_from_a_newer_release_is_refused(newer):
    stored = with_header(storage.dumps(fitted_example("linear")[0]), '"kind": "scaler", "version": 1', newer)
    with pytest.raises(storage.UnreadableModel, match="Upgrade ngauto"):
        storage.loads(stored)


def test_an_earlier_version_of_a_kind_is_upgraded(monkeypatch):
    model, rows = fitted_example("linear")
    stored = with_header(storage.dumps(model), '"knees"', '"bends"')

    def upgraded(fields, version):
        return {"knees" if name == "bends" else name: value for name, value in fields.items()}

    monkeypatch.setattr(KINDS["scaler"], "version", 2)
    monkeypatch.setattr(KINDS["scaler"], "upgraded", upgraded)
    np.testing.assert_allclose(storage.loads(stored).scores(rows), model.scores(rows))


def test_plain_data_comes_back_as_it_was():
    tree = {"a": [1, (2.5, None, "é" * 2000)], "type": {"flag": True}, "empty": []}
    stored = storage.dumps(tree)
    assert storage.loads_tree(stored) == tree
    assert json.loads(header_of(stored))["holds_pickle"] is False


@pytest.mark.parametrize("classes", [2, 5])
def test_stored_trees_predict_what_scikit_learns_do(classes):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 4500, 3)).astype(np.float32)
    forest = ExtraTreesClassifier(20, random_state=0).fit(x[:400], random.integers(classes, size=400))
    nodes = [
        TreeNodes(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, 0])
        for tree in (estimator.tree_ for estimator in forest.estimators_)
    ]
    new[: len(nodes[0].threshold)] = nodes[0].threshold[:, None]  # as near to each threshold as float32 comes
    np.testing.assert_allclose(Trees.of(nodes).mean(new), forest.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
@pytest.mark.parametrize("name", ["pixels", "classes"])
def test_stored_support_vectors_predict_what_scikit_learns_do(name, kernel):
    sample = SAMPLES[name]
    machine = fit("svm", sample, {"kernel": kernel, "C": 2.0, "features.characters": True}).last.predictor
    rows = sample.rows
    x = machine.design(rows)
    expected = SVC(C=2.0, kernel=machine.kernel, gamma=machine.gamma, coef0=1).fit(x, sample.y).decision_function(x)
    np.testing.assert_allclose(machine.scores(rows), expected.reshape(len(rows), -1), atol=1e-6)


def test_threads_give_each_models_own_scores(monkeypatch):
    monkeypatch.setattr("ngauto.models.parallel._cores", lambda: 3)
    models = [fitted_example(name)[0] for name in ("lightgbm", "kernel", "extra_trees")]
    rows = SAMPLES["values"].rows.take(np.random.default_rng(0).integers(100, size=1000))
    for model, scores in zip(models, scores_of_each(models, rows), strict=True):
        np.testing.assert_allclose(scores, model.scores(rows), atol=2e-3)


def test_long_text_is_stored_compressed():
    text = "threshold=0.5 für größere Bäume\n" * 10_000
    stored = storage.dumps(text)
    assert storage.loads_tree(stored) == text
    assert len(stored) < len(text) / 10
