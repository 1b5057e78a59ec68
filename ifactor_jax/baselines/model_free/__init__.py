"""The model-free baselines: one SAC from pixels, to which each of three adds a loss."""
