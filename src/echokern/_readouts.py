"""Fit a readout: ridge regression, or any scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from ._devices.base import Array, Device, LinearReadout, to_host
from ._maths.closed_loop import Readout
from ._maths.ridge import ridge
from ._maths.training import TrainingSet


def fit_ridge(training: TrainingSet, alphas: Sequence[float]) -> tuple[list[LinearReadout], str]:
    """A readout for each alpha, on the host, and the name of the solver that made them."""
    n_rows = int(training.usable.sum())
    solution = ridge(training.features.device, training.blocks, n_rows, training.width, alphas)
    readouts = (training.linear_readout(weights) for weights in solution.weights)
    return [
        LinearReadout(*(to_host(part).copy() for part in readout)) for readout in readouts
    ], solution.solver


@dataclass(frozen=True)
class RegressorReadout:
    regressor: Any
    input_weight: float
    n_inputs: int

    @classmethod
    def fit(cls, regressor: Any, training: TrainingSet, seed: int) -> "RegressorReadout":
        if not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
            raise ValueError(f"readout must be a scikit-learn regressor, not {regressor!r}.")
        blocks = [(to_host(design)[:, 1:].copy(), to_host(targets)) for design, targets in training.blocks()]
        design, targets = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        regressor = clone(regressor)
        unseeded = [
            key
            for key, value in regressor.get_params().items()
            if key.endswith("random_state") and value is None
        ]
        regressor.set_params(**dict.fromkeys(unseeded, seed))
        if targets.shape[1] == 1:
            targets = targets[:, 0]
        elif not get_tags(regressor).target_tags.multi_output:
            regressor = MultiOutputRegressor(regressor)
        return cls(regressor.fit(design, targets), training.input_weight, training.inputs.shape[1])

    def predict(self, features: Array, inputs: Array) -> Array:
        now = inputs[:, : self.n_inputs if self.input_weight else 0] * self.input_weight
        design = np.concatenate([features, now, inputs[:, self.n_inputs :]], axis=1, dtype=float)
        # A start that has blown up must not make the regressor refuse the others.
        alive = abs(design).max(1, keepdims=True) < np.finfo(np.float32).max
        predictions = self.regressor.predict(np.where(alive, design, 0.0))
        return np.where(alive, predictions.reshape(len(design), -1), np.nan)


def placed(readout: LinearReadout | RegressorReadout, device: Device, dtype: Any) -> Readout:
    """The readout as the closed loop calls it, on a device."""
    if isinstance(readout, LinearReadout):
        return LinearReadout(*(device.array(part, dtype) for part in readout))
    return lambda features, inputs: device.array(readout.predict(to_host(features), to_host(inputs)), dtype)
