import re

import pytest
from support import ROOT, TREE, classes, setup_for

from ngauto.config import keys_under, load_config
from ngauto.errors import InputError


def config(**sections):
    return load_config({"data": {"train": "rows.csv", "target": "y"}} | sections)


@pytest.mark.parametrize(("written", "seconds"), [("90s", 90), ("8h", 28_800), ("1h 30m", 5400), (12, 12)])
def test_durations(written, seconds):
    assert config(run={"budget": written}).run.budget == seconds


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"goal": {"human_levl": 0.1}}, "'human_level'"),
        ({"goal": {"thresholds": {"bais": 0.1}}}, "'bias'"),
        ({"goal": {"budget": "1h"}}, r"belongs under \[run\]"),
        ({"runn": {}}, "'run'"),
        ({"run": {"budget": "soon"}}, "run.budget"),
        ({"data": {"train": "a.csv", "targte": "y"}}, "'target'"),
        ({"data": {"train": "a.csv"}}, "data.target is required"),
        ({"data": {"train": "a.csv", "target": ["a", "b"]}}, r"data\.target: \['a', 'b'\] is not one column's name"),
        ({"data": {"train": "a.csv", "target": "y", "folds": 1}}, r"data\.folds: 1 is not a number from 2"),
        ({"data": {"train": "a.csv", "target": "y", "split": [0.7, 0.2, 0.2]}}, "add up to 1.1"),
        ({"model": {"estimator": TREE, "knobs": {"max_depth": {"role": "capacity"}}}}, "model.knobs.max_depth"),
    ],
)
def test_a_bad_key_is_named(sections, words):
    with pytest.raises(InputError, match=words):
        config(**sections)


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"model": {"family": "lihgtgbm"}}, "'lightgbm'"),
        ({"model": {"family": "linear", "params": {"degre": 2}}}, "'degree'"),
        ({"model": {"family": "linear", "params": {"scaling": "wild"}}}, "model.params.scaling"),
        ({"model": {"estimator": TREE, "params": {"depth": 2}}}, "model.params"),
        ({"model": {"estimator": TREE, "knobs": {"max_dept": {"values": [1]}}}}, "'max_depth'"),
        ({"model": {"estimator": "nowhere.py:build"}}, "nowhere.py"),
        ({"model": {"monotone": {"x9": 1}}}, "model.monotone"),
        ({"remedies": {"only": ["lamda"]}}, "'lambda'"),
        ({"goal": {"metric": "error", "human_level": 5}}, "Write 5% as 0.05"),
        ({"goal": {"metric": "math:sqrt"}}, "goal.metric: sqrt fails"),
    ],
)
def test_a_bad_name_is_refused_before_any_training(sections, words):
    with pytest.raises(InputError, match=words):
        setup_for(classes(50), **sections)


def test_a_config_saved_by_notepad_reads_the_same(tmp_path):
    (tmp_path / "config.toml").write_bytes('\ufeff[data]\r\ntrain = "é.csv"\r\ntarget = "y"\r\n'.encode())
    assert load_config(tmp_path / "config.toml").data.train == "é.csv"


def test_the_reference_lists_exactly_the_keys_that_there_are():
    listed = set(re.findall(r"^\| `(\w+\.\w+)` \|", (ROOT / "docs/config.md").read_text(), re.MULTILINE))
    assert listed == {f"{section}.{key}" for section in keys_under([]) for key in keys_under([section])}
