"""The records of a model file that the forecasters and their parts are saved as."""

from typing import Any, NamedTuple

from .._data.prior import Prior
from .._maths.analogues import Library
from .._maths.intervals import Calibration
from .._maths.logarithm import Logarithm
from .._maths.output_error.network import Network
from .._maths.output_error.observer import Observer, Tracked
from .._maths.patches import Tiling
from .._maths.predictor import Origin
from .._maths.profile import Profile
from .._maths.smoothing import Smoother
from .._maths.state_space.basis import Basis
from .._maths.state_space.dynamics import Belief, Dynamics
from .._persistence.mapping import register
from .adjusted import Adjusted
from .analogues import AnalogueForecaster, Window
from .ensemble import Ensemble
from .forecaster import Forecaster
from .journal import Journal
from .local import LocalForecaster
from .output_error import OutputErrorForecaster
from .state_space import StateSpaceForecaster

FORECASTER = {"training_data": "schema_", "output_form": "layout_", "is_nonnegative": "floor_"}
WITH_PRIOR = FORECASTER | {"prior": "_prior_"}
register("forecaster", Forecaster, WITH_PRIOR | {"feature_map": "_features_"})
register("local_forecaster", LocalForecaster, FORECASTER | {"feature_map": "_features_", "alphas": "alpha_"})
register("state_space_forecaster", StateSpaceForecaster, WITH_PRIOR | {"origin": "state_"})
register("output_error_forecaster", OutputErrorForecaster, FORECASTER | {"origin": "state_"})
register("analogue_forecaster", AnalogueForecaster, FORECASTER | {"origin": "state_"})
register(
    "adjusted",
    Adjusted,
    {
        **FORECASTER,
        "logarithm": "log_",
        "seasons": "profile_",
        "smoother_state": "states_",
        "next_position": "position_",
        "anchor_position": "anchor_",
        "follows_local_clock": "local_clock_",
    },
)
register(
    "ensemble",
    Ensemble,
    FORECASTER | {"members": "forecasters_", "member_columns": "columns_of_", "member_inputs": "inputs_of_"},
)

register("prior", Prior, {"input_scaling": "known_scaling"})
register("origin", Origin, {"state": "states", "last_row": "last", "largest_value": "reach"})
register("calibration", Calibration, {"logarithm": "warp", "n_rows": "span"})
register("tiling", Tiling, {"read_columns": "windows", "predicted_columns": "cores"})
register("logarithm", Logarithm)
register("seasons", Profile)
register("smoother", Smoother)
register("dynamics", Dynamics, {"measurement_variances": "measurement", "process_variances": "process"})
register("basis", Basis)
register("belief", Belief, {"mean": "means", "covariance": "covariances", "surprise": "surprises"})
register("observer", Observer, {"measurement_variances": "measurement", "process_variances": "process"})
register("driven_network", Network)
register("tracked_state", Tracked)
register("library", Library)
register("window", Window)


class _Checkpoint(NamedTuple):
    n_rows: int
    model: Any


register("checkpoint", _Checkpoint)
register(
    "journal",
    Journal,
    {"given_rows": "given", "read_rows": "read", "is_learned": "learned"},
    to_file={"checkpoints": lambda pairs: [_Checkpoint(*pair) for pair in pairs]},
)
