"""A recurrent kernel as a feature map: a reservoir whose units are the steps of other series.

Write `K[t, s]` for the product of our state t with unit s, and `k(t, s)` for the activation's kernel
at `radius^2 K[t, s] + input_scale^2 u_t . v_s + bias_scale^2`. With leak a and c = 1 - a,

    G[t + 1, s + 1] = c G[t + 1, s] + a k(t, s)      (the new activations times unit s + 1)
    K[t + 1, s + 1] = c K[t, s + 1] + a G[t + 1, s + 1]

Without a leak that is `K[t + 1, s + 1] = k(t, s)`. Either way a step is O(units). It also needs our
own state's norm. With a leak that depends on our products with our own past, so the same recursion
runs over a window of it.

The state is: the landmarks' products, all units' products, our pre-activation's norm, our product
with ourselves, and the window's products, norms, filled marks and inputs.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._devices.activations import held, kernel_of, lookup
from .._devices.base import Array, Device, DType, copy_of
from .._devices.specs import KernelSpec, MeasuredKernel, Recursion
from .drive import block_rows, check_bounded, drive, stream
from .feature_map import BLOW_UP, FeatureMap
from .kernel_ridge import whitening

NO_LANDMARKS = np.empty(0, np.int64)


def memory_of(leak: float) -> int:
    """The window's length: three times what the leak alone needs to reach rounding, for the feedback."""
    return 0 if leak == 1 else max(2, math.ceil(3 * math.log(2e-16) / math.log1p(-leak)))


def _running_sum(values: Array, factors: list[Array]) -> Array:
    """`y[s] = values[s] + decay[s] y[s - 1]` along rows, by doubling. `factors` is from `_doubling_factors`."""
    for level, factor in enumerate(factors):
        values[:, 1 << level :] += values[:, : -(1 << level)] * factor
    return values


def _doubling_factors(device: Device, decays: Array, dtype: DType) -> list[Array]:
    """The products of 1, 2, 4, ... neighbouring decays, for as long as any matters."""
    factors = []
    stride = 1
    decays = decays[1:]
    while len(decays) and decays.max() > 1e-20:
        factors.append(device.array(decays, dtype))
        decays = decays[stride:] * decays[:-stride]
        stride = 2 * stride
    return factors


class _StepArrays(NamedTuple):
    links: Array  # the recurrent variance, or 0 where a unit starts a series
    landmarks: Array
    across_units: list[Array]  # the leak's factors for a running sum along the units
    across_window: list[Array]  # and along our own past


