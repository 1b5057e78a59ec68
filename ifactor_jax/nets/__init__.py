"""Flax Linen modules. Each works alone and takes plain arguments."""

from .actor import Actor
from .conv_images import ConvDecoder, ConvEncoder
from .graph import IFACTOR_GRAPH, Block
from .mlp import MLP, ScalarHead
from .patch_images import PatchDecoder, PatchEncoder
from .rssm import BlockRSSM, Latent
from .vectors import VectorDecoder, VectorEncoder

__all__ = [
    "IFACTOR_GRAPH",
    "MLP",
    "Actor",
    "Block",
    "BlockRSSM",
    "ConvDecoder",
    "ConvEncoder",
    "Latent",
    "PatchDecoder",
    "PatchEncoder",
    "ScalarHead",
    "VectorDecoder",
    "VectorEncoder",
]
