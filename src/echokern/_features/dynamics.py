"""The settings that a reservoir shares with its kernel."""

from typing import Any, NamedTuple

import numpy as np

from .._devices.activations import ACTIVATIONS, ActivationLike
from .._maths.weights import always_forgets
from .._support import settings

_SHARED_SETTINGS = ("activation", "spectral_radius", "input_scale", "bias_scale", "leak_rate", "device")


class Dynamics(NamedTuple):
    """Those settings, checked, and with "auto" worked out."""

    activation: ActivationLike
    radius: float
    input_scale: float
    bias_scale: float
    leak: float

    @property
    def stable(self) -> bool:
        return always_forgets(self.activation, self.radius, self.bias_scale)


def shared_settings(model: Any) -> dict[str, Any]:
    """Of a reservoir or a kernel, as the other's constructor takes them."""
    return {name: getattr(model, name) for name in _SHARED_SETTINGS}


def _activation(activation: Any, device: str) -> ActivationLike:
    if not callable(activation):
        return settings.choice("activation", activation, ACTIVATIONS)
    if device != "cpu":
        raise ValueError(f'Your own activation runs on NumPy arrays, so it needs device="cpu", not {device!r}.')
    try:
        if activation(np.zeros((2, 3))).shape == (2, 3):
            return activation
    except TypeError, ValueError, AttributeError:
        pass
    raise ValueError("activation must take a NumPy array and return one of the same shape, as np.tanh does.")


def read_dynamics(model: Any, n_inputs: int, device: str) -> Dynamics:
    automatic = settings.is_auto(model.input_scale)
    return Dynamics(
        _activation(model.activation, device),
        settings.number("spectral_radius", model.spectral_radius),
        # Standardised inputs then drive the units equally hard, however many columns they have.
        0.8 / n_inputs**0.5 if automatic else settings.number("input_scale", model.input_scale),
        settings.number("bias_scale", model.bias_scale),
        settings.number("leak_rate", model.leak_rate, positive=True, most=1),
    )