class KernelMap(FeatureMap):
    """The features are the products with the landmarks, or with every unit if there are none.

    With no units either, they are the two entries that describe our own state.
    """

    whitens = True

    def __init__(self, spec: KernelSpec, device: Device, dtype: DType) -> None:
        self.spec = spec
        rule = spec.recursion
        self._activation = lookup(rule.activation)
        units = device.array(spec.units, dtype)
        norms = own_norms(rule, device, units, spec.lengths) if len(units) else device.zeros((0, 2), dtype)
        self._measured = MeasuredKernel(spec, units, copy_of(norms[:, 0]), norms[:, 1] ** 0.5)
        super().__init__(self._measured, device, dtype)
        self.n_features = len(spec.landmarks) or len(units) or 2
        self.state_size = len(spec.landmarks) + len(units) + 2 + rule.window * (3 + units.shape[1])
        self.forgets = rule.stable
        self.memory = rule.window
        self.exact = spec.exact

    @cached_property
    def _arrays(self) -> _StepArrays:
        spec = self.spec
        rule = spec.recursion
        return _StepArrays(
            links=self.device.array(spec.linked * rule.radius**2, self.dtype),
            landmarks=self.device.array(spec.landmarks),
            across_units=_doubling_factors(self.device, spec.linked * (1.0 - rule.leak), self.dtype),
            across_window=_doubling_factors(self.device, np.full(rule.window, 1.0 - rule.leak), self.dtype),
        )

    def _kernel(self, dot: Array, left: Array, right: Array) -> Array:
        return kernel_of(self.device.xp, self._activation, dot, left, right, 8 * self.dtype.itemsize)

    def _own_past(self, past: Array, norm: Array, inputs: Array) -> Array:
        xp = self.device.xp
        rule = self.spec.recursion
        past = past.reshape(len(past), -1, rule.window)
        leak = rule.leak
        newest = xp.concat([norm, xp.ones_like(norm), inputs], axis=1)
        slots = xp.concat([past[:, 1:, 1:], newest[:, :, None]], axis=2)
        dots = past[:, 0] * rule.radius**2 + (slots[:, 2:] * inputs[:, :, None]).sum(1) * rule.input_scale**2
        kernels = self._kernel(dots + rule.bias_scale**2, norm, slots[:, 0]) * slots[:, 1]
        sums = _running_sum(kernels * leak**2, self._arrays.across_window)
        older = past[:, 0, 1:] * (1 - leak) + sums[:, :-1]
        products = xp.concat([older, older[:, -1:] * (1 - leak) + sums[:, -1:]], axis=1)
        return xp.concat([products, slots.reshape(len(past), -1)], axis=1)

    def step(self, states: Array, inputs: Array) -> Array:
        xp = self.device.xp
        rule = self.spec.recursion
        _, units, norms, sizes = self._measured
        links, landmarks, across_units, _ = self._arrays
        n = len(units)
        states = states[:, len(landmarks) :]
        power = (inputs * inputs).sum(1)[:, None]
        square = states[:, n + 1 : n + 2] * rule.radius**2 + power * rule.input_scale**2 + rule.bias_scale**2
        norm = xp.sqrt(square)
        dots = self.device.matmul(inputs * rule.input_scale**2, units.T) + rule.bias_scale**2
        dots[:, 1:] += states[:, :n][:, :-1] * links[1:]
        products = self._kernel(dots, norm, norms)
        past = states[:, n + 2 :]
        if rule.leak == 1:
            own = self._kernel(square, norm, norm)
        else:
            past = self._own_past(past, norm, inputs)
            own = past[:, rule.window - 1 : rule.window]
            products = states[:, :n] * (1 - rule.leak) + _running_sum(products * rule.leak**2, across_units)
            products = held(xp, products, xp.sqrt(own), sizes, 8 * self.dtype.itemsize)
        return xp.concat([products[:, landmarks], products, norm, own, past], axis=1)

    def limit(self, states: Array, inputs: Array) -> float | None:
        rule = self.spec.recursion
        largest = float(np.finfo(self.dtype).max)
        size = max(float(abs(rows).max()) for rows in (inputs, self._measured.units) if len(rows))
        size = size * rule.input_scale * inputs.shape[1] + rule.bias_scale + 1
        if self._activation.bounded and size < largest**0.5:
            return None
        return min(BLOW_UP * size * BLOW_UP * size, largest)

    @cached_property
    def _whitening(self) -> Array:
        return whitening(self.device, self._landmark_gram, self.dtype)

    def _landmark_gram(self) -> Array:
        spec = self.spec
        units = self._measured.units
        gram = self.device.empty((self.n_features, self.n_features), float)
        buffer = self.device.empty((block_rows(self, self.n_features, spec.lengths), self.n_features), float)
        for begin, block in stream(self, units, spec.lengths, buffer, 0):
            first, last = np.searchsorted(spec.landmarks, [begin, begin + len(block)]).tolist()
            gram[first:last] = block[self.device.array(spec.landmarks[first:last] - begin)]
        return gram

    def whiten(self, features: Array) -> Array:
        columns = self.device.solve_upper(self._whitening, self.device.array(features, float).T, transpose=True)
        return columns.T

    def unwhiten(self, weights: Array) -> Array:
        return self.device.solve_upper(self._whitening, weights)

    def release(self) -> None:
        self.__dict__.pop("_whitening", None)


def sweep(features: KernelMap, inputs: Array, lengths: Array) -> Array:
    """All the features of series that start from rest."""
    states = features.rest(len(lengths))
    out = features.device.empty((len(inputs), features.n_features), features.dtype)
    drive(features, inputs, lengths, states, out)
    check_bounded(out, features.limit(states, inputs), lengths)
    return out


def within(rule: Recursion, *lengths: Array) -> Recursion:
    """The same recursion for series no longer than these, which need no longer a window."""
    return replace(rule, window=min(rule.window, max(2, *(int(each.max()) for each in lengths))))


def own_norms(rule: Recursion, device: Device, inputs: Array, lengths: Array) -> Array:
    """For each row: its pre-activation's norm, and its state's product with itself."""
    alone = KernelSpec(within(rule, lengths), inputs[:0], lengths[:0], NO_LANDMARKS)
    return sweep(KernelMap(alone, device, np.dtype(f"f{inputs.itemsize}")), inputs, lengths)
