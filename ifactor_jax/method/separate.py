"""Step 2, separate: what each block of the state sees and rebuilds.

In the paper every block sees all of the observation: `WholeImage` and `WholeVector`. A model then
spends its blocks on whatever varies most, so `model.separator` may name others in their place.
The shortest way to write one is to subclass `LayeredImage` or `SortedVector`.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from .. import registry
from ..errors import InputError
from ..nets import VectorDecoder, VectorEncoder
from ..nets.base import mean_frame, to_pixels, to_unit
from ..nets.layered_images import LayerDecoder, Layers, MaskedDecoder, TwoEncoders
from ..records import Array, Params, Transition
from .observe import (
    at_full_size,
    image_decoder,
    image_encoder,
    image_error,
    image_weight,
    mean_image,
    running_mean,
)
from .parts import Forward, Losses, ModelSpec, Term, apply

_BACKGROUND_PATCH = 8


class Sensor(NamedTuple):
    """What is known of one entry of the vector. Entries are counted from 0, and blocks from 1."""

    entry: int
    block: int
    moved_by_action: bool | None  # in any number of steps; None if that is undetermined
    leads_to_reward: bool | None  # or to termination; the same
    parents: list[int]  # entries that were shown to help to predict its next change
    predicted: float | None  # the share of that change that is predicted; None if it has none
    tells_reward: bool  # the reward or termination is predicted from it directly
    name: str = ""  # its column or key, where the run has one


class Evidence(NamedTuple):
    """What a separator has found, as the analysis shows it."""

    summary: str = ""
    caveat: str = ""  # why it must not be taken at its word
    sensors: Sequence[Sensor] = ()


class Separator(Protocol):
    """The encoder and the decoder of one entry x of the observation, with its share for each block.

    Write one as a frozen dataclass, so that it is hashable. Its factory takes the `ModelSpec`, even
    of an environment that has no such entry. Whatever it learns is among the model's parameters:
    as networks, which the loss trains, or under "statistics", which `Losses.statistics` replaces.
    """

    key: ClassVar[str]  # of x: "image" or "vector"
    reviews: ClassVar[bool] = False  # whether training is to call `review`

    @property
    def views(self) -> int:
        """Its embeddings: 1 for all blocks, 2 for the reward-relevant and the rest, or one each."""
        return 1

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        """Its entries of the model's parameters, from keys [2] and example inputs [T, B, ...]."""

    def embed(self, params: Params, x: jax.Array) -> jax.Array:
        """What the blocks see of x [T, B, ...]: the views side by side, [T, B, views x E]."""

    @property
    def memory_size(self) -> int:
        """How many numbers `follow` passes from one step to the next."""
        return 0

    def prepare(self, params: Params, x: jax.Array) -> Any:
        """Arrays [T, B, ...] that `follow` takes in place of x, and `Forward.prepared` has."""
        return x

    @property
    def is_kept(self) -> bool:
        """Whether a replay is to keep what `prepare` gives. Only a review may then change that."""
        return False

    def follow(
        self, params: Params, x: Any, memory: jax.Array, is_first: Array
    ) -> tuple[jax.Array, jax.Array]:
        """`embed`, for one that sees changes, and the memory [T, B, M] after each step.

        `memory` [B, M] is that of the step before x, or zeros. `is_first` is [T, B].
        """
        return self.embed(params, x), jnp.zeros((*is_first.shape, 0))

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        """What they rebuild: features [..., F] of all blocks -> x [..., ...]."""

    def losses(self, forward: Forward) -> Losses:
        """-log p(x_t | s_t), which is equation 2, and whatever it learns from the batch."""

    def update_stats(self, params: Params, x: jax.Array, updates: Array) -> Params:
        """New values for those of its entries that must see a batch [T, B, ...] before `embed`."""
        return {}

    def review(self, params: Params, steps: Transition) -> Params:
        """The same as `update_stats`, from an overview [N, ...] of the replay, outside `jit`."""
        return {}

    def evidence(self, params: Params) -> Evidence:
        """Why it shares x out as it does. It is called outside `jit`."""
        return Evidence()

    def owners(self, params: Params, x: jax.Array) -> jax.Array | None:
        """Frames [N, H, W, C] -> [N, H, W, cameras]: each pixel's block, from 0, if it has one."""
        return None


