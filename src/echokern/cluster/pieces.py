"""A forecaster's fit as work on separate pieces of its data. Nothing here knows where a piece is, or runs."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.scaling import Scaling, mean_and_std
from .._data.schema import Schema, read_batch
from .._data.screening.codes import parse_missing
from .._data.screening.screen import without_codes
from .._devices import get_device
from .._devices.base import to_host
from .._devices.specs import KernelSpec
from .._features.reservoir import Reservoir
from .._features.transformer import Inputs, learnable
from .._forecasting.forecaster import Forecaster
from .._maths.drive import drive
from .._maths.gaps import NEVER, has_gaps
from .._maths.normal_equations import Summary
from .._maths.predictor import Origin, largest_value
from .._maths.ridge import summarise
from .._maths.training import TrainingSet, step_inputs
from .._readout.learning import NormalSums, Prepared, prepare

Piece = tuple[Any, Any]  # some rows of one series, or some whole series; and their known inputs


class ColumnStatistics(NamedTuple):
    """Enough about some pieces to scale them, for the columns of y and then those of X."""

    lengths: NDArray[Any]
    mean: NDArray[Any]
    std: NDArray[Any]

    @classmethod
    def of(cls, piece: Piece, schema: Schema | None, missing: Any) -> "ColumnStatistics":
        batch = without_codes(read_batch(*piece, ("y", "X"), schema), parse_missing(missing))
        values = np.hstack([batch.values, batch.known])
        if has_gaps(values):
            raise ValueError(
                "A fit on a cluster cannot cross gaps or missing-value codes. Split the series at them, or fill them."
            )
        return cls(batch.lengths, *mean_and_std(values))

    @classmethod
    def joined(cls, parts: list["ColumnStatistics"]) -> "ColumnStatistics":
        shares = np.array([part.lengths.sum() for part in parts]) / sum(part.lengths.sum() for part in parts)
        offsets = np.array([part.mean - parts[0].mean for part in parts])
        within = np.hypot([part.std for part in parts], offsets - shares @ offsets)
        std = np.hypot.reduce(within * shares[:, None] ** 0.5, axis=0)
        return cls(np.concatenate([part.lengths for part in parts]), parts[0].mean + shares @ offsets, std)


def begun(model: Forecaster, sample: LabelledBatch, statistics: ColumnStatistics, shortest: int) -> Forecaster:
    """The model with its scaling, recipe and weights, as a fit on all the pieces would have them."""
    features = learnable(Reservoir() if model.features is None else model.features)
    if features._spec_type is KernelSpec or model.readout or model.components or model.strategy != "recursive":
        raise ValueError("A fit on a cluster takes no kernel, readout, components or direct strategy.")
    schema, width = Schema.of(sample, False), sample.width
    if schema.categories:
        raise ValueError("A fit on a cluster takes no categories. Encode them first, as pd.get_dummies does.")
    if model.standardize:
        mean, scale = statistics.mean, np.where(statistics.std > 0, statistics.std, 1.0)
        scalings = Scaling(mean[:width], scale[:width]), Scaling(mean[width:], scale[width:])
        schema = replace(schema, scaling=scalings[0], known_scaling=scalings[1])
    model = model._with_schema(sample, schema)
    model._features_, model.largest_value_ = features, 0.0
    model.fit_settings_ = model._fit_settings(shortest, statistics.std[:width])
    if model.fit_settings_.iterative:
        raise ValueError('A fit on a cluster sums square matrices, so it cannot go with solver="iterative".')
    if shortest < model.washout_ + 2:
        raise ValueError(f"A series has {shortest} rows, but a washout of {model.washout_} needs {model.washout_ + 2}.")
    nothing = Inputs(np.empty((0, len(statistics.mean))), np.empty(0), np.empty(0), model._device)
    model._features_ = clone(features)._fit(nothing)
    return model


@dataclass(frozen=True, eq=False)
class CarriedState:
    """What one piece hands to the next: the noise's generator and, within a series, the states."""

    sums: NormalSums
    origin: Origin | None
    reach: float

    @classmethod
    def first(cls, model: Forecaster) -> "CarriedState":
        noise = dict(np.random.default_rng(model.fit_settings_.seed).bit_generator.state)
        return cls(NormalSums(Summary.of_nothing(0, 0), 0, model.washout_, NEVER, noise, None), None, 0.0)


def _prepared(model: Forecaster, piece: Piece, carried: CarriedState) -> Prepared:
    rows = model._scaled(read_batch(*piece, ("y", "X"), model.schema_))
    return prepare(model.fit_settings_, model._min_history, model._device, rows, carried.sums, carried.origin)


def _training(model: Forecaster, piece: Piece, carried: CarriedState) -> TrainingSet:
    return _prepared(model, piece, carried).problem(model._features_, model._device, model.fit_settings_)


def handed_on(model: Forecaster, piece: Piece, carried: CarriedState, same_series: bool) -> CarriedState:
    """The baton after this piece. This only drives the states, which is a small part of the piece's work."""
    prepared, device = _prepared(model, piece, carried), get_device(model._device)
    rows, reach = prepared.rows, max(carried.reach, largest_value(prepared.rows.values, prepared.rows.known))
    if not same_series:
        return CarriedState(replace(carried.sums, noise_state=prepared.noise_state), None, reach)
    features = model._features_._map(model._device, np.dtype(model.fit_settings_.dtype))

    def driven(inputs: Any, start: Any) -> Any:
        return to_host(
            drive(features, inputs, rows.lengths - 1, features.rest(1) if start is None else device.array(start))
        )

    clean = driven(step_inputs(device, rows), carried.origin and carried.origin.states)
    noisy = driven(prepared.inputs, prepared.start) if model.fit_settings_.noise.any() else None
    return CarriedState(
        prepared.sums(carried.sums.summary, noisy), Origin(clean, to_host(rows.values[-1:]).copy(), reach), reach
    )


def summarised(model: Forecaster, piece: Piece, carried: CarriedState, as_factor: bool) -> Summary:
    training = _training(model, piece, carried)
    summary = summarise(training.features.device, training.blocks(), training.width, model.schema_.width, as_factor)
    return copy.copy(summary)  # on the host


def missed(model: Forecaster, piece: Piece, carried: CarriedState, weights: NDArray[Any]) -> NDArray[Any]:
    """The squared one-step errors in each column, and last their number."""
    training = _training(model, piece, carried)
    return np.append(training.squared_errors(training.features.device.array(weights)), training.usable.sum())
