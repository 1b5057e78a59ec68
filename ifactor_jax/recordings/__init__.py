"""Recorded episodes: reading them from files, and cutting them up."""
