"""Which block each object belongs in, and the scene. The sensors' sorter decides both."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..sorting import NO, UNDETERMINED, YES, Log, Sorting, at_once, sort
from .glimpses import CENTRE
from .looks import places

_COMPONENTS, _LEAST_STD = 6, 0.3  # of the signals that stand for one thing
# The sorter's tests know no units, and would find that an arm moves a target by a hundredth of a
# pixel as it passes over. So the signals get this much noise.
_DITHER = 0.1
_STRIDE = 4
_SCENE_STD, _FLOW_UNIT = 1.5, 0.05  # the second in sides of the frame

# A scene is worth setting aside only if it has most of the variance, and varies much all over.
_BUSY_SHARE, _BUSY_AREA, _BUSY_LEVELS = 0.7, 0.25, 16
_LENIENCE = 0.7  # on the first two, so that it does not go to and fro


class Verdict(NamedTuple):
    blocks: np.ndarray  # [objects], from 0
    agent_is_seen: bool  # an object is shown to be moved by the actions
    is_idle: np.ndarray  # [objects] bool: it causes no outcome, and is not shown to be moved


def sort_objects(log: Log, before: np.ndarray, meet: np.ndarray, is_ground: np.ndarray) -> Verdict:
    """An object leaves block 1 only if each of its signals may.

    Args:
        log: whose readings are [N, objects, READINGS].
        before: [objects], their blocks so far.
        meet: [objects, objects] bool. Those that touch may act on each other in ways that no
            regression finds, so none is set aside without the others.
        is_ground: [objects] bool. Anything may lie on a ground, so it is kept, and it is no agent.
            It stays in block 1, since the tests often miss that a runner makes it slide.
    """
    things = [_components(x) for x in log.readings.swapaxes(0, 1)]
    relevant, moved = _sorted(log, things, before)
    kept = (relevant != NO) | is_ground
    if not (kept & (moved != NO) & ~is_ground).any():  # the agent acts in a way that was not found
        kept |= moved != NO
    kept = np.linalg.matrix_power(meet | np.eye(len(meet), dtype=bool), len(meet)) @ kept
    agent_is_seen, was_still = YES in moved[~is_ground], before % 2 == 1
    is_still = (moved == NO) & (agent_is_seen | was_still)
    if (was_still & ~is_still).any() and YES in moved[~is_ground & ~was_still]:
        # What the agent only covers or pushes may stay: block 2 reads block 1.
        direct = _most(at_once(log._replace(readings=_dithered(things))), things)
        is_still |= was_still & kept & (direct != YES)
    return Verdict(
        2 * ~kept + (is_still & ~is_ground), agent_is_seen, (relevant == NO) & (moved != YES)
    )


def shapes_lag(log: Log, before: np.ndarray) -> np.ndarray:
    """[objects] bool: an action moves its centre at once, and its shape only in later steps.

    So it is with a pole on a cart. The centre shows that the log could have told. One that lagged
    `before` does so until an effect on its shape is shown.
    """
    parts = [
        _components(x) for own in log.readings.swapaxes(0, 1) for x in np.hsplit(own, [CENTRE])
    ]
    centre, shape = _most(at_once(log._replace(readings=np.hstack(parts))), parts).reshape(-1, 2).T
    if (lags := (centre == YES) & (shape == NO) & ~before).any():  # or else they are rigid
        lags &= _sorted(log._replace(outcomes=0 * log.outcomes), parts[1::2], 0 * lags)[1] == YES
    return lags | (before & (shape != YES))


def is_busy(scenes: np.ndarray, share: float, was_aside: bool) -> bool:
    """Whether scenes [N, h, w, 3] with that `share` of the variance would crowd out the objects."""
    lenience = _LENIENCE if was_aside else 1
    area = float(np.mean(scenes.std(0).max(-1) > _BUSY_LEVELS))
    return share > lenience * _BUSY_SHARE and area > lenience * _BUSY_AREA


def is_unmoved(log: Log, is_clear: np.ndarray, was_aside: bool) -> bool:
    """Whether the log rules out that the actions move its scenes [N, h, w, 3], or the camera.

    `is_clear` [N, h, w, 3] says where no object is. Once the scene is aside, it takes a shown
    effect to bring it back.
    """
    scenes = log.readings.reshape(len(log.readings), -1)
    looks = _components(scenes * (_SCENE_STD / np.sqrt(scenes.var(0).sum())))
    flow = _flow(log.readings.mean(-1), is_clear.all(-1))
    signals = np.hstack([looks, flow * ~log.is_first[:, None] / _FLOW_UNIT])
    _, (moved,) = _sorted(log._replace(outcomes=0 * log.outcomes), [signals], np.array([was_aside]))
    return moved == NO or (was_aside and moved == UNDETERMINED)


def _sorted(log: Log, things: list[np.ndarray], blocks: np.ndarray) -> list[np.ndarray]:
    """Whether each thing is relevant, and controllable: the most that any of its signals is."""
    owners = np.repeat(np.arange(len(things)), [x.shape[1] for x in things])
    signals = _dithered(things)
    before = Sorting.unknown(len(owners))._replace(
        relevant=np.where(blocks[owners] >= 2, NO, UNDETERMINED),
        controllable=np.where(blocks[owners] % 2, NO, UNDETERMINED),
        steps=np.array(1),
    )
    found = sort(log._replace(readings=signals), before)
    if (found.controllable != YES).any():
        is_slow = sort(_in_strides(log._replace(readings=signals))).controllable == YES
        found = found._replace(controllable=np.where(is_slow, YES, found.controllable))
    return [_most(x, things) for x in (found.relevant, found.controllable)]


def _dithered(things: list[np.ndarray]) -> np.ndarray:
    return np.random.default_rng(0).normal(np.hstack(things), _DITHER)


def _most(verdicts: np.ndarray, things: list[np.ndarray]) -> np.ndarray:
    """The verdicts of all their signals -> the highest of each thing's."""
    return np.maximum.reduceat(verdicts, np.cumsum([0, *(x.shape[1] for x in things[:-1])]))


