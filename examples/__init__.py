"""Short programs that use the public API."""
