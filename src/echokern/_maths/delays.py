"""A delay line with polynomial terms."""

import math
from itertools import combinations_with_replacement

import numpy as np

from .._devices.base import Array, Device, DType
from .._devices.specs import DelaySpec
from .feature_map import FeatureMap


def n_terms(n_inputs: int, lags: int, degree: int, mix_lags: bool) -> int:
    if mix_lags:
        return math.comb(lags * n_inputs + degree, degree) - 1
    return lags * (math.comb(n_inputs + degree, degree) - 1)


def delay_spec(n_inputs: int, lags: int, degree: int, spacing: int, mix_lags: bool) -> DelaySpec:
    span = (lags - 1) * spacing + 1
    taps = spacing * n_inputs * np.arange(lags)[:, None] + np.arange(n_inputs)
    groups = taps.reshape(1, -1) if mix_lags else taps  # only the taps within a group are multiplied together
    one = span * n_inputs  # the place of the window's constant 1, which pads a term of lower order
    factors = [
        term + (one,) * (degree - order)
        for order in range(1, degree + 1)
        for group in groups.tolist()
        for term in combinations_with_replacement(group, order)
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
