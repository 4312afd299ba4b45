"""Fits, searches and forecasts on a Dask cluster. This module needs the `dask` extra."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._data.schema import Schema, read_batch
from .._data.series import is_labelled
from .._devices import get_device
from .._devices.base import to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._forecasting.base import BaseForecaster, read_training
from .._forecasting.forecaster import Forecaster
from .._maths.normal_equations import Summary, cholesky_is_accurate
from .._maths.ridge import merged, ridge
from .._maths.training import linear_readout, unexplained
from .._readout.fitting import LEAST_ALPHA, alpha_for, on_host
from .._selection.auto import AutoForecaster
from .._selection.distribution import DISTRIBUTOR
from .._support import settings
from . import pieces

try:
    import dask
    import dask.array
    from distributed import Client, get_client
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('A cluster needs Dask: pip install "dask[distributed]"') from error

__all__ = ["fit", "forecast_each", "using"]

Model = TypeVar("Model", bound=BaseForecaster)
_PIECES_PER_THREAD, _MERGED_AT_ONCE, _SECONDS_TO_CONNECT = 2, 4, 10


def _itself(value: Any) -> Any:
    return value


def _placed(client: Client, value: Any) -> Any:
    """On a worker. Unlike scattered data, it comes back if that worker dies."""
    return client.submit(partial(_itself, value), key=f"echokern-{uuid4().hex}")


def _on_one_thread(function: Callable[..., Any], shared: Any, boxed: Callable[[], Any]) -> Any:
    with blas_threads_for(0):
        return function(shared, boxed())


@contextmanager
def using(client: Client | None = None) -> Iterator[None]:
    """Within this block, every `AutoForecaster` runs its trials on the cluster, also in a backtest.

    The choice is the one that a single machine makes. The last fit runs here.
    """
    client = client or get_client()
    placed: dict[int, tuple[Any, Any]] = {}

    def distributor(function: Callable[..., Any], shared: Any, jobs: Sequence[Any]) -> Iterator[Any]:
        if id(shared) not in placed:
            placed[id(shared)] = shared, _placed(client, shared)  # holding it keeps its id its own
        there = placed[id(shared)][1]
        futures = [client.submit(_on_one_thread, function, there, partial(_itself, job), pure=False) for job in jobs]
        return (future.result() for future in futures)

    token = DISTRIBUTOR.set(distributor)
    try:
        yield
    finally:
        DISTRIBUTOR.reset(token)


def connected(address: str) -> Client:
    """A client of a cluster that has workers. Without any, a search would wait for ever."""
    client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
    except TimeoutError:
        client.close()
        raise OSError(f"The cluster at {address} has no workers.") from None
    return client


def _cut(client: Client, y: Any, X: Any) -> tuple[list[Any], bool]:
    """Pieces that a worker can make or fetch, and whether they are one series."""
    if isinstance(y, dask.array.Array):
        if X is not None and np.shape(X)[: max(1, y.ndim - 1)] != y.shape[: max(1, y.ndim - 1)]:
            raise ValueError(f"X has shape {np.shape(X)}, but needs a row for each row of y, whose shape is {y.shape}.")

        def chunks(array: Any) -> Any:
            array = dask.array.asarray(array)
            # A chunk of one row of a one-column series could not be told from a row, so all get a column axis.
            array = array[:, None] if array.ndim == 1 else array
            return array.rechunk((sizes, *array.shape[1:])).to_delayed().ravel()

        sizes = tuple(size for size in y.chunks[0] if size)
        return list(zip(chunks(y), [None] * len(sizes) if X is None else chunks(X), strict=True)), y.ndim < 3
    if not (isinstance(y, list | tuple) and y and (X is None or (isinstance(X, list | tuple) and len(X) == len(y)))):
        raise ValueError("y must be a Dask array or a list of series, and X None or the same.")

    def grouped(items: Any, group: Any) -> Any:
        lazy = (
            item if dask.is_dask_collection(item) or hasattr(item, "key") else _placed(client, item)
            for item in items[group[0] : group[-1] + 1]
        )
        return dask.delayed(list)(list(lazy))

    groups = np.array_split(
        np.arange(len(y)), min(len(y), _PIECES_PER_THREAD * max(1, sum(client.nthreads().values())))
    )
    return [(grouped(y, group), X and grouped(X, group)) for group in groups], len(y) == 1


def _sample(piece: pieces.Piece) -> Any:
    batch = read_batch(*piece, ("y", "X"), None)
    sample = batch.part(max(0, int(batch.lengths[0]) - 2), int(batch.lengths[0]))
    return sample.with_table(sample.table)


def _merge(device: str, *summaries: Summary) -> Summary:
    return reduce(partial(merged, get_device(device)), summaries)


def _fit_in_pieces(client: Client, blank: Forecaster, y: Any, X: Any) -> Forecaster:
    def task(function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function, pure=False)(*arguments)

    def result(work: Any) -> Any:
        return client.gather(client.compute(work))

    parts, single = _cut(client, y, X)
    sample = result(task(_sample, parts[0]))
    named = _placed(client, Schema.of(sample, False))
    statistics = pieces.ColumnStatistics.joined(
        result([task(pieces.ColumnStatistics.of, part, named, blank.missing) for part in parts])
    )
    flat = getattr(y, "ndim", 0) == 1
    sample = sample.replacing(
        layout=replace(sample.layout, single=single, flat=flat or (single and sample.layout.flat))
    )
    model = pieces.begun(
        blank, sample, statistics, int(statistics.lengths.sum() if single else statistics.lengths.min())
    )
    device, there = get_device(model._device), _placed(client, model)

    carried_states = [_placed(client, pieces.CarriedState.first(model))]
    for part in parts:
        carried_states.append(task(pieces.handed_on, there, part, carried_states[-1], single))
    carried_states[1:] = client.persist(carried_states[1:])

    def summed(as_factor: bool) -> Summary:
        level = [task(pieces.summarised, there, *each, as_factor) for each in zip(parts, carried_states, strict=False)]
        while len(level) > 1:
            level = [
                task(_merge, model._device, *level[i : i + _MERGED_AT_ONCE])
                for i in range(0, len(level), _MERGED_AT_ONCE)
            ]
        return result(level[0])

    alpha = settings.alpha(model.alpha)
    used = LEAST_ALPHA if alpha is None else alpha
    summary = summed(as_factor=not cholesky_is_accurate(used, statistics.lengths.sum()))
    if not (summary.is_factor or cholesky_is_accurate(used, float(summary.matrix.trace()))):
        summary = summed(as_factor=True)
    solve = partial(ridge, device, list, 0, len(summary.matrix), earlier=summary)
    solution = solve([used])
    if alpha is None:
        weights = _placed(client, to_host(solution.weights[0]))
        each_missed = [task(pieces.missed, there, *each, weights) for each in zip(parts, carried_states, strict=False)]
        errors = np.sum(result(each_missed), 0)
        variances = (statistics.std[: model.schema_.width] / model.schema_.scaling.scale) ** 2
        solution = solve([used := alpha_for(unexplained(errors[:-1] / errors[-1], variances))])

    last, n_features = result(carried_states[-1]), model._features_._map(model._device, np.dtype(float)).n_features
    readout = linear_readout(
        device, solution.weights[0], n_features, len(statistics.mean), model.fit_settings_.input_weight
    )
    model.readout_, model.alpha_, model.solver_, model.residual_ = on_host(readout), used, solution.solver, None
    model.learning_state_, model.origin_, model.largest_value_ = (
        replace(last.sums, summary=summary),
        last.origin,
        last.reach,
    )
    return model


def fit(model: Model, y: Any, X: Any = None, *, client: Client | None = None) -> Model:
    """Fit `model` with the cluster's help, and return it. The result is that of `model.fit`, to rounding.

    For a `Forecaster`, `y` is a Dask array, (T,), (T, d) or (n, T, d); or a list of series, which may be
    delayed objects or futures. `X` is alike. Each piece is reduced to a square matrix where it lies, so
    no process holds all the data. There may be no gaps, kernel, `readout`, `components` or direct strategy.

    An `AutoForecaster` takes data in memory, and spreads its trials. `client` defaults to the current one.
    """
    client = client or get_client()
    if isinstance(model, AutoForecaster):
        with using(client):
            return model.fit(y, X)
    if not isinstance(model, Forecaster):
        raise ValueError(f"A cluster can fit a Forecaster or an AutoForecaster, not {model!r}.")
    return model._become(_fit_in_pieces(client, model, y, X))


def _forecast_one(model: BaseForecaster, horizon: int, name: Any, y: Any, X: Any) -> Any:
    model = clone(model)
    if isinstance(model, AutoForecaster):
        model.set_params(horizon=model.horizon or horizon, verbose=False)
    try:
        by_position = X is not None and not (is_labelled(X) and is_labelled(y))
        past, future = (X[: len(y)], X[len(y) :]) if by_position else (X, X)
        return model._fit(read_training(y, past, model))[0].forecast(horizon, future)
    except (ValueError, ArithmeticError) as error:
        raise type(error)(f"Series {name!r}: {error}") from None


def forecast_each(
    model: BaseForecaster, series: Iterable[Any], horizon: int, X: Any = None, *, client: Client | None = None
) -> Any:
    """Fit a copy of `model` to each of many unrelated series, and return their forecasts.

    `series` is a list or a dictionary, whose items may be delayed objects or futures; the result is
    one too. A DataFrame is a dictionary of its columns. `X` is alike, and each item has
    the known inputs of its series' past and future rows.
    """
    client, names = client or get_client(), list(series) if isinstance(series, Mapping | pd.DataFrame) else None
    items: Any = series if names is not None else list(series)
    keys = names if names is not None else range(len(items))
    if X is not None and set(X if isinstance(X, Mapping | pd.DataFrame) else range(len(X))) != set(keys):
        raise ValueError(
            f"X needs an item for each of the {len(keys)} series, under the same key or in the same place."
        )
    work = dask.delayed(partial(_forecast_one, model, horizon), pure=False)
    results = client.gather(client.compute([work(key, items[key], None if X is None else X[key]) for key in keys]))
    return results if names is None else dict(zip(names, results, strict=True))
