"""Fit a readout: ridge regression, or any scikit-learn regressor."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from .._devices import get_device
from .._devices.base import Array, Device, LinearReadout, to_host
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .._maths import large_ridge
from .._maths.backlog import Backlog
from .._maths.closed_loop import Readout
from .._maths.feature_map import FeatureMap
from .._maths.kernel_ridge import kernel_ridge
from .._maths.normal_equations import Summary
from .._maths.ridge import Solution, ridge
from .._maths.training import TrainingSet, linear_readout, unexplained
from .._support.progress import progress

# alpha="auto": clean data keeps the least, and noisy data gets this share of its unexplained variance.
LEAST_ALPHA, _ALPHA_PER_ERROR = 1e-4, 0.3
_SURELY_FITS, _LEAST_STREAMED_ALPHA = 1 << 30, 1e-8
_MOST_ITERATED = 1e11  # rows times features: past this, each of many passes takes minutes, so it must be asked for


class Fitted(NamedTuple):
    readouts: Sequence[Any]  # on the host, one for each alpha
    alphas: Sequence[float | None]
    solver: str
    summary: Summary | Backlog | None = None
    residual: float | None = None


def _large_solver(device: Device, n_rows: int, width: int, least_alpha: float) -> Callable[..., Solution] | None:
    """One that computes the rows again and again, if holding them or their square would take too much memory."""
    if 16 * n_rows * width < _SURELY_FITS:
        return None
    if 16 * min(n_rows, width) ** 2 > (free := device.free_memory()):
        return large_ridge.conjugate_gradients if n_rows * width <= _MOST_ITERATED else None
    many = large_ridge.rows_held(device, width) < n_rows * 0.75 < width * 0.75
    return (
        large_ridge.streamed_dual
        if many and (least_alpha > _LEAST_STREAMED_ALPHA or 32 * n_rows * width > free)
        else None
    )


def _solve(
    training: TrainingSet,
    alphas: Sequence[float],
    earlier: Summary | Backlog | None,
    iterative: bool,
    new_rows: bool = True,
) -> Solution:
    """The weights are for the design as it is before whitening."""
    features, device, n_rows = training.features, training.features.device, int(training.usable.sum())
    if features.exact and not (earlier or iterative):
        return kernel_ridge(device, partial(training.blocks, whitened=False), n_rows, alphas, features.dtype)
    large = large_ridge.conjugate_gradients if iterative else _large_solver(device, n_rows, training.width, min(alphas))
    if large and not earlier:
        with progress(True) as report:
            solution = large(device, training.blocks, n_rows, training.width, alphas, report)
    else:
        solution = ridge(device, training.blocks if new_rows else list, n_rows, training.width, alphas, earlier)
    for weights in solution.weights:
        weights[1 : 1 + features.n_features] = features.unwhiten(weights[1 : 1 + features.n_features])
    return solution


def alpha_for(share_missed: float, least: float = LEAST_ALPHA) -> float:
    alpha = _ALPHA_PER_ERROR * share_missed
    return float(f"{alpha:.2g}") if alpha > 2 * least else least


def on_host(readout: LinearReadout) -> LinearReadout:
    return LinearReadout(*(to_host(part).copy() for part in readout))


def fit_ridge(
    training: TrainingSet,
    alphas: Sequence[float] | None,
    earlier: Summary | Backlog | None,
    iterative: bool = False,
    least: float = LEAST_ALPHA,
) -> Fitted:
    """With no `alphas`, choose one, of `least` or more, from the one-step error of a first fit."""
    features, solution = training.features, _solve(training, alphas or [least], earlier, iterative)
    if alphas is None:
        errors = training.squared_errors(solution.weights[0]) / training.usable.sum()
        alphas = [alpha_for(unexplained(errors, to_host(training.rows.values).var(0, dtype=float)), least)]
        if alphas != [least]:
            solution = _solve(training, alphas, solution.summary, iterative, new_rows=solution.summary is None)
    if (solution.residual or 0) > large_ridge.TOLERANCE:
        warnings.warn(
            f"After {large_ridge.MOST_PASSES} passes the residual is {solution.residual:.1e}, above the goal of "
            f"{large_ridge.TOLERANCE:.0e}. A larger alpha converges sooner.",
            ConvergenceWarning,
            stacklevel=2,
        )
    features.release()
    sizes = features.n_features, training.inputs.shape[1], training.input_weight
    readouts = [on_host(linear_readout(features.device, weights, *sizes)) for weights in solution.weights]
    return Fitted(readouts, alphas, solution.solver, solution.summary, solution.residual)


@dataclass(frozen=True)
class RegressorReadout:
    regressor: Any
    input_weight: float
    n_inputs: int

    @classmethod
    @blas_on_idle_cores()
    def fit(cls, regressor: Any, training: TrainingSet, seed: int) -> "RegressorReadout":
        from sklearn.multioutput import MultiOutputRegressor  # slow to import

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

    @blas_on_idle_cores()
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
