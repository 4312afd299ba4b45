"""What every estimator has: `save`, a copy, and a check that it is fitted."""

import os
from typing import Self

from sklearn.utils.validation import check_is_fitted

from .archive import write_archive
from .encoding import encode
from .validation import validate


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

        Parameters
        ----------
        path : str or path
            Where to write it. The usual suffix is `.ekm`.
        keep_learning : bool, default False
            Whether to keep what `partial_fit` needs as well: a square matrix as wide as the features, or the training
            rows.

        Raises
        ------
        ValueError
            If the model holds code, such as a scikit-learn `readout` or a user's activation. A `prior` is
            the exception: its name is saved, and `load` takes it again.
        """
        tree = encode(self, keep_learning)
        validate(tree)  # better refused now than when it is needed
        write_archive(path, tree)
