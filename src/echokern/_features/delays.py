"""The delay-line estimator."""

from typing import Any

from numpy.typing import NDArray

from .._devices.specs import DelaySpec
from .._maths.batch import SeriesBatch
from .._maths.delays import DelayMap, delay_spec, n_terms
from .._support import settings
from .transformer import SeriesTransformer

_MOST_FEATURES = 1_000_000


class Delays(SeriesTransformer):
    """The last few input rows, and optionally their products.

    The features are `u[t], u[t - s], ..., u[t - (lags - 1) s]`, then every product of two of those
    numbers, and so on up to `degree`. Rows before the start of a series count as zero.

    With a `Forecaster`, degree 1 is linear autoregression and degree 2 is next-generation reservoir
    computing (Gauthier et al., 2021). With a `readout`, it is that regressor's window.

    Parameters
    ----------
    lags : int, default=5
        How many rows are read, the newest included.
    degree : int, default=1
        The most factors in a product. There are `comb(lags * d + degree, degree) - 1` features.
    spacing : int, default=1
        The steps, s, between the rows that are read.
    mix_lags : bool, default=True
        Whether a product may take its factors from different rows. Without that there are only `lags * (comb(d +
        degree, degree) - 1)` features, which suits a wide series.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns, d.

    Examples
    --------
    >>> Delays(lags=2, degree=2).fit_transform([2, 3])
    array([[2., 0., 4., 0., 0.],
           [3., 2., 9., 6., 4.]])
    """

    _map_type = DelayMap
    _spec_type = DelaySpec

    def __init__(
        self, lags: int = 5, *, degree: int = 1, spacing: int = 1, mix_lags: bool = True, device: str = "cpu"
    ) -> None:
        self.lags = lags
        self.degree = degree
        self.spacing = spacing
        self.mix_lags = mix_lags
        self.device = device

    @property
    def _min_history(self) -> int:
        return (settings.whole("lags", self.lags) - 1) * settings.whole("spacing", self.spacing)

    @property
    def _is_linear(self) -> bool:
        return self.degree == 1

    def _specify(self, inputs: SeriesBatch, device: str, usable: NDArray[Any]) -> DelaySpec:
        n_inputs = inputs.width
        lags = settings.whole("lags", self.lags)
        degree = settings.whole("degree", self.degree)
        n_features = n_terms(n_inputs, lags, degree, bool(self.mix_lags))
        if n_features > _MOST_FEATURES:
            raise ValueError(
                f"{lags} lags of {n_inputs} columns at degree {degree} make {n_features:,} features, "
                f"and the limit is {_MOST_FEATURES:,}. Lower lags or degree, or use a Reservoir."
            )
        return delay_spec(n_inputs, lags, degree, settings.whole("spacing", self.spacing), bool(self.mix_lags))
