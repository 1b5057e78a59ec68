"""The maths of the losses: pure functions of arrays, and the modules that estimate information."""

from .information import MIEstimator
from .kl import gaussian_kl, kl_loss
from .measured_information import mutual_information
from .mi_terms import MITerms, mi_gain
from .returns import lambda_returns

__all__ = [
    "MIEstimator",
    "MITerms",
    "gaussian_kl",
    "kl_loss",
    "lambda_returns",
    "mi_gain",
    "mutual_information",
]
