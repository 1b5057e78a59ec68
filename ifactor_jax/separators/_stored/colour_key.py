"""A colour key, which finds the agent in an image by its colours, from the actions alone."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError
from ...method import Forward, LayeredImage, Layers, Losses, ModelSpec, Term, Transition, WholeImage
from ...method.observe import image_error, running_mean
from ...method.parts import apply
from ...nets.base import Net, cpu_barrier, to_pixels
from ...records import Array, Params
from .scenes import colour_index

_BITS = 4  # kept of each channel
COLOURS = 2 ** (3 * _BITS)

_HIDDEN, _START_GAIN = 16, 0.01
_POOL = 2  # pixels a side of the cells whose change is read
_THRESHOLD = 2.0  # standard deviations, so at most a quarter of all pixels can pass it
_KEY_STEPS = 4  # of each sequence that the key learns from; it has few parameters


class ColourKey(Net):
    """Gives every colour a score, such that changes in an image's scores tell the action.

    To that linear reading, whatever moves on its own is noise. It goes away when all of its
    colours have the same score, so the colours that the agent moves come to stand out.
    """

    action_size: int

    def setup(self) -> None:
        self.hidden = self.dense(_HIDDEN, "hidden", dtype=jnp.float32)
        self.score = self.dense(1, "score", _START_GAIN, jnp.float32)
        self.reader = self.dense(self.action_size, "reader", 0.0, jnp.float32)

    def __call__(self, images: jax.Array) -> jax.Array:
        """uint8 images [T, ..., H, W, 3] -> the T - 1 actions between them, [T - 1, ..., A]."""
        scores = self.scores().at[colour_index(images, _BITS)].get(mode="promise_in_bounds")
        rows, columns = (side // _POOL for side in scores.shape[-2:])
        cells = scores[..., : rows * _POOL, : columns * _POOL].reshape(
            -1, rows, _POOL, columns, _POOL
        )
        cells = cells.sum((2, 4)).reshape(*images.shape[:-3], -1) / _POOL
        return self.reader(cells[1:] - cells[:-1])

    def scores(self) -> jax.Array:
        """[COLOURS], in the order of `colour_index`."""
        levels = np.indices((2**_BITS,) * 3, np.float32).reshape(3, -1).T
        return self.score(nn.relu(self.hidden((levels - levels.mean()) / levels.std())))[:, 0]


@dataclasses.dataclass(frozen=True)
class Foreground(LayeredImage):
    """The reward-relevant blocks model the colours that stand out, and the other blocks the rest.

    It adds the parameters `colour_key`, and the statistic `colour_shares`.
    """

    def __post_init__(self) -> None:
        if (image := self.spec.env.observation.get("image")) and image.shape[-1] != 3:
            raise InputError("The colour key needs one camera, not several.")

    @property
    def scorer(self) -> ColourKey:
        return ColourKey(self.spec.env.action_size)

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        return super().init(keys, x, features) | {
            "colour_key": self.scorer.init(jax.random.fold_in(keys[0], 1), x),
            "colour_shares": jnp.full(COLOURS, 1 / COLOURS, jnp.float32),
        }

    def update_stats(self, params: Params, x: jax.Array, updates: Array) -> Params:
        # If the mean image showed the agent, the foreground would lose it in its usual pose.
        stats = WholeImage.update_stats(self, params, self.cut(params, x[:1]).back, updates)
        shares = running_mean(params["colour_shares"], colour_shares(x[:1]), updates)
        return stats | {"colour_shares": shares}

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        return WholeImage.decode(self, params, features)  # the gaps are the mean image, not black

    def losses(self, forward: Forward) -> Losses:
        """Equation 2 for each layer, and the key's inverse dynamics."""
        params, steps = forward.params, forward.batch.steps
        layers = self.cut(params, steps.observation["image"])
        error = image_error(self.decoder, params, "decoder", forward.features, layers)
        terms = {
            "foreground": Term(error.front / 2, self.spec.config.foreground_weight),
            "image": Term(error.back / 2),
            "action": Term(self.action_loss(params, steps)),
        }
        share = (params["colour_shares"] * self.colours(params)).sum()
        return Losses(terms, {"foreground/share": share})

    def colours(self, params: Params) -> jax.Array:
        """[COLOURS] bool: the foreground's colours. No gradient passes through the choice."""
        scores = apply(self.scorer, params["colour_key"], method="scores")
        return standing_out(scores, params["colour_shares"])

    def cut(self, params: Params, image: jax.Array) -> Layers:
        """Images [..., H, W, 3] as two layers, whose gaps are filled with the mean image."""
        inside = self.colours(params).at[colour_index(image, _BITS)].get(mode="promise_in_bounds")
        inside = cpu_barrier(inside)[..., None]
        blank = to_pixels(params.get("mean_image", jnp.zeros(())))
        return Layers(jnp.where(inside, image, blank), jnp.where(inside, blank, image))

    def action_loss(self, params: Params, steps: Transition) -> jax.Array:
        """[]: the mean squared error of the actions that the key reads from steps [T, B, ...]."""
        predicted = apply(
            self.scorer, params["colour_key"], steps.observation["image"][:_KEY_STEPS]
        )
        error = jnp.square(predicted - steps.action[1:_KEY_STEPS]).mean(-1)
        return jnp.mean(error * ~steps.is_first[1:_KEY_STEPS])

    def _background(self) -> tuple[ModelSpec, int]:
        return self.spec, self.spec.config.background_stride


def colour_shares(images: jax.Array) -> jax.Array:
    """[COLOURS]: the share of all pixels that each colour has."""
    index = colour_index(images, _BITS).ravel()
    return jnp.bincount(index, length=COLOURS) / len(index)


def standing_out(scores: jax.Array, shares: jax.Array) -> jax.Array:
    """[COLOURS] bool: those that score far from the average pixel, on either side."""
    distance = jnp.square(scores - (shares * scores).sum())
    return distance > _THRESHOLD**2 * (shares * distance).sum()
