"""The same work in each library. Every function returns calls to time, by the name of the work.

Peers run tanh units at 10 links each, or with dense weights where the task has them. Drawing their weights is not
timed. Work that a library has no call for is left out.
"""

import pickle
import tempfile
from dataclasses import dataclass
from functools import cache, reduce
from operator import rshift
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

HORIZON, STARTS, LINKS, INPUT_SCALE = 1000, 100, 10, 0.4
PARTS, LAGS, PATCH, HALO = 4, 3, 5, 3
_FOLDER = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Task:
    data: Any  # (T, d) or (n, T, d)
    units: int
    weights: str = "hadamard"
    activation: str = "erf"
    leak: float = 1.0
    radius: float = 0.9
    alpha: float = 1e-2
    known: int = 0  # how many of the last columns are known inputs
    frame: bool = False  # whether echokern is given a dated DataFrame. No peer takes one.
    layout: str = "one"  # or "parallel", "deep", "delays" or "local"

    @property
    def washout(self):
        return min(100, self.data.shape[-2] // 10)

    @property
    def n_outputs(self):
        return self.data.shape[-1] - self.known

    @property
    def pairs(self):
        return self.data[..., :-1, :], np.ascontiguousarray(self.data[..., 1:, : self.n_outputs])

    @property
    def future(self):
        return self.data[:HORIZON, self.n_outputs :]

    @property
    def sizes(self):
        return [self.units // PARTS] * PARTS if self.layout in ("parallel", "deep") else [self.units]

    def density(self, units):
        return 1.0 if self.weights == "dense" else min(1.0, LINKS / units)


def echokern(task):
    import echokern as ek

    shared = {"activation": task.activation, "leak_rate": task.leak, "spectral_radius": task.radius}
    parts = [
        ek.Reservoir(size, weights=task.weights, input_scale=INPUT_SCALE, random_state=seed, **shared)
        for seed, size in enumerate(task.sizes)
    ]
    layouts = {"parallel": ek.Parallel(parts), "deep": ek.Deep(parts), "delays": ek.Delays(LAGS, degree=2)}
    features, data = layouts.get(task.layout, parts[0]), task.data
    plain = {"alpha": task.alpha, "washout": task.washout, "standardize": False, "input_weight": 0}
    model = ek.Forecaster(features, dtype=data.dtype, **plain)
    if task.layout == "local":
        model = ek.LocalForecaster(features, patch=PATCH, halo=HALO, periodic=True, noise=0, **plain)
    y, X, future = (
        data[..., : task.n_outputs],
        *((data[:, task.n_outputs :], task.future) if task.known else [None] * 2),
    )
    if task.frame:
        y = data = pd.DataFrame(y, pd.date_range("2020", periods=len(y), freq="h")).add_prefix("y")
    features.fit(data)
    model.fit(y, X).save(path := Path(_FOLDER.name, "ours"))
    histories = (
        task.data[: STARTS * 20].reshape(-1, 20, data.shape[1]) if len(data) >= STARTS * 20 and y.ndim == 2 else y
    )
    later = (
        pd.DataFrame(
            task.data[:1].repeat(50_000, 0), pd.date_range(y.index[-1], periods=50_001, freq="h")[1:], y.columns
        )
        if task.frame
        else None
    )
    rows = (later.iloc[t : t + 1] if task.frame else y[t % len(y)] for t in range(50_000))
    return {
        "states": lambda: features.transform(data),
        "fit": lambda: model.fit(y, X),
        "loop": lambda: model.forecast(HORIZON, future),
        "batch": lambda: model.forecast(HORIZON, history=histories),  # reading the histories is timed too
        "step": lambda: model.update(next(rows)).forecast(1),
        "learn": lambda: model.partial_fit(next(rows)).forecast(1),
        "load": lambda: ek.load(path).forecast(1),
    }


def reservoirpy(task):
    from reservoirpy.nodes import NVAR, RLS, Input, Reservoir, Ridge

    if task.layout == "local":
        return {}
    shared = {"lr": task.leak, "sr": task.radius, "input_scaling": INPUT_SCALE, "dtype": task.data.dtype.type}
    parts = [Reservoir(size, rc_connectivity=task.density(size), seed=0, **shared) for size in task.sizes]
    parts = [NVAR(LAGS, 2)] if task.layout == "delays" else parts
    readout, (x, y), data = Ridge(task.alpha), task.pairs, task.data
    if task.layout == "deep":
        model = reduce(rshift, parts) & (parts >> readout)
    else:
        model = Input() >> parts >> readout if len(parts) > 1 else parts[0] >> readout
    model.fit(x, y, warmup=task.washout)
    step = model if len(parts) > 1 else lambda row: readout(parts[0](row))

    def loop():
        row = data[-1, : task.n_outputs]
        for known in task.future if task.known else range(HORIZON):
            row = step(np.concatenate([row, known]) if task.known else row)

    learner, saved = RLS(task.alpha), pickle.dumps(model)

    def learn():
        learner.partial_fit(parts[0](data[0])[None], data[:1])

    return {
        "states": lambda: (model if len(parts) > 1 else parts[0]).run(data),
        "fit": lambda: model.fit(x, y, warmup=task.washout),
        "loop": loop,
        "step": lambda: step(data[0]),
        "learn": learn,
        "load": lambda: pickle.loads(saved)(data[0]),
    }


def rclib(task):
    from rclib import ESN, readouts, reservoirs

    if task.layout == "local":
        return {}

    def around(readout):
        model = ESN("parallel" if task.layout == "parallel" else "serial")
        for size in task.sizes:
            model.add_reservoir(
                reservoirs.Nvar(LAGS, 2)
                if task.layout == "delays"
                else reservoirs.RandomSparse(
                    size, task.radius, task.density(size), task.leak, INPUT_SCALE, include_bias=True, seed=0
                )
            )
        model.set_readout(readout)
        return model

    data, (x, y) = task.data.astype(float), (each.astype(float) for each in task.pairs)
    model = around(readouts.Ridge(task.alpha, include_bias=True, solver="cholesky"))
    if data.ndim == 3:
        model.fit(x[0], y[0], task.washout)
        return {"states": lambda: [model.predict(each) for each in data]}
    model.fit(x, y, task.washout)
    model.save(path := Path(_FOLDER.name, "rclib"))
    learner = cache(lambda: around(readouts.Rls(1.0, task.alpha, include_bias=True)))

    def with_known():
        row = data[-1:, : task.n_outputs]
        for known in task.future[:, None]:
            row = model.predict_online(np.concatenate([row, known], axis=1))

    return (
        {
            "states": lambda: model.predict(data),  # it has no call for the states alone
            "loop": with_known if task.known else lambda: model.predict_generative(data[-1:], HORIZON),
            "step": lambda: model.predict_online(data[:1]),
            "learn": lambda: learner().partial_fit(data[:1], data[:1]),
            "load": lambda: ESN.load(path).predict_online(data[:1]),
        }
        | ({} if task.layout == "deep" else {"fit": lambda: model.fit(x, y, task.washout)})
    )  # it reads one layer


def openreservoircomputing(task):
    if task.layout not in ("one", "local") or task.known or task.weights == "dense":
        return {}
    import jax

    jax.config.update("jax_enable_x64", True)
    from orc.forecaster import ESNForecaster, train_RCForecaster

    data, several = jax.numpy.asarray(task.data, float), task.data.ndim == 3
    blank = ESNForecaster(
        data.shape[-1],
        task.units,
        leak_rate=task.leak,
        embedding_scaling=INPUT_SCALE,
        Wr_density=task.density(task.units),
        Wr_spectral_radius=task.radius,
        **{"chunks": data.shape[-1] // PATCH, "locality": HALO} if task.layout == "local" else {},
    )

    def fit():
        return wait(train_RCForecaster(blank, data, spinup=task.washout, beta=task.alpha, multi_sequence=several))

    wait = jax.block_until_ready
    model, states = fit()
    rest, last, starts = model.driver.default_state(), states[-1], states[-STARTS:]
    force = jax.jit(jax.vmap(lambda each: model.force(each, rest))) if several else lambda rows: model.force(rows, rest)
    batch = jax.jit(jax.vmap(lambda state: model.forecast(HORIZON, state)))
    return {
        "states": lambda: wait(force(data)),
        "fit": fit,
        "loop": lambda: wait(model.forecast(HORIZON, last)),
        "batch": lambda: wait(batch(starts)),
    }


PEERS = {"reservoirpy": reservoirpy, "rclib": rclib, "OpenReservoirComputing": openreservoircomputing}
