"""The parts of a stored observation, and their places in the image and the vector of a model."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..records import ArraySpec
from . import images
from .reader import EpisodeReader


@dataclasses.dataclass(frozen=True)
class Part:
    """One stored array. Run folders store these fields by name."""

    name: str
    shape: tuple[int, ...]  # of one step
    cameras: int = 0  # the RGB panes that it gives; 0 for numbers
    stacked: bool = False  # it holds several frames, channels first, and the newest is used
    span: images.Span | None = None  # of a depth camera, in its own units
    has_depth: bool = False  # as a fourth channel, which is its second pane

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        own: Any = {k: tuple(x) if isinstance(x, list) else x for k, x in values.items()}
        return cls(**own)

    @property
    def size(self) -> int:
        """Its share of the image's channels, or else of the vector."""
        return 3 * self.cameras or math.prod(self.shape)

    @property
    def takes_uint8(self) -> bool:
        """Whether a trained model wants it so. Depth comes in its own units."""
        return bool(self.cameras) and not (self.span or self.has_depth)

    def panes(self, frames: Any) -> list[Any]:
        """Its frames [N, ...] as those of single cameras."""
        if self.stacked:
            return [frames[:, -3:]]
        if self.has_depth:
            frames = frames if frames.shape[-1] == 4 else frames.transpose(0, 2, 3, 1)
            return [frames[..., :3], frames[..., 3:]]
        if self.cameras == 1:
            return [frames]
        return [frames[..., 3 * i : 3 * i + 3] for i in range(self.cameras)]

    def describe(self) -> str:
        """How a camera is read."""
        if self.has_depth:
            form = "RGB images and depth"
        elif self.stacked or self.cameras > 1:
            form = "the newest of its frames" if self.stacked else f"{self.cameras} cameras"
        else:
            form = images.describe(self.shape)
        form += " from {:g} to {:g}".format(*self.span) if self.span else ""
        return f"{self.name} of shape {self.shape}, read as {form}"


def entry_names(name: str, count: int) -> list[str]:
    """Those of an array's numbers."""
    return [name] if count == 1 else [f"{name}[{index}]" for index in range(count)]


def sensor_names(parts: Sequence[Part]) -> list[str]:
    """Those of the vector's entries."""
    return [x for part in parts if not part.cameras for x in entry_names(part.name, part.size)]


def parts_of(reader: EpisodeReader, like: Sequence[Part] = ()) -> tuple[Part, ...]:
    """Cameras go into the image, and all else into the vector, each in the order of the keys.

    A fourth channel is depth unless it is opaque alpha. The parts that these are `like` decide it.
    """

    def has_depth(index: int, name: str) -> bool:
        if index < len(like):
            return like[index].has_depth
        if (array := reader.arrays[name]).dtype != "uint8":
            return True
        frames = np.asarray(array).reshape(-1, *reader.trailing(name))
        return bool(np.ptp(frames[..., 3] if frames.shape[-1] == 4 else frames[:, 3]))

    def part(index: int, name: str) -> Part:
        shape = reader.trailing(name)
        if reader.stored.stacks_frames:
            return Part(name, shape, 1, stacked=True)
        if reader.stored.packed and len(shape) == 3:
            return Part(name, shape, shape[-1] // 3)
        if len(shape) > 2 and not images.is_image(shape):
            raise reader.refuse(
                f"{name} has shape {shape}, which is neither a vector nor an image with 1, 3 or "
                "4 channels."
            )
        is_rgbd = images.is_image(shape) and images.channels(shape) == 4
        if is_rgbd and not reader.keys.as_released and has_depth(index, name):
            return Part(name, shape, 2, has_depth=True)
        return Part(name, shape, int(images.is_image(shape)))

    return tuple(itertools.starmap(part, enumerate(reader.keys.observation)))


def model_shapes(parts: Sequence[Part], side: int) -> dict[str, ArraySpec]:
    """The observation that a model gets."""
    channels = sum(part.size for part in parts if part.cameras)
    numbers = sum(part.size for part in parts if not part.cameras)
    image = {"image": ArraySpec((side, side, channels), "uint8")} if channels else {}
    return image | ({"vector": ArraySpec((numbers,), "float32")} if numbers else {})
