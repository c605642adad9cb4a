"""Tests with torch and real encoders. pytest collects this file only when it is named, as .ci/pretrained does."""

import runpy
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import transformers
from support import ROOT, accepted

import ngauto
from ngauto.data.rows import Sample
from ngauto.errors import InputError
from ngauto.features.problem import Fitting, Problem
from ngauto.metrics.objective import Objective
from ngauto.pretrained import hub
from ngauto.pretrained.cache import forget_vectors
from ngauto.pretrained.catalogue import ENGLISH, MULTILINGUAL, PHOTOS
from ngauto.pretrained.fine_tuning import FineTuned
from ngauto.pretrained.settings import Embedding
from ngauto.pretrained.vectors import vectors_of

SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
TEXTS = ["My card was stolen.", "Somebody took my bank card!", "The soup was too salty, and it came cold. " * 90]


def encode(encoder, cells, size=256, cache=None):
    forget_vectors()
    return vectors_of(
        np.array(cells, dtype=object), Embedding(encoder.pinned, encoder.reads, size), encoder.width, cache
    )


def saved(config, folder):
    """An encoder of the user's own, with random weights."""
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    if "vocab_size" in config.to_dict():
        transformers.AutoTokenizer.from_pretrained(hub.files_of(ENGLISH[0].pinned)).save_pretrained(folder)
    return hub.pin(str(folder), folder)


def test_texts_that_mean_the_same_are_near_whatever_is_beside_them(tmp_path):
    vectors = encode(ENGLISH[0], TEXTS)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    assert np.allclose(encode(ENGLISH[0], TEXTS[:1]), vectors[:1], atol=1e-5)
    assert (encode(ENGLISH[0], TEXTS, cache=str(tmp_path)) * vectors).sum(axis=1).min() > 0.999


def test_a_translation_is_near_its_original():
    vectors = encode(MULTILINGUAL[0], [TEXTS[0], TEXTS[2], "Meine Karte wurde gestohlen.", "スープが塩辛すぎた。"])
    assert (vectors[2:] @ vectors[:2].T).argmax(axis=1).tolist() == [0, 1]


def test_a_name_is_pinned_to_a_commit(tmp_path):
    assert hub.pin(f"{ENGLISH[0].name}@main", tmp_path).revision == ENGLISH[0].revision


@pytest.mark.parametrize(
    "config",
    [
        transformers.DistilBertConfig(dim=32, n_layers=2, n_heads=2, hidden_dim=64, max_position_embeddings=64),
        transformers.T5Config(d_model=32, num_layers=2, num_heads=2, d_ff=64, d_kv=16),
        transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2),
        transformers.ViTConfig(**SMALL),
        transformers.CLIPConfig(vision_config=SMALL, text_config=SMALL),
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]),
        transformers.SwinConfig(embed_dim=16, depths=[1, 1], num_heads=[1, 2]),
    ],
    ids=lambda config: config.model_type,
)
def test_an_encoder_of_the_users_own_loads_from_its_folder(config, tmp_path, pictures):
    encoder = saved(config, tmp_path / "encoder")
    vectors = encode(encoder, TEXTS if encoder.reads == "text" else pictures.several(3), size=96)
    assert vectors.shape == (3, 32)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert len(np.unique(vectors, axis=0)) == 3


