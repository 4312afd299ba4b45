"""Choose the form of the dynamics: their degree, their units, a flow or a map, and how many states are hidden.

Starts race one another, and the laggards drop out. They are judged by how well their filter predicts each row from
those before it. A fit that went astray does badly at that, whatever it claims of itself, and a linear model always runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.base import Device
from ..._devices.cpu.threads import share
from ..batch import SeriesBatch
from .basis import Basis
from .dynamics import Dynamics
from .estimation import Estimate, improved, start_from, with_units, K
from .guesses import Guesses, noise_bound
from .solvers import is_direct

_MOST_TERMS = 400
_MOST_CUBIC_WEIGHTS = 520
_WEIGHTS_WITH_UNITS = 560
_MOST_UNITS = 144
_FEWEST_UNITS = 32
_MOST_WITH_HIDDEN = 4  # measured columns
_LITTLE_EXCESS = 0.06  # chaos alone gives some
_LITTLE_PROCESS = 1e-4  # beside the measurement noise, in variance
_BENDS = 0.005  # a gain over the linear model, without which units are not tried
_SETTLING = 20  # rows that the filter is given to find the state
_RUNS = 8  # free ones, that show whether the dynamics keep to the data
_RUN_STEPS = 1000
_ESCAPE_COST = 0.02  # for each measurement


class Form(NamedTuple):
    """What the user has fixed. None leaves it to the search."""

    degree: int | None
    n_units: int | None
    n_hidden: int | None

    def n_weights(self, n_states: int, n_inputs: int) -> int:
        """At the least."""
        return n_states * (Basis.of(n_states + n_inputs, self.degree or 1, True).n_terms + (self.n_units or 0))


@dataclass(frozen=True, eq=False)
class Entrant:
    estimate: Estimate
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
        for starts in (self._all_measured, self._partly_hidden):
            finishers += self._heat(list(starts()), min((each.cost for each in finishers), default=np.inf))
            if any(map(self.leaves_only_noise, finishers)):
                break
        if not any(map(self.leaves_only_noise, finishers)) and self._form.degree is None and not self._form.n_units:
            finishers += self.linear
        return min(finishers, key=self._cost_with_escapes, default=None)

    @cached_property
    def linear(self) -> list[Entrant]:
        """The plainest model, fitted."""
        width = self._rows.width
        n_hidden = self._form.n_hidden
        if n_hidden is None:
            n_hidden = 0 if width > _MOST_WITH_HIDDEN else min(3 if width == 1 else width, self._rows.n_rows // 30)
        return self.run([self._start(self._guesses.delayed(n_hidden, False), False, 1)], 10, is_sparse=False)

    # The starts

    def _all_measured(self) -> Iterator[Estimate]:
        if self._form.n_hidden:
            return
        guesses = self._guesses
        if guesses.is_finely_sampled:
            yield self._start(guesses.smooth, True)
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
        flows = [guesses.delayed(most, True), *guesses.integrated(most), *(guesses.fixed() if width == 1 else [])]
        yield from (self._start(states, True) for states in flows if wanted in (None, states.shape[1] - width))

    def _start(self, states: NDArray[Any], is_flow: bool, degree: int | None = None) -> Estimate:
        n_states = states.shape[1]
        n_variables = n_states + self._rows.known.shape[1]
        basis = Basis.of(n_variables, degree or self._form.degree or self._highest_degree(n_states, n_variables), is_flow)
        return start_from(basis, self._rows, states, self._noise)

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
        entrants = self.run(starts, int(K("N1", 5)), is_sparse=False)[: int(K("K1", 4))]
        entrants = self.run([each.estimate for each in entrants if each.cost < entrants[0].cost + K("GAP", 0.5)], int(K("N2", 10)), is_sparse=True)
        if not entrants:
            return []
        if K('SL', 0) and entrants[0].estimate.dynamics.n_states > self._rows.width:
            entrants += self.run([each.estimate for each in entrants[: int(K('K3', 2))]], int(K('N5', 10)), True, K('SL', 0))
            entrants.sort(key=lambda each: each.cost)
        if self._is_exact(entrants[0]) and not self._form.n_units:
            return entrants[:1]
        leaders = [each for each in entrants[: int(K("K2", 2))] if each.cost < min(entrants[0].cost, to_beat) + K("GAP", 0.5)]
        if self._form.n_units is None and self.linear:
            leaders = [each for each in leaders if each.cost < self.linear[0].cost - _BENDS]
        widened = filter(None, (self._with_units(each.estimate) for each in leaders))
        finishers = self.run(list(widened), int(K("N3", 5)), is_sparse=True)
        finishers += self.run([each.estimate for each in finishers[:1]], int(K("N4", 10)), is_sparse=True)
        return finishers if self._form.n_units else entrants + finishers

    def run(self, estimates: list[Estimate], n_steps: int, is_sparse: bool, slack: float = 1.0) -> list[Entrant]:
        """Those that come through so many more steps, best first."""
        results: list[Entrant | None] = [None] * len(estimates)

        def run_one(number: int) -> None:
            try:
                with np.errstate(all="raise", under="ignore"):
                    results[number] = self.judged(improved(estimates[number], self._rows, n_steps, is_sparse, self._device, slack))
            except (FloatingPointError, np.linalg.LinAlgError):
                return

        if estimates:
            share([partial(run_one, number) for number in range(len(estimates))])
        out = sorted((each for each in results if each and np.isfinite(each.cost)), key=lambda each: each.cost)
        import os
        if os.environ.get("VV"): print("   ", [f"{e.estimate.dynamics.n_states}{'fm'[1-e.estimate.dynamics.basis.is_flow]}{e.estimate.dynamics.basis.degree}u{e.estimate.dynamics.basis.n_units} {e.cost:.3f}/{e.excess:.3f}" for e in out], len(estimates))
        return out

    def judged(self, estimate: Estimate) -> Entrant:
        dynamics = estimate.dynamics
        total = max(self._counts.sum(), 1)
        cost = (dynamics.follow(self._rows).costs[self._is_scored].sum() + K('CH', 1) * estimate.n_determined) / total
        return Entrant(estimate, cost, cost - self._counts @ (1 + np.log(dynamics.measurement)) / (2 * total))

    def leaves_only_noise(self, entrant: Entrant) -> bool:
        """A model that has learned nothing also calls everything noise, so that must be little."""
        noise = entrant.estimate.dynamics.measurement
        return entrant.excess < _LITTLE_EXCESS and bool((noise < np.minimum(1.5 * self._noise, 0.3)).all())

    def _is_exact(self, entrant: Entrant) -> bool:
        dynamics = entrant.estimate.dynamics
        return self.leaves_only_noise(entrant) and dynamics.process.max() < _LITTLE_PROCESS * dynamics.measurement.mean()

    def _cost_with_escapes(self, entrant: Entrant) -> float:
        dynamics = entrant.estimate.dynamics
        return entrant.cost + _ESCAPE_COST * share_escaping(dynamics, entrant.estimate.states, self._rows.known) ** 0.5


def share_escaping(dynamics: Dynamics, states: NDArray[Any], known: NDArray[Any]) -> float:
    """Of long free runs from these states, under the known inputs that followed them."""
    firsts = np.linspace(0, len(states) - 1, _RUNS + 1).astype(int)[1:]
    paths = dynamics.run(states[firsts], known[(firsts[:, None] + 1 + np.arange(_RUN_STEPS)) % len(known)])
    return float(dynamics.has_escaped(paths)[:, -1].mean())
