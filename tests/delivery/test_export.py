"""Exports to a folder, and what no output may overwrite."""

import shutil

import numpy as np
import pandas as pd
import pytest

import ngauto
from ngauto.delivery.held_out import write_held_out
from ngauto.delivery.manifest import Manifest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_export_stands_alone_with_every_feature(blend, sales, tmp_path):
    new = sales(100, 1)
    ngauto.export(blend.folder, tmp_path / "model")
    model = ngauto.load(shutil.move(tmp_path / "model", tmp_path / "elsewhere"))
    expected = blend.model.predict_table(new, interval=0.9, explain=True)
    pd.testing.assert_frame_equal(model.predict_table(new, interval=0.9, explain=True), expected)
    assert [alarm.column for alarm in model.check(new.assign(a=np.nan))] == ["a"]


def test_an_export_holds_no_row_of_the_training_data(blend, tmp_path):
    ngauto.export(blend.folder, tmp_path / "model")
    rows = blend.setup.dataset.sample.rows.x[blend.train[:300]]

    def rows_found(folder):
        stored = b"".join(contents(folder).values())
        return sum(row.tobytes() in stored for row in rows)

    assert rows_found(blend.folder) == 300
    assert rows_found(tmp_path / "model") == 0


def test_an_export_replaces_an_earlier_one_and_nothing_else(blend, two_classes, tmp_path):
    ngauto.export(blend.folder, tmp_path / "model")
    ngauto.export(two_classes.folder, tmp_path / "model")
    manifest = Manifest.read(tmp_path / "model")
    assert manifest.target.task == "binary"
    assert {path.name for path in (tmp_path / "model/models").iterdir()} == manifest.files

    (tmp_path / "model/notes.txt").write_text("mine")
    before = contents(tmp_path)
    for output in (tmp_path / "model", tmp_path / "model/notes.txt", tmp_path / "model/models", blend.folder):
        with pytest.raises(ngauto.InputError, match="--output"):
            ngauto.export(blend.folder, output)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["model.json", "held_out.parquet", "models/0.npz", "models/new.csv", "../link.csv"])
def test_predictions_never_replace_a_file_of_any_model(blend, two_classes, sales, tmp_path, name):
    other = shutil.copytree(two_classes.folder, tmp_path / "other")
    (other / "held_out.parquet").write_text("predictions")
    (tmp_path / "link.csv").symlink_to(other / "model.json")
    before = contents(tmp_path)
    with pytest.raises(ngauto.InputError, match="belongs to the run or model"):
        ngauto.predict(blend.folder, sales(5), other / name)
    assert contents(tmp_path) == before


def test_predictions_may_be_kept_in_the_models_folder(blend, sales, tmp_path):
    folder = shutil.copytree(blend.folder, tmp_path / "run")
    for count in (5, 7):
        ngauto.predict(folder, sales(count), folder / "tonight.csv")
    assert len(pd.read_csv(folder / "tonight.csv")) == 7


def test_held_out_rows_are_found_in_their_file_despite_rows_left_out(deliver, graded):
    rows = graded(400).assign(y=lambda table: table.y.mask(table.index % 7 == 0))
    run = deliver(rows, "linear")
    write_held_out(run.folder, run.model.manifest, run.setup.dataset, run.dev, run.test)
    held = pd.read_parquet(run.folder / "held_out.parquet")
    assert held.part.value_counts().to_dict() == {"dev": len(run.dev.rows), "test": len(run.test.rows)}
    assert held.y.tolist() == rows.y[held.row].tolist()
    expected = run.model.predict_table(rows.iloc[held.row]).reset_index(drop=True)
    pd.testing.assert_frame_equal(held[expected.columns], expected, atol=1e-5, check_dtype=False)
