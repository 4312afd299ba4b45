"""A bank of small linear filters, each of a few damped oscillators: random wavelets of any length, at one cost."""

import numpy as np

from .._devices.base import Array, Device, DType
from .._devices.cpu.oscillators import MODES
from .._devices.pooling import heard, oscillated
from .._devices.specs import OscillatorSpec
from .feature_map import FeatureMap

SHORTEST_MEMORY = 1.5  # rows
_MOST_RADIANS = 8.0  # that an oscillator turns within its memory
# The shares of the filters that read their input's changes, and that hear its level. The rest are blind to a constant.
_ON_CHANGES = 0.45
_ON_LEVELS = 0.1
_MOST_MIXED = 8  # columns that one filter reads


def draw_oscillators(rng: np.random.Generator, n_filters: int, n_inputs: int, memory: float) -> OscillatorSpec:
    """Time scales are even in their logarithm, up to `memory`. White noise gives each output a variance near 1 / N."""
    scales = np.exp(rng.uniform(np.log(SHORTEST_MEMORY), np.log(memory), n_filters))
    poles = np.exp((-1 + 1j * rng.uniform(0, _MOST_RADIANS, (MODES, n_filters))) / scales)
    gains = rng.normal(size=poles.shape) + 1j * rng.normal(size=poles.shape)
    kinds = rng.random(n_filters)
    on_changes = kinds < _ON_CHANGES
    settled = 1 / (1 - poles)
    is_blind = ~on_changes & (kinds < 1 - _ON_LEVELS)
    gains -= is_blind * (gains * settled).real.sum(axis=0) / (abs(settled) ** 2).sum(axis=0) * settled.conj()
    gains /= np.sqrt(n_filters * (abs(gains) ** 2 / (1 - abs(poles) ** 2)).sum(axis=0) / 2)
    # Filtering the changes is filtering the rows themselves with other gains, and a direct path.
    direct = on_changes * (gains / poles).real.sum(axis=0)
    gains *= np.where(on_changes, 1 - 1 / poles, 1)

    n_mixed = np.floor(2 ** rng.uniform(0, np.log2(min(n_inputs, _MOST_MIXED) + 1), n_filters))
    is_read = rng.random((n_inputs, n_filters)).argsort(axis=0) < n_mixed
    input_weights = is_read * rng.normal(size=is_read.shape)
    input_weights /= np.linalg.norm(input_weights, axis=0)
    parts = [np.stack([each.real, each.imag], axis=1) for each in (poles, gains.conj())]
    return OscillatorSpec(parts[0], parts[1], direct, input_weights)


class OscillatorMap(FeatureMap):
    """The state is the outputs, and then each mode's real parts and its imaginary ones."""

    def __init__(self, spec: OscillatorSpec, device: Device, dtype: DType) -> None:
        super().__init__(spec, device, dtype)
        self.n_features = len(spec.direct)
        self.state_size = (1 + 2 * MODES) * self.n_features
        self.memory = int(4 / -np.log(np.hypot(*spec.poles.swapaxes(0, 1)).max()))
        self._arrays = [device.array(array, dtype) for array in vars(spec).values()]

    def step(self, states: Array, inputs: Array) -> Array:
        poles, gains, direct, input_weights = self._arrays
        modes = states[:, self.n_features :].reshape(len(states), MODES, 2, -1)
        drive = self.device.matmul(inputs, input_weights)
        output = direct * drive
        parts = []
        for mode in range(MODES):
            real, imaginary = oscillated(modes[:, mode, 0], modes[:, mode, 1], poles[mode], drive)
            output = heard(output, real, imaginary, gains[mode])
            parts += [real, imaginary]
        return self.device.xp.concat([output, *parts], axis=1)
