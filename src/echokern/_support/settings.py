"""Check settings, with errors that name the setting and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

_LONGEST_SEASON = 1_000_000  # rows
_ANY_SEASON = 10_000  # rows: a season this short is allowed however short the series
_SEASON_OVER_ROWS = 10  # a longer one may be this many times the series' length
_LONGEST_HORIZON = 10_000_000  # steps


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def number(name: str, value: Any, *, positive: bool = False, most: float = math.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and 0 <= result <= most and (result > 0 or not positive):
            return result
    allowed = "above 0" if positive else "0 or more"
    if most < math.inf:
        allowed += f" and at most {most:g}"
    raise ValueError(f"{name} must be a finite number, {allowed}, not {value!r}.")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def alpha(value: Any) -> float | None:
    """None for "auto"."""
    return None if is_auto(value) else number("alpha", value)


def washout(value: Any, shortest: int) -> int:
    """For series of at least `shortest` rows."""
    return min(100, shortest // 10) if is_auto(value) else whole("washout", value, 0)


def horizon(value: Any) -> int:
    if whole("horizon", value) > _LONGEST_HORIZON:
        raise ValueError(f"A horizon can be up to {_LONGEST_HORIZON:,} steps, not {value:,}. Use a shorter horizon.")
    return int(value)


def seasons(value: Any, n_rows: int = _LONGEST_SEASON) -> list[float]:
    """For a series of `n_rows`."""
    lengths = [value] if isinstance(value, Real) else value
    if isinstance(lengths, str) or not isinstance(lengths, Collection):
        raise ValueError(f"seasons must be a list of lengths in rows, such as [24, 168], not {value!r}.")
    for length in lengths:
        if not 2 <= number("Each season", length) <= _LONGEST_SEASON:
            raise ValueError(f"A season must last from 2 to {_LONGEST_SEASON:,} rows, not {length!r}.")
        if float(length) > max(_ANY_SEASON, _SEASON_OVER_ROWS * n_rows):
            raise ValueError(
                f"A season of {length:,.0f} rows is over {_SEASON_OVER_ROWS} times the series' {n_rows:,}. "
                "Seasons are counted in rows, not in units of time."
            )
    return sorted({float(length) for length in lengths})


def precision(value: Any) -> np.dtype[Any]:
    name = value if isinstance(value, str) else np.dtype(value).name
    return np.dtype(choice("dtype", name, ("float32", "float64")))


def generator(random_state: Any, purpose: str) -> np.random.Generator:
    """A stream for one purpose, unrelated to data that a user made from the same seed."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = int.from_bytes(random_state.bytes(8))
    seed = None if random_state is None else [whole("random_state", random_state, 0), *purpose.encode()]
    return np.random.default_rng(seed)
