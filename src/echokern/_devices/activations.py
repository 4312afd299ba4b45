"""The activations. Each formula is written once, over the functions `xp` of any device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Formula = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Activation:
    """`parts` each map the same pre-activations to a block of units."""

    parts: tuple[Formula, ...]
    bounded: bool = True


ACTIVATIONS = {
    "erf": Activation((lambda xp, z: xp.erf(z),)),
    "tanh": Activation((lambda xp, z: xp.tanh(z),)),
    "relu": Activation((lambda xp, z: xp.clip(z, 0.0, None),), bounded=False),
    "sign": Activation((lambda xp, z: xp.sign(z),)),
    "heaviside": Activation((lambda xp, z: 0.5 + 0.5 * xp.sign(z),)),
    "fourier": Activation((lambda xp, z: xp.cos(z), lambda xp, z: xp.sin(z))),
    "linear": Activation((lambda xp, z: z,), bounded=False),
}
