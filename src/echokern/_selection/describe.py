"""Models in a few words."""

from typing import Any

import numpy as np

from .._features.delays import Delays
from .._features.recurrent import RecurrentKernel, Reservoir
from .._forecasting.adjusted import Adjusted
from .._forecasting.analogues import AnalogueForecaster
from .._forecasting.ensemble import Ensemble
from .._forecasting.forecaster import Forecaster
from .._forecasting.output_error import OutputErrorForecaster
from .._forecasting.state_space import StateSpaceForecaster
from .naive import naive_forecasters
from .trials import Trial

_VARIED = (
    *("log", "level_rate", "slope_rate", "season_rate", "drift", "components", "lags", "degree", "mix_lags", "n_units"),
    *("n_neighbours", "activation"),
    *("spectral_radius", "input_scale", "bias_scale", "leak_rate", "input_weight", "noise", "alpha"),
)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _adjustment(model: Adjusted) -> str:
    lengths = [f"{season:.5g}" for season in model.seasons]
    parts = ["a logarithm"] if np.any(model.log) else []
    if len(lengths) > 1:
        parts.append(f"seasons of {', '.join(lengths[:-1])} and {lengths[-1]} rows")
    elif lengths:
        parts.append(f"a season of {lengths[0]} rows")
    if np.any(model.drift) or model.slope_rate:
        parts.append("a trend")
    elif model.level_rate:
        parts.append("a moving level")
    return ", ".join(parts) or "the mean"


def _state_space(model: StateSpaceForecaster) -> str:
    words = f"a state-space model of degree {model.degree_}"
    extras = [f"{model.n_units_} units"] if model.n_units_ else []
    if model.n_hidden_:
        extras.append(_counted(model.n_hidden_, "hidden state"))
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
    if isinstance(model, Ensemble):
        return f"a committee of {len(model.forecasters)}, led by {describe(model.forecasters_[0])}"
    if isinstance(model, OutputErrorForecaster):
        return f"an output-error model of order {model.order_} with {_counted(model.n_units_, 'unit')}"
    if isinstance(model, AnalogueForecaster):
        return f"{model.n_neighbours} nearest neighbours on {_counted(model.lags, 'lag')}"
    if not isinstance(model, Forecaster):
        return repr(model)
    words = describe_features(model.features)
    return _on_prior(model, f"{words} on {model.components} components" if model.components else words)


def describe_features(features: Any) -> str:
    if isinstance(features, Delays):
        return f"{_counted(features.lags, 'lag')} at degree {features.degree}"
    if isinstance(features, Reservoir) and isinstance(features.weights, str):
        return f"a reservoir of {features.n_units:,} units"
    return "a kernel" if isinstance(features, RecurrentKernel) else repr(features)


def _on_prior(model: Forecaster | StateSpaceForecaster, words: str) -> str:
    return words if model.prior is None else f"the prior corrected by {words}"


def settings_of(model: Any) -> dict[str, Any]:
    """The settings that the search varies, for a row of the table of trials."""
    if isinstance(model, StateSpaceForecaster):
        return {"components": model.components_, "degree": model.degree_, "n_units": model.n_units_}
    if isinstance(model, Ensemble):
        return settings_of(model.forecasters_[0])
    if isinstance(model, OutputErrorForecaster):
        return {"order": model.order_, "n_units": model.n_units_}
    found = {name.rpartition("__")[2]: value for name, value in model.get_params().items()}
    inner = model.forecaster_ if isinstance(model, Adjusted) else model
    solver = {"solver": inner.solver_} if isinstance(inner, Forecaster) else {}
    return {name: found[name] for name in _VARIED if name in found} | solver
