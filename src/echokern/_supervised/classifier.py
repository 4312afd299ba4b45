"""The classifier: one label for each sequence."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._readout.sequences import SequenceFit
from .sequences import SequenceModel

_SHARPNESSES = np.geomspace(0.5, 60, 16)


class Classifier(ClassifierMixin, SequenceModel):
    """Give each sequence a label, by ridge regression on a summary of its features.

    Each sequence is read forwards and backwards. Each feature has up to three thresholds, drawn from its own values,
    and the summary holds how often it is above each, where in the sequence, and by how much.

    Sequences are (n, T), (n, T, d), or a list of arrays or frames of any lengths. A model that was fitted on an (n, T)
    table takes other lengths only in a list. They are not scaled one by one, so their level and size can count.

    Parameters
    ----------
    features : feature map, optional
        `Oscillators`, a `Reservoir` or any other. The default is 512 oscillators, whose time scales reach half of
        a sequence, or 256 past 10,000 sequences.
    alpha : float or "auto", default="auto"
        The ridge penalty, for features whose variances sum to about 1. "auto" is the best by leave-one-out validation,
        on up to 1,500 sequences.
    standardize : bool, default=True
        Whether to give each input channel mean 0 and standard deviation 1, over all sequences together.
    random_state : int or None, default=0
        The seed of the default filters, of the thresholds, and of the sequences that validate.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    alpha_ : float
        The penalty that was used.
    features_ : feature map
        The fitted feature map.
    validation_score_ : float
        The leave-one-out accuracy.

    Examples
    --------
    >>> waves = [np.sin(speed * np.arange(length)) for speed in (0.2, 0.9) for length in range(30, 40)]
    >>> model = Classifier().fit(waves, ["slow"] * 10 + ["fast"] * 10)
    >>> model.predict([np.cos(0.85 * np.arange(50))]).tolist()
    ['fast']
    """

    def _encode(self, y: Any, n_sequences: int) -> NDArray[Any]:
        self.classes_, classes = np.unique(_read_labels(y, n_sequences), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        return np.eye(len(self.classes_))[classes]

    def _validate(self, result: SequenceFit, targets: NDArray[Any]) -> None:
        """The sharpness turns scores into log-odds. It is the one under which the true labels are likeliest."""
        n_sequences, n_classes = targets.shape
        smoothing = 1 / (n_sequences + 2)  # Platt's soft labels keep a perfect validation from claiming certainty
        soft_labels = targets * (1 - smoothing) + smoothing / n_classes
        log_probabilities = special.log_softmax(_SHARPNESSES[:, None, None] * result.left_out, axis=2)
        self.sharpness_ = float(_SHARPNESSES[(log_probabilities * soft_labels).sum((1, 2)).argmax()])
        self.validation_score_ = float((result.left_out.argmax(1) == targets.argmax(1)).mean())

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the probability of each class for each sequence.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.

        Returns
        -------
        ndarray of shape (n, classes)
            A softmax of the ridge scores, whose temperature was fitted on left-out sequences.
        """
        scores = self._outputs(X)
        return special.softmax(self.sharpness_ * scores, axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likeliest label of each sequence.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def _read_labels(y: Any, n_sequences: int) -> NDArray[Any]:
    if isinstance(y, pd.Series) and y.dtype.kind in "biu" and not y.hasnans:
        y = np.array(y.tolist())  # scikit-learn would turn pandas' nullable types into floats
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError("y holds NaN or infinity, but every sequence needs a label.")
    check_classification_targets(labels)
    if len(labels) != n_sequences:
        raise ValueError(f"X holds {n_sequences} sequences, but y has {len(labels)} labels.")
    return labels