@dataclasses.dataclass(frozen=True)
class WholeImage(Separator):
    """Every block sees the whole image, under a Gaussian likelihood of one std on every pixel.

    Its parameters are `encoder`, `decoder` and, with `model.centre_images`, `mean_image`.
    """

    spec: ModelSpec
    key = "image"

    @property
    def views(self) -> int:
        return 2 if self.spec.config.two_encoders else 1

    @property
    def encoder(self) -> nn.Module:
        return _for_each_view(image_encoder(self.spec), self.views)

    @property
    def decoder(self) -> nn.Module:
        """The one of `model.decoder`."""
        spec = self.spec
        if spec.config.decoder == "masked":  # the policy's blocks draw over the others' image
            front = image_decoder(spec, more_channels=1)
            return at_full_size(spec, MaskedDecoder(front, image_decoder(spec), spec.policy_size))
        # The policy's blocks draw one image, each other block another, and they are added.
        ends = spec.block_ends[spec.rewarding - 1 : -1] if spec.config.decoder == "additive" else ()
        return at_full_size(spec, image_decoder(spec, splits=ends))

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        mean = {"mean_image": jnp.zeros(x.shape[-3:])} if self.spec.config.centre_images else {}
        return mean | {
            "encoder": self.encoder.init(keys[0], x),
            "decoder": self.decoder.init(keys[1], features),
        }

    def update_stats(self, params: Params, x: jax.Array, updates: Array) -> Params:
        if not self.spec.config.centre_images:
            return {}
        # The frames of one sequence are much alike, so the first of each is enough.
        seen = mean_frame(to_unit(x[0]))
        return {"mean_image": running_mean(params["mean_image"], seen, updates)}

    def embed(self, params: Params, x: Any) -> jax.Array:
        return apply(self.encoder, params["encoder"], x, mean_image(params))

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        image = apply(self.decoder, params["decoder"], features)
        return to_pixels(image + params.get("mean_image", 0.0))

    def losses(self, forward: Forward) -> Losses:
        params, image = forward.params, forward.batch.steps.observation["image"]
        error = image_error(self.decoder, params, "decoder", forward.features, image)
        return Losses({"image": Term(error / 2, image_weight(self.spec.config, params, image))})


class LayeredImage(WholeImage):
    """The reward-relevant blocks see and rebuild the front layer of `cut`, and the rest the back.

    The back has small patch networks, at half the resolution if the image allows it.
    """

    views = 2

    @abc.abstractmethod
    def cut(self, params: Params, image: jax.Array) -> Layers:
        """uint8 images [..., H, W, C] as two layers, each black where the other has the pixel."""

    @property
    def encoder(self) -> nn.Module:
        behind, stride = self._background()
        return TwoEncoders(image_encoder(self.spec), image_encoder(behind), stride)

    @property
    def decoder(self) -> nn.Module:
        spec, (behind, stride) = self.spec, self._background()
        front, back = at_full_size(spec, image_decoder(spec)), image_decoder(behind, stride=stride)
        return LayerDecoder(front, back, spec.policy_size, stride)

    def update_stats(self, params: Params, x: jax.Array, updates: Array) -> Params:
        return super().update_stats(params, self.cut(params, x[:1]).front, updates)

    def embed(self, params: Params, x: Array) -> jax.Array:
        return super().embed(params, self.cut(params, x))

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        # Each decoder leaves out the mean image, and black, which is -0.5, is in both layers.
        mean = params.get("mean_image", jnp.zeros(self.spec.env.observation["image"].shape))
        _, stride = self._background()
        coarse = mean[::stride, ::stride].repeat(stride, 0).repeat(stride, 1)
        return super().decode(params | {"mean_image": mean + coarse + 0.5}, features)

    def losses(self, forward: Forward) -> Losses:
        params = forward.params
        layers = self.cut(params, forward.batch.steps.observation["image"])
        error = image_error(self.decoder, params, "decoder", forward.features, layers)
        weight = image_weight(self.spec.config, params, layers.front)
        return Losses({"image": Term(error.front / 2, weight), "background": Term(error.back / 2)})

    def _background(self) -> tuple[ModelSpec, int]:
        """What the back layer's networks are built from, and the stride of its pixels."""
        config = dataclasses.replace(self.spec.config, blur=0.0)
        if config.images == "conv":
            patches = (_BACKGROUND_PATCH,)
            config = dataclasses.replace(config, images="patch", channels=(24,), patches=patches)
        side = 2 * math.prod(config.patches)
        stride = 1 if any(x % side for x in self.spec.env.observation["image"].shape[:2]) else 2
        return self.spec._replace(config=config), stride


