"""Turn a pickle or joblib file that echokern 0.1.0 wrote into a pickle for this version.

    python scripts/convert_pickle.py old.pkl new.pkl

The file may hold any number of models, also inside lists, pipelines and the like. Reading it runs code, as loading any
pickle does, so convert only files that you trust. Modules of your own that it refers to must be on `PYTHONPATH`.
Functions and classes of the script that wrote it need not be: the new file refers to them by name, as the old one did.
"""

import argparse
import operator
import pickle
import pkgutil
from functools import cache
from pathlib import Path
from unittest import mock

import joblib
from joblib.numpy_pickle import NumpyUnpickler

import echokern as ek
from echokern._data.clock import rules
from echokern._model_files import models  # noqa: F401  (registers every record)
from echokern._persistence.atomic import replacing
from echokern._persistence.decoding import Decoder
from echokern._persistence.migration import from_version_1
from echokern._readout.fitting import RegressorReadout

# The classes of 0.1.0 that a version 1 model file can hold, by module.
ESTIMATORS = {
    "_adjusted": "Adjusted",
    "_auto.forecaster": "AutoForecaster",
    "_classifier": "Classifier",
    "_composite": "Deep Parallel",
    "_delays": "Delays",
    "_ensemble": "Ensemble",
    "_forecaster": "Forecaster",
    "_kernel": "RecurrentKernel",
    "_local": "LocalForecaster",
    "_regressor": "Regressor",
    "_reservoir": "Reservoir",
}
PARTS = {
    "_clock": "Clock",
    "_devices.base": "LinearReadout",
    "_devices.specs": "CompositeSpec DelaySpec DenseWeights HadamardWeights KernelSpec Recursion ReservoirSpec "
    "SparseWeights",
    "_learning": "Archive Recipe Sums",
    "_maths.intervals": "Calibration",
    "_maths.logarithm": "Logarithm",
    "_maths.normal_equations": "Summary",
    "_maths.patches": "Tiling",
    "_maths.predictor": "Origin",
    "_maths.profile": "Profile",
    "_maths.smoothing": "Smoother",
    "_maths.training": "Rows",
    "_regressor": "Steps",
    "_scaling": "Scaling",
    "_schema": "Layout Schema",
}
# These were pickled as the arguments of their constructors.
POSITIONAL = {
    "LinearReadout": ("on_features", "on_inputs", "intercept"),
    "Rows": ("y", "known", "lengths"),
    "Steps": ("X", "y", "lengths"),
    "Summary": ("is_factor", "matrix", "right"),
}
# These have only moved.
MOVED = {
    "_backtest.Backtest": ek.Backtest,
    "_readouts.RegressorReadout": RegressorReadout,
    "_transformer.Scratch": dict,
}


class ConversionError(Exception):
    pass


class OldPart:
    """Stands in for an object of 0.1.0, whose class is gone, and holds its attributes."""

    def __new__(cls, *arguments):
        part = super().__new__(cls)
        vars(part).update(zip(POSITIONAL.get(cls.__name__, ()), arguments, strict=True))
        return part


class OldEstimator(OldPart):
    pass


class FromScript:
    """Stands in for a function or class of the script that wrote the file, which cannot be imported here."""

    def __setstate__(self, state):
        self.state = state

    def __getstate__(self):
        return vars(self).get("state")


@cache
def stand_in(name, base):
    return type(name, (base,), {})


def find_class(unpickler, module, name):
    if module == "__main__":
        return stand_in(name, FromScript)
    if not module.startswith("echokern._"):
        return super(NumpyUnpickler, unpickler).find_class(module, name)
    inner = module.removeprefix("echokern.")
    if name in ESTIMATORS.get(inner, "").split():
        return stand_in(name, OldEstimator)
    if name in PARTS.get(inner, "").split():
        return stand_in(name, OldPart)
    if f"{inner}.{name}" in MOVED:
        return MOVED[f"{inner}.{name}"]
    raise ConversionError(f"It holds {module}.{name}, which is no part of a model of echokern 0.1.0.")


def read_old(path):
    with mock.patch.object(NumpyUnpickler, "find_class", find_class):
        try:
            return joblib.load(path)  # which reads plain pickles too
        except (pickle.UnpicklingError, EOFError, KeyError, IndexError, ValueError) as error:
            raise ConversionError(f"It is not a pickle, or is damaged ({error!r}).") from error


def version_1_tree(value):
    """As a version 1 file would hold it. What such a file cannot hold stays as it is, as a leaf."""
    if type(value) in (list, tuple):
        return {"type": type(value).__name__, "items": [version_1_tree(item) for item in value]}
    if type(value) is dict:
        return {"type": "dict", "fields": {name: version_1_tree(item) for name, item in value.items()}}
    if not isinstance(value, OldPart):
        return value
    kind = type(value).__name__
    attributes = {name: version_1_tree(item) for name, item in vars(value).items()}
    if isinstance(value, OldEstimator):
        fitted = {name: node for name, node in attributes.items() if name.endswith("_")}
        settings = {name: node for name, node in attributes.items() if name not in fitted}
        return {"type": kind, "settings": settings, "fitted": fitted}
    if kind == "Clock" and not isinstance(value.rule, str):
        attributes["rule"] = version_1_tree(rules.described(value.rule))
    return {"type": kind, "fields": attributes}


def converted(old):
    """The model of this version. It gets what a pickle holds and a model file does not: a device, and `set_output`."""
    model = Decoder(device_of(old)).decode(from_version_1(version_1_tree(old)))
    if hasattr(old, "_sklearn_output_config"):
        model._sklearn_output_config = old._sklearn_output_config
    return model


def device_of(value):
    """The first device in a model that is not the CPU."""
    if isinstance(value, list | tuple):
        return next((device for device in map(device_of, value) if device != "cpu"), "cpu")
    if not isinstance(value, OldEstimator):
        return "cpu"
    own = getattr(value, "device", "cpu")
    return device_of(list(vars(value).values())) if own == "cpu" else own


class Converter(pickle.Pickler):
    def reducer_override(self, value):
        if isinstance(value, OldEstimator):
            return operator.getitem, ((converted(value),), 0)  # a pickler can only put a call in an object's place
        if isinstance(value, OldPart):
            raise ConversionError(
                f"It holds a {type(value).__name__} outside echokern's own estimators, perhaps in a subclass of one."
            )
        if isinstance(value, type) and issubclass(value, FromScript):
            return pkgutil.resolve_name, (f"__main__:{value.__name__}",)
        return NotImplemented


def convert(old, new):
    contents = read_old(old)
    with replacing(new) as scratch, scratch.open("wb") as file:
        Converter(file).dump(contents)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", type=Path, help="a pickle or joblib file from echokern 0.1.0")
    parser.add_argument("new", type=Path, help="the pickle to write, which pickle.load and joblib.load both read")
    arguments = parser.parse_args()
    if arguments.new.exists():
        parser.error(f"{arguments.new} exists already.")
    try:
        convert(arguments.old, arguments.new)
    except (ConversionError, ImportError, OSError) as error:
        parser.exit(1, f"Cannot convert {arguments.old}. {error}\n")


if __name__ == "__main__":
    main()
