"""Inputs of a new kind, which show whether a model has learned a system or only its record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FASTER = 23
_SHARE = 0.7


def strained(inputs: NDArray[Any]) -> NDArray[Any]:
    """The inputs backwards, with a much faster copy added, and within their own range."""
    mean = np.nanmean(inputs, axis=0)
    faster = inputs[np.arange(len(inputs)) * _FASTER % len(inputs)]
    mixed = np.nan_to_num(inputs[::-1] - mean) + _SHARE * np.nan_to_num(faster - mean)
    return (mean + mixed).clip(np.nanmin(inputs, axis=0), np.nanmax(inputs, axis=0))
