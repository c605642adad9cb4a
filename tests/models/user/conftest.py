import numpy as np
import pytest
from support import setup_for

from ngauto.models.base import Fitting


class OneFit:
    """The user's model, fitted in this process on two thirds of the rows."""

    def __init__(self, rows, changes=(), data=(), **model):
        self.setup = setup_for(rows, data, model=model)
        self.family, sample = self.setup.named, self.setup.dataset.sample
        train, stop, self.held = (
            sample.take(part) for part in np.split(np.arange(len(sample)), [len(sample) // 2, len(sample) * 2 // 3])
        )
        self.params = self.family.starts(self.setup.shape, 1.0)[0] | dict(changes)
        fitting = Fitting(self.setup.shape.problem, stop=stop if self.params.get("stop") else None)
        self.predictor = self.family.fit(self.params, train, fitting)
        self.scores = self.predictor.scores(self.held.rows)

    @property
    def accuracy(self):
        chosen = self.scores[:, 0] > 0 if self.scores.shape[1] == 1 else self.scores.argmax(axis=1)
        return np.mean(chosen == self.held.y)


@pytest.fixture
def one_fit():
    return OneFit
