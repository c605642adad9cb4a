"""A small PyTorch network that reads a column of image paths. It needs: pip install torch"""

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn


class Network(ClassifierMixin, BaseEstimator):
    def __init__(self, epochs=2, noise=0.0, device="cpu"):
        self.epochs, self.noise, self.device = epochs, noise, device

    def fit(self, table, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        images, codes = self._load(table), torch.as_tensor(codes, device=self.device)
        layers = [nn.Conv2d(1, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 24, 3), nn.ReLU(), nn.Flatten()]
        self.layers_ = nn.Sequential(*layers, nn.LazyLinear(len(self.classes_))).to(self.device)
        self.layers_(images[:1])
        optimiser = torch.optim.Adam(self.layers_.parameters(), 0.003)
        for _ in range(self.epochs):
            for batch in torch.randperm(len(images)).split(64):
                seen = images[batch] + self.noise * torch.randn_like(images[batch])
                optimiser.zero_grad()
                nn.functional.cross_entropy(self.layers_(seen), codes[batch]).backward()
                optimiser.step()
        return self

    @torch.no_grad()
    def predict_proba(self, table):
        return self.layers_(self._load(table)).softmax(1).cpu().numpy()

    def predict(self, table):
        return self.classes_[self.predict_proba(table).argmax(1)]

    def _load(self, table):
        return torch.as_tensor(np.stack([np.load(path) for path in table["path"]])[:, None], device=self.device)
