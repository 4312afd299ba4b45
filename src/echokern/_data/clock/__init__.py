"""Find the regular grid behind a pandas index, so that gaps show and forecasts continue it."""

from .grid import Clock, TimeError, UnevenError
from .logs import needs_sorting, sort_log
from .parsing import OFFSET, as_times, guess_date, integer_dates
from .placement import Placement, RepeatedError, place, with_gaps

__all__ = [
    "OFFSET",
    "Clock",
    "Placement",
    "RepeatedError",
    "TimeError",
    "UnevenError",
    "as_times",
    "guess_date",
    "integer_dates",
    "needs_sorting",
    "place",
    "sort_log",
    "with_gaps",
]
