"""Pictures of forecasts. Each function draws on Matplotlib axes, and returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ._data.clock import Clock, as_times
from ._data.labelled import by_name
from ._data.series import is_labelled, numbers, read_series
from ._support import settings

__all__ = ["attractor", "error_by_horizon", "forecast", "space_time"]


def _axes(ax: Axes | None) -> Axes:
    import matplotlib.pyplot as plt

    if not isinstance(ax, Axes | None):
        raise ValueError(f"ax must be Matplotlib axes, not a {type(ax).__name__}. To add a series, call again with ax.")
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _timed(series: Any) -> pd.DataFrame:
    """Oldest first, under an index of times or of steps."""
    frame = pd.DataFrame(series)
    times = (
        as_times(frame.index) if is_labelled(series) and len(frame) else frame.index.rename(frame.index.name or "step")
    )
    return frame.reset_index(drop=True) if times is None else frame.set_axis(times).sort_index()


def _drawable(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.dtype.kind == "m":
        return frame.set_axis(frame.index.total_seconds().rename("seconds"))
    return frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame


def _literal(text: Any) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def _label_time(ax: Axes, index: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel(_literal(index.name or "time"))
    if isinstance(index, pd.DatetimeIndex):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator(), tz=index.tz))
    elif index.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def forecast(
    history: ArrayLike, forecast: ArrayLike, ax: Axes | None = None, *, interval: Sequence[Any] | None = None
) -> Axes:
    """Draw the end of a series, three times as long as its forecast, and the forecast after it.

    `interval` is `(lower, upper)`, as `forecast_interval` returns it, and is shaded.
    """
    past = _timed(history)
    names = list(past.columns) if isinstance(history, pd.DataFrame) and isinstance(forecast, pd.DataFrame) else None
    future, interval = _timed(by_name(forecast, names, "forecast")), interval or ()
    if past.shape[1] != future.shape[1]:
        raise ValueError(f"history has {past.shape[1]} columns, but forecast has {future.shape[1]}.")
    if len(past) and not (is_labelled(forecast) and is_labelled(history)):
        future = future.set_axis(Clock.ending(past.index).labels(1, len(future)))
    ax, past, future = _axes(ax), _drawable(past.iloc[-max(3 * len(future), 50) :]), _drawable(future)
    bounds = [np.asarray(by_name(bound, names, "interval"), float).reshape(len(bound), -1) for bound in interval]
    if any(bound.shape != future.shape for bound in bounds):
        raise ValueError(f"interval must be two bounds of the forecast's shape, {future.shape}.")
    single, lines = past.shape[1] == 1, []
    for number in range(past.shape[1]):
        lines += ax.plot(past.index, past.iloc[:, number], color=f"C{number}", linewidth=1)
        style: dict[str, Any] = {"color": "C1"} if single else {"color": f"C{number}", "linestyle": "--"}
        ahead: list[Any] = ax.plot(future.index, future.iloc[:, number], marker="." if len(future) < 3 else "", **style)
        if bounds:
            lower, upper = (bound[:, number] for bound in bounds)
            ahead.append(ax.fill_between(future.index, lower, upper, color=style["color"], alpha=0.25))
    for end in past.index[-1:]:
        ax.axvline(end, color="0.7", linewidth=0.8)
    _label_time(ax, past.index if len(past) else future.index)
    titles = [_literal(name) for name in past.columns]
    ax.set_ylabel(titles[0] if single and isinstance(past.columns[0], str) else "value")
    handles, labels = (lines + ahead, ["data", "forecast", "interval"][: 1 + len(ahead)]) if single else (lines, titles)
    absent = single and not len(past)
    ax.legend(handles[absent:], labels[absent:], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def space_time(field: ArrayLike, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw a wide series as an image, with time across and columns up. `style` goes to `pcolormesh`."""
    ax, frame = _axes(ax), _drawable(_timed(field))
    style = {"cmap": "RdBu_r", "rasterized": True, **style}
    ax.pcolormesh(frame.index, np.arange(frame.shape[1]), numbers(frame, "field").T, **style)
    _label_time(ax, frame.index)
    ax.set_ylabel("column")
    return ax


def error_by_horizon(errors: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw errors against the steps ahead: one curve, or one for each column of a table.

    The scale is logarithmic if they span more than two powers of ten.
    """
    ax, frame = _axes(ax), pd.DataFrame(errors)
    values = frame.to_numpy(float)
    lines = ax.plot(np.arange(1, len(frame) + 1), values, marker="." if len(frame) < 30 else "")
    finite = values[np.isfinite(values) & (values > 0)]
    if len(finite) and finite.max() > 100 * finite.min():
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)
    ax.set(xlabel="steps ahead", ylabel="mean error")
    ax.locator_params("x", integer=True)
    if isinstance(errors, pd.DataFrame):
        ax.legend(lines, [_literal(name) for name in frame.columns], frameon=False)
    return ax


def attractor(
    series: ArrayLike, ax: Axes | None = None, *, columns: Any = None, lag: int | None = None, **style: Any
) -> Axes:
    """Draw one column against another: by default the first and the last, or all three on 3-D axes.

    `columns` chooses others, by name or position. A single column is drawn against itself `lag` rows
    earlier, by default where its autocorrelation has fallen to a half. `style` goes to `plot`, so a
    second call can add a forecast.
    """
    ax, frame = _axes(ax), pd.DataFrame(series)
    count, names = 3 if ax.name == "3d" else 2, list(frame.columns)
    if columns is not None:
        wanted = [columns] if np.isscalar(columns) else list(columns)
        if not (set(wanted) <= set(names) or set(wanted) <= set(range(-len(names), len(names)))):
            raise ValueError(f"columns is {columns!r}, but the series has {names}.")
        frame = frame[wanted] if set(wanted) <= set(names) else frame.iloc[:, wanted]
    elif len(names) > count:
        frame = frame.iloc[:, [0, -1] if count == 2 else [0, 1, 2]]
    values = read_series(frame.to_numpy(), "series", gaps=True).values
    labels = [_literal(name) if isinstance(name, str) else f"column {name}" for name in frame.columns]
    if len(labels) == 1:
        centred = np.nan_to_num(values[:, 0] - np.nanmean(values))
        likeness = np.fft.irfft(abs(np.fft.rfft(centred, 2 * len(centred))) ** 2)
        lag = max(1, int((likeness < likeness[0] / 2).argmax())) if lag is None else settings.whole("lag", lag)
        values = np.column_stack([frame.shift(lag * back) for back in range(count)])
        labels += [f"{labels[0]}, {lag * back} rows earlier" for back in range(1, count)]
    if len(labels) != count:
        raise ValueError(f"These axes take 1 or {count} columns, not {len(labels)}.")
    style = {"linewidth": 0.5, **style}
    ax.plot(*values.T, **style)
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), labels, strict=False)))
    return ax
