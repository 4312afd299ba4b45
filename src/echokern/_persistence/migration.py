"""From the tree of a version 1 file to that of version 2.

Version 1 stored the names of the classes and attributes of echokern 0.1.0. The names here are those, and never change.
"""

from typing import Any

import numpy as np

from .schema import RECORDS, Field

_FEATURE_MAP = {"spec_": "network", "n_features_in_": "n_inputs"}
_SUPERVISED = {"_features_": "feature_map", "n_features_in_": "n_inputs"}
_FORECASTER = {"schema_": "training_data", "layout_": "output_form"}
_WITH_READOUT = {
    **_FORECASTER,
    "_features_": "feature_map",
    "recipe_": "fit_settings",
    "reach_": "largest_value",
    "memory_": "learning_state",
}
_DYNAMICS = {"radius": "spectral_radius", "leak": "leak_rate", "stable": "is_stable"}

# Each class's record, and its fields whose names changed by more than a last underscore.
_CLASSES: dict[str, tuple[str, dict[str, str]]] = {
    "Reservoir": ("reservoir", _FEATURE_MAP),
    "RecurrentKernel": ("recurrent_kernel", _FEATURE_MAP),
    "Delays": ("delays", _FEATURE_MAP),
    "Parallel": ("parallel", _FEATURE_MAP),
    "Deep": ("deep", _FEATURE_MAP),
    "Forecaster": ("forecaster", _WITH_READOUT),
    "LocalForecaster": ("local_forecaster", _WITH_READOUT | {"alpha_": "alphas"}),
    "Adjusted": (
        "adjusted",
        {
            **_FORECASTER,
            "floor_": "is_nonnegative",
            "log_": "logarithm",
            "profile_": "seasons",
            "states_": "smoother_state",
            "position_": "next_position",
            "anchor_": "anchor_position",
        },
    ),
    "Ensemble": ("ensemble", _FORECASTER | {"forecasters_": "members"}),
    "AutoForecaster": ("auto_forecaster", _FORECASTER | {"best_estimator_": "chosen", "_records_": "trials"}),
    "Regressor": ("regressor", _SUPERVISED | {"flat_": "is_flat", "memory_": "learning_state"}),
    "Classifier": ("classifier", _SUPERVISED | {"table_": "reads_table"}),
    "ReservoirSpec": ("reservoir_network", _DYNAMICS),
    "HadamardWeights": ("hadamard_weights", _DYNAMICS),
    "DenseWeights": ("dense_weights", _DYNAMICS),
    "SparseWeights": ("sparse_weights", {}),
    "KernelSpec": ("kernel_network", {"units": "rows", "exact": "is_exact"}),
    "Recursion": ("kernel_recursion", _DYNAMICS),
    "DelaySpec": ("delay_network", {}),
    "CompositeSpec": ("composite_network", {"layered": "is_layered"}),
    "Schema": (
        "training_data",
        {
            "names": "columns",
            "known_names": "input_columns",
            "known_scaling": "input_scaling",
            "clock": "time_grid",
            "grid": "row_shape",
        },
    ),
    "Layout": (
        "output_form",
        {"single": "is_single", "flat": "is_flat", "names": "columns", "clock": "time_grid", "grid": "row_shape"},
    ),
    "Scaling": ("scaling", {}),
    "Clock": ("time_grid", {}),
    "Rows": ("series", {"y": "values", "known": "inputs"}),
    "Steps": ("series", {"y": "values", "X": "inputs"}),
    "LinearReadout": ("readout", {"on_features": "feature_weights", "on_inputs": "input_weights"}),
    "Origin": ("origin", {"states": "state", "last": "last_row", "reach": "largest_value"}),
    "Recipe": ("fit_settings", {"iterative": "is_iterative"}),
    "Summary": ("normal_equations", {"right": "right_side"}),
    "Sums": (
        "running_sums",
        {
            "summary": "equations",
            "steps": "n_steps",
            "recovery": "recovery_steps",
            "quiet": "steps_since_gap",
            "noise_state": "generator_state",
        },
    ),
    "Archive": ("kept_rows", {"rows": "learned"}),
    "Tiling": ("tiling", {"windows": "read_columns", "cores": "predicted_columns"}),
    "Calibration": ("calibration", {"warp": "logarithm", "span": "n_rows"}),
    "Logarithm": ("logarithm", {}),
    "Profile": ("seasons", {}),
    "Smoother": ("smoother", {}),
}


