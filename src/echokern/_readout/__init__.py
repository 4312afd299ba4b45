"""From scaled rows to a readout."""

from . import records as records  # so that whatever is imported from this layer can be saved
