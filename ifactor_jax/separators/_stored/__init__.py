"""Separators that are kept only so that stored runs open. Build nothing on them."""
