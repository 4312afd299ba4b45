"""The `save` method of every estimator."""

import os
from importlib import import_module


class Saveable:
    def save(self, path: str | os.PathLike[str], *, keep_learning: bool = False) -> None:
        """Write this model to one file, for `echokern.load`. An old file is replaced only on success.

        With `keep_learning`, a forecaster also keeps what `partial_fit` needs: a square matrix as
        wide as its features, or its training rows.
        """
        # The file layer knows every estimator, so it can only be imported once they exist.
        import_module("._files.models", __package__).save(self, path, keep_learning)
