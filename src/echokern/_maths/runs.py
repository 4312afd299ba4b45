"""Several runs of one system, each at its own constant inputs: a setting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .batch import SeriesBatch


def held_inputs(rows: SeriesBatch) -> NDArray[Any] | None:
    """Each series' setting, (n, k), if every input is constant within each series and some differ between them."""
    if len(rows.lengths) < 2 or not rows.known.shape[1]:
        return None
    lows = np.fmin.reduceat(rows.known, rows.starts)
    is_held = (lows == np.fmax.reduceat(rows.known, rows.starts)).all()
    return lows if is_held and (lows != lows[0]).any() else None


def spread_over_settings(rows: SeriesBatch, count: int) -> list[int]:
    """The numbers of up to so many series, from the lowest last inputs to the highest."""
    in_order = np.lexsort(rows.known[rows.ends - 1].T)
    return in_order[np.linspace(0, len(in_order) - 1, min(count, len(in_order))).round().astype(int)].tolist()
