"""Choose the form of a network. Linear ones of several orders grow side by side, and the laggards drop out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu.threads import share
from ..batch import SeriesBatch
from ..strain import strained
from .dead_time import delayed, likeliest_delays
from .descent import Fit, descend, free_run_errors
from .growth import grown
from .subspace import Subspace, sensor_limits

_ORDERS = (1, 2, 3, 4, 6, 8)
_INTEGRATING_ORDERS = (1, 2, 4)
_SPANS = (10, 40, 160)  # rows of the past that a first guess of the states reads
_MOST_UNITS = 14
_HEATS = ((2, 4), (4, 3), (8, 2), (_MOST_UNITS, 0))  # the units to grow to, and how many entrants then go on
_PATIENCE = 2  # units in a row that did not help
_FAR_BEHIND = 2.0  # in the score
_CLOSE = 0.5
_VALUES_PER_PARAMETER = 4
_MOST_ROWS_TIMES_SIZE = 500_000  # the size is the square of a state's length
_CHARGE = 3.0  # for a parameter, over the number of errors
_SMOOTH = 0.05  # the most that an integrator's output changes in a row, in its standard deviations
_HOPELESS_IF_LINEAR = 0.6  # the share of the variance that a first fit leaves
_HOPELESS = 0.25  # and that one with units leaves
# Factors on the error
_AS_GOOD = 1.2
_NEARLY = 2.0
_EXACT = 1e-14
_UNFORGETTING = 1.0  # the charge for hidden states that keep their start, and so any error in it
_STRONGER = 1.2
_RUNAWAY = 10.0  # times a state's range
_FRAGILE = 1.2  # the charge for that
_CLEAR_GAIN = 0.9  # of a delay's error over a shorter one's


class Form(NamedTuple):
    """What is fixed. None leaves it to the race."""

    order: int | None
    n_units: int | None


@dataclass(eq=False)
class Entrant:
    delays: NDArray[Any]  # of each input
    rows: SeriesBatch  # with those
    rng: np.random.Generator
    fits: list[Fit] = field(default_factory=list)  # with no unit, one unit, and so on
    scores: list[float] = field(default_factory=list)

    def add(self, fit: Fit) -> None:
        """Its score is the logarithm of its error, with a charge for its parameters and for being fragile."""
        if not np.isfinite(fit.error):
            return
        charge = _CHARGE * fit.network.is_free.sum() / _n_independent(free_run_errors(fit, self.rows))
        self.fits.append(fit)
        charge += _FRAGILE * _share_running_away(fit, self.rows) + _UNFORGETTING * min(fit.persistence, 1)
        self.scores.append(float(np.log(fit.error + _EXACT) + charge))

    @property
    def best(self) -> Fit:
        return self.fits[np.argmin(self.scores)]

    @property
    def best_score(self) -> float:
        return min(self.scores)

    def start(self, subspaces: list[Subspace], order: int, limits: NDArray[Any]) -> None:
        self.add(descend(_best_linear(self.rows, subspaces, order, limits), self.rows, 20))

    def grow(self, n_units: int, insists: bool) -> None:
        while len(self.fits) <= n_units and (insists or self._is_promising()):
            fit = grown(self.fits[-1], self.rows, self.rng)
            if not np.isfinite(fit.error):
                return
            self.add(fit)

    def _is_promising(self) -> bool:
        last = self.fits[-1]
        has_room = _VALUES_PER_PARAMETER * last.network.is_free.sum() < (~np.isnan(self.rows.values)).sum()
        return bool(has_room and last.error > _EXACT and self.best in self.fits[-_PATIENCE:])


def race(rows: SeriesBatch, form: Form, seed: int, gives_up: bool) -> list[Entrant]:
    """All that started, best first. With `gives_up` there are none if the inputs explain little of the outputs."""
    if gives_up and _first_error(rows) > _HOPELESS_IF_LINEAR:
        return []
    entrants = _linear_entrants(rows, form.order, seed)
    running = entrants
    for n_units, n_kept in _HEATS if form.n_units is None else [(form.n_units, 0)]:
        _in_threads([partial(each.grow, n_units, form.n_units is not None) for each in running])
        if gives_up and all(each.best.error > _HOPELESS for each in running):
            return []
        running = sorted(running, key=lambda each: each.best_score)[:n_kept]
        running = [each for each in running if each.best_score < running[0].best_score + _FAR_BEHIND]
        if not running:
            break
    if form.n_units is not None:
        for each in entrants:
            del each.fits[:-1], each.scores[:-1]
    return sorted(entrants, key=lambda each: each.best_score)


def with_rivals(entrants: list[Entrant], count: int) -> list[Entrant]:
    """The winner, and others that are nearly as good. Where those are too few, some grow anew from its linear start.

    Their errors differ, so their mean is better than any of them.
    """
    winner = entrants[0]
    close = [each for each in entrants if each.best_score < winner.best_score + _CLOSE]
    n_wanted = count - len(close) if winner.best.network.n_units else 0
    rivals = [
        Entrant(winner.delays, winner.rows, rng, winner.fits[:1], winner.scores[:1])
        for rng in winner.rng.spawn(max(n_wanted, 0))
    ]
    _in_threads(
        [
            partial(each.grow, min(winner.best.network.n_units + _PATIENCE, _MOST_UNITS), insists=False)
            for each in rivals
        ]
    )
    return sorted(close + rivals, key=lambda each: each.best_score)[:count]


def _first_error(rows: SeriesBatch) -> float:
    """Of a quick linear fit, with the likeliest delays or with none."""
    plain = np.zeros(rows.width, bool)
    limits = sensor_limits(rows.values)
    delays = np.maximum(likeliest_delays(rows) - 1, 0)
    options = [delayed(rows, each) for each in np.unique([0 * delays, delays], axis=0)]
    return min(_best_linear(each, _subspaces(each, plain)[:2], 1 + rows.width, limits).error for each in options)


def _n_independent(errors: NDArray[Any]) -> float:
    """How many independent errors these are worth, by Bartlett's formula. Those of a free run are much alike."""
    power = abs(np.fft.rfft(errors, 2 * len(errors), axis=0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[: len(errors) // 8 + 1]
    squares = (covariances / (covariances[0] + 1e-300)) ** 2
    by_chance = np.minimum(squares, 2 / len(errors))
    return float(((errors != 0).sum(axis=0) / np.maximum(2 * (squares - by_chance).sum(axis=0) - 1, 1)).sum() + 1)


def _share_running_away(fit: Fit, rows: SeriesBatch) -> float:
    """Of runs under inputs that are a little stronger, or of a new kind."""
    trace = fit.network.run(fit.starts, rows.known, rows.ends, traced=True)
    network = fit.network.bounded(trace.terms)
    usual = trace.states[:, rows.width :]
    trials = (_STRONGER * rows.known[::-1], strained(rows.known))
    runs = np.array([network.run(fit.starts, inputs, rows.ends).states[:, rows.width :] for inputs in trials])
    return 1 - float(
        (abs(runs - usual.mean(axis=0)) <= _RUNAWAY * np.ptp(usual, axis=0) + 1e-9).all(axis=(1, 2)).mean()
    )


def _in_threads(jobs: Sequence[Callable[[], None]]) -> None:
    """A job whose numbers break down just stops."""

    def guarded(job: Callable[[], None]) -> None:
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            job()

    if jobs:
        share([partial(guarded, job) for job in jobs])


def _linear_entrants(rows: SeriesBatch, order: int | None, seed: int) -> list[Entrant]:
    limits = sensor_limits(rows.values)
    entrants: list[Entrant] = []
    jobs = []

    for integrates, orders in _kinds(rows):
        delays = _best_delays(rows, integrates, limits, order or 2 + rows.width)
        own_rows = delayed(rows, delays)
        subspaces = _subspaces(own_rows, integrates)
        for each in orders if order is None else [order]:
            entrants.append(Entrant(delays, own_rows, np.random.default_rng([seed, len(entrants)])))
            jobs.append(partial(entrants[-1].start, subspaces, each, limits))
    _in_threads(jobs)
    return _without_near_integrators([each for each in entrants if each.fits])


def plainest(fits: list[Fit]) -> Fit:
    """The one of the lowest order that is about as good as any."""
    least = min(fit.error for fit in fits)
    return min((fit for fit in fits if fit.error <= _AS_GOOD * least), key=lambda fit: fit.network.n_hidden)


def _without_near_integrators(entrants: list[Entrant]) -> list[Entrant]:
    """A hidden state that all but integrates can fit a little better than an integrator, but only from its own start.

    So where every good linear model needs one, and an integrator does nearly as well, only those that integrate go on.
    """
    integrating = [each for each in entrants if each.fits[0].network.integrates.any()]
    others = [each.fits[0] for each in entrants if each not in integrating]
    if not (integrating and others):
        return entrants
    least = min(fit.error for fit in others)
    memory = min(fit.network.longest_memory for fit in others if fit.error < _NEARLY * least)
    is_endless = memory > integrating[0].rows.lengths.max() / 6
    is_nearly_as_good = any(each.fits[0].error < _NEARLY * least for each in integrating)
    return integrating if is_endless and is_nearly_as_good else entrants


def _kinds(rows: SeriesBatch) -> Iterator[tuple[NDArray[Any], list[int]]]:
    """Which outputs integrate, and the orders to try then."""
    most = min(rows.n_rows // 30 + 1, max(2 * rows.width, (_MOST_ROWS_TIMES_SIZE / rows.n_rows) ** 0.5 - rows.width))
    yield np.zeros(rows.width, bool), [order for order in _ORDERS if rows.width <= 2 * order and order <= most]
    is_smooth = smooth_columns(rows)
    if is_smooth.any():
        yield is_smooth, [order for order in _INTEGRATING_ORDERS if order <= most]


def smooth_columns(rows: SeriesBatch) -> NDArray[Any]:
    """Which change so little from row to row that they may integrate."""
    changes = np.diff(rows.values, axis=0)[rows.positions[1:] > 0]
    return np.nansum(changes**2, axis=0) < _SMOOTH**2 * (~np.isnan(changes)).sum(axis=0)


def _subspaces(rows: SeriesBatch, integrates: NDArray[Any]) -> list[Subspace]:
    longest = int(rows.lengths.max())
    spans = [span for span in _SPANS if 6 * span <= longest] or [max(1, longest // 6)]
    return [Subspace(rows, integrates, span) for span in spans]


def _best_linear(rows: SeriesBatch, subspaces: list[Subspace], order: int, limits: NDArray[Any]) -> Fit:
    return min((descend(each.fit(order, limits), rows, 5) for each in subspaces), key=lambda fit: fit.error)


def _best_delays(rows: SeriesBatch, integrates: NDArray[Any], limits: NDArray[Any], order: int) -> NDArray[Any]:
    """States can stand in for a delay that is too short, and nothing mends one that is too long."""
    likeliest = likeliest_delays(rows)
    options = np.unique(
        [0 * likeliest, likeliest // 2, *(np.maximum(likeliest - less, 0) for less in (2, 1, 0, -1))], axis=0
    )
    if len(options) == 1:
        return options[0]
    errors = np.full(len(options), np.inf)

    def measure(number: int) -> None:
        own_rows = delayed(rows, options[number])
        errors[number] = _best_linear(own_rows, _subspaces(own_rows, integrates)[:2], order, limits).error

    _in_threads([partial(measure, number) for number in range(len(options))])
    return options[np.argmax(_CLEAR_GAIN * errors <= errors.min())]