def from_version_1(node: Any) -> Any:
    """The version 2 form of a node. Fields that have a default in the schema are left to it."""
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    if kind == "list":
        return [from_version_1(item) for item in node["items"]]
    if kind == "tuple":
        return {"type": "tuple", "items": [from_version_1(item) for item in node["items"]]}
    if kind == "dict":
        return {"type": "table", "fields": {name: from_version_1(item) for name, item in node["fields"].items()}}
    if kind == "labels":
        return _record("labels", items=from_version_1(node["items"]), is_text=node["text"])
    if kind == "index":
        return _record("time", label=node["label"], dtype=node["dtype"], name=from_version_1(node["name"]))
    if kind == "sparse":
        values, rows, columns, shape = from_version_1(node["items"])
        return _record("sparse_matrix", values=values, rows=rows, columns=columns, shape=shape)
    record, names = _CLASSES[kind]
    if "fields" in node:
        return _record(record, **_fields(node["fields"], RECORDS[record].fields, names))
    return _model(node, record, names)


def _record(record: str, /, **fields: Any) -> dict[str, Any]:
    return {"type": record, "fields": fields}


def _fields(nodes: dict[str, Any], fields: list[Field], names: dict[str, str]) -> dict[str, Any]:
    """What version 2 has no field for is left out: the device, and any attribute of a user's own."""
    renamed = {names.get(name, name.removesuffix("_")): node for name, node in nodes.items()}
    return {field.name: from_version_1(renamed[field.name]) for field in fields if field.name in renamed}


def _model(node: dict[str, Any], record: str, names: dict[str, str]) -> dict[str, Any]:
    model = {"type": record, "settings": _fields(node["settings"], RECORDS[record].settings or [], {})}
    fields = _fields(node["fitted"], RECORDS[record].fields, names)
    if not fields:
        return model
    if record in _ADDITIONS:
        fields |= _ADDITIONS[record](fields)
    return model | {"fields": fields}


def _widths(fields: dict[str, Any]) -> tuple[int, int]:
    """A forecaster's numbers of columns and of known inputs, as the user gave them."""
    data = fields["training_data"]["fields"]
    n_columns = len(data["scaling"]["fields"]["scale"])
    n_inputs = len(data["categories"] or data["input_scaling"]["fields"]["scale"])
    return n_columns, n_inputs


def _for_readout(fields: dict[str, Any]) -> dict[str, Any]:
    """Only an `Adjusted` knew which columns rest on zero."""
    n_columns, _ = _widths(fields)
    return {"is_nonnegative": np.zeros(n_columns, bool)}


def _for_ensemble(fields: dict[str, Any]) -> dict[str, Any]:
    """Every member had all columns and inputs, and their average had a floor only if each of them had."""
    n_columns, n_inputs = _widths(fields)
    members = fields["members"]
    return {
        "is_nonnegative": np.all([member["fields"]["is_nonnegative"] for member in members], axis=0),
        "member_columns": [list(range(n_columns)) for _ in members],
        "member_inputs": [list(range(n_inputs)) for _ in members],
    }


def _for_auto_forecaster(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "is_nonnegative": fields["chosen"]["fields"]["is_nonnegative"],
        "lost_to_naive": fields["validation_error"] > fields["naive_error"],
    }


def _for_regressor(fields: dict[str, Any]) -> dict[str, Any]:
    """The sums of each group of targets were a pair."""
    if not isinstance(fields["learning_state"], list):
        return {}
    pairs = (pair["items"] for pair in fields["learning_state"])
    return {"learning_state": [_record("target_sums", columns=columns, equations=sums) for columns, sums in pairs]}


def _for_classifier(fields: dict[str, Any]) -> dict[str, Any]:
    """It pooled all steps, forwards. A kernel had no maximum."""
    n_pools, n_features, _ = fields["weights"].shape
    statistics = ["early mean", "late mean", "maximum"][:n_pools]
    thresholds = np.full((1, 1, n_features), -np.inf)
    return {"pooling": _record("pooling", thresholds=thresholds, statistics=statistics, dtype="float64")}


_ADDITIONS = {
    "classifier": _for_classifier,
    "forecaster": _for_readout,
    "local_forecaster": _for_readout,
    "ensemble": _for_ensemble,
    "auto_forecaster": _for_auto_forecaster,
    "regressor": _for_regressor,
}
