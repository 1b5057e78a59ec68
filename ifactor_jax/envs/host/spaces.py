"""Gymnasium's observations and actions, in the forms that an agent takes and gives."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from PIL import Image

from ...common.action_units import ActionUnits
from ...common.console import warn
from ...common.nesting import MAX_DEPTH
from ...errors import ContractError, InputError
from ...records import ArraySpec, EnvSpec
from .contract import numbers

_MAX_COMBINATIONS = 256  # of several discrete actions at once, which become one
_MAX_CHOICES = 2**16  # of one
_MAX_NUMBERS = 2**22  # of a vector, or of continuous actions
_MAX_PIXELS = 2**28  # of a Box of images, with its channels
_MAX_PANES = 16
_UNBOUNDED = 1e9  # some tasks give huge limits in place of none
_LARGE = 100.0  # up to it, float32 holds changes of 1e-5
_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_NESTED = (spaces.Dict, spaces.Tuple)


class Part(NamedTuple):
    """One array of a space, and the keys that lead to it."""

    name: str
    path: tuple[Any, ...]
    space: Any

    def of(self, value: Any) -> Any:
        """This part of a whole observation."""
        try:
            return functools.reduce(operator.getitem, self.path, value)
        except (LookupError, TypeError) as error:
            held = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise ContractError(f"There is no {self.name} in the observation, {held}.") from error


class Observations:
    """Images become RGB panes, stacked in the channels of "image". The rest joins "vector"."""

    def __init__(self, space: spaces.Space, side: int) -> None:
        self.parts, self._side = list(_parts(space, "observation")), side
        # Names cannot tell the key "a.b" from the key "b" within "a", so these go by path.
        self._panes = {part.path: _pane_count(part.space) for part in self.parts}
        self._watched = {path for path, panes in self._panes.items() if panes}
        size = sum(spaces.flatdim(x.space) for x in self.parts if not self._panes[x.path])
        _check_size("The observation's vector", size, _MAX_NUMBERS)
        self.shapes: dict[str, ArraySpec] = {}
        if panes := sum(self._panes.values()):
            self.shapes["image"] = ArraySpec((side, side, 3 * panes), "uint8")
        if size:
            self.shapes["vector"] = ArraySpec((size,), "float32")
        if not self.shapes:
            raise InputError(f"The observation space is empty: {space}.")

    def pack(self, observation: Any) -> dict[str, np.ndarray]:
        return self.pack_parts([part.of(observation) for part in self.parts])

    def pack_parts(self, values: Sequence[Any]) -> dict[str, np.ndarray]:
        """One observation, from its arrays in the order of `parts`. Its vector is float64."""
        pieces: dict[str, list[np.ndarray]] = {key: [] for key in self.shapes}
        for part, given in zip(self.parts, values, strict=True):
            name, path, space = part
            value = _checked(name, space, given)
            if path in self._watched:
                self._watch_pixels(part, value)
            if self._panes[path]:
                pieces["image"] += map(self._square, _panes(_pixels(space, value)))
            elif isinstance(space, spaces.Box):  # Gymnasium would cast it, and so drop fractions
                pieces["vector"].append(value.ravel().astype(float))
            else:
                pieces["vector"].append(np.asarray(spaces.flatten(space, value), float))
        return {key: np.concatenate(arrays, -1) for key, arrays in pieces.items()}

    def forms(self) -> list[str]:
        """How each part is read. Run folders store these words, and compare them."""
        forms = []
        for name, path, space in self.parts:
            panes = self._panes[path]
            count, unit = (panes, "picture") if panes else (spaces.flatdim(space), "number")
            forms.append(f"{name} as {count} {unit}" + "s" * (count != 1))
        return forms

    def offset(self, vector: np.ndarray) -> tuple[float, ...]:
        """What to take off vectors like this one [D], so that float32 holds their changes.

        That is each large entry, unless it comes as float32 or less. It is empty if there is none.
        """
        numbers = [part.space for part in self.parts if not self._panes[part.path]]
        kinds = [np.can_cast(space.dtype, np.float32) for space in numbers]
        narrow = np.repeat(kinds, [spaces.flatdim(space) for space in numbers])
        large = (np.abs(vector) > _LARGE) & ~(narrow & (vector.astype(np.float32) == vector))
        return tuple(np.where(large, vector, 0).tolist()) if large.any() else ()

    def _watch_pixels(self, part: Part, value: np.ndarray) -> None:
        """Looks at a camera's first frame that is not blank. Depth may clip at its limits."""
        if (low := value.min()) == (high := value.max()):
            return
        name, path, space = part
        self._watched.remove(path)
        found = f"{name} has pixels from {low:g} to {high:g}, but its space is {space}."
        whole = not (value % 1).any()
        too_dark = high <= 1 and space.high.min() >= 255 and not whole
        too_bright = high > 1 and space.high.max() <= 1 and whole
        if too_dark or too_bright:
            raise ContractError(f"{found} The picture would be blank: give the Box their limits.")
        if np.mean((value < space.low) | (value > space.high)) > 0.25:
            if all(pane.ndim == 3 for pane in _panes(value)):
                raise ContractError(f"{found} Colours would be lost: give the Box their limits.")
            warn(f"{found} They are clipped to it.")

    def _square(self, pane: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(pane).resize((self._side,) * 2, Image.Resampling.BILINEAR)
        return np.asarray(picture.convert("RGB"))


class Actions:
    """The agent's are one-hot, or lie in [-1, 1]."""

    def __init__(self, space: Any) -> None:
        self.space, self.discrete = space, isinstance(space, _ARRAYS[1:])
        if self.discrete:
            counts = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2)
            self._counts = np.broadcast_to(counts, space.shape).ravel().tolist()
            self._start, self.size = getattr(space, "start", 0), math.prod(self._counts)
            self.keys: tuple[str, ...] = ()
            if len(self._counts) > 1 and self.size > _MAX_COMBINATIONS:
                raise InputError(
                    f"The action space has {Decimal(self.size):.3g} combinations, and the limit is "
                    f"{_MAX_COMBINATIONS}."
                )
            _check_size("The action space", self.size, _MAX_CHOICES)
            return
        for name, _, box in _parts(space, "action"):
            if not isinstance(box, spaces.Box) or box.dtype.kind != "f":
                raise InputError(
                    f"{name} is {box}, which is not supported. Actions are Discrete, "
                    "MultiDiscrete, MultiBinary, or Boxes of floats, alone or in a Dict or Tuple."
                )
            if not (np.abs([box.low, box.high], dtype=float) < _UNBOUNDED).all():
                raise InputError(f"{name} is {box}, which is unbounded. Give it finite limits.")
        _check_size("The action space", spaces.flatdim(space), _MAX_NUMBERS)
        names = tuple(_flat_names(space, "action"))
        self.keys = names if isinstance(space, _NESTED) else ()
        flat: Any = spaces.flatten_space(space)
        self._low, self._high = flat.low.astype(float), flat.high.astype(float)
        self.size = len(self._low)

    def form(self) -> str:
        """Run folders store these words, and compare them."""
        if self.discrete:
            return f"choices of {self._counts} from {np.ravel(self._start).tolist()}"
        return "actions in " + ", ".join(map("[{:g}, {:g}]".format, self._low, self._high))

    def limits(self) -> dict[str, Any]:
        """The same in numbers, as fields of an `EnvSpec`."""
        if not self.discrete:
            return {"action_low": self._low, "action_high": self._high}
        firsts = np.broadcast_to(self._start, self.space.shape).ravel().tolist()
        return {"choices": tuple(zip(firsts, self._counts, strict=True))}

    def unpack(self, action: np.ndarray) -> Any:
        """The environment's form of one of the agent's actions."""
        if not self.discrete:
            scaled = self._low + (self._high - self._low) * (action + 1.0) / 2
            return spaces.unflatten(self.space, np.clip(scaled, self._low, self._high))
        choice = np.reshape(np.unravel_index(action.argmax(), self._counts), self.space.shape)
        choice = (choice + self._start).astype(self.space.dtype)
        return choice if choice.ndim else int(choice)

    def pack(self, actions: np.ndarray) -> np.ndarray:
        """The agent's form [N, A] of the environment's actions [N, ...]. Nested ones come flat."""
        rows = actions.reshape(len(actions), -1)
        if rows.shape[1] != (width := len(self._counts) if self.discrete else self.size):
            raise ValueError(
                f"an action has {rows.shape[1]} numbers, and {self.space} has {width}."
            )
        if self.discrete:
            choices = rows - np.ravel(self._start)
            inside = (choices % 1 == 0) & (choices >= 0) & (choices < self._counts)
        else:
            span = self._high - self._low
            scaled = 2 * (rows - self._low) / np.where(span > 0, span, 1) - 1
            inside = np.abs(scaled) < 1.001
        if not inside.all():
            raise ValueError(f"the action {rows[inside.all(1).argmin()]} is not in {self.space}.")
        if not self.discrete:
            return scaled.clip(-1, 1).astype(np.float32)
        index = np.ravel_multi_index(tuple(choices.astype(int).T), self._counts)
        return np.equal.outer(index, np.arange(self.size)).astype(np.float32)


