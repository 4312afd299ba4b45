"""The Lorenz study's models. All are forecasters, so they share one scaling and one closed loop."""

import time
from functools import partial

from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.neural_network import MLPRegressor

import echokern as ek

SPECIFIED = ("esn", "mlp", "gp", "persistence", "linear")
OURS = ("hadamard", "kernel", "auto")
UNITS, LAGS, HIDDEN = 300, 5, 22


class Persistence(RegressorMixin, BaseEstimator):
    """Predict the newest value of the window."""

    def fit(self, X, y):
        self.width_ = y.shape[1]
        return self

    def predict(self, X):
        return X[:, : self.width_]


def _optimise_until(deadline, objective, start, bounds):
    def timed(theta):
        if time.perf_counter() > deadline:
            raise TimeoutError
        return objective(theta)

    result = minimize(timed, start, method="L-BFGS-B", jac=True, bounds=bounds)
    return result.x, result.fun


def build(name, seed, sizes):
    if name == "auto":
        return ek.AutoForecaster(effort=sizes.effort, random_state=seed, verbose=False, device=sizes.device)
    esn = ek.Reservoir(
        UNITS,
        weights="hadamard" if name == "hadamard" else "sparse",
        activation="tanh",
        spectral_radius=0.9,
        input_scale=1.0,
        bias_scale=1.0,
        leak_rate=0.3,
        random_state=seed,
    )
    if name in ("esn", *OURS):
        # The classic network's states are sqrt(N) times ours, so its ridge of 1e-5 is divided by N.
        features = esn.to_kernel() if name == "kernel" else esn
        return ek.Forecaster(features, alpha=1e-5 / UNITS, washout=20, input_weight=0, device=sizes.device)
    readouts = {
        "mlp": MLPRegressor(
            hidden_layer_sizes=(HIDDEN, HIDDEN),
            alpha=0,
            early_stopping=True,
            validation_fraction=0.1,
            tol=0,
            n_iter_no_change=sizes.patience,
            max_iter=sizes.epochs,
            random_state=seed,
        ),
        "gp": GaussianProcessRegressor(
            1.0 * RBF(LAGS) + WhiteKernel(1e-4, (1e-10, 1)),
            optimizer=partial(_optimise_until, time.perf_counter() + sizes.gp_seconds),
        ),
        "persistence": Persistence(),
        "linear": None,
    }
    return ek.Forecaster(ek.Delays(LAGS), alpha=0, washout=LAGS - 1, input_weight=0, readout=readouts[name])


def describe(name, model):
    """The number of fitted parameters, and for the MLP how long it trained."""
    if name == "mlp":
        mlp = model.regressor_
        return {"param_count": sum(each.size for each in mlp.coefs_ + mlp.intercepts_), "epochs": mlp.n_iter_}
    if name == "auto":
        members = getattr(model.best_estimator_, "forecasters_", [model.best_estimator_])
        readouts = filter(None, (getattr(member, "forecaster_", member) for member in members))
        return {"param_count": sum(each.n_parameters_ for each in readouts), "chosen": model.summary_.split(". ")[0]}
    if name == "gp":
        return {"param_count": model.regressor_.alpha_.size + len(model.regressor_.kernel_.theta)}
    return {"param_count": 0 if name == "persistence" else model.n_parameters_}
