"""A delay line with polynomial terms."""

from itertools import combinations_with_replacement

import numpy as np

from .._devices.base import Array, Device, DType
from .._devices.specs import DelaySpec
from .feature_map import FeatureMap


def delay_spec(n_inputs: int, lags: int, degree: int, spacing: int) -> DelaySpec:
    span = (lags - 1) * spacing + 1
    taps = [lag * spacing * n_inputs + column for lag in range(lags) for column in range(n_inputs)]
    one = span * n_inputs
    factors = [
        term + (one,) * (degree - order)
        for order in range(1, degree + 1)
        for term in combinations_with_replacement(taps, order)
    ]
    return DelaySpec(np.array(factors, np.int32), span, n_inputs)


class DelayMap(FeatureMap):
    """The state is the features, then the window of inputs."""

    def __init__(self, spec: DelaySpec, device: Device, dtype: DType) -> None:
        super().__init__(spec, device, dtype)
        self.n_features = len(spec.factors)
        self.state_size = self.n_features + spec.span * spec.n_inputs
        self.memory = spec.span
        self._factors = device.array(spec.factors, np.int64)

    def step(self, states: Array, inputs: Array) -> Array:
        xp = self.device.xp
        older = states[:, self.n_features : self.state_size - inputs.shape[1]]
        window = xp.concat([inputs, older, xp.ones_like(inputs[:, :1])], axis=1)
        return xp.concat([window[:, self._factors].prod(2), window[:, :-1]], axis=1)

    def limit(self, states: Array, inputs: Array) -> float:
        return float(np.finfo(self.dtype).max)
