"""Small tools that any layer may use, one in each file."""
