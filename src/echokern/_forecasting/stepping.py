"""What the forecasters that run one feature map in a closed loop have in common."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.schema import Schema
from .._data.series import require_rows
from .._devices import get_device
from .._devices.base import Array, to_host
from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._maths.gaps import bridged
from .._maths.predictor import Origin, Predictor
from .._readout.learning import FitSettings, KeptRows, NormalSums
from .._support import settings
from .base import BaseForecaster
from .ensemble import Ensemble

_WASHOUTS_REMEMBERED = 10  # a state has forgotten what it read longer ago


class SteppingForecaster(BaseForecaster):
    washout: int | str
    input_weight: float
    noise: float
    stride: int
    dtype: Any
    random_state: int | None
    device: str
    learning_state_: NormalSums | KeptRows | None
    origin_: Origin | None
    largest_value_: float
    fit_settings_: FitSettings
    _features_: SeriesTransformer
    tiers_: Ensemble | None

    @abstractmethod
    def _predictor_in(self, dtype: np.dtype[Any]) -> Predictor: ...

    def _fit_settings(self, shortest: int, std: NDArray[Any]) -> FitSettings:
        """For series of at least `shortest` rows, whose columns have this spread."""
        washout = settings.washout(self.washout, shortest)
        return FitSettings(
            max(washout, self._features_._min_history),
            settings.number("input_weight", self.input_weight),
            None,
            settings.whole("stride", self.stride),
            settings.number("noise", self.noise) * self.schema_.scaling.noise_std(std),
            int(settings.generator(self.random_state, "noise").integers(2**63)),
            settings.precision(self.dtype).name,
        )

    def _with_schema(self, batch: LabelledBatch, schema: Schema | None = None) -> Self:
        model = super()._with_schema(batch, schema)
        model.tiers_ = None
        return model

    def _holding(self, tiers: Ensemble) -> Self:
        """A copy that forecasts with these models. Its own attributes describe the first, of the full columns."""
        model = copy.copy(self)
        model.__dict__.update(
            {name: value for name, value in vars(tiers.forecasters_[0]).items() if name.endswith("_")}
        )
        model.schema_ = tiers.schema_
        model.layout_ = tiers.layout_
        model.floor_ = tiers.floor_
        model.calibration_ = self.calibration_
        model.tiers_ = tiers
        return model

    @property
    def _parts(self) -> list[BaseForecaster]:
        return [self.tiers_] if self.tiers_ else []

    def _require_a_step(self, batch: LabelledBatch) -> None:
        leads = self.fit_settings_.leads or 1
        reason = f"a washout of {self.washout_}" + f" with {leads} leads" * (leads > 1)
        require_rows(batch, "y", self.washout_ + leads + 1, reason)

    def _update(self, batch: LabelledBatch) -> Self:
        if self.tiers_:
            return self._holding(self.tiers_._update(batch))
        model, rows = self._moved(batch), self._scaled(batch)
        model.origin_ = self._predictor.read(rows, self.origin_).on_host()
        model.learning_state_ = self.learning_state_ and self.learning_state_.passing(rows, self.fit_settings_)
        return model

    def _rewound(self, batch: LabelledBatch, n_back: int) -> Self:
        if self.tiers_:
            return self._holding(self.tiers_._rewound(batch, n_back))
        model = self._moved_back(batch)
        remembered = batch.part(max(0, batch.n_rows - _WASHOUTS_REMEMBERED * max(self.washout_, 100)), batch.n_rows)
        model.origin_ = self._predictor.read(self._scaled(remembered)).on_host()
        return model

    def _run(self, origin: Origin, known: Array, horizon: int, dtype: Any) -> Array:
        """From scaled known inputs to forecasts in the data's units."""
        return self.schema_.scaling.undo(get_device(self._device), self._predictor.run(origin, known, horizon), dtype)

    def _ahead(self, horizon: int, known: Array, history: LabelledBatch | None) -> Array:
        if self.tiers_:
            return self.tiers_._ahead(horizon, known, history)
        origin = self.origin_ if history is None else self._predictor.read(self._scaled(history))
        assert origin is not None
        known = self.schema_.known_scaling.apply(get_device(self._device), known, self.fit_settings_.dtype)
        return self._run(origin, known, horizon, (self.layout_ if history is None else history.layout).dtype)

    def _starts(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> tuple[Origin, Array]:
        """The origins at these cuts and their known inputs, which serve every readout of one `_path`."""
        rows, device = self._scaled(batch), get_device(self._device)
        ahead = np.minimum(cuts[:, None] + np.arange(self._leads or horizon), batch.n_rows - 1)
        return self._predictor.origins(rows, cuts), bridged(device, rows.known, rows.lengths)[device.array(ahead)]

    def _forecast_along(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        if self.tiers_:
            return self.tiers_._forecast_along(batch, cuts, horizon)
        return to_host(self._run(*self._starts(batch, cuts, horizon), horizon, float))

    def _scaled(self, batch: LabelledBatch) -> SeriesBatch:
        return self.schema_.scaled(batch, get_device(self._device), self.fit_settings_.dtype)

    @property
    def _device(self) -> str:
        return self._features_.device if self.device == "cpu" else self.device

    @property
    def _predictor(self) -> Predictor:
        return self._predictor_in(np.dtype(self.fit_settings_.dtype))

    @property
    def features_(self) -> Any:
        """A copy, so that refitting it cannot part the weights from the readout."""
        return copy.copy(self._features_)

    @property
    def washout_(self) -> int:
        return self.fit_settings_.washout

    @property
    def _has_origin(self) -> bool:
        return self.origin_ is not None

    @property
    def _can_learn(self) -> bool:
        return self.learning_state_ is not None

    @property
    def _min_history(self) -> int:
        return self._features_._min_history

    @property
    def _leads(self) -> int | None:
        return self.fit_settings_.leads
