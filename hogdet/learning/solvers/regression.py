"""Logistic and ridge regression."""

import numpy as np
import scipy.optimize
import torch
import torch.nn.functional as F
from torch import Tensor


def logistic(inputs: Tensor, hits: Tensor, prior: Tensor, spread: float, least: float = 0.05) -> Tensor:
    """`[D]` weights of `[N, D]` inputs, the first of which is at `least` so much.

    A Gaussian prior keeps them sane when there are few detections.
    """
    inputs, start = inputs.double(), prior.double()

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(values)
        odds = inputs @ weights
        pull = (weights - start) / spread**2
        total = (F.softplus(odds) - hits * odds).sum() + pull @ (weights - start) / 2
        return float(total), ((odds.sigmoid() - hits.double()) @ inputs + pull).numpy()

    bounds = [(least, None)] + [(None, None)] * (len(prior) - 1)
    return torch.from_numpy(scipy.optimize.minimize(cost, start.numpy(), jac=True, bounds=bounds).x).float()


def ridge_regression(
    inputs: Tensor, targets: Tensor, used: Tensor, ridge: float, steps: int = 20
) -> tuple[Tensor, Tensor]:
    """`[K, D]` weights and `[K]` intercepts for `[N, D]` inputs and `[N, K]` targets, by conjugate gradients.

    Each target has its own examples, which bool `[N, K]` `used` gives.
    """
    shares = used.T / used.sum(0).clamp(min=1)[:, None]

    def centred(values: Tensor) -> Tensor:
        return (values - (values * shares).sum(1, keepdim=True)) * used.T

    direction = residual = centred(targets.T) @ inputs
    weights = torch.zeros_like(residual)
    size = residual.square().sum(1, keepdim=True)
    for _ in range(steps):
        product = torch.addmm(direction, centred((inputs @ direction.T).T), inputs, beta=ridge)
        length = size / (direction * product).sum(1, keepdim=True).clamp(min=1e-20)
        weights, residual = weights.addcmul(length, direction), residual.addcmul(length, product, value=-1)
        before, size = size, residual.square().sum(1, keepdim=True)
        direction = residual.addcmul(size / before.clamp(min=1e-20), direction)
    return weights, ((targets - inputs @ weights.T).T * shares).sum(1)