def _in_strides(log: Log) -> Log:
    """Every few steps of it, with no outcomes. In one step a force may move nothing visibly.

    A stride gets the actions up to its first, since a later one may only answer its change.
    """
    count = len(log.readings) // _STRIDE
    earlier = log._replace(actions=np.roll(log.actions, _STRIDE - 1, 0))
    readings, actions, outcomes, is_first = (
        x[: count * _STRIDE].reshape(count, _STRIDE, *x.shape[1:]) for x in earlier
    )
    return Log(readings[:, -1], actions.mean(1), 0 * outcomes[:, 0], is_first.any(1))


def _components(x: np.ndarray) -> np.ndarray:
    """[N, D] -> its leading principal components, as far as they vary, and at least one."""
    x = x - x.mean(0)
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    return x @ axes[:, -np.clip(np.sum(variances > _LEAST_STD**2), 1, _COMPONENTS) :]


def _flow(grey: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """[N, h, w] -> [N, 4]: how far each shifted, grew and turned, by its clear cells."""
    change = np.diff(grey, axis=0, prepend=grey[:1])
    longest = max(grey.shape[1:])
    down, across = np.gradient(grey - change / 2, 1 / longest, axis=(1, 2))
    y, x = np.meshgrid(*(places(side, longest) for side in grey.shape[1:]), indexing="ij")
    slopes = np.stack([down, across, 2 * (y * down + x * across), 2 * (x * down - y * across)], 1)
    counts = ndimage.minimum_filter(is_clear, (2, 3, 3))  # in this frame and the last
    slopes = (slopes * counts[:, None]).reshape(len(grey), 4, -1)
    gram = slopes @ slopes.mT + np.eye(4, dtype=np.float32) * y.size * longest**2
    return -np.linalg.solve(gram, slopes @ change.reshape(len(grey), -1, 1))[..., 0]
