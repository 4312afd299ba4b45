"""Reservoirs side by side, and in layers."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import clone

from .._devices.specs import CompositeSpec, KernelSpec, unit_gains
from .._maths.batch import SeriesBatch
from .._maths.composite import CompositeMap
from .transformer import SeriesTransformer, no_rows


class _Composite(SeriesTransformer):
    _map_type = CompositeMap
    _spec_type = CompositeSpec
    _layered: bool

    def __init__(self, parts: Sequence[SeriesTransformer], *, device: str = "cpu") -> None:
        self.parts = parts
        self.device = device

    def set_params(self, **settings: Any) -> Self:
        """Change settings, of this map or of its parts.

        Parameters
        ----------
        **settings : dict
            New values by name. A part is reached by its place, as in `parts__0__leak_rate`.

        Returns
        -------
        feature map
            This one.
        """
        inner = {name: settings.pop(name) for name in list(settings) if name.startswith("parts__")}
        super().set_params(**settings)
        for name, value in inner.items():
            _, place, setting = name.split("__", 2)
            self.parts = list(self.parts)
            self.parts[int(place)] = clone(self.parts[int(place)]).set_params(**{setting: value})
        return self

    def _checked_parts(self) -> Sequence[SeriesTransformer]:
        if not (isinstance(self.parts, Sequence) and self.parts):
            raise ValueError(f"parts must be a list of reservoirs, not {self.parts!r}.")
        for part in self.parts:
            if (
                not isinstance(part, SeriesTransformer)
                or part._spec_type is KernelSpec
                or getattr(part, "redraw", False)
            ):
                raise ValueError(
                    "A part must be a Reservoir with fixed weights, Oscillators, Delays, Parallel or Deep, "
                    f"not {part!r}. A kernel's to_reservoir() can stand in for it."
                )
            if part.device not in ("cpu", self.device):
                raise ValueError(f"All parts run on one device. Pass device={part.device!r} to {type(self).__name__}.")
        return self.parts

    @property
    def _min_history(self) -> int:
        needs = [part._min_history for part in self._checked_parts()]
        return sum(needs) if self._layered else max(needs)

    @property
    def _is_linear(self) -> bool:
        return all(part._is_linear for part in self._checked_parts())

    def _specify(self, inputs: SeriesBatch, device: str, usable: NDArray[Any]) -> CompositeSpec:
        specs = []
        for part in self._checked_parts():
            specs.append(clone(part)._specify(inputs, device, usable))
            if self._layered:
                inputs = no_rows(len(unit_gains(specs[-1])))
        return CompositeSpec(specs, self._layered)


class Parallel(_Composite):
    """Feature maps that all read the input. The features are theirs, side by side.

    Give the parts different leak rates for several time scales. Parts with equal settings and seeds are equal.

    Parameters
    ----------
    parts : list of feature maps
        Any but kernels, and reservoirs with `redraw=True`.
    device : str, default="cpu"
        Where all parts compute: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns.

    Examples
    --------
    >>> import numpy as np
    >>> from echokern import Reservoir
    >>> both = Parallel([Reservoir(30, leak_rate=1.0), Reservoir(20, leak_rate=0.1)])
    >>> both.fit_transform(np.sin(np.arange(100))).shape
    (100, 50)
    """

    _layered = False


class Deep(_Composite):
    """Feature maps in layers. The features are those of all layers, side by side.

    The first layer reads the input row, and each later one the new state of the layer before it,
    without its `1 / sqrt(N)`. So `input_scale="auto"` suits every layer.

    Parameters
    ----------
    parts : list of feature maps
        Any but kernels, and reservoirs with `redraw=True`.
    device : str, default="cpu"
        Where all parts compute: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns.

    Examples
    --------
    >>> import numpy as np
    >>> from echokern import Reservoir
    >>> layers = Deep([Reservoir(30), Reservoir(20, leak_rate=0.3, random_state=1)])
    >>> layers.fit_transform(np.sin(np.arange(100))).shape
    (100, 50)
    """

    _layered = True
