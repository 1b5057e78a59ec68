"""Environments, and the worker processes that step them. Nothing here imports JAX."""
