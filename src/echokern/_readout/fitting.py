"""Solve a training set for its readout: by ridge regression, or with any scikit-learn regressor."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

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
from .._maths.training import TrainingSet, linear_readout
from .._support.progress import progress

# alpha="auto": clean data keeps the least, and noisy data gets this share of its unexplained variance.
_LEAST_ALPHA = 1e-4
_ALPHA_PER_ERROR = 0.3
_SURELY_FITS = 1 << 30  # bytes
_LEAST_STREAMED_ALPHA = 1e-8
_MOST_ITERATED = 1e11  # rows times features: past this, each of many passes takes minutes, so it must be asked for


class RemoteTrainingSet(Protocol):
    """A training set whose rows lie elsewhere. A fit needs only their sums, and their errors."""

    features: FeatureMap
    n_inputs: int
    input_weight: float

    def summary(self, least_alpha: float) -> Summary:
        """The rows reduced to a square, in a form that is accurate for this alpha."""

    def unexplained(self, weights: Array) -> float:
        """The share of the variance that one step misses with these weights."""


class ReadoutFit(NamedTuple):
    readouts: Sequence[Any]  # on the host, one for each alpha
    alphas: Sequence[float | None]
    solver: str
    summary: Summary | Backlog | None = None  # lets more rows be added
    residual: float | None = None


def fit_ridge(
    training: TrainingSet | RemoteTrainingSet,
    alphas: Sequence[float] | None,
    *,
    earlier: Summary | Backlog | None = None,
    iterative: bool = False,
    least_alpha: float = _LEAST_ALPHA,
) -> ReadoutFit:
    """A readout for each alpha, on these rows and on the `earlier` ones.

    With no `alphas`, one is chosen from the one-step error of a first fit at `least_alpha`.
    """
    features = training.features
    solution = _solve(training, alphas or [least_alpha], earlier, iterative)
    if alphas is None:
        alphas = [_automatic_alpha(training.unexplained(solution.weights[0]), least_alpha)]
        if alphas != [least_alpha] and solution.summary:
            solution = _solve_summary(features, solution.summary.of_all_rows(), alphas)
        elif alphas != [least_alpha]:
            solution = _solve(training, alphas, None, iterative)
    if (solution.residual or 0) > large_ridge.TOLERANCE:
        warnings.warn(
            f"After {large_ridge.MOST_PASSES} passes the residual is {solution.residual:.1e}, above the goal of "
            f"{large_ridge.TOLERANCE:.0e}. A larger alpha converges sooner.",
            ConvergenceWarning,
            stacklevel=2,
        )
    features.release()
    readouts = []
    for weights in solution.weights:
        parts = linear_readout(features.device, weights, features.n_features, training.n_inputs, training.input_weight)
        readouts.append(LinearReadout(*(to_host(part).copy() for part in parts)))
    return ReadoutFit(readouts, alphas, solution.solver, solution.summary, solution.residual)


def _automatic_alpha(unexplained: float, least_alpha: float) -> float:
    alpha = _ALPHA_PER_ERROR * unexplained
    return float(f"{alpha:.2g}") if alpha > 2 * least_alpha else least_alpha


def _solve(
    training: TrainingSet | RemoteTrainingSet,
    alphas: Sequence[float],
    earlier: Summary | Backlog | None,
    iterative: bool,
) -> Solution:
    """Pick the solver. The weights are for the design as it is before whitening."""
    features = training.features
    if not isinstance(training, TrainingSet):
        return _solve_summary(features, training.summary(min(alphas)), alphas)
    device = features.device
    n_steps = training.n_steps
    large_solver: Callable[..., Solution] | None
    if earlier:
        large_solver = None  # only `ridge` can add to sums
    elif iterative:
        large_solver = large_ridge.conjugate_gradients
    elif features.exact:
        return kernel_ridge(device, partial(training.blocks, whitened=False), n_steps, alphas, features.dtype)
    else:
        large_solver = _large_solver(device, n_steps, training.width, min(alphas))
    if large_solver:
        with progress(True) as report:
            solution = large_solver(device, training.blocks, n_steps, training.width, alphas, report)
    else:
        solution = ridge(device, training.blocks, n_steps, training.width, alphas, earlier)
    return _unwhitened(features, solution)


def _solve_summary(features: FeatureMap, summary: Summary, alphas: Sequence[float]) -> Solution:
    """Solve for rows that are already summed, without reading any."""
    solution = ridge(features.device, lambda: [], 0, len(summary.matrix), alphas, summary)
    return _unwhitened(features, solution)


def _unwhitened(features: FeatureMap, solution: Solution) -> Solution:
    feature_rows = slice(1, 1 + features.n_features)
    for weights in solution.weights:
        weights[feature_rows] = features.unwhiten(weights[feature_rows])
    return solution


def _large_solver(device: Device, n_rows: int, width: int, least_alpha: float) -> Callable[..., Solution] | None:
    """One that computes the rows again and again, if holding them or their square would take too much memory."""
    if 16 * n_rows * width < _SURELY_FITS:
        return None
    free = device.free_memory()
    if 16 * min(n_rows, width) ** 2 > free:
        return large_ridge.conjugate_gradients if n_rows * width <= _MOST_ITERATED else None
    streaming_saves_memory = n_rows < width and large_ridge.rows_held(device, width) < 0.75 * n_rows
    if streaming_saves_memory and (least_alpha > _LEAST_STREAMED_ALPHA or 32 * n_rows * width > free):
        return large_ridge.streamed_dual
    return None


@dataclass(frozen=True)
class RegressorReadout:
    """A fitted scikit-learn regressor, in the place of a linear readout."""

    regressor: Any
    input_weight: float
    n_inputs: int

    @blas_on_idle_cores()
    def predict(self, features: Array, inputs: Array) -> Array:
        n_in_design = self.n_inputs if self.input_weight else 0
        weighted = inputs[:, :n_in_design] * self.input_weight
        design = np.concatenate([features, weighted, inputs[:, self.n_inputs :]], axis=1, dtype=float)
        # A start that has blown up must not make the regressor refuse the others.
        bounded = abs(design).max(1, keepdims=True) < np.finfo(np.float32).max
        predictions = self.regressor.predict(np.where(bounded, design, 0.0))
        return np.where(bounded, predictions.reshape(len(design), -1), np.nan)


@blas_on_idle_cores()
def fit_regressor(training: TrainingSet, regressor: Any, seed: int) -> ReadoutFit:
    """Fit a copy of a scikit-learn regressor on all rows at once. It gets `seed` wherever it has none."""
    from sklearn.multioutput import MultiOutputRegressor  # slow to import

    if not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
        raise ValueError(f"readout must be a scikit-learn regressor, not {regressor!r}.")
    size = 16 * training.n_steps * training.width
    get_device("cpu").require(size, "Holding all rows for this readout", "Use ridge, a stride or fewer features.")
    blocks = [(to_host(design)[:, 1:].copy(), to_host(targets)) for design, targets in training.blocks()]
    design, targets = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    regressor = clone(regressor)
    unseeded = [key for key, value in regressor.get_params().items() if key.endswith("random_state") and value is None]
    regressor.set_params(**dict.fromkeys(unseeded, seed))
    try:
        regressor.fit(design, targets[:, 0] if targets.shape[1] == 1 else targets)
    except ValueError:
        # Tags cannot settle this in advance: MLPRegressor fits many outputs and does not say so.
        if targets.shape[1] == 1 or get_tags(regressor).target_tags.multi_output:
            raise
        regressor = MultiOutputRegressor(regressor).fit(design, targets)
    return ReadoutFit([RegressorReadout(regressor, training.input_weight, training.n_inputs)], [None], "readout")


def placed(readout: LinearReadout | RegressorReadout, features: FeatureMap) -> Readout:
    """The readout as the closed loop calls it, on the device of these features."""
    array = partial(features.device.array, dtype=features.dtype)
    if isinstance(readout, LinearReadout):
        return LinearReadout(*map(array, readout))
    return lambda values, inputs: array(readout.predict(to_host(features.whiten(values)), to_host(inputs)))
