"""Environments that run in Python, and the worker processes that step them."""

from .base import Command, Env, MakeEnv, Outcome, Reset, Split
from .local import ShouldStop
from .vector import MAX_FAILURES, VectorEnv, usable_cores
