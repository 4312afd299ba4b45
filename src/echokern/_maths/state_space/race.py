"""Choose the form of the dynamics: their degree, their units, a flow or a map, and how many states are hidden.

Starts race one another, and the laggards drop out. They are judged by how well their filter predicts each row from
those before it. A fit that went astray does badly at that, whatever it claims. A linear model always takes part.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.base import Device
from ..._devices.cpu.threads import share
from ..batch import SeriesBatch
from ..gaps import has_gaps
from ..prior import Step
from ..runs import held_inputs
from .basis import Basis
from .dynamics import Dynamics
from .estimation import Estimate, Stage, improved, start_from, start_from_prior, with_units
from .guesses import Guesses, noise_bound

_QUALIFYING = Stage(5, is_sparse=False)
_SPARSE = Stage(10)
_SLACK = Stage(20, slack=6)
_FIRST_WITH_UNITS = Stage(5)
_LAST_WITH_UNITS = Stage(10)
_LAST_IF_LINEAR = Stage(12, is_sparse=False, slack=6)
_COST = attrgetter("cost")
_FAR_BEHIND = 0.5  # in the cost
_MOST_TERMS = 400
_MOST_CUBIC_WEIGHTS = 520
_WEIGHTS_WITH_UNITS = 560
_MOST_UNITS = 144
_FEWEST_UNITS = 32
_MOST_WITH_HIDDEN = 4  # measured columns
_MOST_HIDDEN = 3
_LITTLE_EXCESS = 0.06  # chaos alone gives some
_LITTLE_PROCESS = 1e-4  # beside the measurement noise, in variance
_BENDS = 0.005  # a gain over the linear model, without which units are not tried
_LUCK = 8.0  # in the log-likelihood
_LUCK_OF_A_MAP = 3.0  # that corrects a prior. A flow that fits as well holds further from the rows
_ROWS_TO_BOUND_NOISE = 100  # within a factor of two
_CURVATURE = 1e-3
_SETTLING = 20  # rows that the filter is given to find the state
_RUNS = 8  # free ones, that show whether the dynamics keep to the data
_RUN_STEPS = 1000
_ESCAPE_COST = 0.02  # for each measurement


class Form(NamedTuple):
    """What the user has fixed. None leaves it to the search."""

    degree: int | None
    n_units: int | None
    n_hidden: int | None
    prior: Step | None = None

    def n_weights(self, n_states: int, n_inputs: int) -> int:
        """At the least."""
        return n_states * (Basis.of(n_states + n_inputs, self.degree or 1, True).n_terms + (self.n_units or 0))


@dataclass(frozen=True, eq=False)
class Entrant:
    estimate: Estimate
    for_new_rows: Dynamics  # the estimate's, with the process noise that a filter needs
    cost: float  # for each measurement: the filter's negative log-likelihood, with a charge for the weights
    excess: float  # the part of that which the measurement noise does not explain


class Race:
    def __init__(self, rows: SeriesBatch, form: Form, device: Device, seed: int) -> None:
        self._rows = rows
        self._form = form
        self._device = device
        self._seed = seed
        self._noise = noise_bound(rows)
        self._is_scored = rows.positions >= np.minimum(_SETTLING, np.repeat(rows.lengths, rows.lengths) // 4)
        self._counts = (~np.isnan(rows.values[self._is_scored])).sum(axis=0)

    @cached_property
    def _guesses(self) -> Guesses:
        return Guesses(self._rows)

    def winner(self) -> Entrant | None:
        """None if every start failed."""
        finishers: list[Entrant] = []
        if self._form.prior and self._form.degree is None and not (self._form.n_units or self._form.n_hidden):
            finishers += self._slight_corrections()
        for starts in (self._all_measured, self._partly_hidden):
            finishers += self._heat(list(starts()), min((each.cost for each in finishers), default=np.inf))
            if any(map(self.leaves_only_noise, finishers)):
                break
        if self._form.degree is None and not self._form.n_units:
            finishers += self.linear
        return min(finishers, key=self._final_cost, default=None)

    @cached_property
    def linear(self) -> list[Entrant]:
        """The plainest models, fitted, best first."""
        width = self._rows.width
        most = min(_MOST_HIDDEN if width == 1 else width, self._rows.n_rows // 30)
        counts = {0} if width > _MOST_WITH_HIDDEN else {0, min(width, most), most}
        if self._form.n_hidden is not None:
            counts = {self._form.n_hidden}
        guesses = [self._guesses.delayed(count, self._guesses.is_finely_sampled) for count in sorted(counts)]
        entrants = self.run([self._start(states, False, 1) for states in guesses], _QUALIFYING)
        if width <= _MOST_WITH_HIDDEN:
            entrants += self.run(_leaders(entrants, 2), _LAST_IF_LINEAR)
        return sorted(entrants, key=_COST)

    def _slight_corrections(self) -> list[Entrant]:
        """Of a prior: a few linear terms, as a wrong rate or gain calls for. They hold far beyond the rows."""
        starts = [self._start(self._guesses.measured, False, 1)]
        if self._guesses.is_finely_sampled:
            starts.append(self._start(self._guesses.smooth, True, 1))
        if has_gaps(self._rows.values):
            starts.append(start_from_prior(starts[-1].dynamics, self._rows))
        return self.run(_leaders(self.run(starts, _QUALIFYING), 2), _SPARSE)

    # The starts

    def _all_measured(self) -> Iterator[Estimate]:
        if self._form.n_hidden:
            return
        guesses = self._guesses
        if guesses.is_finely_sampled:
            flow = self._start(guesses.smooth, True)
            yield flow
            # A few cycles lie on a thin surface, which many cubics fit and which leave other settings open.
            if held_inputs(self._rows) is not None and flow.dynamics.basis.degree == 3 and not self._form.degree:
                yield self._start(guesses.smooth, True, 2)
        if self._rows.width <= 2 * _MOST_WITH_HIDDEN or not guesses.is_finely_sampled:
            yield self._start(guesses.measured, False)

    def _partly_hidden(self) -> Iterator[Estimate]:
        guesses = self._guesses
        width = self._rows.width
        wanted = self._form.n_hidden
        if wanted == 0 or (wanted is None and width > _MOST_WITH_HIDDEN):
            return
        most = wanted or max(1, 4 - width)
        yield self._start(guesses.delayed(wanted or min(most, 2), False), False)
        if not guesses.is_finely_sampled:
            return
        flows = [guesses.delayed(most, True), *guesses.integrated(most), *guesses.fixed()]
        counts = [wanted] if wanted else range(_MOST_HIDDEN + 1)
        yield from (self._start(states, True) for states in flows if states.shape[1] - width in counts)

    def _start(self, states: NDArray[Any], is_flow: bool, degree: int | None = None) -> Estimate:
        n_states = states.shape[1]
        n_variables = n_states + self._rows.known.shape[1]
        basis = Basis.of(
            n_variables, degree or self._form.degree or self._highest_degree(n_states, n_variables), is_flow
        )
        return start_from(basis, self._rows, states, self._noise, self._form.prior)

    def _highest_degree(self, n_states: int, n_variables: int) -> int:
        quadratic, cubic = (Basis.of(n_variables, degree, True).n_terms for degree in (2, 3))
        if n_states * cubic <= min(_MOST_CUBIC_WEIGHTS, self._counts.sum() / 2):
            return 3
        return 2 if quadratic <= _MOST_TERMS and n_states * quadratic <= self._counts.sum() / 2 else 1

    def _with_units(self, estimate: Estimate) -> Estimate | None:
        dynamics = estimate.dynamics
        n_units = self._form.n_units
        if n_units is None:
            affordable = min(_WEIGHTS_WITH_UNITS, self._counts.sum() // 3) // dynamics.n_states - dynamics.basis.n_terms
            n_units = min(affordable, _MOST_UNITS) if affordable >= _FEWEST_UNITS else 0
        return with_units(estimate, self._rows, n_units, np.random.default_rng(self._seed)) if n_units else None

    # Running them

    def _heat(self, starts: list[Estimate], to_beat: float) -> list[Entrant]:
        """Polynomials first, and then the best of them with units, unless they have no need or no hope."""
        entrants = self.run(_leaders(self.run(starts, _QUALIFYING), 4), _SPARSE)
        if entrants and entrants[0].estimate.dynamics.n_states > self._rows.width:
            entrants = sorted(entrants + self.run(_leaders(entrants, 3), _SLACK), key=_COST)
        if self._form.n_units is None and entrants:
            if self._is_exact(entrants[0]):
                return entrants[:1]
            to_beat = min([to_beat + _FAR_BEHIND, *(each.cost - _BENDS for each in self.linear)])
            hopeful = [each for each in entrants if each.cost < to_beat]
        else:
            hopeful = entrants
        finishers = self.run(list(filter(None, map(self._with_units, _leaders(hopeful, 2)))), _FIRST_WITH_UNITS)
        finishers += self.run(_leaders(finishers, 1), _LAST_WITH_UNITS)
        return finishers if self._form.n_units else entrants + finishers

    def run(self, estimates: list[Estimate], stage: Stage) -> list[Entrant]:
        """Those that come through a stage, best first."""
        results: list[Entrant | None] = [None] * len(estimates)

        def run_one(number: int) -> None:
            with suppress(FloatingPointError, np.linalg.LinAlgError), np.errstate(all="raise", under="ignore"):
                results[number] = self.judged(improved(estimates[number], self._rows, stage, self._device))

        jobs = [partial(run_one, number) for number in range(len(estimates))]
        if self._form.prior:  # a user's function need not be safe to call from several threads
            for job in jobs:
                job()
        elif jobs:
            share(jobs)
        return sorted((each for each in results if each and np.isfinite(each.cost)), key=_COST)

    def judged(self, estimate: Estimate) -> Entrant:
        total = max(self._counts.sum(), 1)
        dynamics = _for_new_rows(estimate.dynamics, estimate.n_determined / total)
        cost = (dynamics.follow(self._rows).costs[self._is_scored].sum() + estimate.n_determined) / total
        return Entrant(estimate, dynamics, cost, cost - self._counts @ (1 + np.log(dynamics.measurement)) / (2 * total))

    def leaves_only_noise(self, entrant: Entrant) -> bool:
        """A model that has learned nothing also calls everything noise, so that must be little."""
        noise = entrant.estimate.dynamics.measurement
        most_excess = _LITTLE_EXCESS
        most_noise = 1.5 * self._noise
        if self._form.prior:  # it is fitted on so few rows that both measures are rough
            most_excess += (_LUCK + entrant.estimate.n_determined) / max(self._counts.sum(), 1)
            most_noise *= 1 + _ROWS_TO_BOUND_NOISE / self._rows.n_rows
        return bool(entrant.excess < most_excess and (noise < np.minimum(most_noise, 0.3)).all())

    def _is_exact(self, entrant: Entrant) -> bool:
        dynamics = entrant.estimate.dynamics
        return self.leaves_only_noise(entrant) and dynamics.process.max() < _LITTLE_PROCESS * dynamics.usual_noise

    def _final_cost(self, entrant: Entrant) -> float:
        """A nonlinear model is the best of many starts, and holds only where it has learned. So it must win clearly."""
        estimate = entrant.estimate
        total = max(self._counts.sum(), 1)
        cost = entrant.cost
        if self._form.prior and not estimate.dynamics.basis.is_flow:
            cost += _LUCK_OF_A_MAP / total
        if estimate.dynamics.basis.is_linear:
            return cost
        luck = (_LUCK + estimate.n_determined / 2) / total
        escaping = _share_escaping(estimate.dynamics, estimate.states, self._rows.known)
        return float(cost + luck + _ESCAPE_COST * escaping**0.5)


def _for_new_rows(dynamics: Dynamics, freedom: float) -> Dynamics:
    """A filter that trusts its dynamics too much loses the state, so it gets more process noise.

    New rows fit the weights less well than the old did: one part gives the states about as much `freedom`, for each
    measurement, as the weights had. The other is for the filter's own linearisation, which errs more with the noise.
    """
    noise = dynamics.usual_noise
    curvature = 0 if dynamics.is_linear else _CURVATURE
    return replace(dynamics, process=dynamics.process + noise * (2 * freedom**2 + curvature * noise))


def _leaders(entrants: list[Entrant], count: int) -> list[Estimate]:
    """Of entrants that are sorted."""
    return [each.estimate for each in entrants[:count] if each.cost < entrants[0].cost + _FAR_BEHIND]


def _share_escaping(dynamics: Dynamics, states: NDArray[Any], known: NDArray[Any]) -> float:
    """Of long free runs from these states, under the known inputs that followed them."""
    firsts = np.linspace(0, len(states) - 1, _RUNS + 1).astype(int)[1:]
    paths = dynamics.run(states[firsts], known[(firsts[:, None] + 1 + np.arange(_RUN_STEPS)) % len(known)])
    return float(dynamics.has_escaped(paths)[:, -1].mean())