@dataclasses.dataclass(frozen=True)
class WholeVector(Separator):
    """Every block sees the whole vector, under a Gaussian likelihood of std 1.

    Its parameters are `encoder` and `decoder`, or beside an image `vector_encoder` and so on.
    """

    spec: ModelSpec
    key = "vector"

    @property
    def size(self) -> int:
        return self.spec.env.observation["vector"].shape[0]

    @property
    def beside_image(self) -> bool:
        return "image" in self.spec.env.observation

    @property
    def views(self) -> int:
        return 2 if self.spec.config.two_encoders and not self.beside_image else 1

    @property
    def encoder(self) -> nn.Module:
        encoder = VectorEncoder(self.spec.config.embedding, **self.spec.options)
        return _for_each_view(encoder, self.views)

    @property
    def decoder(self) -> nn.Module:
        return VectorDecoder(self.size, self.spec.config.embedding, **self.spec.options)

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        return {
            self._name("encoder"): self.encoder.init(keys[0], x),
            self._name("decoder"): self.decoder.init(keys[1], features),
        }

    def embed(self, params: Params, x: jax.Array) -> jax.Array:
        return apply(self.encoder, params[self._name("encoder")], x)

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        return apply(self.decoder, params[self._name("decoder")], features)

    def losses(self, forward: Forward) -> Losses:
        decoded = self.decode(forward.params, forward.features)
        error = jnp.square(decoded - forward.batch.steps.observation["vector"]).sum(-1)
        return Losses({"vector": Term(error.mean() / 2, self.spec.config.vector_weight)})

    def _name(self, network: str) -> str:
        return f"vector_{network}" if self.beside_image else network


class SortedVector(WholeVector):
    """Each block sees and rebuilds only the sensors that `blocks` gives it.

    Its parameters are one `sensor_encoder`, which each block's sensors pass apart, and a decoder of
    half the usual width for each block, in `sensor_decoders`.
    """

    @abc.abstractmethod
    def blocks(self, params: Params) -> jax.Array:
        """[D] int: each sensor's block, from 0."""

    @property
    def views(self) -> int:
        return len(self.spec.graph)

    @property
    def encoder(self) -> nn.Module:
        return VectorEncoder(self.spec.config.embedding, **self.spec.options)

    @property
    def decoder(self) -> nn.Module:
        return VectorDecoder(self.size, (self.spec.config.embedding + 1) // 2, **self.spec.options)

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        _, *decoder_keys = jax.random.split(keys[1], 1 + self.views)  # the first is a subclass's
        decoders = list(map(self.decoder.init, decoder_keys, self._per_block(features)))
        return {"sensor_encoder": self.encoder.init(keys[0], x), "sensor_decoders": decoders}

    def embed(self, params: Params, x: jax.Array) -> jax.Array:
        encode = functools.partial(apply, self.encoder, params["sensor_encoder"])
        masks, shape = self.masks(params), (*x.shape[:-1], self.spec.config.embedding)

        def blank() -> jax.Array:
            return jnp.broadcast_to(encode(jnp.zeros(self.size)), shape)

        views = self.spec.compute.ops.map_unless(
            ~masks.any(1), blank, lambda mask: encode(x * mask), masks
        )
        return jnp.concatenate(list(views), -1)

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        def of_block(own: Params, features: jax.Array, mask: jax.Array) -> jax.Array:
            return self.spec.compute.ops.unless(
                ~mask.any(),
                lambda: jnp.zeros((*features.shape[:-1], self.size)),
                lambda: apply(self.decoder, own, features) * mask,
            )

        parts = (params["sensor_decoders"], self._per_block(features), self.masks(params))
        return functools.reduce(jnp.add, map(of_block, *parts))

    def masks(self, params: Params) -> jax.Array:
        """[blocks, D] bool."""
        return self.blocks(params) == jnp.arange(self.views)[:, None]

    def _per_block(self, features: jax.Array) -> list[jax.Array]:
        return jnp.split(features, self.spec.block_ends[:-1], -1)


@dataclasses.dataclass(frozen=True)
class _WithDefaults:
    """One that is no subclass of `Separator`, with that one's optional members."""

    part: Any

    def __getattr__(self, name: str) -> Any:
        if hasattr(part := super().__getattribute__("part"), name):
            return getattr(part, name)
        default = getattr(Separator, name)
        return default.__get__(self) if hasattr(default, "__get__") else default


def choose_separators(spec: ModelSpec, image: type[WholeImage]) -> tuple[Separator, ...]:
    """One for each entry of the observation, the image's first. `image` is the default for that."""
    if spec.config.decoder == "masked" and "image" not in spec.env.observation:
        raise InputError("model.decoder=masked, which tia uses too, needs images, not vectors.")
    made = (registry.make("separator", name, spec) for name in spec.config.separator)
    named: list[Any] = [x if Separator in type(x).__mro__ else _WithDefaults(x) for x in made]
    if len({x.key for x in named}) < len(named):
        names = ",".join(spec.config.separator)
        raise InputError(f"model.separator takes one for images and one for vectors, not {names}.")
    by_key = {x.key: x for x in (image(spec), WholeVector(spec), *named)}
    return tuple(x for key, x in by_key.items() if key in spec.env.observation)


def _for_each_view(encoder: nn.Module, views: int) -> nn.Module:
    return encoder if views == 1 else TwoEncoders(encoder, encoder.clone())
