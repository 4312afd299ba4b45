"""From scaled rows to observers: race on the newest rows, and then fit on more."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu.blas_threads import blas_threads_for
from ..batch import SeriesBatch
from .dead_time import delayed
from .descent import Fit, descend, free_run_errors
from .observer import Observer
from .race import Form, plainest, race, smooth_columns, with_rivals

_RACED_ROWS = 8000
_RACED_IF_SMOOTH = 25_000
_FITTED_ROWS = 100_000
_ROWS_TO_START_ON = 50
_STEPS = 12
_ALIKE = 0.5  # scores that differ by less are equally good


class Finishers(NamedTuple):
    """Fitted on the rows that were raced on. Both are empty if the race was given up, or nothing was stable."""

    best: dict[Observer, float]  # best first, each with the weight that it deserves in a mean
    linear: list[Observer]  # the plainest without units that is about as good as any


def fit_observers(rows: SeriesBatch, form: Form, seed: int, count: int, gives_up: bool) -> Finishers:
    """With up to `count` of the best, which grew independently."""
    raced = rows.newest(_RACED_IF_SMOOTH if smooth_columns(rows).all() else _RACED_ROWS)
    with blas_threads_for(0):
        entrants = race(raced, form, seed, gives_up)
        if not entrants:
            return Finishers({}, [])
        leaders = with_rivals(entrants, count)
        best = {
            Observer.of(each.best, each.delays, each.rows): math.exp(
                min(0, _ALIKE + leaders[0].best_score - each.best_score)
            )
            for each in leaders
        }
        if count == 1:
            return Finishers(best, [])
        linear = plainest([each.fits[0] for each in entrants])
        owner = next(each for each in entrants if each.fits[0] is linear)
        return Finishers(best, [Observer.of(linear, owner.delays, owner.rows)])


def refit_observer(observer: Observer, rows: SeriesBatch) -> Observer:
    """In the same form, on these rows. It stays as it is if its runs there are unstable."""
    rows = delayed(rows, observer.delays).newest(_FITTED_ROWS)
    with blas_threads_for(0), np.errstate(all="ignore"):
        fit = descend(Fit(observer.network, _likeliest_starts(observer, rows)), rows, _STEPS)
        return Observer.of(fit, observer.delays, rows) if np.isfinite(fit.error) else observer


def _likeliest_starts(observer: Observer, rows: SeriesBatch) -> NDArray[Any]:
    """For each series the home whose run begins most like it, and then moved to fit it better."""
    first = rows.heads(_ROWS_TO_START_ON)
    homes = observer.homes_before(rows)
    squares = np.array([free_run_errors(Fit(observer.network, starts), first) ** 2 for starts in homes])
    totals = np.nan_to_num(np.add.reduceat(squares.sum(axis=2), first.starts, axis=1), nan=np.inf)
    fit = Fit(observer.network, homes[totals.argmin(axis=0), np.arange(len(rows.lengths))])
    return descend(fit, rows.heads(10 * _ROWS_TO_START_ON), _STEPS, only_starts=True).starts
