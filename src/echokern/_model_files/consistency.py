"""Check that a loaded model's parts fit together.

The compiled loops do not check bounds, so no size or index from a file reaches them unchecked.
"""

from typing import Any

import numpy as np

from .._data.batch import encoded_columns, indicators
from .._devices import specs
from .._devices.activations import ACTIVATIONS
from .._features.transformer import SeriesTransformer
from .._forecasting.adjusted import Adjusted
from .._forecasting.base import BaseForecaster
from .._forecasting.ensemble import Ensemble
from .._forecasting.forecaster import Forecaster
from .._forecasting.local import LocalForecaster
from .._maths.batch import SeriesBatch
from .._maths.intervals import LEVELS
from .._maths.kernel import memory_of
from .._maths.smoothing import HEAD
from .._maths.weights import transform_size
from .._readout.learning import KeptRows, NormalSums
from .._selection.auto import AutoForecaster
from .._supervised.base import Supervised
from .._supervised.classifier import Classifier
from .._support import settings


def _expect(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} does not fit the rest")


def _floats(what: str, *pairs: tuple[Any, tuple[int, ...]], gaps: bool = False) -> None:
    for array, shape in pairs:
        _expect(array.shape == shape and array.dtype in (np.float32, np.float64), what)
        _expect(not np.isinf(array).any() if gaps else np.isfinite(array).all(), what)


def _indices(what: str, array: Any, n_axes: int, stop: int) -> None:
    _expect(array.ndim == n_axes and array.dtype.kind == "i" and array.size, what)
    _expect(array.min() >= 0 and array.max() < stop, what)


def _lengths(what: str, lengths: Any, n_rows: int) -> None:
    _indices(what, lengths, 1, n_rows + 1)
    _expect(lengths.dtype == np.int64 and lengths.sum() == n_rows and lengths.min() > 0, what)


def _reservoir(spec: specs.ReservoirSpec, width: int) -> tuple[int, int]:
    weights, n_units, n_sums = spec.weights, settings.whole("n_units", spec.n_units), len(spec.bias)
    _expect(n_sums * len(ACTIVATIONS[str(spec.activation)].parts) == n_units and spec.n_inputs == width, "n_units")
    settings.number("leak", spec.leak, positive=True, most=1)
    _floats("the bias", (spec.bias, (n_sums,)))
    if isinstance(weights, specs.SparseWeights):
        _indices("a link", weights.sources, 2, n_units)
        _floats("a weight", (weights.values, (n_sums, weights.sources.shape[1])))
        _expect(len(weights.sources) == n_sums, "a link")
    else:
        settings.number("radius", weights.radius)
    if isinstance(weights, specs.HadamardWeights):
        _expect(
            weights.signs.shape == (3, transform_size(n_units, width)) and (abs(weights.signs) == 1).all(), "a sign"
        )
        _floats("a weight", (weights.input_gains, (width,)))
    else:
        _floats("a weight", (weights.input_matrix, (n_sums, width)))
    if isinstance(weights, specs.DenseWeights):
        _floats("a weight", (weights.matrix, (n_sums, n_units)))
    return n_units, n_units


def _kernel(spec: specs.KernelSpec, width: int) -> tuple[int, int]:
    rule, n_units = spec.recursion, len(spec.units)
    for name in ("radius", "input_scale", "bias_scale"):
        settings.number(name, getattr(rule, name))
    leak = settings.number("leak", rule.leak, positive=True, most=1)
    _expect(
        rule.activation in ACTIVATIONS and settings.whole("window", rule.window, 0) == memory_of(leak), "the recursion"
    )
    _floats("a unit", (spec.units, (n_units, width)))
    _lengths("a length", spec.lengths, n_units)
    _indices("a landmark", spec.landmarks, 1, n_units)
    return len(spec.landmarks), len(spec.landmarks) + n_units + 2 + rule.window * (3 + width)


def _sizes(features: SeriesTransformer) -> tuple[int, int]:
    """The numbers of features and of state entries."""
    spec, width = features.spec_, settings.whole("n_features_in_", features.n_features_in_)
    _expect(isinstance(spec, features._spec_type), "the feature map")
    return _spec_sizes(spec, width)


def _spec_sizes(spec: Any, width: int) -> tuple[int, int]:
    if isinstance(spec, specs.CompositeSpec):
        sizes: list[tuple[int, int]] = []
        for part in spec.parts:
            _expect(not isinstance(part, specs.KernelSpec), "a part")
            sizes.append(_spec_sizes(part, sizes[-1][0] if sizes and spec.layered else width))
        n_features, state_size = map(sum, zip(*sizes, strict=True))
        return n_features, state_size
    if isinstance(spec, specs.ReservoirSpec):
        return _reservoir(spec, width)
    if isinstance(spec, specs.KernelSpec):
        return _kernel(spec, width)
    window = settings.whole("span", spec.span) * settings.whole("n_inputs", spec.n_inputs)
    _indices("a factor", spec.factors, 2, window + 1)
    _expect(spec.n_inputs == width and spec.factors[:, 0].max() == window - 1, "the delay line")
    return len(spec.factors), len(spec.factors) + window


