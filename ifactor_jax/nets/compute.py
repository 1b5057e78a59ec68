"""The one place where fast paths are chosen."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from ._fast.merged_rssm import MergedRSSM
from ._fast.ops import AcceleratorOps, CpuOps
from .ops import Ops
from .rssm import BlockRSSM


class Compute(NamedTuple):
    """How an agent's networks are computed. No choice changes their parameters.

    The default is plain JAX in float32.
    """

    dtype: Any = jnp.float32  # of the matmuls
    ops: Ops = Ops()
    rssm: type[BlockRSSM] = BlockRSSM

    @classmethod
    def fastest(cls, dtype: Any, on_cpu: bool) -> "Compute":
        """That of a train step. Its networks have gradients, but no forward mode."""
        return cls(dtype, CpuOps()) if on_cpu else cls(dtype, AcceleratorOps(), MergedRSSM)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that make a network compute in this way."""
        return {"dtype": self.dtype, "ops": self.ops}
