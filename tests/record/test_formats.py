"""Run folders that released versions stored. Never write these again: add one for each new format."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import ngauto
from ngauto.delivery.manifest import Manifest, version_clash
from ngauto.report.page import render_report

STORED = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "run")


def test_its_audit_and_report_open(folder):
    result = ngauto.audit(folder)
    assert result.outcome == "out_of_budget"
    assert result.audit.accepted.any()
    assert "</html>" in render_report(result.record)


def test_its_model_predicts_as_it_did(folder):
    if clash := version_clash(Manifest.read(folder).versions):
        pytest.skip(f"it was stored under {clash}")
    rows = pd.read_csv(folder / "expected.csv")
    assert ngauto.load(folder).predict(rows) == pytest.approx(rows.prediction.to_numpy(), abs=1e-4)


def test_a_newer_format_is_refused(folder):
    log = folder / "audit.jsonl"
    log.write_text(log.read_text().replace('"format":1', '"format":999'))
    with pytest.raises(ngauto.InputError, match="Upgrade ngauto"):
        ngauto.audit(folder)
