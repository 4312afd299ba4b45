"""Open a model file of any version."""

import os
from collections.abc import Callable
from typing import Any

from .._persistence.archive import NewerFormatError, read_archive
from .._persistence.decoding import Decoder
from .._persistence.migration import from_version_1
from .._persistence.validation import validate
from .._support.functions import PriorError
from .consistency import check_model  # it imports every estimator, which registers every record


def load(path: str | os.PathLike[str], device: str = "cpu", *, prior: Callable[..., Any] | None = None) -> Any:
    """Open a model that `save` wrote, with this version or any earlier one. Nothing in it is run or unpickled.

    Parameters
    ----------
    path : str or path
        The file.
    device : str, default "cpu"
        Where the model is to run: "cpu", or "cuda" or "cuda:N" for a GPU.
    prior : callable, optional
        The model's prior, if it has one, since a file holds no code. It is tried on a few rows that the file keeps.

    Returns
    -------
    estimator
        The forecaster, regressor, classifier or feature map that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer version. Also if its prior is not given, or
        gives other answers than in the fit.

    Examples
    --------
    >>> import tempfile
    >>> import echokern as ek
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ek.Delays(3).save(f"{folder}/delays.ekm")
    ...     ek.load(f"{folder}/delays.ekm")
    Delays(lags=3)
    """
    if not (prior is None or callable(prior)):
        raise ValueError(f"prior must be a function, not {prior!r}.")
    decoder = Decoder(device, prior)
    with open(path, "rb") as file:
        try:
            tree, version = read_archive(file)
            if version == 1:
                tree = from_version_1(tree)
            validate(tree)
            model = decoder.decode(tree)
            check_model(model)
        except NewerFormatError:
            raise
        except PriorError as error:
            raise PriorError(f"Cannot load {os.fspath(path)}. {error}") from error.__cause__
        except Exception as error:  # damage can surface as almost any error, from zip, JSON or NumPy
            raise ValueError(f"{os.fspath(path)} is not an echokern model, or is damaged ({error}).") from error
    if prior is not None and not decoder.has_used_prior:
        raise PriorError(
            f"The model in {os.fspath(path)} has no prior. Load it without one, or fit a new model with it."
        )
    return model
