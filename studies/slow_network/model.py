"""A small PyTorch network that reads a column of image paths. It needs: pip install torch"""

import copy

import numpy as np
import torch
from torch import nn


def load(table, device):
    return torch.as_tensor(np.stack([np.load(path) for path in table["path"]])[:, None], device=device)


def train(table, y, dev, report, epochs=2, noise=0.0, device="cpu"):
    images, digits = load(table, device), torch.as_tensor(y, device=device)
    dev_images, dev_digits = load(dev[0], device), torch.as_tensor(dev[1], device=device)
    layers = [nn.Conv2d(1, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 24, 3), nn.ReLU(), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(24 * 6 * 6, 10)).to(device)
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    best_loss, best = float("inf"), network
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(len(images)).split(64):
            noisy = images[batch] + noise * torch.randn_like(images[batch])
            loss = nn.functional.cross_entropy(network(noisy), digits[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        with torch.no_grad():
            dev_loss = nn.functional.cross_entropy(network(dev_images), dev_digits).item()
        report(train_loss=np.mean(losses), dev_loss=dev_loss)  # a hopeless trial ends here
        if dev_loss < best_loss:
            best_loss, best = dev_loss, copy.deepcopy(network)
    return lambda rows: best(load(rows, device)).softmax(1)
