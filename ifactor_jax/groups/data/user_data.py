"""A user's transitions, from an .npz file of them, or from episodes in any format."""

from pathlib import Path

import numpy as np

from ...common.console import logger
from ...data import images
from ...data.arrays import nbytes, open_npz
from ...data.episodes import load_dataset
from ...data.formats.base import FLAGS
from ...data.loading import load_episodes
from ...errors import InputError
from ...records import tile_cameras
from .transitions import Transitions
from .worlds import World

_KEYS = ("observation", "action", "next_observation")
_OTHER_TYPES = (".hdf5", ".h5", ".hdf", ".csv", ".tsv", ".parquet", ".pq")
_MAX_ACTIONS, _MAX_VALUES, _MAX_SIDE = 64, 20, 64
_RESOLUTION = 1e-4  # of each coordinate's range


def load_transitions(path: Path, max_gib: float) -> World:
    """Actions are named by their numbers, and run from 0 to the largest."""
    arrays = _from_episodes(path, max_gib) if _holds_episodes(path) else _read(path, max_gib)
    action = _actions(path, arrays["action"])
    table, before, after = _table(path, arrays["observation"], arrays["next_observation"])
    names = tuple(map(str, range(action.max() + 1)))
    labels = _labels(arrays["factors"], before, len(table)) if "factors" in arrays else None
    return World(Transitions(table, before, action, after, names), labels)


def _holds_episodes(path: Path) -> bool:
    """A file with neither a reward nor a flag may be transitions that lack next_observation."""
    if path.is_dir() or path.suffix.lower() in _OTHER_TYPES:
        return True
    names = open_npz(path).keys()
    return "next_observation" not in names and bool(names & {"reward", *FLAGS})


def _from_episodes(path: Path, max_gib: float) -> dict[str, np.ndarray]:
    """Several cameras are put side by side, and a vector beside them is not used.

    Depth stays in its own units, as a vector.
    """
    dataset = load_episodes(path, _MAX_SIDE, max_gib)
    later, seen = np.flatnonzero(~(dataset.steps.is_first | dataset.is_unseen)), dataset.observation
    if depth := next((part.name for part in dataset.parts if part.span), None):
        seen = np.concatenate([x.observation[depth] for x in load_dataset(path, [depth])])
        seen = seen.reshape(len(seen), -1)
    seen = tile_cameras(seen) if seen.ndim == 4 else seen
    action = dataset.steps.action[later]
    arrays = {"observation": seen[later - 1], "action": action, "next_observation": seen[later]}
    factors = [x[later - 1] for x in dataset.factors.values()]
    return arrays | ({"factors": np.hstack(factors)} if factors else {})


def _read(path: Path, max_gib: float) -> dict[str, np.ndarray]:
    headers = open_npz(path)
    if missing := [key for key in _KEYS if key not in headers]:
        raise InputError(
            f"{path} has no {' or '.join(missing)}. It holds: {', '.join(headers) or 'nothing'}."
        )
    headers = {key: headers[key] for key in (*_KEYS, "factors") if key in headers}
    if (size := sum(map(nbytes, headers.values())) / 2**30) > max_gib:
        raise InputError(f"{path} holds {size:.3g} GiB, and --max_gib is {max_gib:g}.")
    shape = headers["observation"].shape
    for key, header in headers.items():
        if header.dtype.kind not in "biuf":
            raise InputError(f"{path}: {key} must hold numbers, not {header.dtype}.")
        expected = shape if key == "next_observation" else shape[:1] + header.shape[1:]
        if header.shape != expected or not header.shape or not nbytes(header):
            raise InputError(
                f"{path}: {key} has shape {header.shape}, and observation {shape}. Each needs "
                "one row for every transition."
            )
    arrays = {key: x.read() for key, x in headers.items()}
    for key, x in arrays.items():
        if len(bad := np.flatnonzero(~np.isfinite(x.reshape(len(x), -1)).all(1))):
            raise InputError(f"{path}: {key} has NaN or infinity, first in row {bad[0]}.")
    return arrays


def _actions(path: Path, action: np.ndarray) -> np.ndarray:
    action = action.reshape(len(action), -1)
    if action.shape[1] > 1:
        if not (np.isin(action, (0, 1)).all() and (action.sum(1) == 1).all()):
            raise InputError(f"{path}: action must be integers [N] or one-hot, not {action.shape}.")
        action = action.argmax(1)
    action = action.ravel().astype(float)
    if len(wrong := action[(action % 1 != 0) | (action < 0) | (action >= _MAX_ACTIONS)]):
        raise InputError(
            f"{path}: actions must be whole numbers from 0 to {_MAX_ACTIONS - 1}, not {wrong[0]:g}."
        )
    return action.astype(int)


def _table(path: Path, *sides: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different observations, and each side's rows in them."""
    shape = sides[0].shape[1:]
    if (sides[0].dtype == np.uint8) != (sides[1].dtype == np.uint8) and images.is_image(shape):
        raise InputError(f"{path}: only one of observation and next_observation is uint8.")
    table = np.concatenate(sides)
    first, rows = _distinct(table)
    table = table[first]
    try:
        if images.is_image(shape):
            if images.depth_span(table, images.extremes_of(table)):
                raise ValueError("its frames are not scaled as pixels are")
            table = images.as_pixels(table, min(_MAX_SIDE, max(shape)))
    except ValueError as error:
        logger.info(f"{path} is read as vectors: {str(error).partition('.')[0]}.")
        shape = ()
    if images.is_image(shape):
        first, merged = _distinct(table)
    else:
        table = table.reshape(len(table), -1).astype(float)
        # Copies that differ by round-off are one state. No round number lies on a cell's border.
        cell = _RESOLUTION * np.maximum(np.ptp(table, axis=0), 1e-30)
        first, merged = _distinct(((table - table.min(0)) / cell + 0.382).astype(np.int32))
    before, after = np.split(merged[rows], 2)
    return table[first], before, after


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each kind of row first comes, and each row's kind."""
    numbers: dict[bytes, int] = {}
    kinds = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return np.unique(kinds, return_index=True)[1], kinds


def _labels(factors: np.ndarray, before: np.ndarray, count: int) -> np.ndarray | None:
    """A factor of many values is cut into bins, and a constant one dropped."""
    columns = []
    for k, x in enumerate(factors.reshape(len(factors), -1).T):
        values, x = np.unique(x, return_inverse=True)
        x, column = x * min(_MAX_VALUES, len(values)) // len(values), np.full(count, -1)
        column[before] = x
        if np.mean(column[before] != x) > 0.05:
            logger.info(f"Factor {k} is not scored: observations do not show it.")
        elif np.ptp(column[before]):
            columns.append(column)
    if len(columns) < 2:
        logger.info("The metrics need two factors that vary, so nothing is scored.")
        return None
    return np.stack(columns, 1)
