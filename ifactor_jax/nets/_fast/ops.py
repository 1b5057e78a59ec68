"""The `Ops` of a train step, for each kind of device."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from .. import convolutions
from ..ops import Ops
from . import chunks, convolution, matmuls, scans

_MAX_UNROLLED = 16  # steps
_MAX_THIN = 512  # rows


class _TrainingOps(Ops):
    """What wins on every device."""

    matmul = staticmethod(matmuls.matmul)
    scan_layers = scans.scan_layers


class CpuOps(_TrainingOps):
    """Convolutions are matmuls, on a few frames at a time, and a branch costs nothing."""

    convolve = staticmethod(convolution.convolve)
    convolve_transposed = staticmethod(convolution.convolve_transposed)
    map_frames = staticmethod(chunks.map_frames)
    sum_frames = staticmethod(chunks.sum_frames)

    def unless(self, is_idle: jax.Array, shortcut: Any, function: Any) -> Any:
        return jax.lax.cond(is_idle, shortcut, function)

    def map_unless(self, is_idle: jax.Array, shortcut: Any, function: Any, xs: jax.Array) -> Any:
        pairs = zip(is_idle, xs, strict=True)
        return [self.unless(idle, shortcut, functools.partial(function, x)) for idle, x in pairs]

    def rollout(self, policy: Any, step: Any, start: Any, action_noise: Any, noise: Any) -> Any:
        """With many starts no product is thin, and running the policy again only costs time."""
        is_thin = action_noise.shape[1] <= _MAX_THIN
        return (scans.rollout if is_thin else Ops.rollout)(
            self, policy, step, start, action_noise, noise
        )


class AcceleratorOps(_TrainingOps):
    """Scans launch few kernels."""

    rollout = scans.rollout
    convolve = staticmethod(convolutions.by_xla)
    convolve_transposed = staticmethod(convolutions.transposed_by_xla)

    def scan(self, step: Callable[..., Any], carry: Any, xs: Any) -> tuple[Any, Any]:
        """A loop takes a kernel to store each array that its gradient needs, at every step.

        So a short one is unrolled. A long one, which would then compile for minutes, stores only
        its matmuls' outputs.
        """
        if len(jax.tree.leaves(xs)[0]) <= _MAX_UNROLLED:
            return jax.lax.scan(step, carry, xs, unroll=True)
        policy = jax.checkpoint_policies.dots_saveable
        return jax.lax.scan(jax.checkpoint(step, policy=policy, prevent_cse=False), carry, xs)