def test_an_encoders_own_code_is_never_run(tmp_path):
    folder = tmp_path / "encoder"
    saved(transformers.BertConfig(**SMALL), folder)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(
        '{"model_type": "own", "vocab_size": 9, "hidden_size": 32,'
        ' "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}'
    )
    with pytest.raises(InputError, match="custom code"):
        encode(hub.pin(str(folder), folder), TEXTS)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_fine_tuning_learns_what_the_frozen_encoder_cannot(classes, tmp_path, make_rows):
    encoder, random = saved(transformers.BertConfig(**SMALL), tmp_path / "encoder"), np.random.default_rng(0)
    y = random.integers(classes or 3, size=400)
    filler = "one two three four five six seven eight nine ten north south east west up down left right".split()  # noqa: SIM905
    texts = [" ".join([*random.choice(filler, 14), ("red", "green", "blue")[label]]) for label in y]
    everything = Sample(make_rows([*texts[:-1], ""]), y if classes else 1000.0 * y + 5000, np.ones(400), np.arange(400))
    train, test = everything.take(np.arange(100, 400)), everything.take(np.arange(100))
    fitting = Fitting(Problem(Objective(kind="log_loss" if classes else "squared"), tuple(range(classes))))
    params = {"encoder": encoder.pinned, "reads": "text", "size": 32, "top_share": 0.67, "epochs": 6}

    def loss(fitting):
        model = FineTuned().fit(params | {"learning_rate": 3e-3}, train, fitting)
        scores = type(model).from_fields(**model.fields()).scores(replace(test.rows, cache=None))
        if not classes:
            return np.mean((scores[:, 0] - test.y) ** 2)
        logits = np.hstack([0 * scores, scores]) if classes == 2 else scores
        return np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(100), test.y])

    assert loss(fitting) < loss(replace(fitting, deadline=0)) / 2


def reviews():
    """No word of praise or blame is in two rows, so word counts cannot tell them apart."""
    praise = """wonderful superb excellent delightful fantastic great lovely perfect amazing brilliant marvellous
        outstanding splendid fabulous enjoyable pleasant awesome magnificent beautiful impressive charming good nice
        terrific exquisite glorious admirable stellar phenomenal exceptional"""
    blame = """awful terrible horrible dreadful disgusting bad poor atrocious abysmal lousy miserable appalling nasty
        disappointing pathetic unpleasant horrid worthless rotten vile dismal horrendous unacceptable useless
        inferior shoddy revolting mediocre unbearable disastrous"""
    labelled = [(word, y) for y, words in (("good", praise), ("bad", blame)) for word in words.split()]
    return pd.DataFrame([{"review": f"I have to say that the evening was {word}.", "y": y} for word, y in labelled])


@pytest.mark.slow
def test_a_run_on_text_encodes_and_fine_tunes_and_its_export_names_the_encoder(runner):
    options = {"model": {"encoders": [ENGLISH[0].name]}, "data": {"types": {"review": "text"}}}
    audit = runner.only("transfer", reviews(), run={"budget": "5m"}, trials=7, **options)
    assert accepted(audit)[0][1] == "transfer"
    assert [it.status for it in audit.history.trials.values() if it.recipe.family == "fine_tuned"][:1] == ["done"]
    assert ENGLISH[0].revision in runner.command("export", "run", "-o", "model").stdout
    unseen = pd.DataFrame({"review": [f"I have to say that the evening was {it}." for it in ("incredible", "crappy")]})
    assert list(ngauto.load(runner.folder / "model").predict(unseen)) == ["good", "bad"]


@pytest.mark.slow
def test_a_folder_of_photos_goes_through_init_run_and_predict(runner, pictures):
    example, random = runpy.run_path(str(ROOT / "studies/photos/data.py")), np.random.default_rng(0)
    for number, part in enumerate(["gear", "spring"] * 23):
        name = f"parts/{part}/{number}.jpg" if number < 40 else f"new/{number}.webp"
        pictures.save(example["photo"](part, True, random), name)
    runner.command("init", "parts", "--target", "part")
    with (runner.folder / "config.toml").open("a") as config:
        config.write(f'max_trials = 3\nworkers = 1\n[model]\nencoders = ["{PHOTOS[0].name}"]\n')
    runner.command("run", "config.toml")
    (folder,) = runner.folder.glob("runs/*")
    assert sum(len(np.load(path)) for path in folder.glob("vectors/*/*.npy")) == 40
    runner.command("predict", folder, "new", "-o", "out.csv")
    assert list(pd.read_csv(runner.folder / "out.csv").prediction) == ["gear", "spring"] * 3


@pytest.mark.slow
def test_with_no_network_and_no_cached_encoder_the_run_goes_on_and_says_so(runner, monkeypatch):
    runner.write_config(reviews(), data={"types": {"review": "text"}}, run={"max_trials": 2, "workers": 1})
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_CACHE", str(runner.folder / "empty"))
        done = runner.command("run", "config.toml")
    assert "cannot be reached. The run goes on without the transfer remedy" in done.stdout + done.stderr
