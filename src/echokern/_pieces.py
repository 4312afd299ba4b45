"""A forecaster's fit as work on separate pieces of its data. Nothing here knows where a piece is, or runs."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ._codes import parse_missing
from ._devices import get_device
from ._devices.base import to_host
from ._devices.specs import KernelSpec
from ._forecaster import Forecaster
from ._learning import Prepared, Sums, prepare
from ._maths.drive import drive
from ._maths.gaps import NEVER, has_gaps
from ._maths.normal_equations import Summary
from ._maths.predictor import Origin, reach_of
from ._maths.ridge import summarise
from ._maths.training import TrainingSet, step_inputs
from ._reservoir import Reservoir
from ._scaling import Scaling, mean_and_spread
from ._schema import Given, Schema, read_given
from ._screen import without_codes
from ._transformer import Inputs, learnable

Piece = tuple[Any, Any]  # some rows of one series, or some whole series; and their known inputs


class Census(NamedTuple):
    """Enough about some pieces to scale them, for the columns of y and then those of X."""

    lengths: NDArray[Any]
    mean: NDArray[Any]
    spread: NDArray[Any]

    @classmethod
    def of(cls, piece: Piece, schema: Schema | None, missing: Any) -> "Census":
        given = without_codes(read_given(*piece, ("y", "X"), schema), parse_missing(missing))
        values = np.hstack([given.values, given.known])
        if has_gaps(values):
            raise ValueError(
                "A fit on a cluster cannot cross gaps or missing-value codes. Split the series at them, or fill them."
            )
        return cls(given.series.lengths, *mean_and_spread(values))

    @classmethod
    def joined(cls, parts: list["Census"]) -> "Census":
        shares = np.array([part.lengths.sum() for part in parts]) / sum(part.lengths.sum() for part in parts)
        offsets = np.array([part.mean - parts[0].mean for part in parts])
        within = np.hypot([part.spread for part in parts], offsets - shares @ offsets)
        spread = np.hypot.reduce(within * shares[:, None] ** 0.5, axis=0)
        return cls(np.concatenate([part.lengths for part in parts]), parts[0].mean + shares @ offsets, spread)


def begun(model: Forecaster, sample: Given, census: Census, shortest: int) -> Forecaster:
    """The model with its scaling, recipe and weights, as a fit on all the pieces would have them."""
    features = learnable(Reservoir() if model.features is None else model.features)
    if features._spec_type is KernelSpec or model.readout or model.components or model.strategy != "recursive":
        raise ValueError("A fit on a cluster takes no kernel, readout, components or direct strategy.")
    schema, width = Schema.of(sample, False), sample.series.width
    if schema.categories:
        raise ValueError("A fit on a cluster takes no categories. Encode them first, as pd.get_dummies does.")
    if model.standardize:
        mean, scale = census.mean, np.where(census.spread > 0, census.spread, 1.0)
        scalings = Scaling(mean[:width], scale[:width]), Scaling(mean[width:], scale[width:])
        schema = replace(schema, scaling=scalings[0], known_scaling=scalings[1])
    model = model._begun(sample, schema)
    model._features_, model.reach_ = features, 0.0
    model.recipe_ = model._recipe(shortest, census.spread[:width])
    if model.recipe_.iterative:
        raise ValueError('A fit on a cluster sums square matrices, so it cannot go with solver="iterative".')
    if shortest < model.washout_ + 2:
        raise ValueError(f"A series has {shortest} rows, but a washout of {model.washout_} needs {model.washout_ + 2}.")
    nothing = Inputs(np.empty((0, len(census.mean))), np.empty(0), np.empty(0), model._device)
    model._features_ = clone(features)._fit(nothing)
    return model


@dataclass(frozen=True, eq=False)
class Baton:
    """What one piece hands to the next: the noise's generator and, within a series, the states."""

    sums: Sums
    origin: Origin | None
    reach: float

    @classmethod
    def first(cls, model: Forecaster) -> "Baton":
        noise = dict(np.random.default_rng(model.recipe_.seed).bit_generator.state)
        return cls(Sums(Summary.of_nothing(0, 0), 0, model.washout_, NEVER, noise, None), None, 0.0)


def _prepared(model: Forecaster, piece: Piece, baton: Baton) -> Prepared:
    rows = model._scaled(read_given(*piece, ("y", "X"), model.schema_))
    return prepare(model.recipe_, model._min_history, model._device, rows, baton.sums, baton.origin)


def _training(model: Forecaster, piece: Piece, baton: Baton) -> TrainingSet:
    return _prepared(model, piece, baton).problem(model._features_, model._device, model.recipe_)


def handed_on(model: Forecaster, piece: Piece, baton: Baton, same_series: bool) -> Baton:
    """The baton after this piece. This only drives the states, which is a small part of the piece's work."""
    prepared, device = _prepared(model, piece, baton), get_device(model._device)
    rows, reach = prepared.rows, max(baton.reach, reach_of(prepared.rows.y, prepared.rows.known))
    if not same_series:
        return Baton(replace(baton.sums, noise_state=prepared.noise_state), None, reach)
    features = model._features_._map(model._device, np.dtype(model.recipe_.dtype))

    def driven(inputs: Any, start: Any) -> Any:
        return to_host(
            drive(features, inputs, rows.lengths - 1, features.rest(1) if start is None else device.array(start))
        )

    clean = driven(step_inputs(device, rows), baton.origin and baton.origin.states)
    noisy = driven(prepared.inputs, prepared.start) if model.recipe_.noise.any() else None
    return Baton(prepared.sums(baton.sums.summary, noisy), Origin(clean, to_host(rows.y[-1:]).copy(), reach), reach)


def summarised(model: Forecaster, piece: Piece, baton: Baton, as_factor: bool) -> Summary:
    training = _training(model, piece, baton)
    summary = summarise(training.features.device, training.blocks(), training.width, model.schema_.width, as_factor)
    return copy.copy(summary)  # on the host


def missed(model: Forecaster, piece: Piece, baton: Baton, weights: NDArray[Any]) -> NDArray[Any]:
    """The squared one-step errors in each column, and last their number."""
    training = _training(model, piece, baton)
    return np.append(training.squared_errors(training.features.device.array(weights)), training.usable.sum())
