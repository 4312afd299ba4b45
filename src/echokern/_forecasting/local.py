"""The forecaster for wide fields."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.scaling import Scaling, mean_and_std
from .._data.schema import Schema
from .._devices import get_device
from .._devices.base import LinearReadout, to_host
from .._devices.specs import KernelSpec
from .._features.reservoir import Reservoir
from .._features.transformer import Inputs, SeriesTransformer, learnable
from .._maths.batch import SeriesBatch
from .._maths.patches import PatchMap, Tiling, by_patch
from .._maths.predictor import Predictor, largest_value
from .._maths.training import TrainingSet
from .._readout.fitting import fit_ridge
from .._readout.learning import KeptRows, prepare
from .._support import settings
from .._support.progress import progress
from .stepping import SteppingForecaster

_LEAST_ALPHA = 1e-7  # weak inputs make small features
_VALUES_AT_ONCE = 1 << 20


class LocalForecaster(SteppingForecaster):
    """Forecast a wide field with a small reservoir for each patch of it (Pathak et al., 2018).

    Each patch reads its own points, a halo of its neighbours' and the known inputs, and predicts its
    own points. All patches have the same weights and run as one batch, so time and memory grow in
    proportion to the field. It has every method of `Forecaster` but `fit_path`.

    Parameters
    ----------
    features
        The feature map of one patch: anything but a kernel. The default is a reservoir of 1,024 units with a short
        memory and weak inputs, which suits a field that is fully observed.
    shape
        The grid, such as (height, width). Data is then (T, height, width), or has its points in a row, and forecasts
        come back alike. By default the columns are a 1-D grid.
    patch
        The points along each side of a patch.
    halo
        How many more it reads on each side. It must cover what one step can carry. "auto" is twice the distance at
        which the field's correlation ends, and at least 4; on a 2-D grid, half of that.
    periodic
        Whether the grid wraps around, or that for each axis. Otherwise a halo repeats the edge.
    shared
        Whether all patches share one readout and one scaling. For a system that is the same everywhere, that multiplies
        the training rows by the number of patches.
    alpha
        As for `Forecaster`, but "auto" goes down to 1e-7.
    missing, nonnegative
        As for `Forecaster`.
    washout, standardize, input_weight, noise, stride, dtype, random_state, device
        As for `Forecaster`.

    Attributes
    ----------
    patch_, halo_, alpha_, washout_, features_
        What was used. `alpha_` has a value for each readout.

    Examples
    --------
    >>> wave = np.sin(0.3 * np.arange(305)[:, None] + np.arange(64) * np.pi / 8)
    >>> model = LocalForecaster(periodic=True, shared=True).fit(wave[:300])
    >>> np.allclose(model.forecast(5), wave[300:], atol=1e-2)
    True
    """

    _is_local = True
    tiling_: Tiling
    readout_: LinearReadout  # with a first axis for the readouts

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        shape: Sequence[int] | None = None,
        patch: int | str = "auto",
        halo: int | str = "auto",
        periodic: bool | Sequence[bool] = False,
        shared: bool = False,
        alpha: float | str = "auto",
        washout: int | str = "auto",
        standardize: bool = True,
        input_weight: float = 1.0,
        noise: float = 0.001,
        stride: int = 1,
        dtype: Any = "float64",
        missing: Any = "auto",
        nonnegative: bool | str = "auto",
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.shape = shape
        self.patch = patch
        self.halo = halo
        self.periodic = periodic
        self.shared = shared
        self.alpha = alpha
        self.washout = washout
        self.standardize = standardize
        self.input_weight = input_weight
        self.noise = noise
        self.stride = stride
        self.dtype = dtype
        self.missing = missing
        self.nonnegative = nonnegative
        self.random_state = random_state
        self.device = device

    @property
    def _grid(self) -> tuple[int, ...] | None:
        if self.shape is not None and np.shape(self.shape) not in ((1,), (2,)):
            raise ValueError(f"shape must be (points,) or (height, width), not {self.shape!r}.")
        return None if self.shape is None else tuple(settings.whole("Each side of shape", n) for n in self.shape)

    def _tile(self, batch: LabelledBatch) -> None:
        shape = self._grid or (batch.width,)
        if math.prod(shape) != batch.width:
            raise ValueError(f"y has {batch.width} columns, but a grid of {shape} has {math.prod(shape)} points.")
        if np.shape(self.periodic) not in ((), (len(shape),)) or np.asarray(self.periodic).dtype != bool:
            raise ValueError(f"periodic must be True, False, or one of those for each axis, not {self.periodic!r}.")
        automatic = max(4, 2 * _correlation_length(batch.values, shape)) // len(shape)
        self.halo_ = automatic if self.halo == "auto" else settings.whole("halo", self.halo, 0)
        self.patch_ = max(1, self.halo_ // 3) if self.patch == "auto" else settings.whole("patch", self.patch)
        wraps = tuple(np.broadcast_to(self.periodic, len(shape)).astype(bool).tolist())
        self.tiling_ = Tiling.of(shape, self.patch_, self.halo_, wraps, batch.known.shape[1])

    def _fitted(self, batch: LabelledBatch) -> Self:
        schema = Schema.of(batch, self.standardize)
        if self.shared:
            whole = Scaling.of(batch.values.reshape(-1, 1), self.standardize)
            schema = replace(
                schema, scaling=Scaling(*(np.repeat(each, schema.width) for each in (whole.offset, whole.scale)))
            )
        model = self._with_schema(batch, schema)
        model._tile(batch)
        width = model.tiling_.windows.shape[1]
        usual = Reservoir(
            1024, spectral_radius=0.3, input_scale=0.3 / width**0.5, bias_scale=0.8, random_state=self.random_state
        )
        model._features_ = learnable(usual if self.features is None else self.features)
        if model._features_._spec_type is KernelSpec:
            raise ValueError("A kernel cannot run on patches. Its to_reservoir() can stand in for it.")
        model.fit_settings_ = model._fit_settings(int(batch.lengths.min()), mean_and_std(batch.values)[1])
        model._require_a_step(batch)
        model._features_ = clone(model._features_)._fit(
            Inputs(np.empty((0, width)), np.empty(0), np.empty(0), model._device)
        )
        alpha = settings.alpha(self.alpha)
        model._learn(
            model._scaled(batch),
            [alpha] * (1 if self.shared else len(model.tiling_.cores)),
            batch.lengths.size == 1,
        )
        return model

    def _partial_fit(self, batch: LabelledBatch) -> Self:
        assert isinstance(self.learning_state_, KeptRows)
        model, follows = self._moved(batch), self._has_origin and batch.layout.single
        if not follows:
            self._require_a_step(batch)
        model._learn(self.learning_state_.with_rows(self._scaled(batch), follows), self.alpha_, follows)
        return model

    def _learn(self, rows: SeriesBatch, alphas: Sequence[float | None], with_origin: bool) -> None:
        """One readout for each alpha. A patch's problem is the field's, cut down to its columns."""
        patches, array = self._patches(np.dtype(self.fit_settings_.dtype)), get_device(self._device).array
        field, cores = prepare(self.fit_settings_, self._min_history, self._device, rows), array(self.tiling_.cores)

        def problem(chosen: slice) -> TrainingSet:
            y, count = by_patch(patches, field.rows.values, cores[chosen]), len(cores[chosen])
            inputs, local = (
                by_patch(patches, field.inputs, patches.windows[chosen]),
                SeriesBatch(y, y[:, :0], np.tile(rows.lengths, count)),
            )
            return TrainingSet(
                patches.inner, local, inputs, np.tile(field.usable, count), self.fit_settings_.input_weight, 1
            )

        fits = []
        with progress(True) as report:
            for number, alpha in enumerate(alphas):
                report(number / len(alphas), f"Readout {number + 1} of {len(alphas)}")
                chosen = slice(None) if len(alphas) == 1 else slice(number, number + 1)
                fit = fit_ridge(problem(chosen), None if alpha is None else [alpha], None, least=_LEAST_ALPHA)
                fits.append(fit._replace(summary=None))
        self.readout_ = LinearReadout(*map(np.stack, zip(*(fit.readouts[0] for fit in fits), strict=True)))
        self.alpha_, self.learning_state_ = [fit.alphas[0] for fit in fits], KeptRows(rows.on_host())
        self.largest_value_, newest = (
            largest_value(field.rows.values, field.rows.known),
            rows.tail(int(rows.lengths[-1])),
        )
        newest = SeriesBatch(array(newest.values), array(newest.known), newest.lengths)
        self.origin_ = self._predictor.read(newest).on_host() if with_origin else None

    def _patches(self, dtype: np.dtype[Any]) -> PatchMap:
        features, key = self._features_, (self.tiling_, self._device, dtype)
        if key not in features._maps:
            features._maps[key] = PatchMap(features._map(self._device, dtype), features.spec_, self.tiling_)
        return features._maps[key]

    def _predictor_in(self, dtype: np.dtype[Any]) -> Predictor:
        patches = self._patches(dtype)
        return Predictor(patches, patches.placed(self.readout_), None, self.washout_, self.largest_value_)


def _correlation_length(values: NDArray[Any], shape: tuple[int, ...]) -> int:
    """In points: where the correlation of one step's changes first ends along an axis, within a quarter of the grid."""
    rows = to_host(values[-max(2, _VALUES_AT_ONCE // values.shape[1]) :]).reshape(-1, *shape)
    changes, lengths = np.nan_to_num(np.diff(rows, axis=0)), []
    for axis, size in enumerate(shape, 1):
        power = abs(np.fft.rfft(np.moveaxis(changes, axis, -1).reshape(-1, size), 2 * size)) ** 2
        likeness = np.fft.irfft(power.sum(0))[: size // 4 + 1]
        lengths.append(int(np.append(likeness <= 0.05 * likeness[0], True).argmax()))
    return max(lengths)
