"""Turn series into the regression problem that a forecaster's readout solves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, LinearReadout, to_host
from .batch import SeriesBatch
from .drive import block_rows, stream
from .feature_map import FeatureMap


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
    leads: int
    start: Array = None  # the state that a single series starts from, if not rest
    last: Array = None  # once the blocks of a single series have been read, its state before its last row
    weights: NDArray[Any] | None = None  # of each step's squared error

    @property
    def _edges(self) -> tuple[int, int, int]:
        """The columns at which the design's features, its input and the whole row end."""
        features = 1 + self.features.n_features
        inputs = features + (self.inputs.shape[1] if self.input_weight else 0)
        return features, inputs, inputs + (self.leads - 1) * self.rows.known.shape[1]

    @property
    def width(self) -> int:
        return self._edges[2]

    def blocks(self, whitened: bool = True) -> Iterator[tuple[Array, Array]]:
        device, (features_end, inputs_end, width) = self.features.device, self._edges
        steps, predicted = self.rows.lengths - 1, later_rows(self.rows.lengths)
        buffer = device.empty(
            (block_rows(self.features, width + self.leads * self.rows.values.shape[1], steps), width), float
        )
        self.last = self.features.rest(1) if len(steps) == 1 else None
        for begin, design in stream(self.features, self.inputs, steps, buffer, 1, self.start, self.last):
            kept = np.flatnonzero(self.usable[begin : begin + len(design)])
            if not len(kept):
                continue
            design[:, 0] = 1.0
            if self.input_weight:
                design[:, features_end:inputs_end] = self.inputs[begin : begin + len(design)]
                design[:, features_end:inputs_end] *= self.input_weight
            unbroken = kept[-1] - kept[0] == len(kept) - 1
            design = design[kept[0] : kept[-1] + 1] if unbroken else design[device.array(kept)]
            if whitened and self.features.whitens:
                design[:, 1:features_end] = self.features.whiten(design[:, 1:features_end])
            ahead = device.array(predicted[begin + kept, None] + np.arange(self.leads))
            design[:, inputs_end:] = self.rows.known[ahead[:, 1:]].reshape(len(kept), width - inputs_end)
            targets = device.array(self.rows.values[ahead].reshape(len(kept), -1), float)
            if self.weights is not None:
                roots = device.array(self.weights[begin + kept, None] ** 0.5)
                design, targets = design * roots, targets * roots
            yield design, targets

    def squared_errors(self, weights: Array) -> NDArray[Any]:
        """Summed over the steps, for each column of the next row."""
        width = self.rows.values.shape[1]
        first_lead, squares = weights[:, :width] * 1.0, np.zeros(width)
        for design, targets in self.blocks(whitened=False):
            squares += to_host(((self.features.device.product(design, first_lead) - targets[:, :width]) ** 2).sum(0))
        return squares


def unexplained(mean_squares: NDArray[Any], variances: NDArray[Any]) -> float:
    """The share of the variance that such errors miss, averaged over the columns."""
    return float(np.mean(np.minimum(mean_squares, variances) / np.where(variances > 0, variances, 1)))


def linear_readout(
    device: Device, weights: Array, n_features: int, n_inputs: int, input_weight: float
) -> LinearReadout:
    """Split ridge weights by what they multiply. `on_inputs` covers the later known inputs too."""
    features_end, seen = 1 + n_features, n_inputs if input_weight else 0
    on_input = device.zeros((n_inputs, weights.shape[1]), float)
    on_input[:seen] = weights[features_end : features_end + seen] * input_weight
    on_inputs = device.xp.concat([on_input, weights[features_end + seen :]])
    return LinearReadout(weights[1:features_end].T, on_inputs.T, weights[0])
