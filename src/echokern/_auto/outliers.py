"""Values so far out that they are taken for faults, such as a logger's 9999."""

from dataclasses import replace

import numpy as np

from .._schema import Given

_RANGES_BEYOND, _ROWS_PER_OUTLIER, _FEWEST_ROWS = 3.0, 500, 20


def without_outliers(given: Given) -> tuple[Given, str]:
    """With gaps in their place, and a sentence that says so if there were any.

    One value at each end of a column, and one more for every 500 rows, may be an outlier. It is one if it
    lies beyond the range of the rest by three times that range. So spikes that recur are kept.
    """
    values, wrong = given.values, np.zeros(given.values.shape, bool)
    for number, column in enumerate(values.T):
        present = column[~np.isnan(column)]
        if len(present) >= _FEWEST_ROWS:
            spare = 1 + len(present) // _ROWS_PER_OUTLIER
            low, high = np.partition(present, [spare, -1 - spare])[[spare, -1 - spare]]
            reach = _RANGES_BEYOND * (high - low) or np.inf
            wrong[:, number] = (column < low - reach) | (column > high + reach)
    if not wrong.any():
        return given, ""
    count, row, example = wrong.sum(), int(wrong.any(1).argmax()), values[wrong][0]
    words = (
        f" Took {count} value{'s' * int(count > 1)} far outside the rest for gaps, such as {example:g} in row {row}."
    )
    return given._replace(series=replace(given.series, values=np.where(wrong, np.nan, values))), words
