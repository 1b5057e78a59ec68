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

from ..common.action_units import ActionUnits
from ..common.console import warn
from ..data import images
from ..data.parts import Part
from ..data.units import is_lost
from ..envs.device.base import DeviceEnv
from ..envs.host.from_gym import Task
from ..envs.sources import environment
from ..errors import InputError
from ..records import Array, EnvSpec, Params
from ..storage import RunFolder
from .offline_data import DataRecord

Observation = Array | Mapping[str, Array]
Numbers = tuple[float, ...]

_NEEDS_FLOAT64 = (
    "A sensor of this run moves so little beside its size that float32 would lose the changes. "
    "Give observations as float64, and put `jit`, `vmap` and the like under `jax.enable_x64()`."
)


@dataclasses.dataclass(frozen=True)
class Forms:
    """Its methods are pure, and take steps [T, ...]. They centre NumPy's numbers in float64."""

    spec: EnvSpec
    parts: tuple[Part, ...]
    actions: ActionUnits
    vector_mean: Numbers = (0.0,)
    vector_std: Numbers = (1.0,)
    reward_scale: float | None = 1.0  # None if the data had no reward
    needs_float64: bool = False
    clips_actions: bool = False  # they have limits, which a dataset's range is not

    @classmethod
    def of_run(cls, folder: RunFolder) -> Self:
        """Those of a stored run, online or offline."""
        config = folder.required_config()
        if config.is_online:
            spec = folder.stored_spec()
            parts, offset = _environment_parts(spec), spec.vector_offset or (0.0,)
            return cls(spec, parts, ActionUnits.of(spec), offset, clips_actions=True)
        record = DataRecord.read(folder)
        units = record.units
        return cls(
            record.spec(config),
            record.parts,
            units.actions,
            tuple(units.vector_mean),
            tuple(units.vector_std),
            units.reward_scale if record.has_reward else None,
            units.needs_float64,
        )

    def with_limits(self, folder: RunFolder, make_env: Task | DeviceEnv) -> Self:
        """If the run stored no limits for its actions, they are those of its environment."""
        if self.spec.action_low is not None:
            return self
        if make_env is None:
            warn(
                f"{folder.path} is too old to know its actions' limits, so they are in [-1, 1], as "
                "a DeviceEnv's were. For those of FromGymnax, give make_env or --task."
            )
            return self
        theirs = getattr(environment(folder.required_config(), task=make_env), "spec", self.spec)
        folder.check_spec(theirs)
        return dataclasses.replace(self, spec=theirs, actions=ActionUnits.of(theirs))

    def with_scales(self, world: Params) -> Self:
        """An online run's model has measured how far its sensors move, if it standardises."""
        if not self.spec.vector_offset:
            return self
        variance = np.asarray(world.get("scales", {}).get("variance", 0))
        error = np.spacing(np.abs(np.array(self.vector_mean, np.float32))) / 2
        std = np.where(variance > 0, np.sqrt(variance), 1)
        return dataclasses.replace(self, needs_float64=is_lost(error, std))

    @property
    def named_parts(self) -> list[Part]:
        """`parts`, or the stretches of the vector, where an environment names those."""
        return [Part(name, (size,)) for name, size in self.spec.sensors] or list(self.parts)

    @property
    def dtype(self) -> str:
        """That which holds the vector in the data's own units."""
        return "float64" if self.needs_float64 else "float32"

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
        arrays = [(part, as_array(given[part.name])) for part in self.parts]
        if len({x.shape[:1] for _, x in arrays}) > 1:
            raise InputError("The parts of the observation differ in their number of steps.")
        packed = {}
        if "image" in self.spec.observation:
            packed["image"] = jnp.concatenate([self._panes(*x) for x in arrays if x[0].cameras], -1)
        if "vector" in self.spec.observation:
            packed["vector"] = self.standardise([_numbers(*x) for x in arrays if not x[0].cameras])
        return packed

    def standardise(self, pieces: list[Array]) -> jax.Array:
        """The model's vector [..., D], from its pieces in the data's units."""
        on_host = all(isinstance(x, np.ndarray) for x in pieces)
        vector = (np if on_host else jnp).concatenate(pieces, -1)
        if self.needs_float64 and vector.dtype != np.float64 and vector.dtype.kind == "f":
            raise InputError(_NEEDS_FLOAT64)
        centred = self._widened(vector) - np.array(self.vector_mean)
        return jnp.asarray(centred / np.array(self.vector_std), jnp.float32)

    def unpack(self, packed: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
        """The inverse of `pack`, but that a camera stays uint8 RGB at the model's size."""
        arrays, starts = dict(packed), {"image": 0, "vector": 0}
        if "vector" in arrays:
            vector = self._widened(arrays["vector"]) * np.array(self.vector_std, self.dtype)
            arrays["vector"] = vector + np.array(self.vector_mean, self.dtype)
        parts = {}
        for part in self.parts:
            key = "image" if part.cameras else "vector"
            own = arrays[key][..., starts[key] : starts[key] + part.size]
            parts[part.name] = own if part.cameras else own.reshape(len(own), *part.shape)
            starts[key] += part.size
        return parts

    def pack_actions(self, actions: Array, begins: Array = False) -> jax.Array:
        """[T, width], or [T] of one number -> [T, A] in [-1, 1], or one-hot.

        The first is a placeholder if its step `begins` an episode. A discrete action that the run
        does not know is refused, or becomes NaN where it is traced.
        """
        actions, width = as_array(actions), self.actions.width
        if not actions.ndim or math.prod(actions.shape[1:]) != width:
            raise InputError(f"The actions must be [steps, {width}], not {list(actions.shape)}.")
        actions, ignored = actions.reshape(-1, width), (np.arange(len(actions)) == 0) & begins
        packed = self.actions.to_agent(actions)
        if self.actions.choices:
            unknown = ~(packed.any(-1) | ignored)
            if not isinstance(unknown, jax.core.Tracer) and unknown.any():
                raise InputError(
                    f"This run never had the action {actions[unknown.argmax()].squeeze()}. Its "
                    f"actions are {self.actions.describe()}."
                )
            packed = jnp.where(unknown[:, None], jnp.nan, packed)
        elif self.clips_actions:  # unlike `clip`, this keeps the whole gradient at a limit
            packed = jnp.where(abs(packed) > 1, jnp.sign(packed), packed) * (self.actions.reach > 0)
        return jnp.where(ignored[:, None], 0, packed).astype(jnp.float32)

    def _widened(self, vector: Array) -> Array:
        """As float64 if the run needs that: JAX's where it has that type, and else NumPy's."""
        if not self.needs_float64:
            return vector
        if jax.dtypes.canonicalize_dtype(np.float64) == np.float64:
            return vector.astype(np.float64)
        if isinstance(vector, jax.core.Tracer):
            raise InputError(_NEEDS_FLOAT64)
        return np.asarray(vector, np.float64)

    def _panes(self, part: Part, frames: jax.Array) -> jax.Array:
        if part.has_depth:
            panes = zip(part.panes(frames), (None, part.span), strict=True)
            pixels = (images.levels(x, span or images.likely_span(x)) for x, span in panes)
            return jnp.concatenate([self._panes(Part(part.name, (), 1), x) for x in pixels], -1)
        if part.span:  # depth, in its own units
            frames = images.levels(frames, part.span)
        if frames.dtype != jnp.uint8 or frames.ndim not in (3, 4):
            raise InputError(
                f"{part.name} must be uint8 images [steps, ...], not {frames.dtype} "
                f"{list(frames.shape)}."
            )
        sides = self.spec.observation["image"].shape[:2]
        if part.stacked and frames.shape[-1] != 3:
            frames = part.panes(frames)[0]
        frames = images.colours(frames) if part.cameras == 1 else frames
        if frames.shape[-1] not in (1, part.size):
            raise InputError(f"{part.name} must be [steps, height, width, {part.size}].")
        if frames.shape[1:3] != sides:
            shape = (len(frames), *sides, frames.shape[-1])
            frames = jnp.round(jax.image.resize(frames.astype(jnp.float32), shape, "linear"))
        return jnp.broadcast_to(frames.astype(jnp.uint8), (len(frames), *sides, part.size))


def as_array(value: Array) -> Array:
    """JAX's if it holds any of those, and else NumPy's, which keeps float64."""
    is_jaxs = any(isinstance(x, jax.Array) for x in jax.tree.leaves(value))
    return jnp.asarray(value) if is_jaxs else np.asarray(value)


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


def _numbers(part: Part, array: Array) -> Array:
    if not array.ndim or math.prod(array.shape[1:]) != part.size:
        wanted = ", ".join(map(str, ("steps", *part.shape)))
        raise InputError(f"{part.name} must be [{wanted}], not {list(array.shape)}.")
    return array.reshape(len(array), part.size)