def _rows(rows: SeriesBatch, widths: tuple[int, int], dtype: Any) -> None:
    _floats(
        "a kept row",
        (rows.values, (len(rows.values), widths[0])),
        (rows.known, (len(rows.values), widths[1])),
        gaps=True,
    )
    _expect(rows.values.dtype == rows.known.dtype == dtype, "a kept row")
    _lengths("a length", rows.lengths, len(rows.values))


def _origin(origin: Any, state_size: int, width: int, dtype: Any) -> None:
    if origin is not None:
        _floats("the origin", (origin.states, (1, state_size)), (origin.last, (1, width)))
        _expect(origin.states.dtype == origin.last.dtype == dtype and origin.reach >= 0, "the origin")


def _forecaster(model: Any) -> None:
    schema, fit_settings, origin, memory = model.schema_, model.fit_settings_, model.origin_, model.learning_state_
    (n_features, state_size), dtype = _sizes(model._features_), settings.precision(fit_settings.dtype)
    widths = n_columns, n_known = schema.scaling.width, schema.known_width
    _expect(n_columns and sum(widths) == model._features_.n_features_in_, "the number of columns")
    leads = 1 if fit_settings.leads is None else settings.whole("leads", fit_settings.leads)
    settings.whole("washout", fit_settings.washout, 0)
    settings.number("reach", model.largest_value_)
    settings.number("alpha", model.alpha_)
    shapes = ((leads * n_columns, n_features), (leads * n_columns, n_columns + leads * n_known), (leads * n_columns,))
    _floats("the readout", *zip(model.readout_, shapes, strict=True), (fit_settings.noise, (n_columns,)))
    _origin(origin, state_size, n_columns, dtype)
    if isinstance(memory, NormalSums):
        for name in ("steps", "recovery", "steps_since_gap"):
            settings.whole(name, getattr(memory, name), 0)
        width = 1 + n_features + sum(widths) * bool(fit_settings.input_weight)
        summary = memory.summary.settled()
        _floats("the sums", (summary.matrix, (width, width)), (summary.right, (width, n_columns)))
        if memory.noisy_state is not None:
            _expect(memory.noisy_state.shape == (1, state_size) and memory.noisy_state.dtype == dtype, "the sums")
    elif isinstance(memory, KeptRows):
        for rows in filter(None, (memory.rows, memory.recent)):
            _rows(rows, widths, dtype)
    else:
        _expect(memory is None, "the memory")


def _local(model: Any) -> None:
    (n_features, state_size), dtype = _sizes(model._features_), settings.precision(model.fit_settings_.dtype)
    windows, cores, widths = (
        model.tiling_.windows,
        model.tiling_.cores,
        (model.schema_.width, model.schema_.known_width),
    )
    _indices("a patch", windows, 2, sum(widths))
    _indices("a patch", cores, 2, widths[0])
    _expect(windows.shape == (len(cores), model._features_.n_features_in_), "a patch")
    _expect(len(model.tiling_.sources) == widths[0] and len(model.alpha_) in (1, len(cores)), "a patch")
    shapes = ((len(model.alpha_), cores.shape[1], *last) for last in ([n_features], [windows.shape[1]], []))
    _floats("the readout", *zip(model.readout_, shapes, strict=True), (model.fit_settings_.noise, widths[:1]))
    _origin(model.origin_, len(cores) * state_size, widths[0], dtype)
    for rows in filter(
        None, (model.learning_state_.rows, model.learning_state_.recent) if model.learning_state_ else ()
    ):
        _rows(rows, widths, dtype)


def _adjusted(model: Any) -> None:
    smoother, profile, width = model.smoother_, model.profile_, model.schema_.width
    periods = smoother.periods
    _expect(periods.ndim == 1 and periods.dtype == np.int64 and isinstance(model.local_clock_, bool), "a season")
    settings.seasons([*periods.tolist(), *profile.periods])
    _floats("the logarithm", (model.log_.shift, (width,)), (model.log_.knee, (width,)))
    _floats("the smoother", (smoother.rates, (width, 5)), (smoother.mean, (width,)))
    for _, amplitudes in zip(profile.periods, profile.amplitudes, strict=True):
        _floats("a season", (amplitudes, (2, amplitudes.shape[1], width)))
    if model.states_ is not None:
        _floats("the origin", (model.states_, (1, width, HEAD + periods.sum())))
        _expect(not model._parts or model.forecaster_._has_origin, "the origin")


