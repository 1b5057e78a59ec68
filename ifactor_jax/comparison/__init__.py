"""Comparing runs: the grids of the paper's figures, and reports over seeds."""
