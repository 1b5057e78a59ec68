"""Forecasting a vector of sensors from its own past and the actions. It knows of no agent.

A recurrent state passes precise sensors through a noisy bottleneck, and so loses to a linear
regression. This starts at that regression, and adds a network as far as held-out steps bear it out.
"""

from .effects import Effect, Responses, effects_of
from .fit import Fitted, can_fit, fit
from .model import Forecaster
from .scores import Scores, half_widths, score
from .series import Series

__all__ = [
    "Effect",
    "Fitted",
    "Forecaster",
    "Responses",
    "Scores",
    "Series",
    "can_fit",
    "effects_of",
    "fit",
    "half_widths",
    "score",
]
