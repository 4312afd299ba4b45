"""The feature maps, as users set them up."""

from . import records as records  # so that whatever is imported from this layer can be saved
