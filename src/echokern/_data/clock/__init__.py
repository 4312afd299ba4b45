"""Find the regular grid behind a pandas index, so that gaps show and forecasts continue it."""

from .grid import Clock, RepeatedError, TimeError, UnevenError, in_order, with_gaps
from .parsing import OFFSET, as_times, guess_date, integer_dates

__all__ = [
    "OFFSET",
    "Clock",
    "RepeatedError",
    "TimeError",
    "UnevenError",
    "as_times",
    "guess_date",
    "in_order",
    "integer_dates",
    "with_gaps",
]
