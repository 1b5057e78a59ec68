"""The replay on the device: a ring of steps, and its sampler."""
