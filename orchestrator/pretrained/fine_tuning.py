"""The family `fine_tuned`: an encoder whose top layers are trained further, under a linear head.

The head is first fitted on the frozen encoder's vectors, so that the layers are not pulled about by a random one
("linear probing, then fine-tuning"). It reads only the text or only the photos; a blend adds the other columns.
"""

from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.linear_model import Ridge

from ngauto.data.rows import Rows, Sample
from ngauto.features.storable import Storable
from ngauto.knobs import Knob, Settings, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.linear import logistic_regression
from ngauto.pretrained import hub
from ngauto.pretrained.hardware import flops_per_second
from ngauto.pretrained.settings import FINE_TUNED, Embedding
from ngauto.pretrained.step import VectorColumns
from ngauto.pretrained.vectors import ENCODING_LOCK, columns_of, open_network
from ngauto.utils.arrays import Array, Scores

if TYPE_CHECKING:
    from ngauto.pretrained.networks import Network

PROBE_LAMBDA = 0.3  # a head that underfits slightly leaves the layers errors to learn from
TOKENS_PER_WORD_COUNT = 0.75  # a text has about 2 words and word pairs for each word, and a word 1.5 tokens
LOADING_SECONDS = 1.0
TORCH_BYTES = 6e8  # the library, and a batch's activations
BYTES_PER_WEIGHT = 4


class FineTuned(Family):
    name = FINE_TUNED
    fixed_columns = "a fine-tuned encoder reads the text or the photos, and no other column"

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "top_share": span("capacity", 0.1, 1.0),
            "epochs": span("length", 1, 10),
            "learning_rate": span("other", 1e-5, 3e-4),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        """The `transfer` remedy adds which encoder, from the best of the frozen ones."""
        return [{"top_share": 0.34, "epochs": 2, "learning_rate": 1e-4}]

    def hyperparameters(self, shape: Shape) -> set[str]:
        return super().hyperparameters(shape) | {"encoder", "reads", "size"}

    def unsuitable(self, shape: Shape) -> str | None:
        if not (shape.texts or shape.images):
            return "it needs a column of text or images"
        if shape.problem.objective.kind not in ("log_loss", "squared"):
            return f"it cannot train on the {shape.problem.objective.kind} loss"
        return super().unsuitable(shape)

    def worth_trying(self, shape: Shape) -> bool:
        return False

    def seconds(self, params: Settings, shape: Shape) -> float:
        if "encoder" not in params:
            return super().seconds(params, shape)
        encoder = hub.describe(params["encoder"])
        if encoder.reads == "image":
            flops = shape.images * encoder.image_flops(params["size"])
        else:
            flops = encoder.text_flops(min(TOKENS_PER_WORD_COUNT * shape.words, shape.texts * params["size"]))
        # Going backwards through a layer costs twice as much as going forwards. One more pass scores the model.
        passes = params["epochs"] * (1 + 2 * params["top_share"]) + 1
        return float(LOADING_SECONDS + passes * shape.rows * flops / flops_per_second())

    def memory(self, params: Settings, shape: Shape) -> float:
        if "encoder" not in params:
            return TORCH_BYTES
        encoder = hub.describe(params["encoder"])
        # A trained weight also has its first value, its gradient and Adam's two moments.
        return float(TORCH_BYTES + BYTES_PER_WEIGHT * encoder.text_flops(1) / 2 * (2 + 4 * params["top_share"]))

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        if "encoder" not in params:
            raise ValueError(f"{FINE_TUNED} is started by the transfer remedy, which chooses its encoder")
        return FineTunedModel(params, train, fitting)


class FineTunedModel(Predictor, Storable, kind="fine_tuned"):
    embedding: dict[str, Any]
    columns: list[str]
    changes: dict[str, Array]  # to the encoder's weights, by name; the rest of it is not stored
    weights: Array  # of the head: (outputs, columns × width)
    intercepts: Array

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        embedding = Embedding(params["encoder"], params["reads"], params["size"])
        self.embedding, self.columns = asdict(embedding), list(columns_of(train.rows, embedding.reads))
        network = open_network(embedding, exact=True)
        from ngauto.pretrained.training import Head, fine_tune

        scaler = VectorColumns([embedding], False, train.rows)
        vectors = np.hstack(scaler.vectors(train.rows))
        if fitting.problem.classes:
            probe, target_spread = logistic_regression(PROBE_LAMBDA, max_iter=200), 1.0
        else:
            probe, target_spread = Ridge(alpha=PROBE_LAMBDA), float(train.y.std()) or 1.0
        probe.fit(vectors, train.y, sample_weight=train.uneven_weight)
        head = Head(
            centre=np.concatenate([block["centre"] for block in scaler.blocks]),
            spread=np.concatenate([np.full_like(block["centre"], block["spread"]) for block in scaler.blocks]),
            weights=np.atleast_2d(probe.coef_),
            intercepts=np.atleast_1d(probe.intercept_),
            target_spread=target_spread,
        )
        self.changes = fine_tune(network, head, embedding, self._cells(train.rows), train, params, fitting)
        self.weights, self.intercepts = head.as_linear()

    def _cells(self, rows: Rows) -> list[Array]:
        return [columns_of(rows, self.embedding["reads"])[column] for column in self.columns]

    @cached_property
    def _network(self) -> Network:
        network = open_network(Embedding(**self.embedding), exact=True)
        network.add_to_weights(self.changes)
        return network

    def scores(self, rows: Rows) -> Scores:
        embedding, blocks = Embedding(**self.embedding), []
        with ENCODING_LOCK, self._network.mixed_precision(enabled=rows.cache is not None):
            for cells in self._cells(rows):
                distinct, which = np.unique(cells, return_inverse=True)
                vectors = np.zeros((len(distinct), self.weights.shape[1] // len(self.columns)))
                if (is_filled := distinct != "").any():
                    vectors[is_filled] = self._network.encode(distinct[is_filled], embedding)
                blocks.append(vectors[which])
        scores: Scores = np.hstack(blocks) @ self.weights.T + self.intercepts
        return scores
