"""Fit a readout: ridge regression, or any scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from ._devices import get_device
from ._devices.base import Array, LinearReadout, to_host
from ._maths.closed_loop import Readout
from ._maths.feature_map import FeatureMap
from ._maths.kernel_ridge import kernel_ridge
from ._maths.ridge import Solution, Summary, ridge
from ._maths.training import TrainingSet

# alpha="auto": clean data keeps the least, and noisy data gets this share of its unexplained variance.
_LEAST_ALPHA, _ALPHA_PER_ERROR = 1e-4, 0.3


class Fitted(NamedTuple):
    readouts: Sequence[Any]  # on the host, one for each alpha
    alphas: Sequence[float | None]
    solver: str
    summary: Summary | None = None


def _solve(training: TrainingSet, alphas: Sequence[float], earlier: Summary | None, new_rows: bool = True) -> Solution:
    """The weights are for the design as it is before whitening."""
    features, n_rows = training.features, int(training.usable.sum())
    if features.exact and not earlier:
        return kernel_ridge(features.device, partial(training.blocks, whitened=False), n_rows, alphas, features.dtype)
    solution = ridge(features.device, training.blocks if new_rows else list, n_rows, training.width, alphas, earlier)
    for weights in solution.weights:
        weights[1 : 1 + features.n_features] = features.unwhiten(weights[1 : 1 + features.n_features])
    return solution


def fit_ridge(training: TrainingSet, alphas: Sequence[float] | None, earlier: Summary | None) -> Fitted:
    """With no `alphas`, choose one from the one-step error of a first fit."""
    solution = _solve(training, alphas or [_LEAST_ALPHA], earlier)
    if alphas is None:
        alpha = _ALPHA_PER_ERROR * training.unexplained(solution.weights[0])
        alphas = [float(f"{alpha:.2g}") if alpha > 2 * _LEAST_ALPHA else _LEAST_ALPHA]
        if alphas != [_LEAST_ALPHA]:
            solution = _solve(training, alphas, solution.summary, new_rows=solution.summary is None)
    training.features.release()
    readouts = (training.linear_readout(weights) for weights in solution.weights)
    on_host = [LinearReadout(*(to_host(part).copy() for part in readout)) for readout in readouts]
    return Fitted(on_host, alphas, solution.solver, solution.summary)


@dataclass(frozen=True)
class RegressorReadout:
    regressor: Any
    input_weight: float
    n_inputs: int

    @classmethod
    def fit(cls, regressor: Any, training: TrainingSet, seed: int) -> "RegressorReadout":
        if not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
            raise ValueError(f"readout must be a scikit-learn regressor, not {regressor!r}.")
        size = 16 * int(training.usable.sum()) * training.width
        get_device("cpu").require(size, "Holding all rows for this readout", "Use ridge, a stride or fewer features.")
        blocks = [(to_host(design)[:, 1:].copy(), to_host(targets)) for design, targets in training.blocks()]
        design, targets = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        regressor = clone(regressor)
        unseeded = [
            key for key, value in regressor.get_params().items() if key.endswith("random_state") and value is None
        ]
        regressor.set_params(**dict.fromkeys(unseeded, seed))
        try:
            regressor.fit(design, targets[:, 0] if targets.shape[1] == 1 else targets)
        except ValueError:
            # Tags cannot settle this in advance: MLPRegressor fits many outputs and does not say so.
            if targets.shape[1] == 1 or get_tags(regressor).target_tags.multi_output:
                raise
            regressor = MultiOutputRegressor(regressor).fit(design, targets)
        return cls(regressor, training.input_weight, training.inputs.shape[1])

    def predict(self, features: Array, inputs: Array) -> Array:
        now = inputs[:, : self.n_inputs if self.input_weight else 0] * self.input_weight
        design = np.concatenate([features, now, inputs[:, self.n_inputs :]], axis=1, dtype=float)
        # A start that has blown up must not make the regressor refuse the others.
        alive = abs(design).max(1, keepdims=True) < np.finfo(np.float32).max
        predictions = self.regressor.predict(np.where(alive, design, 0.0))
        return np.where(alive, predictions.reshape(len(design), -1), np.nan)


def placed(readout: LinearReadout | RegressorReadout, features: FeatureMap) -> Readout:
    """The readout as the closed loop calls it, on the device of these features."""
    array = partial(features.device.array, dtype=features.dtype)
    if isinstance(readout, LinearReadout):
        return LinearReadout(*map(array, readout))
    return lambda values, inputs: array(readout.predict(to_host(features.whiten(values)), to_host(inputs)))
