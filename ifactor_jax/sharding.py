"""The one hint that spreads an update over devices. The compiler derives all communication."""

from typing import TypeVar

import jax
from jax.sharding import PartitionSpec

AXIS = "ifactor_batch"  # of the mesh

T = TypeVar("T")


def shard(arrays: T, axis: int = 0) -> T:
    """Asks for `axis` to be split over the devices, if this is traced under a mesh with `AXIS`.

    The axis may have any length: the compiler pads the shards and masks the padding. Flattening
    [T, B] loses the split of B, so the rows need the hint again afterwards.
    """
    if AXIS not in jax.sharding.get_abstract_mesh().axis_names:
        return arrays
    return jax.lax.with_sharding_constraint(arrays, PartitionSpec(*[None] * axis, AXIS))
