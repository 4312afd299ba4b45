"""Models in a few words."""

from typing import Any

from .._adjusted import Adjusted
from .._delays import Delays
from .._ensemble import Ensemble
from .._naive import naive_forecasters
from .._reservoir import Reservoir

_VARIED = (
    *("log", "level_rate", "slope_rate", "season_rate", "drift", "components", "lags", "degree", "mix_lags", "n_units"),
    *("spectral_radius", "input_scale", "bias_scale", "leak_rate", "input_weight", "noise", "alpha"),
)


def _adjustment(model: Adjusted) -> str:
    seasons = " and ".join(", ".join(f"{season:.5g}" for season in model.seasons).rsplit(", ", 1))
    parts = {
        "a logarithm": model.log,
        f"seasons of {seasons} rows" if len(model.seasons) > 1 else f"a season of {seasons} rows": seasons,
        "a trend": model.drift or model.slope_rate,
        "a moving level": model.level_rate and not (model.drift or model.slope_rate),
    }
    return ", ".join(words for words, present in parts.items() if present) or "the mean"


def describe(model: Any) -> str:
    if isinstance(model, Ensemble):
        most = int(model._shares().argmax())
        leader = describe(model.forecasters[most])
        return f"a blend of {len(model.forecasters)} models, led by {leader} ({model._shares()[most]:.0%})"
    if isinstance(model, Adjusted):
        for name, naive in naive_forecasters(list(model.seasons)):
            if naive.get_params() == model.get_params():
                return f"the {name} forecast"
        return f"{describe(model.forecaster) if model.forecaster else 'smoothing'} with {_adjustment(model)}"
    features, on = model.features, f" on {model.components} components" if model.components else ""
    if isinstance(features, Delays):
        return f"{features.lags} lag{'s' * (features.lags > 1)} at degree {features.degree}{on}"
    return (f"a reservoir of {features.n_units:,} units" if isinstance(features, Reservoir) else "a kernel") + on


def settings_of(model: Any) -> dict[str, Any]:
    """The settings that the search varies, for a row of the table of trials."""
    found = {name.rpartition("__")[2]: value for name, value in model.get_params().items()}
    inner = model.forecaster_ if isinstance(model, Adjusted) else model
    return {name: found[name] for name in _VARIED if name in found} | ({"solver": inner.solver_} if inner else {})
