"""A run's observations, actions and rewards: between the data's own units and its model's."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from ..data import images
from ..data.parts import Part
from ..errors import InputError
from ..records import Array, EnvSpec
from ..storage import RunFolder
from .offline_data import DataRecord

Observation = Array | Mapping[str, Array]
Numbers = tuple[float, ...]


@dataclasses.dataclass(frozen=True)
class Forms:
    """Its methods are pure, and take steps [T, ...]."""

    spec: EnvSpec
    parts: tuple[Part, ...]
    action_centre: Numbers
    action_reach: Numbers
    action_values: tuple[int, ...]  # what each one-hot entry stands for, if they are discrete
    vector_mean: Numbers = (0.0,)
    vector_std: Numbers = (1.0,)
    reward_scale: float | None = 1.0  # None if the data had no reward

    @classmethod
    def of_run(cls, folder: RunFolder) -> Self:
        """Those of a stored run, online or offline."""
        config = folder.required_config()
        if config.is_online:
            return cls.of_environment(folder.stored_spec())
        record = DataRecord.read(folder)
        units, scale = record.units, tuple(record.units.action_scale)
        return cls(
            record.spec(config),
            record.parts,
            (0.0,) * len(scale),
            scale,
            tuple(units.action_values),
            tuple(units.vector_mean),
            tuple(units.vector_std),
            units.reward_scale if record.has_reward else None,
        )

    @classmethod
    def of_environment(cls, spec: EnvSpec) -> Self:
        """Those of an online run. A Gymnasium environment's come from `spec.parts`."""
        low, high = action_limits(spec)
        start = re.fullmatch(r"choices of \[\d+\] from \[(-?\d+)\]", "".join(spec.parts[-1:]))
        values = tuple(int(start[1] if start else 0) + x for x in range(spec.action_size))
        centre, reach = (tuple((x / 2).tolist()) for x in (high + low, high - low))
        return cls(spec, _environment_parts(spec), centre, reach, values * spec.discrete)

    def pack(self, observation: Observation) -> dict[str, jax.Array]:
        """Each part by its name, or the only one alone -> the model's "image" and "vector"."""
        names = [part.name for part in self.parts]
        given = observation if isinstance(observation, Mapping) else {names[0]: observation}
        if len(given) == len(names) == 1:
            given = dict(zip(names, given.values(), strict=True))
        if missing := [name for name in names if name not in given]:
            raise InputError(
                f"An observation is a dict of {', '.join(names)}. It lacks {missing[0]}."
            )
        arrays = [(part, jnp.asarray(given[part.name])) for part in self.parts]
        if len({x.shape[:1] for _, x in arrays}) > 1:
            raise InputError("The parts of the observation differ in their number of steps.")
        packed = {}
        if "image" in self.spec.observation:
            packed["image"] = jnp.concatenate([self._panes(*x) for x in arrays if x[0].cameras], -1)
        if "vector" in self.spec.observation:
            vector = jnp.concatenate([_numbers(*x) for x in arrays if not x[0].cameras], -1)
            centred = vector - np.array(self.vector_mean, "f4")
            packed["vector"] = centred / np.array(self.vector_std, "f4")
        return packed

    def unpack(self, packed: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
        """The inverse of `pack`, but that a camera stays uint8 RGB at the model's size."""
        arrays, starts = dict(packed), {"image": 0, "vector": 0}
        if "vector" in arrays:
            arrays["vector"] = arrays["vector"] * np.array(self.vector_std, "f4")
            arrays["vector"] += np.array(self.vector_mean, "f4")
        parts = {}
        for part in self.parts:
            key = "image" if part.cameras else "vector"
            own = arrays[key][..., starts[key] : starts[key] + part.size]
            parts[part.name] = own if part.cameras else own.reshape(len(own), *part.shape)
            starts[key] += part.size
        return parts

    def pack_actions(self, actions: Array) -> jax.Array:
        """[T, A], or [T] of one number -> [T, A] in [-1, 1], or one-hot."""
        actions, size = jnp.asarray(actions), 1 if self.action_values else self.spec.action_size
        if not actions.ndim or math.prod(actions.shape[1:]) != size:
            raise InputError(f"The actions must be [steps, {size}], not {list(actions.shape)}.")
        actions = actions.reshape(-1, size)
        if self.action_values:
            return (actions == np.array(self.action_values)).astype(jnp.float32)
        reach = np.array(self.action_reach, "f4")
        return (actions - np.array(self.action_centre, "f4")) / np.where(reach > 0, reach, 1)

    def unpack_action(self, action: jax.Array) -> jax.Array:
        """The inverse of `pack_actions`, for one action [A]."""
        if self.action_values:
            return jnp.asarray(self.action_values)[action.argmax()]
        return np.array(self.action_centre, "f4") + action * np.array(self.action_reach, "f4")

    def _panes(self, part: Part, frames: jax.Array) -> jax.Array:
        if frames.dtype != jnp.uint8 or frames.ndim not in (3, 4):
            raise InputError(
                f"{part.name} must be uint8 images [steps, ...], not {frames.dtype} "
                f"{list(frames.shape)}."
            )
        side = self.spec.observation["image"].shape[0]
        if part.stacked and frames.shape[-1] != 3:
            frames = part.panes(frames)[0]
        frames = images.colours(frames) if part.cameras == 1 else frames
        if frames.shape[-1] not in (1, part.size):
            raise InputError(f"{part.name} must be [steps, height, width, {part.size}].")
        if frames.shape[1:3] != (side, side):
            shape = (len(frames), side, side, frames.shape[-1])
            frames = jnp.round(jax.image.resize(frames.astype(jnp.float32), shape, "linear"))
        return jnp.broadcast_to(frames.astype(jnp.uint8), (len(frames), side, side, part.size))


def action_limits(spec: EnvSpec) -> tuple[np.ndarray, np.ndarray]:
    """The environment's own lowest and highest actions, [A] each. Ours have -1 and 1."""
    words = "".join(spec.parts[-1:])
    pairs = re.findall(r"\[(\S+), (\S+)\]", words) if words.startswith("actions in") else []
    low, high = np.array(pairs or [(-1, 1)] * spec.action_size, float).T
    return low, high


def _environment_parts(spec: EnvSpec) -> tuple[Part, ...]:
    def part(name: str, count: int, is_picture: bool) -> Part:
        if not is_picture:
            return Part(name, (count,))
        return Part(name, (*spec.observation["image"].shape[:2], 3 * count), count)

    named = (re.fullmatch(r"(?s)(.*) as (\d+) (picture|number)s?", x) for x in spec.parts)
    stated = [
        part(x[1].removeprefix("observation."), int(x[2]), x[3] == "picture") for x in named if x
    ]
    own = (
        (key, x.shape[-1] // 3 if key == "image" else x.shape[-1], key == "image")
        for key, x in sorted(spec.observation.items())
    )
    return tuple(stated or itertools.starmap(part, own))


def _numbers(part: Part, array: jax.Array) -> jax.Array:
    if not array.ndim or math.prod(array.shape[1:]) != part.size:
        wanted = ", ".join(map(str, ("steps", *part.shape)))
        raise InputError(f"{part.name} must be [{wanted}], not {list(array.shape)}.")
    return array.reshape(len(array), -1).astype(jnp.float32)