class Packing(NamedTuple):
    """The conversions between a Gymnasium environment's spaces and an agent's."""

    observations: Observations
    actions: Actions

    @classmethod
    def of(cls, observation: spaces.Space, action: spaces.Space, side: int) -> "Packing":
        return cls(Observations(observation, side), Actions(action))

    @property
    def spec(self) -> EnvSpec:
        seen, actions = self
        forms = (*seen.forms(), actions.form())
        about = (seen.shapes, actions.size, True, actions.discrete, forms, actions.keys)
        return EnvSpec(*about, **actions.limits())


def spaces_of(spec: EnvSpec) -> tuple[spaces.Space, spaces.Space]:
    """Its observations, and its actions in its own units. A lone image or vector is in no Dict."""
    limits = {"image": (0, 255), "vector": (-np.inf, np.inf)}
    boxes: dict[str, Any] = {
        key: spaces.Box(*limits[key], x.shape, np.dtype(x.dtype).type)
        for key, x in spec.without_truth().observation.items()
    }
    seen = spaces.Dict(boxes) if len(boxes) > 1 else next(iter(boxes.values()))
    units = ActionUnits.of(spec)
    if not spec.discrete:
        return seen, spaces.Box(*units.limits())
    counts, firsts = [len(x) for x in units.choices], [x[0] for x in units.choices]
    if units.width == 1:
        return seen, spaces.Discrete(counts[0], start=firsts[0])
    return seen, spaces.MultiDiscrete(counts, start=firsts)


