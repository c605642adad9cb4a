"""What the commands that use a model write and print. They run in this process, which spares each its imports."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import ngauto
from ngauto.cli import app, shipping


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_predict_adds_label_sets_and_explanations_after_the_kept_columns(three_classes, graded, tmp_path):
    graded(300, 1).assign(id=range(300)).to_csv(tmp_path / "new.csv", index=False)
    options = ["--keep", "id", "--interval", "0.98", "--explain"]
    printed = command("predict", three_classes.folder, tmp_path / "new.csv", "-o", tmp_path / "out.csv", *options)
    out = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert "Wrote 300 rows" in printed
    assert list(out)[:7] == ["id", "prediction", "proba_10", "proba_9", "proba_top", "labels", "baseline"]
    assert {"10", "10|9", "top"} <= set(out.labels)


def test_a_file_with_no_rows_gives_a_header(blend, sales, tmp_path):
    sales(5).head(0).to_csv(tmp_path / "new.csv", index=False)
    ngauto.predict(blend.folder, tmp_path / "new.csv", tmp_path / "out.csv", interval=0.9, explain=True)
    assert list(pd.read_csv(tmp_path / "out.csv"))[:4] == ["prediction", "low", "high", "baseline"]


def test_evaluate_prints_segments_and_a_verdict(blend, deliver, sales, tmp_path, monkeypatch):
    plain, new = deliver(sales(300), "linear"), tmp_path / "new.csv"
    sales(500, 1).assign(area=lambda rows: rows.region.replace("south", "so\x1buth")).to_csv(new, index=False)
    printed = command("evaluate", plain.folder, blend.folder, new, "--by", "area")
    assert f"{blend.folder} is better than {plain.folder}: a gain of 0." in printed
    assert "  so\\x1buth  " in printed

    dumped = []
    monkeypatch.setattr(shipping, "print_json", lambda content: dumped.append(json.dumps(content, allow_nan=False)))
    command("evaluate", blend.folder, new, "--by", "area", "--json")
    result = json.loads(dumped[0])
    assert result["score"]["low"] < result["score"]["value"] < result["segments"]["north"]["value"]


def test_evaluate_needs_a_run_and_a_table(blend):
    with pytest.raises(ngauto.InputError, match="and then a table"):
        command("evaluate", blend.folder)


def test_export_prints_the_files_score_beside_the_champions(deliver, graded, tmp_path):
    pytest.importorskip("onnxruntime")
    run = deliver(graded(300, labels=("no", "yes")), "lightgbm", goal={"metric": "accuracy"})
    lines = command("export", run.folder, "-o", tmp_path / "model.onnx").splitlines()
    assert "converts exactly" in lines[0]
    file, champion = lines[-2:]
    assert file.removeprefix("  ONNX file  ") == champion.removeprefix("  champion   ")
    assert "Wrote the model" in command("export", run.folder, "-o", tmp_path / "model")
