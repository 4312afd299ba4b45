"""The estimator for a bank of damped oscillators."""

from typing import Any

from numpy.typing import NDArray

from .._devices import get_device
from .._devices.specs import OscillatorSpec
from .._maths.batch import SeriesBatch
from .._maths.oscillators import SHORTEST_MEMORY, OscillatorMap, draw_oscillators
from .._support import settings
from .transformer import SeriesTransformer

_USUAL_MEMORY = 20.0
_LONGEST_MEMORY = 1e6


class Oscillators(SeriesTransformer):
    """A bank of linear filters, each made of three damped oscillators.

    A filter reads a random mix `v` of a few columns. From `z = 0`, each of its oscillators and its output follow

        z' = p z + v
        output = Re(sum of g z') + c v

    with a random pole p inside the unit circle, and random gains. So it is a random wavelet, whose cost does not depend
    on its length. Most filters are blind to a constant, and a tenth hear the level. The features are linear in the
    input: `Classifier` and `SequenceRegressor` bend them by thresholds, and in a `Deep` a later layer does.

    Parameters
    ----------
    n_filters : int, default=1024
        How many, each of which gives one feature.
    memory : float or "auto", default="auto"
        The longest time scale, in rows; the shortest is 1.5. "auto" is 20, or as the `features` of a `Classifier` or a
        `SequenceRegressor` half of a sequence.
    random_state : int or None, default=0
        The seed of the poles and the gains.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns.

    Examples
    --------
    >>> import numpy as np
    >>> Oscillators(50).fit_transform(np.sin(np.arange(200))).shape
    (200, 50)
    """

    _map_type = OscillatorMap
    _spec_type = OscillatorSpec

    def __init__(
        self, n_filters: int = 1024, *, memory: float | str = "auto", random_state: int | None = 0, device: str = "cpu"
    ) -> None:
        self.n_filters = n_filters
        self.memory = memory
        self.random_state = random_state
        self.device = device

    @property
    def _is_linear(self) -> bool:
        return True

    def _specify(self, inputs: SeriesBatch, device: str, usable: NDArray[Any]) -> OscillatorSpec:
        n_filters = settings.whole("n_filters", self.n_filters)
        memory = _USUAL_MEMORY
        if not settings.is_auto(self.memory):
            memory = settings.number("memory", self.memory, positive=True, most=_LONGEST_MEMORY)
        get_device("cpu").require(
            n_filters * (500 + 40 * inputs.width), f"A bank of {n_filters:,} filters", "Use fewer."
        )
        rng = settings.generator(self.random_state, "oscillators")
        return draw_oscillators(rng, n_filters, inputs.width, max(memory, SHORTEST_MEMORY))
