"""IFactor in JAX. The reusable Flax modules are in `ifactor_jax.nets`."""
