"""Prediction intervals from the errors of forecasts on rows that the model had not seen.

An error's size is a scale, for its lead and column, times a number whose distribution is shared by
all columns and by nearby leads. Where errors grow with the level, they are those of the logarithm.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .logarithm import Logarithm

MOST_COVERAGE = 0.99
LEVELS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, MOST_COVERAGE])
_USUAL = LEVELS.tolist().index(0.9)
_KNOTS = 16
_POOLED = 200
_MOST_POOLED = 100_000
_MOST_ZEROS = 0.1  # with more, the leaps to and from zero would make a logarithm's intervals huge


def origins_to_measure(horizon: int, width: int) -> int:
    """Many where forecasts are short and narrow, and so cheap."""
    return int(np.clip(min(25_000 / horizon, 4e6 / (horizon * width)), 32, 1000))


def _scales(errors: NDArray[Any]) -> NDArray[Any]:
    """The mean size at each lead, made to rise with the lead. `errors` is (n, H, d), with NaN where there is none."""
    from scipy.optimize import isotonic_regression

    counts = (~np.isnan(errors)).sum(0)
    leads = np.arange(errors.shape[1])
    means = np.nansum(errors, 0) / np.maximum(counts, 1)
    scales = np.zeros(errors.shape[1:])
    for column, (mean, count) in enumerate(zip(means.T, counts.T, strict=True)):
        if (seen := count > 0).any():
            scales[:, column] = np.interp(leads, leads[seen], isotonic_regression(mean[seen], weights=count[seen]).x)
    return np.maximum(scales, np.finfo(float).tiny)


def _errors(forecasts: NDArray[Any], truth: NDArray[Any], warp: Logarithm) -> NDArray[Any]:
    """A forecast that has blown up counts as missing by twice the truth's range, and none counts as worse."""
    truth, rows = warp.apply(truth), warp.apply(truth.reshape(-1, truth.shape[2]))
    errors = abs(warp.apply(forecasts) - truth)
    size = 2 * (np.fmax.reduce(rows) - np.fmin.reduce(rows))
    worst = np.fmax(size, 3 * np.quantile(np.nan_to_num(errors), 0.9, axis=(0, 1)))
    return np.where(np.isnan(truth), np.nan, np.fmin(errors, worst))


@dataclass(frozen=True, eq=False)
class Calibration:
    warp: Logarithm
    scale: NDArray[Any]  # (H, d)
    quantiles: NDArray[Any]  # (H, len(LEVELS)), of an error's size over its scale
    span: int  # how many rows the errors came from

    @classmethod
    def of(cls, forecasts: NDArray[Any], truth: NDArray[Any], span: int) -> "Calibration":
        rows = truth.reshape(-1, truth.shape[2]).astype(float)
        horizon = truth.shape[1]

        def misfit(warp: Logarithm) -> NDArray[Any]:
            """Each column's negative log-likelihood, were the warped errors Laplace's."""
            errors = _errors(forecasts, truth, warp)
            scale = _scales(errors)
            return np.nansum(errors / scale + np.log(scale) - np.log(warp.slope(truth)), (0, 1))

        warp = Logarithm.of(rows, (rows == 0).mean(0) < _MOST_ZEROS)
        if warp.knee.any():
            warp = Logarithm.of(rows, misfit(warp) < misfit(Logarithm.of(rows, False)))
        errors = _errors(forecasts, truth, warp)
        scale = _scales(errors)
        relative = errors / scale
        knots = np.unique(np.geomspace(1, horizon, _KNOTS).round())
        table = []
        counts = (~np.isnan(errors)).any(2).sum(0)
        for knot in knots:
            order = np.argsort(abs(np.log(np.arange(1, horizon + 1) / knot)), kind="stable")
            pooled = relative[:, order[: max(int(knot) // 2, np.searchsorted(counts[order].cumsum(), _POOLED) + 1)]]
            pooled = pooled[(pooled > 0) | ((pooled == 0) & (scale[-1] > np.finfo(float).tiny))]
            pooled = pooled[:: 1 + len(pooled) // _MOST_POOLED]
            table.append(np.quantile(pooled, LEVELS) if len(pooled) else 0 * LEVELS)
        quantiles = np.stack([np.interp(np.arange(1, horizon + 1), knots, level) for level in np.array(table).T], 1)
        return cls(warp, scale, quantiles, span)

    def for_columns(self, values: NDArray[Any]) -> "Calibration":
        """For other columns, of which nothing is known but these values: each misses by twice its mean deviation."""
        deviation = np.nanmean(abs(values - np.nanmean(values, axis=0)), axis=0)
        scale = np.tile(np.maximum(2 * deviation.astype(float), np.finfo(float).tiny), (len(self.scale), 1))
        return replace(self, warp=Logarithm.of(values.astype(float), False), scale=scale)

    def with_column(
        self, column: int, other: "Calibration", source: int, skipped: int, values: NDArray[Any]
    ) -> "Calibration":
        """With a column taken from another calibration, for `values` that stopped `skipped` rows before the origin."""
        warp = Logarithm(self.warp.shift.copy(), self.warp.knee.copy())
        warp.shift[column] = other.warp.shift[source]
        warp.knee[column] = other.warp.knee[source]
        warped = Logarithm(warp.shift[[column]], warp.knee[[column]]).apply(values[:, None])
        leads = skipped + np.arange(len(self.scale))
        measured = np.minimum(leads, len(other.scale) - 1)
        ours = self.quantiles[:, _USUAL]
        theirs = other.quantiles[measured, _USUAL]
        own = other.scale[measured, source] * np.divide(theirs, ours, out=np.ones_like(ours), where=ours > 0)
        # Past what was measured, errors grow as a random walk's, up to those of knowing only the column's mean.
        grown = np.minimum(own * np.sqrt((leads + 1) / (measured + 1)), np.nanmean(abs(warped - np.nanmean(warped))))
        scale = self.scale.copy()
        scale[:, column] = np.maximum(np.maximum(own, grown), np.finfo(float).tiny)
        return replace(self, warp=warp, scale=scale)

    def bounds(self, forecasts: NDArray[Any], coverage: float) -> tuple[NDArray[Any], NDArray[Any]]:
        horizon = forecasts.shape[1]
        tail = (1 + coverage) / 2
        weights = np.array([np.interp(coverage, LEVELS, level) for level in np.eye(len(LEVELS))])
        # Forecasts overlap, so a long lead has few independent errors. Student's t allows for that.
        freedom = 1 + self.span / np.arange(1, horizon + 1)
        sizes = self.quantiles[:horizon] @ weights * special.stdtrit(freedom, tail) / special.ndtri(tail)
        half = self.scale[:horizon] * sizes[:, None]
        centre = self.warp.apply(forecasts.astype(float))
        lower, upper = self.warp.undo(centre - half), self.warp.undo(centre + half)
        return np.minimum(lower, forecasts), np.maximum(upper, forecasts)
