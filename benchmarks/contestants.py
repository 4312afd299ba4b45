"""The same work in each library. Every function returns calls to time, by the name of the work.

Peers run at 10 links per unit in float64, and drawing their weights is not timed. A peer with no
batched forecast runs its starts one after another, at its cost for one start.
"""

import numpy as np

HORIZON, STARTS, WASHOUT, LINKS = 1000, 100, 100, 10
RADIUS, INPUT_SCALE, ALPHA = 0.9, 0.4, 1e-2


def echokern(data, n_units):
    import echokern as ek

    def reservoir(weights):
        return ek.Reservoir(n_units, weights=weights, spectral_radius=RADIUS, input_scale=INPUT_SCALE).fit(data)

    hadamard, sparse, single = reservoir("hadamard"), reservoir("sparse"), data.astype(np.float32)
    model = ek.Forecaster(hadamard, alpha=ALPHA, washout=WASHOUT, standardize=False, input_weight=0).fit(data)
    assert model.solver_ == "cholesky"
    histories = data[: STARTS * 20].reshape(STARTS, 20, -1)  # reading these is timed too
    return {
        "states": lambda: hadamard.transform(data),
        "states32": lambda: hadamard.transform(single),
        "sparse": lambda: sparse.transform(data),
        "fit": lambda: model.fit(data),
        "loop": lambda: model.forecast(HORIZON),
        "batch": lambda: model.forecast(HORIZON, history=histories),
    }


def reservoirpy(data, n_units):
    from reservoirpy.nodes import Reservoir, Ridge

    reservoir = Reservoir(n_units, sr=RADIUS, input_scaling=INPUT_SCALE, rc_connectivity=LINKS / n_units, seed=0)
    readout = Ridge(ALPHA)
    model = (reservoir >> readout).fit(data[:-1], data[1:], warmup=WASHOUT)

    def loop():
        row = data[-1]
        for _ in range(HORIZON):
            row = readout(reservoir(row))

    return {
        "states": lambda: reservoir.run(data),
        "fit": lambda: model.fit(data[:-1], data[1:], warmup=WASHOUT),
        "loop": loop,
    }


def rclib(data, n_units):
    from rclib import ESN, readouts, reservoirs

    model = ESN()
    model.add_reservoir(
        reservoirs.RandomSparse(n_units, RADIUS, LINKS / n_units, 1.0, INPUT_SCALE, include_bias=True, seed=0)
    )
    model.set_readout(readouts.Ridge(ALPHA, include_bias=True, solver="cholesky"))
    model.fit(data[:-1], data[1:], WASHOUT)
    return {
        "states": lambda: model.predict(data),  # it has no call for the states alone
        "fit": lambda: model.fit(data[:-1], data[1:], WASHOUT),
        "loop": lambda: model.predict_generative(data[-1:], HORIZON),
    }


def openreservoircomputing(data, n_units):
    import jax

    jax.config.update("jax_enable_x64", True)
    from orc.forecaster import ESNForecaster, train_RCForecaster

    data = jax.numpy.asarray(data)
    blank = ESNForecaster(
        data.shape[1],
        n_units,
        leak_rate=1.0,
        embedding_scaling=INPUT_SCALE,
        Wr_density=LINKS / n_units,
        Wr_spectral_radius=RADIUS,
    )
    model, states = train_RCForecaster(blank, data, spinup=WASHOUT, beta=ALPHA)
    batch, starts = jax.jit(jax.vmap(lambda state: model.forecast(HORIZON, state))), states[-STARTS:]
    wait, rest, last = jax.block_until_ready, model.driver.default_state(), states[-1]
    return {
        "states": lambda: wait(model.force(data, rest)),
        "fit": lambda: wait(train_RCForecaster(blank, data, spinup=WASHOUT, beta=ALPHA)),
        "loop": lambda: wait(model.forecast(HORIZON, last)),
        "batch": lambda: wait(batch(starts)),
    }


PEERS = {"reservoirpy": reservoirpy, "rclib": rclib, "OpenReservoirComputing": openreservoircomputing}
