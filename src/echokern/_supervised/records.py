"""The records of a model file that the regressor and the classifier are saved as."""

from typing import Any, NamedTuple

from .._maths.pooling import Pooling
from .._persistence.mapping import register
from .classifier import Classifier
from .feedback import Feedback
from .regressor import Regressor
from .sequence_regressor import SequenceRegressor


class _TargetSums(NamedTuple):
    columns: Any
    equations: Any


def _learning_state_to_file(state: Any) -> Any:
    return [_TargetSums(*pair) for pair in state] if isinstance(state, list) else state


_SUPERVISED = {"feature_map": "_features_", "n_inputs": "n_features_in_"}
register("classifier", Classifier, _SUPERVISED | {"reads_table": "table_"})
register("sequence_regressor", SequenceRegressor, _SUPERVISED | {"reads_table": "table_", "is_flat": "flat_"})
register("pooling", Pooling)
register("feedback", Feedback)
register("target_sums", _TargetSums)
register(
    "regressor",
    Regressor,
    _SUPERVISED | {"is_flat": "flat_"},
    to_file={"learning_state": _learning_state_to_file},
)
