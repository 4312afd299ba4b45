"""Models in a few words."""

from typing import Any

import numpy as np

from .._features.delays import Delays
from .._features.recurrent import RecurrentKernel, Reservoir
from .._forecasting.adjusted import Adjusted
from .._forecasting.forecaster import Forecaster
from .._forecasting.state_space import StateSpaceForecaster
from .naive import naive_forecasters
from .trials import Trial

_VARIED = (
    *("log", "level_rate", "slope_rate", "season_rate", "drift", "components", "lags", "degree", "mix_lags", "n_units"),
    *("spectral_radius", "input_scale", "bias_scale", "leak_rate", "input_weight", "noise", "alpha"),
)


def _adjustment(model: Adjusted) -> str:
    lengths = [f"{season:.5g}" for season in model.seasons]
    parts = ["a logarithm"] if np.any(model.log) else []
    if len(lengths) > 1:
        parts.append(f"seasons of {', '.join(lengths[:-1])} and {lengths[-1]} rows")
    elif lengths:
        parts.append(f"a season of {lengths[0]} rows")
    if model.drift or model.slope_rate:
        parts.append("a trend")
    elif model.level_rate:
        parts.append("a moving level")
    return ", ".join(parts) or "the mean"


def _state_space(model: StateSpaceForecaster) -> str:
    words = f"a state-space model of degree {model.degree_}"
    extras = [f"{model.n_units_} units"] if model.n_units_ else []
    if model.n_hidden_:
        extras.append("1 hidden state" if model.n_hidden_ == 1 else f"{model.n_hidden_} hidden states")
    words += f" with {' and '.join(extras)}" if extras else ""
    return f"{words} on {model.components_} components" if model.components_ else words


def describe_blend(chosen: dict[Trial, float]) -> str:
    leader = max(chosen, key=chosen.__getitem__)
    if len(chosen) == 1:
        return describe(leader.fitted)
    share = chosen[leader] / sum(chosen.values())
    return f"a blend of {len(chosen)} models, led by {describe(leader.fitted)} ({share:.0%})"


def describe(model: Any) -> str:
    if isinstance(model, Adjusted):
        for name, naive in naive_forecasters(list(model.seasons)):
            if naive.get_params() == model.get_params():
                return f"the {name} forecast"
        return f"{describe(model.forecaster) if model.forecaster else 'smoothing'} with {_adjustment(model)}"
    if isinstance(model, StateSpaceForecaster):
        return _on_prior(model, _state_space(model))
    if not isinstance(model, Forecaster):
        return repr(model)
    features = model.features
    if isinstance(features, Delays):
        words = f"{features.lags} {'lags' if features.lags > 1 else 'lag'} at degree {features.degree}"
    elif isinstance(features, Reservoir):
        words = f"a reservoir of {features.n_units:,} units"
    else:
        words = "a kernel" if isinstance(features, RecurrentKernel) else repr(features)
    return _on_prior(model, f"{words} on {model.components} components" if model.components else words)


def _on_prior(model: Forecaster | StateSpaceForecaster, words: str) -> str:
    return words if model.prior is None else f"the prior corrected by {words}"


def settings_of(model: Any) -> dict[str, Any]:
    """The settings that the search varies, for a row of the table of trials."""
    if isinstance(model, StateSpaceForecaster):
        return {"components": model.components_, "degree": model.degree_, "n_units": model.n_units_}
    found = {name.rpartition("__")[2]: value for name, value in model.get_params().items()}
    inner = model.forecaster_ if isinstance(model, Adjusted) else model
    solver = {"solver": inner.solver_} if isinstance(inner, Forecaster) else {}
    return {name: found[name] for name in _VARIED if name in found} | solver
