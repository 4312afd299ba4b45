"""What the forecasters that run one feature map in a closed loop have in common."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _settings as settings
from ._base import BaseForecaster
from ._devices import get_device
from ._devices.base import Array, to_host
from ._learning import Archive, Recipe, Sums
from ._maths.gaps import bridged
from ._maths.predictor import Origin, Predictor
from ._maths.training import Rows
from ._schema import Given
from ._series import require_rows
from ._transformer import SeriesTransformer

_WASHOUTS_REMEMBERED = 10  # a state has forgotten what it read longer ago


class SteppingForecaster(BaseForecaster):
    washout: int | str
    input_weight: float
    noise: float
    stride: int
    dtype: Any
    random_state: int | None
    device: str
    memory_: Sums | Archive | None
    origin_: Origin | None
    reach_: float
    recipe_: Recipe
    _features_: SeriesTransformer

    @abstractmethod
    def _predictor_in(self, dtype: np.dtype[Any]) -> Predictor: ...

    def _recipe(self, shortest: int, spread: NDArray[Any]) -> Recipe:
        """For series of at least `shortest` rows, whose columns have this spread."""
        washout = settings.washout(self.washout, shortest)
        return Recipe(
            max(washout, self._features_._min_history),
            settings.number("input_weight", self.input_weight),
            None,
            settings.whole("stride", self.stride),
            settings.number("noise", self.noise) * self.schema_.scaling.spreads(spread),
            int(settings.generator(self.random_state, "noise").integers(2**63)),
            settings.precision(self.dtype).name,
        )

    def _require_a_step(self, given: Given) -> None:
        leads = self.recipe_.leads or 1
        reason = f"a washout of {self.washout_}" + f" with {leads} leads" * (leads > 1)
        require_rows(given.series, "y", self.washout_ + leads + 1, reason)

    def _passed(self, given: Given) -> Self:
        model, rows = self._moved(given), self._scaled(given)
        model.origin_ = self._predictor.read(rows, self.origin_).on_host()
        model.memory_ = self.memory_ and self.memory_.passing(rows, self.recipe_)
        return model

    def _rewound(self, given: Given, n_back: int) -> Self:
        model = self._moved_back(given)
        remembered = given.part(max(0, given.n_rows - _WASHOUTS_REMEMBERED * max(self.washout_, 100)), given.n_rows)
        model.origin_ = self._predictor.read(self._scaled(remembered)).on_host()
        return model

    def _run(self, origin: Origin, known: Array, horizon: int, dtype: Any) -> Array:
        """From scaled known inputs to forecasts in the data's units."""
        return self.schema_.scaling.undo(get_device(self._device), self._predictor.run(origin, known, horizon), dtype)

    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        origin = self.origin_ if history is None else self._predictor.read(self._scaled(history))
        assert origin is not None
        known = self.schema_.known_scaling.apply(get_device(self._device), known, self.recipe_.dtype)
        return self._run(origin, known, horizon, (self.layout_ if history is None else history.layout).dtype)

    def _starts(self, given: Given, cuts: NDArray[Any], horizon: int) -> tuple[Origin, Array]:
        """The origins at these cuts and their known inputs, which serve every readout of one `_path`."""
        rows, device = self._scaled(given), get_device(self._device)
        ahead = np.minimum(cuts[:, None] + np.arange(self._leads or horizon), given.n_rows - 1)
        return self._predictor.origins(rows, cuts), bridged(device, rows.known, rows.lengths)[device.array(ahead)]

    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return to_host(self._run(*self._starts(given, cuts, horizon), horizon, float))

    def _scaled(self, given: Given) -> Rows:
        return self.schema_.scaled(given, get_device(self._device), self.recipe_.dtype)

    @property
    def _device(self) -> str:
        return self._features_.device if self.device == "cpu" else self.device

    @property
    def _predictor(self) -> Predictor:
        return self._predictor_in(np.dtype(self.recipe_.dtype))

    @property
    def features_(self) -> Any:
        """A copy, so that refitting it cannot part the weights from the readout."""
        return copy.copy(self._features_)

    @property
    def washout_(self) -> int:
        return self.recipe_.washout

    @property
    def _has_origin(self) -> bool:
        return self.origin_ is not None

    @property
    def _can_learn(self) -> bool:
        return self.memory_ is not None

    @property
    def _min_history(self) -> int:
        return self._features_._min_history

    @property
    def _leads(self) -> int | None:
        return self.recipe_.leads
