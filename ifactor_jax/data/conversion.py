"""Stored steps in the form that a model takes: one image, one vector, and float32 actions."""

from typing import Protocol

import numpy as np

from ..common.rounding import warn_of_lost_changes
from ..records import ArraySpec
from . import images
from .parts import Part, model_shapes, parts_of
from .reader import EpisodeReader, Steps

Arrays = dict[str, np.ndarray]


class Conversion(Protocol):
    """Converts all the readers of one dataset."""

    parts: tuple[Part, ...] = ()

    def shapes(self, reader: EpisodeReader) -> dict[str, ArraySpec]:
        """The observation that it gives. It refuses a reader that does not fit."""

    def convert(self, reader: EpisodeReader, steps: Steps) -> Arrays:
        """Arrays [E, T, ...]: the observation's, the action, and any true factors.

        Actions that are indices stay integers [E, T]. Others are float32 [E, T, A].
        """

    def is_outdated(self, reader: EpisodeReader) -> bool:
        """Whether what later readers showed changes this one's conversion."""
        return False


class AsStored(Conversion):
    """For a dataset that no environment describes. Images become squares of `side`."""

    def __init__(self, side: int) -> None:
        self._side, self._warned = side, set[str]()
        self._bright: set[tuple[str, np.dtype]] = set()  # the pixels that were seen beyond 0-1
        self._scaled: dict[EpisodeReader, set[tuple[str, np.dtype]]] = {}

    def shapes(self, reader: EpisodeReader) -> dict[str, ArraySpec]:
        self.parts = self.parts or parts_of(reader)
        return model_shapes(parts_of(reader), self._side)

    def convert(self, reader: EpisodeReader, steps: Steps) -> Arrays:
        leading, pieces = steps.action.shape[:2], dict[str, list[np.ndarray]]()
        for part in parts_of(reader):
            array = steps.observation[part.name]
            if part.cameras:
                panes = [self._rgb(reader, part, pane) for pane in part.panes(array)]
                pieces.setdefault("image", []).extend(panes)
            else:
                if part.name not in self._warned and warn_of_lost_changes(part.name, array[0]):
                    self._warned.add(part.name)
                numbers = array.reshape(*leading, -1).astype(np.float32)
                pieces.setdefault("vector", []).append(numbers)
        arrays = {key: np.concatenate(x, -1) if x[1:] else x[0] for key, x in pieces.items()}
        arrays["action"] = steps.action.astype(np.float32)
        if steps.action.dtype.kind != "f" and steps.action.shape[-1] == 1:
            arrays["action"] = steps.action[..., 0].astype(np.int64)
        return arrays | _factors(reader, steps)

    def is_outdated(self, reader: EpisodeReader) -> bool:
        """A dark episode is not one in 0-1, if another with its type of pixels is bright."""
        return bool(self._scaled.get(reader, set()) & self._bright)

    def _rgb(self, reader: EpisodeReader, part: Part, frames: np.ndarray) -> np.ndarray:
        kind = (part.name, frames.dtype)
        try:
            unit = images.unit_of(frames)
        except ValueError as error:
            raise reader.refuse(f"{part.name}: {error}") from error
        if unit == 1 or kind in self._bright:
            self._bright.add(kind)
            return images.to_rgb(frames, self._side, 1)
        self._scaled.setdefault(reader, set()).add(kind)
        return images.to_rgb(frames, self._side, unit)


def _factors(reader: EpisodeReader, steps: Steps) -> Arrays:
    if not steps.truth:
        return {}
    latent = steps.truth["latent"].reshape(*steps.action.shape[:2], -1).astype(np.float32)
    if (sizes := steps.truth.get("block_sizes")) is None:
        return {"latent": latent}
    whole = sizes.shape == (4,) and (sizes >= 0).all() and (sizes % 1 == 0).all()
    if not whole or sizes.sum() != latent.shape[-1]:
        raise reader.refuse(
            f"block_sizes must be 4 whole numbers that sum to the {latent.shape[-1]} "
            f"coordinates of latent, not {sizes.ravel()[:8].tolist()}."
        )
    blocks = np.split(latent, np.cumsum(sizes[:-1], dtype=int), -1)
    return {f"latent_{i}": block for i, block in enumerate(blocks, 1) if block.size}
