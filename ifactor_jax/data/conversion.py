"""Stored steps in the form that a model takes: one image, one vector, and the actions."""

import numpy as np

from . import images
from .parts import Part, parts_of
from .reader import EpisodeReader, Steps


class Conversion:
    """Converts the readers of one dataset that no environment describes.

    Images become squares of `side`. Actions that are indices stay integers, [N]. Other numbers
    become float32 if that holds them, and else float64: an offset must go before they are rounded.
    """

    def __init__(self, side: int) -> None:
        self._side = side
        self._bright: set[tuple[str, np.dtype]] = set()  # the pixels that were seen beyond 0-1
        self._scaled: set[tuple[str, np.dtype]] = set()  # those that were taken for 0-1

    def __call__(self, reader: EpisodeReader) -> Steps:
        parts, steps, pieces = parts_of(reader), reader.read(), dict[str, list[np.ndarray]]()
        for part in parts:
            array = steps.observation[part.name]
            if part.cameras:
                panes = [self._rgb(reader, part, pane) for pane in part.panes(array)]
                pieces.setdefault("image", []).extend(panes)
            else:
                pieces.setdefault("vector", []).append(_floats(array.reshape(len(array), -1)))
        seen = {key: np.concatenate(x, -1) if x[1:] else x[0] for key, x in pieces.items()}
        action = steps.action
        action = action[:, 0].astype(np.int64) if are_indices(action) else _floats(action)
        return steps._replace(observation=seen, action=action)

    def misjudged(self) -> bool:
        """Whether it took a dark episode for one in 0-1, and then saw that camera bright."""
        return bool(self._scaled & self._bright)

    def _rgb(self, reader: EpisodeReader, part: Part, frames: np.ndarray) -> np.ndarray:
        kind = (part.name, frames.dtype)
        try:
            unit = images.unit_of(frames)
        except ValueError as error:
            raise reader.refuse(f"{part.name}: {error}") from error
        unit = 1 if kind in self._bright else unit
        (self._bright if unit == 1 else self._scaled).add(kind)
        return images.to_rgb(frames, self._side, unit)


def _floats(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.promote_types(numbers.dtype, np.float32), copy=False)


def are_indices(actions: np.ndarray) -> bool:
    """Whether stored actions [N, A] are discrete: one integer a step."""
    return actions.dtype.kind != "f" and actions.shape[1] == 1
