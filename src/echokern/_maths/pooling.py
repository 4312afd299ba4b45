"""One row of numbers for a whole sequence: how each feature passes its thresholds, read forwards and backwards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, to_host
from .._devices.pooling import GREATEST
from .batch import SeriesBatch
from .drive import block_rows, stream
from .feature_map import FeatureMap

MOST_LEVELS = 3
_USED = ("share", "position", "excess")
_MOST_VALUES = 20_000  # in a summary, if fewer thresholds can keep it so
_SAMPLED_ROWS = 1500  # that thresholds are drawn from,
_FEWEST_SAMPLED = 4  # but in at least so many sequences


class Statistic(NamedTuple):
    """A formula of some sums, the sequences' lengths and the thresholds."""

    sums: tuple[str, ...]
    formula: Callable[..., Array]
    weight: float = 1.0  # beside the others, once each has the same variance


def _root_of_excess(value: Array, count: Array, length: Array, threshold: Array) -> Array:
    """Of the mean height above the threshold. The root keeps a rare, tall peak from outweighing all else."""
    return ((value - count * threshold).clip(0, None) / count.clip(1, None)) ** 0.5


STATISTICS = {
    "share": Statistic(("count",), lambda count, length, threshold: count / length),
    "position": Statistic(("elapsed", "count"), lambda elapsed, count, *_: (elapsed + 0.5) / (count + 1), weight=0.6),
    "excess": Statistic(("value", "count"), _root_of_excess),
    "early mean": Statistic(("value", "late value"), lambda value, late, length, _: 2 * (value - late) / length),
    "late mean": Statistic(("late value",), lambda late, length, _: 2 * late / length),
    "maximum": Statistic((GREATEST,), lambda greatest, *_: greatest),
}


@dataclass(frozen=True, eq=False)
class Pooling:
    thresholds: NDArray[Any]  # (directions, levels, features): forwards, and then backwards
    statistics: list[str]  # each is of the steps at which a feature is above a threshold
    dtype: str  # that the features are computed in

    @classmethod
    def of(cls, features: FeatureMap, sequences: SeriesBatch, rng: np.random.Generator) -> Pooling:
        """Each threshold is its feature's value at a random step of these sequences."""
        statistics = list(_USED)
        n_levels = int(np.clip(_MOST_VALUES // (2 * len(statistics) * features.n_features), 1, MOST_LEVELS))
        thresholds = []
        for is_backwards in (False, True):
            order = rng.permutation(len(sequences.lengths))
            count = max(_FEWEST_SAMPLED, int(np.searchsorted(sequences.lengths[order].cumsum(), _SAMPLED_ROWS)))
            sample = _chosen(features, sequences, order[:count], is_backwards)
            thresholds.append(
                _values_at(features, sample, rng.integers(sample.n_rows, size=(n_levels, features.n_features)))
            )
        return cls(np.array(thresholds), statistics, features.dtype.name)

    @property
    def shape(self) -> tuple[int, int]:
        """Of a summary: the pools, and the features."""
        n_directions, n_levels, n_features = self.thresholds.shape
        return n_directions * len(self.statistics) * n_levels, n_features

    @property
    def weights(self) -> NDArray[Any]:
        """Of each pool."""
        n_directions, n_levels, _ = self.thresholds.shape
        return np.tile(np.repeat([STATISTICS[name].weight for name in self.statistics], n_levels), n_directions)

    def summaries(self, features: FeatureMap, sequences: SeriesBatch, chosen: NDArray[Any]) -> Array:
        """A row for each chosen sequence, in float64: by direction, then statistic, level and feature."""
        device = features.device
        names = tuple(dict.fromkeys(name for each in self.statistics for name in STATISTICS[each].sums))
        lengths = device.array(sequences.lengths[chosen, None, None], features.dtype)
        out = device.empty((len(chosen), len(self.thresholds), len(self.statistics), *self.thresholds.shape[1:]), float)
        for direction, thresholds in enumerate(device.array(self.thresholds, features.dtype)):
            sums = _sums(features, _chosen(features, sequences, chosen, direction == 1), names, thresholds)
            for number, name in enumerate(self.statistics):
                own = (sums[:, names.index(each)] for each in STATISTICS[name].sums)
                out[:, direction, number] = STATISTICS[name].formula(*own, lengths, thresholds)
        return out.reshape(len(chosen), -1)


def _chosen(features: FeatureMap, sequences: SeriesBatch, numbers: NDArray[Any], is_backwards: bool) -> SeriesBatch:
    """Those sequences, as these features read them."""
    lengths = sequences.lengths[numbers]
    positions = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    if is_backwards:
        positions = lengths.repeat(lengths) - 1 - positions
    rows = sequences.values[features.device.array(sequences.starts[numbers].repeat(lengths) + positions)]
    return SeriesBatch(features.device.array(rows, features.dtype), rows[:, :0], lengths)


def _blocks(features: FeatureMap, sequences: SeriesBatch) -> Any:
    shape = block_rows(features, features.n_features, sequences.lengths), features.n_features
    return stream(features, sequences.values, sequences.lengths, features.device.empty(shape, features.dtype), 0)


def _values_at(features: FeatureMap, sequences: SeriesBatch, rows: NDArray[Any]) -> NDArray[Any]:
    """Each feature's values at its own rows, (levels, features)."""
    values = np.zeros(rows.shape)
    for begin, block in _blocks(features, sequences):
        levels, columns = np.nonzero((begin <= rows) & (rows < begin + len(block)))
        places = map(features.device.array, (rows[levels, columns] - begin, columns))
        values[levels, columns] = to_host(block[tuple(places)])
    return values


def _sums(features: FeatureMap, sequences: SeriesBatch, names: tuple[str, ...], thresholds: Array) -> Array:
    """(sequences, names, levels, features). No more than a block of the features is ever held."""
    lengths = sequences.lengths
    sums = features.device.zeros((len(lengths), len(names), *thresholds.shape), features.dtype)
    if GREATEST in names:
        sums[:, names.index(GREATEST)] = -np.inf
    if features.loops and features.loops.pool(names, sequences.values, lengths, thresholds, sums):
        return sums
    owners = np.arange(len(lengths)).repeat(lengths)
    elapsed = (sequences.positions + 0.5) / lengths[owners]
    for begin, block in _blocks(features, sequences):
        rows = slice(begin, begin + len(block))
        features.device.pool(names, block, owners[rows], elapsed[rows], thresholds, sums)
    return sums
