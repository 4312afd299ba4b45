"""Prediction intervals from the errors of forecasts on rows that the model had not seen.

An error's size is a scale, for its lead and column, times a number whose distribution is shared by
all columns and by nearby leads. Where errors grow with the level, they are those of the logarithm.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .logarithm import Logarithm

MOST_COVERAGE = 0.99
LEVELS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, MOST_COVERAGE])
_USUAL = LEVELS.tolist().index(0.9)  # the level at which two calibrations are compared
_KNOTS = 16  # leads at which quantiles are measured; those between are interpolated
_POOLED = 200  # forecast rows that a knot gathers from the leads near it
_MOST_POOLED = 100_000  # errors; more are thinned out
_ROUNDING = 1e-12  # the least half width, beside the forecast: an exact model's rounding grows past what was measured
_MOST_ZEROS = 0.1  # with more, the leaps to and from zero would make a logarithm's intervals huge
_MOST_ONE_STEP_ERRORS = 256
_FEWEST_ONE_STEP_ERRORS = 5  # with fewer, normal ones stand in
_MEAN_NORMAL_SIZE = (2 / np.pi) ** 0.5
_LARGEST_LOG_ERROR = 5.0
_FEWEST_WHOLE = 8  # fewer values may all be whole by chance
_LONGEST_BLOCK = 20  # the mean number of errors that a path takes in their own order
_FEWEST_BLOCKS = 6  # in the errors; longer blocks of centred errors would sum to too little


def origins_to_measure(horizon: int, width: int) -> int:
    """Many where forecasts are short and narrow, and so cheap."""
    return int(np.clip(min(25_000 / horizon, 4e6 / (horizon * width)), 32, 1000))


def one_step_errors_to_keep(width: int) -> int:
    """Fewer of a wide field's, which would swell its file."""
    return int(np.clip((1 << 16) // width, 32, _MOST_ONE_STEP_ERRORS))


def _scales(errors: NDArray[Any]) -> NDArray[Any]:
    """The mean size at each lead, made to rise with the lead. `errors` is (n, H, d), with NaN where there is none."""
    from scipy.optimize import isotonic_regression

    counts = (~np.isnan(errors)).sum(0)
    leads = np.arange(errors.shape[1])
    means = np.nansum(errors, 0) / np.maximum(counts, 1)
    scales = np.zeros(errors.shape[1:])
    for column, (mean, count) in enumerate(zip(means.T, counts.T, strict=True)):
        seen = count > 0
        if seen.any():
            scales[:, column] = np.interp(leads, leads[seen], isotonic_regression(mean[seen], weights=count[seen]).x)
    return np.maximum(scales, np.finfo(float).tiny)


def _errors(forecasts: NDArray[Any], truth: NDArray[Any], warp: Logarithm) -> NDArray[Any]:
    """A forecast that has blown up counts as missing by twice the truth's range, and none counts as worse."""
    truth = warp.apply(truth)
    errors = abs(warp.apply(forecasts) - truth)
    rows = truth.reshape(-1, truth.shape[2])
    value_range = np.fmax.reduce(rows) - np.fmin.reduce(rows)
    worst = np.fmax(2 * value_range, 3 * np.quantile(np.nan_to_num(errors), 0.9, axis=(0, 1)))
    return np.where(np.isnan(truth), np.nan, np.fmin(errors, worst))


def _likeliest_warp(forecasts: NDArray[Any], truth: NDArray[Any]) -> Logarithm:
    """A logarithm for each column whose errors are likelier with one."""
    rows = truth.reshape(-1, truth.shape[2]).astype(float)

    def misfit(warp: Logarithm) -> NDArray[Any]:
        """Each column's negative log-likelihood, were the warped errors Laplace's."""
        errors = _errors(forecasts, truth, warp)
        scale = _scales(errors)
        return np.nansum(errors / scale + np.log(scale) - np.log(warp.slope(truth)), (0, 1))

    warp = Logarithm.of(rows, wanted=(rows == 0).mean(0) < _MOST_ZEROS)
    if not warp.knee.any():
        return warp
    identity = Logarithm.of(rows, wanted=False)
    return Logarithm.of(rows, wanted=misfit(warp) < misfit(identity))


def _quantiles(errors: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    """(H, len(LEVELS)): the quantiles of the errors over their scale, pooled over columns and nearby leads."""
    horizon = errors.shape[1]
    leads = np.arange(1, horizon + 1)
    relative = errors / scale
    counts = (~np.isnan(errors)).any(2).sum(0)
    has_errors = scale[-1] > np.finfo(float).tiny  # a column that is always exact says nothing of the others
    knots = np.unique(np.geomspace(1, horizon, _KNOTS).round())
    at_knots = []
    for knot in knots:
        nearest = np.argsort(abs(np.log(leads / knot)), kind="stable")
        n_leads = max(int(knot) // 2, int(np.searchsorted(counts[nearest].cumsum(), _POOLED)) + 1)
        pooled = relative[:, nearest[:n_leads]]
        pooled = pooled[(pooled > 0) | ((pooled == 0) & has_errors)]
        pooled = pooled[:: 1 + len(pooled) // _MOST_POOLED]
        at_knots.append(np.quantile(pooled, LEVELS) if len(pooled) else np.zeros(len(LEVELS)))
    return np.stack([np.interp(leads, knots, level) for level in np.array(at_knots).T], 1)


def _centred(errors: NDArray[Any], warp: Logarithm) -> NDArray[Any]:
    """The mean of a few errors is mostly chance, and a closed loop would add it up into a trend.

    Under a logarithm, an unbiased model's mean error lies between 0, if it forecasts logarithms, and a little
    less, if it forecasts the values. So much of the mean is kept.
    """
    mean = errors.mean(axis=0)
    centred = errors - mean
    least = -np.log(np.exp(np.where(warp.knee > 0, centred, 0).clip(None, _LARGEST_LOG_ERROR)).mean(axis=0))
    return centred + np.clip(mean, np.minimum(least, 0), 0)


def _are_whole(values: NDArray[Any]) -> NDArray[Any]:
    """Which columns hold only whole numbers."""
    is_whole = values == np.rint(values)
    return (is_whole | np.isnan(values)).all(axis=0) & (is_whole.sum(axis=0) >= _FEWEST_WHOLE)


def _normal_errors(n_rows: int, column: int) -> NDArray[Any]:
    """For a column whose errors were not measured: normal quantiles of mean size 1, in an order of its own."""
    quantiles = special.ndtri((np.arange(n_rows) + 0.5) / n_rows)
    return np.random.default_rng(column).permutation(quantiles) / _MEAN_NORMAL_SIZE


def _block_length(errors: NDArray[Any]) -> float:
    """1 unless an error clearly foretells the next, as where a model that is made for long leads is a mean."""
    centred = errors - errors.mean(axis=0)
    centred /= np.maximum(abs(centred).max(axis=0), np.finfo(float).tiny)
    correlations = (centred[1:] * centred[:-1]).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1)
    if len(errors) * (correlations**2).mean() < 4:  # two standard errors
        return 1.0
    return float(np.clip(len(errors) / _FEWEST_BLOCKS, 1, _LONGEST_BLOCK))


@dataclass(frozen=True, eq=False)
class Calibration:
    warp: Logarithm
    scale: NDArray[Any]  # (H, d)
    quantiles: NDArray[Any]  # (H, len(LEVELS)), of an error's size over its scale
    span: int  # how many rows the errors came from
    # Older files have neither of these.
    one_step_errors: NDArray[Any] | None = None  # (n, d): truth minus forecast in the warp, in the order of time
    is_whole: NDArray[Any] | None = None  # (d,): which columns held only whole numbers
    noise_gain: float = 1.0  # for a model with its own noise: the factor on its doubts that those errors call for

    @classmethod
    def of(cls, forecasts: NDArray[Any], truth: NDArray[Any], span: int) -> Calibration:
        """From forecasts and their truth, each (n, H, d)."""
        warp = _likeliest_warp(forecasts, truth)
        errors = _errors(forecasts, truth, warp)
        scale = _scales(errors)
        return cls(warp, scale, _quantiles(errors, scale), span)

    def with_one_step_errors(self, forecasts: NDArray[Any], truth: NDArray[Any]) -> Calibration:
        """With what sample paths need, from forecasts of successive rows and their truth, each (n, 1, d)."""
        errors = (np.sign(truth - forecasts) * _errors(forecasts, truth, self.warp))[:, 0]
        errors = errors[~np.isnan(errors).all(axis=1)]
        is_whole = _are_whole(truth[:, 0])
        if len(errors) < _FEWEST_ONE_STEP_ERRORS:
            return replace(self, is_whole=is_whole)
        for column in np.flatnonzero(np.isnan(errors).any(axis=0)).tolist():
            is_gap = np.isnan(errors[:, column])
            if (~is_gap).sum() < _FEWEST_ONE_STEP_ERRORS:
                errors[:, column] = self.scale[0, column] * _normal_errors(len(errors), column)
            else:
                errors[is_gap, column] = np.resize(errors[~is_gap, column], is_gap.sum())
        return replace(self, one_step_errors=_centred(errors, self.warp), is_whole=is_whole)

    def for_columns(self, values: NDArray[Any]) -> Calibration:
        """For other columns, of which nothing is known but these values: each misses by twice its mean deviation."""
        deviation = np.nanmean(abs(values - np.nanmean(values, axis=0)), axis=0)
        scale = np.tile(np.maximum(2 * deviation.astype(float), np.finfo(float).tiny), (len(self.scale), 1))
        warp = Logarithm.of(values.astype(float), wanted=False)
        n_errors = one_step_errors_to_keep(values.shape[1])
        errors = scale[0] * np.column_stack([_normal_errors(n_errors, column) for column in range(values.shape[1])])
        return replace(self, warp=warp, scale=scale, one_step_errors=errors, is_whole=_are_whole(values))

    def with_column(
        self, column: int, other: Calibration, source: int, skipped: int, values: NDArray[Any]
    ) -> Calibration:
        """With a column taken from another calibration, for `values` that stopped `skipped` rows before the origin."""
        warp = Logarithm(self.warp.shift.copy(), self.warp.knee.copy())
        warp.shift[column] = other.warp.shift[source]
        warp.knee[column] = other.warp.knee[source]
        warped = Logarithm(warp.shift[[column]], warp.knee[[column]]).apply(values[:, None])
        leads = skipped + np.arange(len(self.scale))
        measured = np.minimum(leads, len(other.scale) - 1)
        our_quantile = self.quantiles[:, _USUAL]
        their_quantile = other.quantiles[measured, _USUAL]
        ratio = np.divide(their_quantile, our_quantile, out=np.ones_like(our_quantile), where=our_quantile > 0)
        borrowed = other.scale[measured, source] * ratio
        # Past what was measured, errors grow as a random walk's, up to those of knowing only the column's mean.
        mean_deviation = np.nanmean(abs(warped - np.nanmean(warped)))
        grown = np.minimum(borrowed * np.sqrt((leads + 1) / (measured + 1)), mean_deviation)
        scale = self.scale.copy()
        scale[:, column] = np.maximum(np.maximum(borrowed, grown), np.finfo(float).tiny)
        errors = self.one_step_errors
        if errors is not None:
            errors = errors.copy()
            if other.one_step_errors is None:
                errors[:, column] = other.scale[0, source] * _normal_errors(len(errors), column)
            else:
                # Columns from one calibration get the same rows of it, and so stay correlated.
                theirs = other.one_step_errors[:, source]
                repeated = np.resize(theirs, len(errors))
                errors[:, column] = repeated - repeated.mean() + theirs.mean()
        return replace(self, warp=warp, scale=scale, one_step_errors=errors)

    def draw_errors(self, shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[NDArray[Any]]:
        """Errors in the warp, (*shape, d), for one step after another: the stationary bootstrap of whole rows."""
        errors = self.one_step_errors
        while errors is None:
            yield rng.standard_normal((*shape, self.scale.shape[1])) * self.scale[0] / _MEAN_NORMAL_SIZE
        rows = rng.integers(len(errors), size=shape)
        # A column that stopped before the origin misses its first row by more than one step's error.
        sizes = abs(errors).mean(axis=0)
        yield errors[rows] / np.where(sizes > 0, sizes, 1) * np.maximum(sizes, self.scale[0])
        chance_of_jump = 1 / _block_length(errors)
        while True:
            jumps = rng.random(shape) < chance_of_jump
            rows = np.where(jumps, rng.integers(len(errors), size=shape), (rows + 1) % len(errors))
            yield errors[rows]

    def half_widths(self, horizon: int, coverage: float) -> NDArray[Any]:
        """Of the intervals in the warp, (horizon, d)."""
        tail = (1 + coverage) / 2
        weights = np.array([np.interp(coverage, LEVELS, level) for level in np.eye(len(LEVELS))])
        # Forecasts overlap, so a long lead has few independent errors. Student's t allows for that.
        freedom = 1 + self.span / np.arange(1, horizon + 1)
        sizes = self.quantiles[:horizon] @ weights * special.stdtrit(freedom, tail) / special.ndtri(tail)
        return self.scale[:horizon] * sizes[:, None]

    def bounds(self, forecasts: NDArray[Any], coverage: float) -> tuple[NDArray[Any], NDArray[Any]]:
        half_width = self.half_widths(forecasts.shape[1], coverage)
        centre = self.warp.apply(forecasts.astype(float))
        half_width = np.maximum(half_width, _ROUNDING * abs(centre))
        lower, upper = self.warp.undo(centre - half_width), self.warp.undo(centre + half_width)
        return np.minimum(lower, forecasts), np.maximum(upper, forecasts)
