"""What every estimator has: `save`, a copy, and a check that it is fitted."""

import os
from importlib import import_module
from typing import Self

from sklearn.utils.validation import check_is_fitted


class Saveable:
    _fitted_mark: str  # an attribute that only a fit sets

    def __copy__(self) -> Self:
        """Several times quicker than the default, and every update makes one."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _require_fit(self) -> None:
        if not hasattr(self, self._fitted_mark):  # scikit-learn's check takes as long as a small model's step
            check_is_fitted(self, self._fitted_mark)

    def save(self, path: str | os.PathLike[str], *, keep_learning: bool = False) -> None:
        """Write this model to one file, for `echokern.load`. An old file is replaced only on success.

        With `keep_learning`, a forecaster also keeps what `partial_fit` needs: a square matrix as
        wide as its features, or its training rows.
        """
        # The file layer knows every estimator, so it can only be imported once they exist.
        import_module(".._model_files.models", __package__).save(self, path, keep_learning)
