"""Turn series into the regression problem that a readout solves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, LinearReadout, copy_of, to_host
from .batch import SeriesBatch
from .drive import block_rows, stream
from .feature_map import FeatureMap


def without_known(values: Array, lengths: NDArray[Any]) -> SeriesBatch:
    """A batch of series that have no known inputs."""
    return SeriesBatch(values, values[:, :0], lengths)


def later_rows(lengths: NDArray[Any]) -> NDArray[Any]:
    """The numbers of all rows but the first of each series: those that can be predicted."""
    return np.arange(lengths.sum() - len(lengths)) + np.arange(1, len(lengths) + 1).repeat(lengths - 1)


def step_inputs(device: Device, rows: SeriesBatch) -> Array:
    """What the step that predicts `y[t]` reads: `y[t - 1]`, then `known[t]`."""
    if len(rows.lengths) == 1:
        return device.xp.concat([rows.values[:-1], rows.known[1:]], axis=1)
    predicted = device.array(later_rows(rows.lengths))
    return device.xp.concat([rows.values[predicted - 1], rows.known[predicted]], axis=1)


def usable_steps(lengths: NDArray[Any], washout: int, leads: int, stride: int) -> NDArray[Any]:
    """Which steps are past their series' washout, have all their targets, and fall on the stride."""
    steps = lengths - 1
    number = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps)
    return (number >= washout) & (number + leads <= np.repeat(steps, steps)) & ((number - washout) % stride == 0)


@dataclass
class TrainingSet:
    """A design row is `[1, features, input_weight * input, later known inputs]`.

    Its targets are the next `leads` rows of `y`. With one lead there are no later known inputs.
    """

    features: FeatureMap
    rows: SeriesBatch  # without gaps
    inputs: Array  # from `step_inputs`, perhaps with noise
    usable: NDArray[Any]  # the steps to learn from
    input_weight: float
    leads: int = 1
    start_state: Array = None  # of a single series, if it does not start from rest
    last_state: Array = None  # of a single series, before its last row; reading the blocks sets it
    step_weights: NDArray[Any] | None = None  # of each step's squared error
    expected: Array = None  # (steps, leads * width): a prior's forecasts, which are taken off the targets

    @property
    def n_steps(self) -> int:
        """How many design rows there are."""
        return int(self.usable.sum())

    @property
    def n_inputs(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def _features_end(self) -> int:
        return 1 + self.features.n_features

    @property
    def _inputs_end(self) -> int:
        return self._features_end + (self.n_inputs if self.input_weight else 0)

    @property
    def width(self) -> int:
        """Of a design row."""
        return self._inputs_end + (self.leads - 1) * self.rows.known.shape[1]

    def blocks(self, whitened: bool = True) -> Iterator[tuple[Array, Array]]:
        """Yield the design and its targets, some rows at a time. Each design overwrites the one before."""
        device = self.features.device
        steps = self.rows.lengths - 1
        predicted = later_rows(self.rows.lengths)
        n_rows = block_rows(self.features, self.width + self.leads * self.rows.width, steps)
        buffer = device.empty((n_rows, self.width), float)
        self.last_state = self.features.rest(1) if len(steps) == 1 else None
        for begin, block in stream(self.features, self.inputs, steps, buffer, 1, self.start_state, self.last_state):
            kept = np.flatnonzero(self.usable[begin : begin + len(block)])
            if not len(kept):
                continue
            target_rows = device.array(predicted[begin + kept, None] + np.arange(self.leads))
            design = self._design(block, self.inputs[begin : begin + len(block)], kept, whitened)
            later_known = self.rows.known[target_rows[:, 1:]]
            design[:, self._inputs_end :] = later_known.reshape(len(kept), self.width - self._inputs_end)
            targets = device.array(self.rows.values[target_rows].reshape(len(kept), -1), float)
            if self.expected is not None:
                targets = targets - self.expected[device.array(begin + kept)]
            if self.step_weights is None:
                yield design, targets
            else:
                roots = device.array(self.step_weights[begin + kept, None] ** 0.5)
                yield design * roots, targets * roots

    def _design(self, block: Array, inputs: Array, kept: NDArray[Any], whitened: bool) -> Array:
        """The kept rows of a block that holds features, with the ones and the inputs filled in."""
        feature_columns = slice(1, self._features_end)
        input_columns = slice(self._features_end, self._inputs_end)
        block[:, 0] = 1.0
        if self.input_weight:
            block[:, input_columns] = inputs
            block[:, input_columns] *= self.input_weight
        unbroken = kept[-1] - kept[0] == len(kept) - 1
        design = block[kept[0] : kept[-1] + 1] if unbroken else block[self.features.device.array(kept)]
        if whitened and self.features.whitens:
            design[:, feature_columns] = self.features.whiten(design[:, feature_columns])
        return design

    def target_sums(self) -> NDArray[Any]:
        """How many design rows there are, and then the sum of each target over them."""
        rows = later_rows(self.rows.lengths)[self.usable, None] + np.arange(self.leads)
        sums = to_host(self.rows.values)[rows].sum(axis=0, dtype=float).ravel()
        if self.expected is not None:
            sums -= to_host(self.expected)[self.usable].sum(axis=0)
        return np.append(len(rows), sums)

    def squared_errors(self, weights: Array) -> NDArray[Any]:
        """Summed over the steps, for each column of the next row."""
        width = self.rows.width
        first_lead = copy_of(weights[:, :width])
        squares = np.zeros(width)
        for design, targets in self.blocks(whitened=False):
            errors = self.features.device.product(design, first_lead) - targets[:, :width]
            squares += to_host((errors**2).sum(0))
        return squares

    def unexplained(self, weights: Array) -> float:
        """The share of the variance that one step misses with these weights."""
        variances = to_host(self.rows.values).var(0, dtype=float)
        return unexplained(self.squared_errors(weights) / self.n_steps, variances)


def unexplained(mean_squares: NDArray[Any], variances: NDArray[Any]) -> float:
    """The share of the variance that such errors miss, averaged over the columns."""
    return float(np.mean(np.minimum(mean_squares, variances) / np.where(variances > 0, variances, 1)))


def linear_readout(
    device: Device, weights: Array, n_features: int, n_inputs: int, input_weight: float
) -> LinearReadout:
    """Split ridge weights by what they multiply. `on_inputs` covers the later known inputs too."""
    features_end = 1 + n_features
    n_in_design = n_inputs if input_weight else 0
    inputs_end = features_end + n_in_design
    on_input = device.zeros((n_inputs, weights.shape[1]), float)
    on_input[:n_in_design] = weights[features_end:inputs_end] * input_weight
    on_inputs = device.xp.concat([on_input, weights[inputs_end:]])
    return LinearReadout(weights[1:features_end].T, on_inputs.T, weights[0])
