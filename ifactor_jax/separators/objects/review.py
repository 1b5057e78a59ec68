"""Looking over a log of frames: what the objects are, and what belongs in which block."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, ndimage

from ...common.trees import joined, rows
from ..sorting import Log
from . import judge
from .glimpses import CENTRE, EMPTY, SLOTS, Objects
from .looks import smoothed
from .sight import ASIDE, Sight
from .slots import found_again, in_chunks, maps_of

MIN_FRAMES = 384
# Frames. A model that has learned from so many loses more by new readings than they can give it.
SETTLED = 4096
_SAMPLE, _SAMPLE_BYTES = 2048, 2**26  # frames in which the objects are found and measured
_COARSE = 16  # cells along a side of the scenes that are judged
_TOUCH, _TOUCHING = 0.2, 0.005  # cells of one object next to another, in that share of the frames
_LEAST_SPEED = 0.1  # of a centre, in the units of the readings


def reviewed(before: Sight, log: Log, separates: bool = True) -> Sight:
    """What a log shows, whose readings are uint8 frames [N, H, W, C].

    Unless it `separates`, all stays in block 1.
    """
    if len(frames := log.readings) < MIN_FRAMES:
        return before
    random = np.random.default_rng(len(frames))
    count = np.clip(_SAMPLE_BYTES // frames[0].nbytes, MIN_FRAMES, _SAMPLE)
    sample = frames[random.permutation(len(frames))[:count]]
    views = np.split(sample, len(before.cameras), -1)
    is_settled = len(frames) >= SETTLED
    refound = [found_again(*x, random, is_settled) for x in zip(before.cameras, views, strict=True)]
    sight = before._replace(
        cameras=[x.objects for x in refound], backdrop=np.median(sample[:255], 0).astype(np.uint8)
    )
    readings, scenes, rest, is_clear = in_chunks(lambda x: _summary(sight, x), frames)
    new, is_same, is_doubtful = joined(refound)
    new, is_aside = new._replace(speed_units=_speed_units(readings, log.is_first)), False

    if separates and (new.blocks != EMPTY).any():
        meet = linalg.block_diag(*map(_meet, sight.cameras, views))
        new, agent_is_seen = _judged(new, log._replace(readings=readings), meet, is_doubtful)
        old, was_aside = joined(before.cameras), bool(before.scene_block == ASIDE)
        new.lags[is_settled & is_same & ~old.lags] = False
        is_lost = (old.blocks == 0) & ~old.is_ground & (~is_same | (new.blocks == EMPTY))
        parts = (np.split(x, len(views), -1) for x in (scenes, rest, is_clear))
        is_aside = (agent_is_seen or (was_aside and not is_lost.any())) and all(
            _is_distractor(log, was_aside, *own) for own in zip(sight.cameras, *parts, strict=True)
        )

    cameras = [rows(new, slice(i, i + SLOTS)) for i in range(0, len(new.blocks), SLOTS)]
    scene = (np.array(ASIDE * is_aside, np.int32), np.array(_share(scenes, rest), np.float32))
    return Sight(cameras, *scene, sight.backdrop)


def _judged(
    objects: Objects, log: Log, meet: np.ndarray, is_doubtful: np.ndarray
) -> tuple[Objects, bool]:
    """The slots of all cameras in their blocks, and whether the agent is among them."""
    found = np.flatnonzero(objects.blocks != EMPTY)
    own, log = rows(objects, found), log._replace(readings=log.readings[:, found])
    verdict = judge.sort_objects(log, own.blocks, meet[np.ix_(found, found)], own.is_ground)
    blocks, lags = objects.blocks.copy(), np.zeros_like(objects.lags)
    # Poor marks alone end no object, since an agent may be out of view half of the time.
    blocks[found] = np.where(is_doubtful[found] & verdict.is_idle, EMPTY, verdict.blocks)
    lags[found] = judge.shapes_lag(log, own.lags) & ~own.is_ground
    return objects._replace(blocks=blocks, lags=lags & (blocks == 0)), verdict.agent_is_seen


def _is_distractor(
    log: Log,
    was_aside: bool,
    objects: Objects,
    scenes: np.ndarray,
    rest: np.ndarray,
    is_clear: np.ndarray,
) -> bool:
    """Whether one camera's scene is. The three images are those of `_summary`."""
    far = _off_ground(objects)
    return judge.is_busy(scenes, _share(scenes, rest), was_aside) and judge.is_unmoved(
        log._replace(readings=scenes * far), is_clear & far, was_aside
    )


@jax.jit
def _summary(sight: Sight, frames: jax.Array) -> tuple[jax.Array, ...]:
    """The readings, and three coarse images: the scene, the rest, and where no object is.

    The first two add up to the frame less the backdrop. What is around an object fills its hole in
    the scene, which would otherwise move with the actions.
    """
    readings, scene = sight._replace(scene_block=EMPTY).split(frames)

    def coarse(x: jax.Array) -> jax.Array:
        shape = (len(x), x.shape[1], _COARSE, _COARSE)
        return jax.image.resize(jnp.float32(x), shape, "linear")

    images = (scene, frames, sight.backdrop[None], scene == frames)
    scene, whole, backdrop, is_clear = (coarse(x.transpose(0, 3, 1, 2)) for x in images)
    scene -= backdrop
    around = smoothed(smoothed(scene)) / (smoothed(smoothed(is_clear)) + 1e-3)
    scene += (1 - is_clear) * around
    parts = (scene, whole - backdrop - scene, is_clear > 0.99)
    return readings, *(x.transpose(0, 2, 3, 1) for x in parts)


def _share(scenes: np.ndarray, rest: np.ndarray) -> float:
    own, other = (float(x.var(0).sum()) for x in (scenes, rest))
    return (own + 1e-6) / (own + other + 1e-6)


def _off_ground(objects: Objects) -> np.ndarray:
    """[_COARSE, _COARSE, 1] bool. A floor's edges lie outside its zone, and move with the body."""
    zone = jax.image.resize(np.float32(objects.ground_zone), (_COARSE, _COARSE), "linear")
    return ~ndimage.binary_dilation(np.asarray(zone) > 0, iterations=2)[..., None]


def _meet(objects: Objects, frames: np.ndarray) -> np.ndarray:
    """[K, K] bool: which of them touch now and then."""
    maps = maps_of(objects, frames)[1]
    widened = ndimage.maximum_filter(maps, 3, axes=(2, 3))
    flat, near = (x.reshape(len(frames), SLOTS, -1) for x in (maps, widened))
    return np.mean(flat @ near.mT > _TOUCH, 0) > _TOUCHING


def _speed_units(readings: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """[slots, READINGS]: in them a centre's change varies by about 1, and the rest as it does."""
    squares = np.square(np.diff(readings, axis=0) * ~is_first[1:, None, None]).mean(0)
    centre = np.sqrt(squares[:, :CENTRE].mean(1) + _LEAST_SPEED**2)
    rest = np.sqrt((squares[:, CENTRE:].sum(1) + 1) / (readings[..., CENTRE:].var(0).sum(1) + 1e-3))
    return np.where(np.arange(squares.shape[1]) < CENTRE, centre[:, None], rest[:, None])
