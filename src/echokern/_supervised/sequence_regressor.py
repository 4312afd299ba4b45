"""The sequence regressor: one number, or several, for each sequence."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from .._data.scaling import Scaling
from .._data.series import numbers
from .._devices.base import to_host
from .._readout.sequences import SequenceFit
from .sequences import SequenceModel


class SequenceRegressor(RegressorMixin, SequenceModel):
    """Give each sequence a number, or several: a parameter of the system behind it, say, or its remaining life.

    It is `Classifier` with numbers for targets, and takes the same sequences. Its `score` is R squared. For an output
    at each step, use `Regressor`.

    Parameters
    ----------
    features : feature map, optional
        As for `Classifier`.
    alpha : float or "auto", default="auto"
        As for `Classifier`. One penalty serves all targets, each in its own standard deviations.
    standardize : bool, default=True
        Whether to give each input channel mean 0 and standard deviation 1, over all sequences together.
    random_state : int or None, default=0
        The seed of the default filters, of the thresholds, and of the sequences that validate.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.
    features_ : feature map
        The fitted feature map.
    validation_score_ : float
        The leave-one-out R squared, averaged over the targets.

    Examples
    --------
    >>> speeds = np.linspace(0.2, 0.9, 40)
    >>> model = SequenceRegressor().fit([np.sin(speed * np.arange(60)) for speed in speeds], speeds)
    >>> model.predict([np.sin(0.5 * np.arange(60))]).round(2)
    array([0.5])
    """

    target_scaling_: Scaling

    def _encode(self, y: Any, n_sequences: int) -> NDArray[Any]:
        targets = np.asarray(to_host(numbers(y, "y")), float)
        if targets.ndim not in (1, 2) or len(targets) != n_sequences or not targets.size:
            raise ValueError(
                f"X holds {n_sequences} sequences, so y needs a number or a row for each, not {targets.shape}."
            )
        if not np.isfinite(targets).all():
            raise ValueError("y holds NaN or infinity, but every sequence needs its targets.")
        self.flat_ = targets.ndim == 1
        targets = targets.reshape(n_sequences, -1)
        self.target_scaling_ = Scaling.of(targets, True)
        return (targets - self.target_scaling_.offset) / self.target_scaling_.scale

    def _validate(self, result: SequenceFit, targets: NDArray[Any]) -> None:
        self.validation_score_ = 1 - float(np.mean((result.left_out - targets) ** 2))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the targets of each sequence.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.

        Returns
        -------
        ndarray of shape (n,) or (n, c)
            Shaped as `y` was.
        """
        outputs = self._outputs(X) * self.target_scaling_.scale + self.target_scaling_.offset
        return outputs[:, 0] if self.flat_ else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
