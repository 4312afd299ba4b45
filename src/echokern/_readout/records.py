"""The records of a model file that a readout, and what it needs to go on learning, are saved as."""

from .._data import records as records  # here and not in that layer, so that reading a table does not wait for it
from .._devices.base import LinearReadout
from .._maths.backlog import Backlog
from .._maths.normal_equations import Summary
from .._persistence.mapping import register, register_stand_in
from .learning import FitSettings, KeptRows, NormalSums

register("readout", LinearReadout, {"feature_weights": "on_features", "input_weights": "on_inputs"})
register("fit_settings", FitSettings, {"is_iterative": "iterative"})
register("normal_equations", Summary, {"right_side": "right"})
register_stand_in(Backlog, Backlog.of_all_rows)
register(
    "running_sums",
    NormalSums,
    {"equations": "summary", "n_steps": "steps", "recovery_steps": "recovery", "generator_state": "noise_state"},
)
register("kept_rows", KeptRows, {"learned": "rows"})
