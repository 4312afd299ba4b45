"""Reservoirs side by side, and in layers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._devices.specs import CompositeSpec, KernelSpec, unit_gains
from .._maths.composite import CompositeMap
from .transformer import Inputs, SeriesTransformer


class _Composite(SeriesTransformer):
    _map_type, _spec_type = CompositeMap, CompositeSpec
    _layered: bool

    def __init__(self, parts: Sequence[SeriesTransformer], *, device: str = "cpu") -> None:
        self.parts = parts
        self.device = device

    def set_params(self, **settings: Any) -> Self:
        """Also reaches a part by its place, as in `parts__0__leak_rate`."""
        inner = {name: settings.pop(name) for name in list(settings) if name.startswith("parts__")}
        super().set_params(**settings)
        for name, value in inner.items():
            _, place, setting = name.split("__", 2)
            self.parts = list(self.parts)
            self.parts[int(place)] = clone(self.parts[int(place)]).set_params(**{setting: value})
        return self

    def _checked(self) -> Sequence[SeriesTransformer]:
        if not (isinstance(self.parts, Sequence) and self.parts):
            raise ValueError(f"parts must be a list of reservoirs, not {self.parts!r}.")
        for part in self.parts:
            if (
                not isinstance(part, SeriesTransformer)
                or part._spec_type is KernelSpec
                or getattr(part, "redraw", False)
            ):
                raise ValueError(
                    f"A part must be a Reservoir with fixed weights, Delays, Parallel or Deep, not {part!r}. "
                    "A kernel's to_reservoir() can stand in for it."
                )
            if part.device not in ("cpu", self.device):
                raise ValueError(f"All parts run on one device. Pass device={part.device!r} to {type(self).__name__}.")
        return self.parts

    @property
    def _min_history(self) -> int:
        needs = [part._min_history for part in self._checked()]
        return sum(needs) if self._layered else max(needs)

    def _specify(self, inputs: Inputs) -> CompositeSpec:
        specs = []
        for part in self._checked():
            specs.append(clone(part)._specify(inputs))
            if self._layered:
                inputs = inputs._replace(values=np.empty((0, len(unit_gains(specs[-1])))))
        return CompositeSpec(specs, self._layered)


class Parallel(_Composite):
    """Feature maps that all read the input. The features are theirs, side by side.

    Give the parts different leak rates for several time scales. Parts with equal settings and seeds are equal.

    Examples
    --------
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

    Examples
    --------
    >>> from echokern import Reservoir
    >>> layers = Deep([Reservoir(30), Reservoir(20, leak_rate=0.3, random_state=1)])
    >>> layers.fit_transform(np.sin(np.arange(100))).shape
    (100, 50)
    """

    _layered = True
