"""Stored steps in the form that a model takes: one image, one vector, and the actions."""

from collections.abc import Sequence

import numpy as np

from . import images
from .parts import Part, parts_of
from .reader import EpisodeReader, Steps

_Camera = tuple[str, np.dtype, bool]  # its array, its type, and whether it is grey


class Conversion:
    """Converts the readers of one dataset that no environment describes.

    Images become squares of `side`. Actions that are indices stay integers, [N]. Other numbers
    become float32 if that holds them, and else float64: an offset must go before they are rounded.
    """

    def __init__(self, side: int, parts: Sequence[Part], learned: Sequence[Part] = ()) -> None:
        """All are read as `parts` are. Depth gets the spans of the `learned` parts, if any."""
        self._parts = parts
        self._side, self._learned = side, [part.span for part in learned if part.cameras]
        self._extremes: dict[_Camera, images.Span] = {}  # of each camera, so far
        self._used: dict[_Camera, set[images.Span]] = {}
        self.depth_spans: dict[str, images.Span | None] = {}

    def __call__(self, reader: EpisodeReader) -> Steps:
        parts, steps = parts_of(reader, self._parts), reader.read()
        pieces = dict[str, list[np.ndarray]]()
        for part in parts:
            array = steps.observation[part.name]
            if part.cameras:
                number = [x for x in parts if x.cameras].index(part)
                panes = [self._rgb(reader, part, number, pane) for pane in part.panes(array)]
                pieces.setdefault("image", []).extend(panes)
            else:
                pieces.setdefault("vector", []).append(_floats(array.reshape(len(array), -1)))
        seen = {key: np.concatenate(x, -1) if x[1:] else x[0] for key, x in pieces.items()}
        action = steps.action
        action = action[:, 0].astype(np.int64) if are_indices(action) else _floats(action)
        return steps._replace(observation=seen, action=action)

    def misjudged(self) -> bool:
        """Whether a later episode has shown that a camera has another scale than it was given."""
        return any(len(spans) > 1 for spans in self._used.values())

    def _rgb(
        self, reader: EpisodeReader, part: Part, number: int, frames: np.ndarray
    ) -> np.ndarray:
        is_grey = images.channels(frames.shape[1:]) == 1
        kind, own = (part.name, frames.dtype, is_grey), images.extremes_of(frames)
        low, high = zip(own, self._extremes.get(kind, own), strict=True)
        extremes = self._extremes[kind] = min(low), max(high)
        known = self._learned[number : number + 1] * is_grey
        depth = known[0] if known else images.depth_span(frames, extremes)
        self.depth_spans[part.name] = depth
        try:
            span = depth or images.usual_span(extremes)
        except ValueError as error:
            raise reader.refuse(f"{part.name}: {error}") from error
        self._used.setdefault(kind, set()).add(span)
        return images.to_rgb(frames, self._side, span)


def _floats(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.promote_types(numbers.dtype, np.float32), copy=False)


def are_indices(actions: np.ndarray) -> bool:
    """Whether stored actions [N, A] are discrete: one integer a step."""
    return actions.dtype.kind != "f" and actions.shape[1] == 1
