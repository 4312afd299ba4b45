"""Run a feature map over series, with time cut into pieces that run at once.

A stable map forgets its state, so every piece can start from rest. Each is then run again from
where the piece before it ended, but only until it meets its first run. Where the two never meet,
the correction moves on down the series, so the result is always the sequential one.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, copy_of, to_host
from .feature_map import DivergenceError, FeatureMap

_CHECKPOINTS = (0, 16, 32, 48, 64, 96, 128, 512, 4096)  # steps into a piece at which its two runs are compared
_ROUNDING = 16  # two states are the same if they differ by no more than this many epsilons


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    return lengths.cumsum() - lengths


def _distance(new: Array, old: Array, n_features: int | None = None) -> NDArray[Any]:
    """The relative distance of each pair of states: of their features or the rest, whichever is greater."""
    if n_features and n_features < new.shape[1]:
        parts = slice(n_features), slice(n_features, None)
        return np.maximum(*(_distance(new[:, part], old[:, part]) for part in parts))
    with np.errstate(all="ignore"):
        change = to_host(((new - old) ** 2).sum(1))
        size = to_host((new**2).sum(1))
        return np.where(change == 0, 0.0, np.sqrt(change / np.where(np.isfinite(size), size, 0)))


def _in_pieces(
    features: FeatureMap,
    states: Array,
    inputs: Array,
    lengths: NDArray[Any],
    counts: NDArray[Any],
    out: Array,
    column: int,
) -> Array:
    """`drive`, with series i cut into `counts[i]` pieces."""
    on_device = features.device.array
    series = np.repeat(np.arange(len(lengths)), counts)
    place_in_series = np.arange(len(series)) - _starts(counts)[series]
    sizes, n_longer = np.divmod(lengths[series], counts[series])
    sizes[place_in_series < n_longer] += 1
    starts = _starts(sizes)
    shortest = sizes[counts[series] > 1].min()
    stages = list(pairwise([*(mark for mark in _CHECKPOINTS if mark < shortest), int(sizes.max())]))

    def run(pieces: NDArray[Any], current: Array, begin: int, end: int) -> Array:
        steps = np.clip(sizes[pieces], begin, end) - begin
        return features.scan(current, inputs, starts[pieces] + begin, steps, out, column)

    # The first run: every piece but the first of its series starts from rest.
    current = features.rest(len(series))
    current[on_device(_starts(counts))] = states
    checkpoints = []
    for stage in stages:
        current = run(np.arange(len(series)), current, *stage)
        checkpoints.append(current)

    # The corrections: run a piece again from the end of the one before, until it meets its earlier run.
    tolerance = _ROUNDING * np.finfo(features.dtype).eps
    wrong_start = place_in_series > 0
    all_at_once = True
    previous_distance = 1.0
    while wrong_start.any():
        pieces = np.flatnonzero(wrong_start)
        if not all_at_once:
            pieces = pieces[np.unique(series[pieces], return_index=True)[1]]
        wrong_start[pieces] = False
        current = checkpoints[-1][on_device(pieces - 1)]
        for stage, checkpoint in zip(stages, checkpoints, strict=True):
            current = run(pieces, current, *stage)
            distance = _distance(current, checkpoint[on_device(pieces)], features.n_features)
            checkpoint[on_device(pieces)] = current
            apart = np.flatnonzero(~(distance <= tolerance))
            pieces = pieces[apart]
            current = current[on_device(apart)]
            if not len(pieces):
                break
        # These never met, so their ends have moved, and the pieces after them started wrongly.
        has_next = place_in_series[pieces] + 1 < counts[series[pieces]]
        wrong_start[pieces[has_next] + 1] = True
        # Correcting all pieces at once pays only while each round gains a digit.
        all_at_once = all_at_once and distance.max() < previous_distance / 10
        previous_distance = distance.max()
    return checkpoints[-1][on_device(np.cumsum(counts) - 1)]


def drive(
    features: FeatureMap, inputs: Array, lengths: NDArray[Any], states: Array, out: Array = None, column: int = 0
) -> Array:
    """Return the last state of each series, and write every row's features to `out` from `column` on.

    `inputs` holds the series one after another, and `states` the state that each starts from.
    """
    piece = features.piece_rows(len(inputs))
    if features.forgets and len(inputs) > piece:
        counts = np.round(lengths / piece).astype(np.int64)
        if counts.max() > 1:
            return _in_pieces(features, states, inputs, lengths, np.maximum(counts, 1), out, column)
    return features.scan(states, inputs, _starts(lengths), lengths, out, column)


def check_bounded(values: Array, limit: float | None, lengths: NDArray[Any], first_row: int = 0) -> None:
    """Raise if a row of features, `first_row` and on of the series in `lengths`, is past `limit`."""
    if limit is None or (values.max() <= limit and values.min() >= -limit):
        return
    row = first_row + int(np.argmin(to_host((abs(values) <= limit).all(1))))
    series = int(np.searchsorted(np.cumsum(lengths), row, side="right"))
    where = f" of series {series}" if len(lengths) > 1 else ""
    raise DivergenceError(
        f"The state blew up at step {row - _starts(lengths)[series]}{where}. Scale the data down, lower "
        'spectral_radius, or use a bounded activation such as "erf".'
    )


def block_rows(features: FeatureMap, width: int, lengths: NDArray[Any]) -> int:
    """Rows per streamed block: enough to run in pieces and keep BLAS efficient, within the memory budget."""
    device = features.device
    least, most = device.block_rows
    # Each series in a block has its state, and a few copies of it.
    fitting = int(device.block_bytes / (8 * (width + 4 * features.state_size / max(lengths.mean(), 1))))
    rows = min(most, max(least, fitting // 16))
    total = int(lengths.sum())
    if total < 2 * rows:  # one block is better than a full one and a remnant
        rows = total
    return max(1, min(rows, fitting))


def stream(
    features: FeatureMap,
    inputs: Array,
    lengths: NDArray[Any],
    buffer: Array,
    column: int,
    start: Array = None,
    last: Array = None,
) -> Iterator[tuple[int, Array]]:
    """Drive all series from rest, a buffer at a time. Yield the first row's number and the filled rows.

    If given, `start` holds the first state of each series instead, and `last` receives the final state of each series.
    """
    ends = np.cumsum(lengths)
    carried = features.rest(1) if start is None else start[:1]
    limit = features.limit(carried if start is None else start, inputs) if len(inputs) else None
    for begin in range(0, len(inputs), len(buffer)):
        end = min(begin + len(buffer), len(inputs))
        in_block = slice(np.searchsorted(ends, begin, side="right"), np.searchsorted(ends, end) + 1)
        starts = ends[in_block] - lengths[in_block]
        states = features.rest(len(starts)) if start is None else copy_of(start[in_block])
        block = buffer[: end - begin]
        if starts[0] < begin:
            states[:1] = carried
        lengths_in_block = np.minimum(ends[in_block], end) - np.maximum(starts, begin)
        states = drive(features, inputs[begin:end], lengths_in_block, states, block, column)
        check_bounded(block[:, column : column + features.n_features], limit, lengths, begin)
        carried = states[-1:]
        if last is not None:
            last[in_block] = states
        yield begin, block
