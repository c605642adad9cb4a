"""What released versions stored. Never write these again: tests/models/examples.py adds those of a new format.

Most folders hold a config, its generated data, the folder `run`, and new rows with the predictions that the storing
version made for them. `format-1` is a bare run folder. `format-N-models` holds a model of every stored kind.
"""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

import ngauto
from ngauto.data.rows import Rows
from ngauto.features.storable import KINDS
from ngauto.models import format_1, storage
from ngauto.models.format_1_parts import CONVERTERS
from ngauto.report.page import render_report

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("format-*-models/*"))
STORED = sorted(path.parent.name for path in HERE.glob("format-*/expected.csv"))
RESUMABLE = [name for name in STORED if (HERE / name / "config.toml").exists()]
WITH_USER_CODE = ["format-1-estimator", "format-1-pipeline"]


def run_folder(folder):
    return folder / "run" if (folder / "config.toml").exists() else folder


def skip_under_another_scikit_learn(name):
    if name in WITH_USER_CODE and not sklearn.__version__.startswith("1.9."):
        pytest.skip("it holds a user's pickle of scikit-learn 1.9, under which .ci/floors tests it")


def delivered_files(name):
    run = run_folder(HERE / name)
    parts = json.loads((run / "model.json").read_text())["parts"]
    return [run / "models" / file for part in parts for file in part["files"]]


@pytest.mark.parametrize("name", STORED)
def test_its_model_predicts_as_it_did(name):
    skip_under_another_scikit_learn(name)
    rows, model = pd.read_csv(HERE / name / "expected.csv"), ngauto.load(run_folder(HERE / name))
    probabilities = rows.filter(like="proba_")
    inputs = rows.drop(columns=["prediction", *probabilities])
    if probabilities.empty:
        assert model.predict(inputs) == pytest.approx(rows.prediction.to_numpy(), rel=1e-4, abs=1e-4)
    else:
        assert list(model.predict(inputs)) == list(rows.prediction)
        assert model.predict_proba(inputs) == pytest.approx(probabilities.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("name", STORED)
def test_its_audit_and_report_open(name, tmp_path):
    run = run_folder(shutil.copytree(HERE / name, tmp_path / name))
    result = ngauto.audit(run)
    assert result.outcome == "out_of_budget"
    assert result.audit.accepted.any()
    assert "</html>" in render_report(result.record)


@pytest.mark.parametrize("name", RESUMABLE)
def test_it_resumes_with_its_trials_and_its_champion(name, tmp_path, runner, monkeypatch):
    skip_under_another_scikit_learn(name)
    folder = shutil.copytree(HERE / name, tmp_path / name)
    monkeypatch.chdir(folder)
    log, config = folder / "run" / "audit.jsonl", tomllib.loads((folder / "config.toml").read_text())
    earlier = log.read_text()
    runner.output = folder / "run"
    runner.run(None, trials=config["run"].pop("max_trials") + 1, **config | {"remedies": {"only": ["lambda"]}})

    def recipes_tried(text):
        events = map(json.loads, text.splitlines())
        return {json.dumps([it["recipe"], it["version"]], sort_keys=True) for it in events if it["event"] == "trial"}

    assert log.read_text().startswith(earlier)
    new = recipes_tried(log.read_text().removeprefix(earlier))
    assert new
    assert not new & recipes_tried(earlier)
    rows = pd.read_csv(folder / "expected.csv")
    assert len(ngauto.load(folder / "run").predict(rows)) == len(rows)


@pytest.mark.parametrize("file", MODELS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_stored_member_predicts_as_it_did(file):
    stored = storage.loads_tree(file.read_bytes())
    np.testing.assert_allclose(stored["model"].scores(Rows(**stored["rows"])), stored["scores"], atol=2e-3)


def test_the_stored_members_hold_the_present_version_of_every_kind():
    """But for the kinds that need an extra or the user's own code, which are tested with those."""
    stored = b"".join(file.read_bytes() for file in MODELS)
    ours = ("ngauto.features", "ngauto.models")
    kinds = [it for it in KINDS.values() if it.__module__.rpartition(".")[0] in ours and it.kind != "catboost"]
    assert [it.kind for it in kinds if f'"{it.kind}", "version": {it.version},'.encode() not in stored] == []


def test_the_format_1_folders_hold_every_class_that_it_stored():
    stored = b"".join(file.read_bytes() for name in STORED if "format-1" in name for file in delivered_files(name))
    assert [name for name in CONVERTERS if bytes([len(name)]) + name.encode() not in stored] == []


@pytest.mark.parametrize("name", STORED)
def test_only_a_users_own_model_needs_their_libraries(name):
    assert {storage.holds_pickle(file.read_bytes()) for file in delivered_files(name)} == {name in WITH_USER_CODE}


def test_a_format_1_model_loads_without_scikit_learns_classes(monkeypatch):
    for module in [module for module in sys.modules if module.startswith(("sklearn", "_loss"))]:
        monkeypatch.setitem(sys.modules, module, None)
    for name in ("format-1-values", "format-1-counts"):
        for file in delivered_files(name):
            assert not storage.holds_pickle(storage.dumps(format_1.loads(file.read_bytes())))


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(HERE / "format-1", tmp_path / "run")
    log = folder / "audit.jsonl"
    log.write_text(log.read_text().replace('"format":1', '"format":999'))
    with pytest.raises(ngauto.InputError, match="Upgrade ngauto"):
        ngauto.audit(folder)
