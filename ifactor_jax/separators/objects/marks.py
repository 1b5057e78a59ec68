"""How much like an object a look's maps are.

An object moves, but every frame has about as much of it. It is in one place, of one colour, and
stands out. A video has such things too, but they come and go, and a change of light alters them.
Lengths and areas are in pixels, as if the frame's side were 64.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .looks import Looks, Pixels, each, places

_SIDE = 64
_AREAS = (4.0, 600.0)  # a map outside them is never steady
_AMPLE_AREA = 200.0  # more than this earns little
_TRACE, _TRACE_SPREAD = 0.05, 700.0  # an empty map counts as so much, spread over the whole frame

# The stds of the random light: of its gain and of its offset in levels, for grey and for each hue.
_GAINS, _OFFSETS = (0.06, 0.02), (6.0, 4.0)


class Marks(NamedTuple):
    """[K] each."""

    cost: Any  # all the others in one. Most objects have under 0.4, and a video's best over 0.6.
    area: Any  # in a typical frame
    steadiness: Any  # 1 if every pixel is clearly in or out, and every frame has the typical area
    radius: Any
    contrast: Any  # with the surround and with the whole frame, in the units of the features


def marks(looks: Looks, frames: jax.Array, key: jax.Array) -> Marks:
    """Those on frames [N, H, W, 3], each under a random light."""
    sums = each(jax.checkpoint(lambda x: _sums(looks, x), prevent_cse=False), _relit(frames, key))
    sure, total = sums[..., 0], sums[..., 1] + _TRACE
    y, x, reach, contrast, square, *colour = jnp.moveaxis(sums[..., 2:], -1, 0) / total
    spread = reach + _TRACE * _TRACE_SPREAD / total - y * y - x * x
    mixture = jnp.maximum(square - sum(map(jnp.square, colour)), 0)

    area = jnp.median(total, 0)
    usual = jax.lax.stop_gradient(jnp.clip(area, *_AREAS))
    steadiness = 2 * sure * jnp.minimum(1, usual / total) / (total + usual)  # a Dice score
    costs = (
        -jnp.log(steadiness + 0.05)
        + 0.3 * jnp.log(spread + 20)
        + 0.15 * jnp.log(mixture + 0.3)
        + 0.25 * jnp.log(1 / area + 1 / _AMPLE_AREA)
        - 0.2 * jnp.log(contrast.mean(0) + 0.2)
    )
    radius = jnp.sqrt(jnp.median(spread, 0))
    return Marks(costs.mean(0), area, steadiness.mean(0), radius, contrast.mean(0))


def is_object(found: Marks, lenience: np.ndarray) -> np.ndarray:
    """[K] bool. Before a rich video a small object is unsteady, but it still stands out."""
    stands_out = found.contrast > (0.06 - lenience / 10) * found.radius
    is_good = (found.cost < 0.45 + lenience) | (stands_out & (found.steadiness > 0.7 - lenience))
    return is_good & (found.area > 1)


def _sums(looks: Looks, frame: jax.Array) -> jax.Array:
    """[K, 10]: the sums over each map that `marks` needs."""
    pixels = Pixels.of(frame[None])
    features, (*_, height, width) = pixels.features(), pixels.levels.shape
    rows, columns = (_SIDE * places(side, max(height, width)) for side in (height, width))
    y, x = (np.broadcast_to(a, pixels.levels.shape[1:]).ravel() for a in (rows[:, None], columns))
    colour = features[:3]
    parts = (colour, features[3:], colour - colour.mean(1, keepdims=True))
    square, local, overall = (sum(map(jnp.square, part)) for part in parts)
    contrast = jnp.sqrt(jnp.minimum(local, overall))  # the background beside an object has only one
    terms = [np.ones_like(y), y, x, y * y + x * x, contrast, square, *colour]
    maps, weights = looks.maps(features), jnp.stack(terms) * (_SIDE**2 / len(y))
    return jnp.hstack([jnp.square(maps) @ weights[:1].T, maps @ weights.T])


def _relit(frames: jax.Array, key: jax.Array) -> jax.Array:
    gain, offset = (
        grey * noise[..., :1] + hue * noise[..., 1:]
        for noise, (grey, hue) in zip(
            jax.random.normal(key, (2, len(frames), 1, 1, 4)), (_GAINS, _OFFSETS), strict=True
        )
    )
    return frames * (1 + gain) + offset
