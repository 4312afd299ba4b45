"""Fit a forecaster on a cluster: measure the columns, set the model up, and learn from the pieces."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, get_client
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.input_range import InputRange
from .._data.scaling import Scaling, mean_and_std
from .._data.schema import Schema
from .._data.screening.codes import parse_missing
from .._data.screening.screen import without_codes
from .._devices.specs import KernelSpec
from .._forecasting.base import BaseForecaster
from .._forecasting.forecaster import Forecaster
from .._maths.gaps import has_gaps
from .._readout.pieces import learn_in_pieces
from .._selection.auto import AutoForecaster
from .client import compute, on_worker, task
from .pieces import DaskPieces, Piece, cut, read_piece
from .search import using


def fit[Model: BaseForecaster](model: Model, y: Any, X: Any = None, *, client: Client | None = None) -> Model:
    """Fit `model` with the cluster's help. The result is that of `model.fit`, to rounding.

    For a `Forecaster`, each piece of the data is reduced to a square matrix where it lies, so no process
    holds all of it. There may be no gaps, kernel, `readout`, `prior`, `components` or direct strategy.
    An `AutoForecaster` takes data in memory, and spreads its trials.

    Parameters
    ----------
    model : Forecaster or AutoForecaster
        It is fitted in place.
    y : Dask array or list
        For a `Forecaster`, an array of shape (T,), (T, d) or (n, T, d); or a list of series, which may be delayed
        objects or futures. For an `AutoForecaster`, whatever its `fit` takes.
    X : Dask array or list, optional
        The known inputs, row for row.
    client : distributed.Client, optional
        The default is the current one.

    Returns
    -------
    Forecaster or AutoForecaster
        The `model` itself.
    """
    client = client or get_client()
    if isinstance(model, AutoForecaster):
        with using(client):
            return model.fit(y, X)
    if not isinstance(model, Forecaster):
        raise ValueError(f"A cluster can fit a Forecaster or an AutoForecaster, not {model!r}.")
    return model._become(_fitted_in_pieces(client, model, y, X))


class ColumnStatistics(NamedTuple):
    """Enough about some pieces to scale them, for the columns of y and then those of X."""

    lengths: NDArray[Any]
    mean: NDArray[Any]
    std: NDArray[Any]
    input_range: InputRange

    @classmethod
    def of(cls, piece: Piece, schema: Schema, missing: Any) -> ColumnStatistics:
        batch = without_codes(read_piece(piece, schema), parse_missing(missing))
        values = np.hstack([batch.values, batch.known])
        if has_gaps(values):
            raise ValueError(
                "A fit on a cluster cannot cross gaps or missing-value codes. Split the series at them, or fill them."
            )
        return cls(batch.lengths, *mean_and_std(values), InputRange.of(batch))

    @classmethod
    def joined(cls, parts: list[ColumnStatistics]) -> ColumnStatistics:
        sizes = np.array([part.lengths.sum() for part in parts])
        shares = sizes / sizes.sum()
        offsets = np.array([part.mean - parts[0].mean for part in parts])
        std_about_mean = np.hypot([part.std for part in parts], offsets - shares @ offsets)
        std = np.hypot.reduce(std_about_mean * shares[:, None] ** 0.5, axis=0)
        input_range = InputRange.joined([part.input_range for part in parts])
        return cls(np.concatenate([part.lengths for part in parts]), parts[0].mean + shares @ offsets, std, input_range)


def _fitted_in_pieces(client: Client, unfitted: Forecaster, y: Any, X: Any) -> Forecaster:
    if unfitted.prior is not None:
        raise ValueError("A Forecaster with a prior cannot be fitted on a cluster. Use its own fit, or partial_fit.")
    pieces, single = cut(client, y, X)
    sample = compute(client, task(_sample, pieces[0]))
    unscaled = on_worker(client, Schema.of(sample, standardize=False))
    measurements = [task(ColumnStatistics.of, piece, unscaled, unfitted.missing) for piece in pieces]
    statistics = ColumnStatistics.joined(compute(client, measurements))
    flat = getattr(y, "ndim", 0) == 1 or (single and sample.layout.flat)
    sample = sample.replacing(layout=replace(sample.layout, single=single, flat=flat))

    model = _set_up(unfitted, sample, statistics)
    remote = DaskPieces(
        client,
        pieces,
        model._fit_setup,
        model.schema_,
        same_series=single,
        n_rows=int(statistics.lengths.sum()),
        variances=(statistics.std[: sample.width] / model.schema_.scaling.scale) ** 2,
    )
    result, origin = learn_in_pieces(model._fit_setup, remote, model._given_alphas)
    model._adopt(result)
    model.origin_ = origin
    model.input_range_ = statistics.input_range if model.schema_.known_width else None
    return model


def _sample(piece: Piece) -> LabelledBatch:
    """Two rows, which tell the form of the data and its names."""
    batch = read_piece(piece, None)
    end = int(batch.lengths[0])
    sample = batch.part(max(0, end - 2), end)
    return sample.with_table(sample.table)


def _set_up(unfitted: Forecaster, sample: LabelledBatch, statistics: ColumnStatistics) -> Forecaster:
    """A copy with the scaling, settings and features that a fit on all the pieces would give it."""
    is_kernel = unfitted._given_features._spec_type is KernelSpec
    if is_kernel or unfitted.readout is not None or unfitted.components or unfitted.strategy != "recursive":
        raise ValueError("A fit on a cluster takes no kernel, readout, components or direct strategy.")
    width = sample.width
    schema = Schema.of(sample, standardize=False)
    if schema.categories:
        raise ValueError("A fit on a cluster takes no categories. Encode them first, as pd.get_dummies does.")
    if unfitted.standardize:
        scale = np.where(statistics.std > 0, statistics.std, 1.0)
        scaling = Scaling(statistics.mean[:width], scale[:width])
        known_scaling = Scaling(statistics.mean[width:], scale[width:])
        schema = replace(schema, scaling=scaling, known_scaling=known_scaling)
    shortest = int(statistics.lengths.sum() if sample.layout.single else statistics.lengths.min())
    model = unfitted._set_up(sample, schema, shortest, statistics.std[:width])
    if model.fit_settings_.iterative:
        raise ValueError('A fit on a cluster sums square matrices, so it cannot go with solver="iterative".')
    if shortest < model.washout_ + 2:
        raise ValueError(f"A series has {shortest} rows, but a washout of {model.washout_} needs {model.washout_ + 2}.")
    model._features_ = clone(model._features_)._fit_to_width(len(statistics.mean), model._device)
    return model
