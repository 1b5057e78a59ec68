"""Disentangling by discovering the group of the actions: its Flax modules and its metrics."""

from .autoencoders import ActionVAE
from .matrices import FreeMatrices, MaskedMatrices
from .metrics import disentanglement

__all__ = ["ActionVAE", "FreeMatrices", "MaskedMatrices", "disentanglement"]
