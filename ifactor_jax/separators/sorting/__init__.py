"""Sorting any signals into the four blocks, by tests on a log of them. It knows of no model."""

from .histories import Log
from .sorter import MIN_STEPS, NO, UNDETERMINED, YES, Sorting, at_once, sort

__all__ = ["MIN_STEPS", "NO", "UNDETERMINED", "YES", "Log", "Sorting", "at_once", "sort"]