def _intake(model: Any) -> None:
    width, screen, journal = model.schema_.width, model.screen_, model.journal_
    n_columns = width + model.schema_.known_width
    _expect(model.floor_.shape == (width,) and model.floor_.dtype == bool, "a floor")
    if screen is not None:
        _floats("the screen", (screen.reference, (len(screen.reference), n_columns)), gaps=True)
        _expect(screen.allowance.shape == (width,), "the screen")
        if screen.levels:
            _floats("the screen", (screen.aligned_reference, (len(screen.reference), width)), gaps=True)
            _expect(len(screen.levels.baselines) == width, "the screen")
    if journal is not None:
        _floats("a kept row", *((rows, (len(rows), n_columns)) for rows in (journal.given, journal.read)), gaps=True)
        _expect(journal.learned.shape == (journal.n_read,) and journal.n_read <= len(journal.given), "a kept row")
        for row, checkpoint in journal.checkpoints:
            _expect(0 <= row <= journal.n_read and checkpoint.schema_ is model.schema_, "a checkpoint")
            _any_forecaster(checkpoint)


def _any_forecaster(model: Any) -> None:
    schema, calibration, width = model.schema_, model.calibration_, model.schema_.width
    n_inputs = len(schema.categories) if schema.categories else schema.known_width
    for scaling, names, count in (
        (schema.scaling, schema.names, width),
        (schema.known_scaling, schema.known_names, n_inputs),
    ):
        _floats("the scaling", (scaling.offset, scaling.scale.shape), (scaling.scale, (len(scaling.scale),)))
        _expect((scaling.scale > 0).all() and (names is None or len(names) == count), "the scaling")
        if scaling.basis is not None:
            _floats("the scaling", (scaling.basis, (width, scaling.width)))
    _expect(not schema.categories or len(indicators(schema.categories)) == schema.known_width, "a category")
    settings.precision(model.layout_.dtype)
    if model.layout_.clock is not None:
        _expect(len(model.layout_.names) == width and model.layout_.clock.labels(1, 2).is_unique, "the clock")
    if calibration is not None:
        horizon, warp = len(calibration.scale), calibration.warp
        _floats(
            "the calibration", (calibration.scale, (horizon, width)), (calibration.quantiles, (horizon, len(LEVELS)))
        )
        _floats("the calibration", (warp.shift, (width,)), (warp.knee, (width,)))
    added = 2 * len(model.profile_.periods) if isinstance(model, Adjusted) else 0
    _intake(model)
    for number, part in enumerate(model._parts):
        widths = width, schema.known_width + added
        if isinstance(model, Ensemble):
            columns, inputs = model.columns_of_[number], model.inputs_of_[number]
            _expect(set(columns) <= set(range(width)) and set(inputs) <= set(range(n_inputs)), "a member")
            widths = len(columns), len(encoded_columns(schema.categories, inputs))
        _expect((part.schema_.width, part.schema_.known_width) == widths, "a member")
        _any_forecaster(part)
    if isinstance(model, Forecaster) and model.tiers_:
        _expect(model._features_ is model.tiers_.forecasters_[0]._features_, "a member")
    elif isinstance(model, Forecaster):
        _forecaster(model)
    elif isinstance(model, LocalForecaster):
        _local(model)
    elif isinstance(model, Adjusted):
        _adjusted(model)
    elif isinstance(model, Ensemble):
        _floats("a member's weight", (model.weights_, (len(model.forecasters_), width)[: model.weights_.ndim]))
    else:
        _expect(isinstance(model, AutoForecaster), "the kind of model")


def _supervised(model: Any) -> None:
    (n_features, state_size), width = _sizes(model._features_), model._features_.n_features_in_
    _floats("the scaling", (model.scaling_.offset, (width,)), (model.scaling_.scale, (width,)))
    _expect(model.scaling_.basis is None and (model.scaling_.scale > 0).all(), "the scaling")
    if isinstance(model, Classifier):
        count = len(model.classes_)
        _floats(
            "the readout",
            (model.weights_, (np.clip(len(model.weights_), 2, 3), n_features, count)),
            (model.intercept_, (count,)),
        )
        return
    count, memory = len(model.readout_.intercept), model.learning_state_
    _floats("the readout", *zip(model.readout_, ((count, n_features), (count, width), (count,)), strict=True))
    _expect(model.n_features_in_ == width and settings.whole("washout", model.washout_, 0) >= 0, "the input")
    if model.state_ is not None:
        _floats("the state", (model.state_, (1, state_size)))
        _expect(model.state_.dtype == np.float64, "the state")
    if isinstance(memory, SeriesBatch):
        _rows(memory, (count, width), np.float64)
    elif memory is not None:
        size = 1 + n_features + width * bool(model.input_weight_)
        _expect(sorted(np.concatenate([columns for columns, _ in memory])) == list(range(count)), "the sums")
        for columns, sums in memory:
            _floats("the sums", (sums.matrix, (size, size)), (sums.right, (size, len(columns))))


def check_model(model: Any) -> None:
    checks = {BaseForecaster: _any_forecaster, SeriesTransformer: _sizes, Supervised: _supervised}
    (check,) = (check for kind, check in checks.items() if isinstance(model, kind))
    if any(name.endswith("_") for name in vars(model)):
        check(model)
