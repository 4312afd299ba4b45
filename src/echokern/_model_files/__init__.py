"""Open a model file. This needs the classes of every layer, so it sits above them."""
