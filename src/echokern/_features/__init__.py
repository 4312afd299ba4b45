"""The feature maps, as users set them up."""
