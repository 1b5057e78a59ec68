"""`model.foreground`: every image is cut into two layers, by a key that learns from the actions."""

from typing import Any

import jax
import jax.numpy as jnp

from ..errors import InputError
from ..nets.base import to_pixels
from ..nets.colour_key import COLOURS, ColourKey, colour_index, colour_shares, standing_out
from ..nets.layered_images import Layers
from ..records import EnvSpec, Transition
from .base import Params, apply

_STEPS = 4  # of each window that the key learns from; it has few parameters


class Foreground:
    """Adds `colour_key` and the statistic `colour_shares` to a model's parameters."""

    def __init__(self, spec: EnvSpec) -> None:
        if "image" not in spec.observation:
            raise InputError("model.foreground needs images, not vectors.")
        if spec.observation["image"].shape[-1] != 3:
            raise InputError("model.foreground needs one camera, not several.")
        self.net = ColourKey(spec.action_size)

    def init(self, key: jax.Array, images: jax.Array) -> dict[str, Any]:
        return {
            "colour_key": self.net.init(key, images),
            "colour_shares": jnp.full(COLOURS, 1 / COLOURS, jnp.float32),
        }

    def statistics(self, images: jax.Array) -> dict[str, jax.Array]:
        return {"colour_shares": colour_shares(images)}

    def colours(self, params: Params) -> jax.Array:
        """[COLOURS] bool: the foreground's. No gradient passes through the choice."""
        scores = apply(self.net, params["colour_key"], method="scores")
        return standing_out(scores, params["colour_shares"])

    def share(self, params: Params) -> jax.Array:
        """Of all pixels seen, how many are foreground."""
        return (params["colour_shares"] * self.colours(params)).sum()

    def cut(self, params: Params, image: jax.Array) -> Layers:
        """Each layer has the mean image where the other has the pixels."""
        inside = self.colours(params).at[colour_index(image)].get(mode="promise_in_bounds")
        inside = jax.lax.optimization_barrier(inside)[..., None]
        blank = to_pixels(params.get("mean_image", jnp.zeros(())))
        return Layers(jnp.where(inside, image, blank), jnp.where(inside, blank, image))

    def loss(self, params: Params, steps: Transition, weight: jax.Array) -> jax.Array:
        """The squared error of the actions that the key reads, summed with `weight` [T, B]."""
        guess = apply(self.net, params["colour_key"], steps.observation["image"][:_STEPS])
        later = slice(1, _STEPS)
        error = jnp.square(guess - steps.action[later]).mean(-1) * ~steps.is_first[later]
        return (weight[later] * error).sum() * len(weight) / len(error)
