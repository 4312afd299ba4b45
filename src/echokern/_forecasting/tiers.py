"""Sort columns into tiers by the rows they cover, so that a weekly, late or stopped one costs a full one nothing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._maths.gaps import has_gaps

_COVERED = 2 / 3  # the share of another column's rows
# A column has stopped once it lacks this share of the rows at the end, within these bounds.
_STOPPED = 0.05
_SHORTEST_STOP = 5
_LONGEST_STOP = 200


class Tier(NamedTuple):
    columns: list[int]  # that it forecasts
    read: list[int]  # those, and the fuller ones that are there wherever they are


def find_tiers(batch: LabelledBatch) -> list[Tier]:
    """The fullest tier first. With no gaps, or only scattered ones, there is one."""
    everything = list(range(batch.width))
    if len(everything) == 1 or not has_gaps(batch.values):
        return [Tier(everything, everything)]
    present = ~np.isnan(batch.values)
    steps = present[1:] & present[:-1]  # a step needs a value in two rows running
    n_absent = rows_since_last(batch.values)
    stopped_after = np.clip(_STOPPED * batch.n_rows, _SHORTEST_STOP, _LONGEST_STOP)
    remaining = sorted(everything, key=lambda column: (-steps[:, column].sum(), -present[:, column].sum()))
    tiers: list[Tier] = []
    while remaining:
        fullest = remaining[0]
        has_steps = steps[:, fullest].sum() >= present[:, fullest].sum() / 4
        covering = covers(steps, steps[:, fullest]) if has_steps else covers(present, present[:, fullest])
        covering &= n_absent <= n_absent[fullest] + stopped_after
        columns = sorted(column for column in remaining if covering[column])
        fuller = [column for tier in tiers for column in tier.columns if covering[column] and has_steps]
        tiers.append(Tier(columns, sorted(columns + fuller)))
        remaining = [column for column in remaining if not covering[column]]
    return tiers


def covers(present: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """Which columns are present in most of the wanted rows."""
    return present[wanted].sum(axis=0) >= _COVERED * wanted.sum()


def rows_since_last(values: NDArray[Any]) -> NDArray[Any]:
    """For each column, how many rows follow its last value."""
    return (~np.isnan(values))[::-1].argmax(axis=0)
