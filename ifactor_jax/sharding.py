"""Splitting the columns of a batch over devices. JAX derives all communication."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

AXIS = "ifactor_batch"  # of the mesh


def over_devices(
    function: Callable[[Any, Any], tuple[Any, Any]], shared: Any, columns: Any
) -> tuple[Any, Any]:
    """`function(shared, columns)`. Under a mesh with `AXIS`, each device takes some columns.

    `columns` are arrays [any, B, ...], and `function` must treat each of the B apart. It returns
    such arrays, and scalars that are sums over the columns. B is padded with zeros to a multiple
    of the devices, so a column of zeros must add nothing to the sums.
    """
    devices = jax.sharding.get_abstract_mesh().shape.get(AXIS, 1)
    if devices == 1:
        return function(shared, columns)
    count = jax.tree.leaves(columns)[0].shape[1]

    def pad(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, 0), (0, -count % devices)] + [(0, 0)] * (x.ndim - 2))

    def part(shared: Any, columns: Any) -> tuple[Any, Any]:
        outputs, sums = function(shared, columns)
        return outputs, jax.tree.map(lambda x: x[None, None], sums)

    split = PartitionSpec(None, AXIS)
    outputs, sums = jax.shard_map(
        part, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
    )(shared, jax.tree.map(lambda x: _whole(pad(x)), columns))
    outputs = jax.tree.map(lambda x: _whole(x)[:, :count], outputs)
    return outputs, jax.tree.map(jnp.sum, sums)


def _whole(x: jax.Array) -> jax.Array:
    """Keeps the light work around `over_devices` whole, which costs less than exchanging it."""
    return jax.lax.with_sharding_constraint(x, PartitionSpec())
