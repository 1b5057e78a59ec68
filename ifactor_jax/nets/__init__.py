"""Flax Linen modules. Each works alone and takes plain arguments."""

from .actor import Actor
from .conv_images import ConvDecoder, ConvEncoder
from .critic import MICritic
from .graph import IFACTOR_GRAPH, Block
from .mlp import MLP, ScalarHead
from .patch_images import PatchDecoder, PatchEncoder
from .rssm import BlockRSSM, Latent

__all__ = [
    "IFACTOR_GRAPH",
    "MLP",
    "Actor",
    "Block",
    "BlockRSSM",
    "ConvDecoder",
    "ConvEncoder",
    "Latent",
    "MICritic",
    "PatchDecoder",
    "PatchEncoder",
    "ScalarHead",
]
