"""The training loop of `fine_tuned`. Like networks.py, it imports torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ngauto.data.rows import Sample
from ngauto.features.problem import Fitting
from ngauto.knobs import Settings
from ngauto.pretrained.networks import Network, device
from ngauto.pretrained.settings import Embedding
from ngauto.utils.arrays import Array, Index

# The usual settings for fine-tuning an encoder of BERT's size.
BATCH_ROWS = 16
WARM_UP = 0.1  # the share of the steps over which the learning rate rises; it then falls to 0
MAX_GRADIENT_NORM = 1.0
HEAD_LEARNING_RATE = 1e-3
LENGTH_RATIO = 1.3  # within which texts count as equally long, and are shuffled


class Head:
    """A linear model of centred and scaled vectors. It is trained in units of the target's spread."""

    def __init__(self, centre: Array, spread: Array, weights: Array, intercepts: Array, target_spread: float) -> None:
        self.centre, self.spread, self.target_spread = _tensor(centre), _tensor(spread), target_spread
        self.weights = _tensor(weights / target_spread).requires_grad_()
        self.intercepts = _tensor(intercepts / target_spread).requires_grad_()

    def __call__(self, vectors: Any) -> Any:
        return functional.linear((vectors - self.centre) / self.spread, self.weights, self.intercepts)

    def as_linear(self) -> tuple[Array, Array]:
        """The weights and intercepts that give scores from unscaled vectors."""
        weights = (self.weights / self.spread).detach().double()
        intercepts = self.intercepts.detach().double() - weights @ self.centre.double()
        return weights.cpu().numpy() * self.target_spread, intercepts.cpu().numpy() * self.target_spread


def fine_tune(
    network: Network,
    head: Head,
    embedding: Embedding,
    columns: Sequence[Array],
    train: Sample,
    params: Settings,
    fitting: Fitting,
) -> dict[str, Array]:
    """Trains the head and the network's top layers in place. Returns the change in each weight that was trained."""
    network.use_threads(fitting.threads)
    trained = _unfreeze_top(network.model, params["top_share"])
    first_values = {name: weight.detach().clone() for name, weight in trained.items()}
    random = np.random.default_rng(fitting.seed)
    steps = [batch for _ in range(params["epochs"]) for batch in _epoch(columns, embedding, random)]
    optimiser = torch.optim.AdamW(
        [
            {"params": list(trained.values()), "lr": params["learning_rate"]},
            {"params": [head.weights, head.intercepts], "lr": HEAD_LEARNING_RATE},
        ],
        weight_decay=0.0,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * len(steps)), 1 - step / len(steps))
    )
    for batch in steps:
        if fitting.overdue:
            break
        with network.mixed_precision():
            vectors = [
                _forward(network, cells[batch], embedding, len(head.centre) // len(columns)) for cells in columns
            ]
        losses = _losses(head(torch.hstack(vectors)), train.y[batch], head.target_spread, fitting.problem.classes)
        optimiser.zero_grad()
        ((losses * _tensor(train.weight[batch])).sum() / BATCH_ROWS).backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), MAX_GRADIENT_NORM)
        optimiser.step()
        schedule.step()
    return {name: (weight.detach() - first_values[name]).half().cpu().numpy() for name, weight in trained.items()}


def _unfreeze_top(model: Any, share: float) -> dict[str, Any]:
    """Leaves only this share of the layers trainable. The layers are the model's longest list of modules."""
    layers = max((module for module in model.modules() if isinstance(module, torch.nn.ModuleList)), key=len)
    model.requires_grad_(False)
    layers[-max(round(share * len(layers)), 1) :].requires_grad_(True)
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def _epoch(columns: Sequence[Array], embedding: Embedding, random: np.random.Generator) -> list[Index]:
    """Batches in random order. Texts of like length go together, so that little is padding."""
    order = random.permutation(len(columns[0]))
    if embedding.reads == "text":
        lengths = np.sum([[len(text) for text in cells[order]] for cells in columns], axis=0)
        order = order[np.argsort(np.round(np.log1p(lengths) / np.log(LENGTH_RATIO)), kind="stable")]
    batches = np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS))
    return [batches[number] for number in random.permutation(len(batches))]


def _forward(network: Network, cells: Array, embedding: Embedding, width: int) -> Any:
    vectors, filled = torch.zeros((len(cells), width), device=device()), np.flatnonzero(cells != "")
    if len(filled):
        vectors[filled] = network.forward(cells[filled], embedding)
    return vectors


def _losses(scores: Any, y: Array, target_spread: float, classes: int) -> Any:
    if classes > 2:
        return functional.cross_entropy(scores, _tensor(y).long(), reduction="none")
    if classes:
        return functional.binary_cross_entropy_with_logits(scores[:, 0], _tensor(y), reduction="none")
    return (scores[:, 0] - _tensor(y / target_spread)) ** 2


def _tensor(values: Array) -> Any:
    return torch.tensor(values, dtype=torch.float32, device=device())
