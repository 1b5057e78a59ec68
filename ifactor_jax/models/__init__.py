"""World models, built from `nets` and `objectives`."""
