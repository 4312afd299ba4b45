"""What was done to each column, in words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch

_MOST_DESCRIBED = 12  # columns


def _blend(models: dict[str, NDArray[Any]], column: int) -> str:
    shares = sorted(((float(each[column]), name) for name, each in models.items() if each[column]), reverse=True)
    return ", ".join(f"{share:.0%} {name}" for share, name in shares) if len(shares) > 1 else shares[0][1]


def describe(batch: LabelledBatch, models: dict[str, NDArray[Any]], noise: NDArray[Any], scale: NDArray[Any]) -> str:
    """`models` has each candidate's share of each column, and `noise` is in units of `scale`."""
    lines = []
    n_gaps = np.isnan(batch.values).sum(axis=0)
    for column in range(min(batch.width, _MOST_DESCRIBED)):
        done = "found no noise"
        if noise[column]:
            size = noise[column] * scale[column]
            done = f"took out noise of {size:.3g} ({100 * noise[column]:.3g}% of its standard deviation)"
        if n_gaps[column]:
            done += f", and filled {n_gaps[column]:,} missing value{'s' if n_gaps[column] > 1 else ''}"
        if noise[column] or n_gaps[column]:
            done += f". Model: {_blend(models, column)}"
        lines.append(f"{batch.column_name(column)}: {done}.")
    if batch.width > _MOST_DESCRIBED:
        percents = 100 * noise[_MOST_DESCRIBED:]
        chief = max(models, key=lambda name: models[name][_MOST_DESCRIBED:].sum())
        lines.append(
            f"The other {len(percents):,}: took out noise of {percents.min():.3g}% to {percents.max():.3g}%, "
            f"and filled {n_gaps[_MOST_DESCRIBED:].sum():,} missing values. Chief model: {chief}."
        )
    return "\n".join(lines)