def _parts(space: Any, name: str, path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if len(path) > MAX_DEPTH:
        raise InputError(f"{name} is nested more than {MAX_DEPTH} deep.")
    if isinstance(space, _NESTED):
        inner: Any = space.spaces
        for key in sorted(inner, key=str) if isinstance(inner, Mapping) else range(len(inner)):
            yield from _parts(inner[key], f"{name}.{key}", (*path, key))
    elif isinstance(space, _ARRAYS):
        _check_size(name, math.prod(space.shape or ()), _MAX_PIXELS)
        yield Part(name, path, space)
    else:
        raise InputError(
            f"{name} is a {type(space).__name__} space, which is not supported. Spaces are Box, "
            "Discrete, MultiDiscrete, MultiBinary, and Dicts or Tuples of them."
            + " --observation_keys picks a Dict's other entries."
            * name.startswith("observation.")
        )


def _flat_names(space: Any, name: str) -> Iterator[str]:
    """The Boxes in the order in which Gymnasium flattens them. Equal Dicts may differ in that."""
    if not spaces.flatdim(space):
        raise InputError(f"{name} is empty: {space}.")
    if not isinstance(space, _NESTED):
        yield name.removeprefix("action.")
        return
    inner: Any = space.spaces
    for key in inner if isinstance(inner, Mapping) else range(len(inner)):
        yield from _flat_names(inner[key], f"{name}.{key}")


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} has {size:,} entries, and the limit is {limit:,}.")


def _checked(name: str, space: Any, value: Any) -> np.ndarray:
    array = numbers(name, value)
    if array.squeeze().shape != tuple(n for n in space.shape if n != 1):
        raise ContractError(f"{name} has shape {array.shape}, but its space is {space}.")
    array = array.reshape(space.shape)
    if isinstance(space, spaces.Box):
        return array
    if not space.contains(whole := array.astype(space.dtype)) or (whole != array).any():
        raise ContractError(f"{name} is {array}, which is not in {space}.")
    return whole


def _pane_count(space: Any) -> int:
    """0 unless it is an image: a bounded Box with sides of 8 or more, or 32 if not uint8."""
    if not isinstance(space, spaces.Box) or not 2 <= len(space.shape) <= 4 or 0 in space.shape:
        return 0
    if not (np.abs([space.low, space.high], dtype=float) < _UNBOUNDED).all():
        return 0
    panes = _panes(np.empty(space.shape, np.uint8))
    min_side = 8 if space.dtype == np.uint8 else 32
    return len(panes) if min(panes[0].shape[:2]) >= min_side and len(panes) <= _MAX_PANES else 0


def _pixels(space: spaces.Box, value: np.ndarray) -> np.ndarray:
    """Each entry by its own limits, since colour and depth may share an array."""
    if value.dtype == np.uint8 and not space.low.any() and space.high.min() == 255:
        return value
    low, span = space.low.astype(np.float32), space.high.astype(np.float32) - space.low
    return np.rint(255 * np.clip((value - low) / np.where(span, span, 1), 0, 1)).astype(np.uint8)


def _panes(image: np.ndarray) -> list[np.ndarray]:
    """RGB [H, W, 3] and grey [H, W] images that hold every channel."""
    if image.ndim != 3:
        return [image] if image.ndim == 2 else [pane for x in image for pane in _panes(x)]
    first = image.shape[0] < min(image.shape[1:])
    image = np.moveaxis(image, 0, -1) if first else image
    depth = image.shape[-1]
    # Four leading channels are stacked frames. Four trailing ones are RGB and depth or alpha.
    coloured = depth - depth % 3 if depth % 3 == 0 or (depth == 4 and not first) else 0
    triples = [image[..., i : i + 3] for i in range(0, coloured, 3)]
    return triples + [image[..., i] for i in range(coloured, depth)]
