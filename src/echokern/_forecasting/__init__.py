"""The forecasters. Each is a state and a step."""

from . import records as records  # so that whatever is imported from this layer can be saved
