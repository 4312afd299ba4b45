"""The sums that pool a feature over a sequence, and an oscillator's step. Each is written once, for any device."""

from collections.abc import Callable, Sequence
from typing import Any

# Each sum is over the steps at which the feature is above a threshold. `elapsed` runs from 0 to 1 along the sequence.
_TERMS: dict[str, Callable[[Any, Any], Any]] = {
    "count": lambda value, elapsed: 1.0,
    "elapsed": lambda value, elapsed: elapsed,
    "value": lambda value, elapsed: value,
    "late value": lambda value, elapsed: value * elapsed,
}
GREATEST = "greatest"  # kept beside the sums


def term(xp: Any, name: str, value: Any, threshold: Any, elapsed: Any) -> Any:
    """What one step adds to a sum."""
    return xp.where(value > threshold, 1.0, 0.0) * _TERMS[name](value, elapsed)


def oscillated(real: Any, imaginary: Any, pole: Sequence[Any], drive: Any) -> tuple[Any, Any]:
    """`pole * z + drive`, with complex numbers as their two parts."""
    return pole[0] * real + (drive - pole[1] * imaginary), pole[0] * imaginary + pole[1] * real


def heard(output: Any, real: Any, imaginary: Any, gain: Sequence[Any]) -> Any:
    """`output`, plus one oscillator's part."""
    return output + gain[0] * real + gain[1] * imaginary
