"""Finding the pixels that do not depend on the background, by counting colours in each scene.

A *scene* is a cluster of frames with like shares of coarse colours, so it is whatever fills and
changes most of the image that decides it. The task's objects are as frequent in one scene as in any
other, and a background's colours are not. The count of a colour in the scene that has least of it
is therefore the part that belongs to the task.
"""

from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ...records import Array

_SCENES = 16
_RARE_SCENE = 0.25 / _SCENES  # a scene with less than this share of the frames is not counted

_COLOUR_BITS, _COARSE_BITS = 5, 2  # kept of each channel
_SHADE_BITS = 4  # a *shade* is the lowest bits of each channel, which tell like colours apart
_PLACE_CELLS = 16  # a *place* is a coarse colour in one cell of a square grid
_COLOURS, _COARSE_COLOURS, _SHADES = 8**_COLOUR_BITS, 8**_COARSE_BITS, 8**_SHADE_BITS
_PLACES = _COARSE_COLOURS * _PLACE_CELLS**2

# Limits on a colour's common share: its count in the scene with least of it, over its mean count.
_ALWAYS, _MOSTLY, _PARTLY = 0.85, 0.5, 0.2
_WIDESPREAD = 1e-3  # the share of all pixels from which a background's colour counts as shared

# Scenes before one background come to differ in where the task's objects are. So a coarse colour is
# kept in every place if its area's standard deviation over the scenes is below this share of it.
_STEADY = 0.25

DROPPED, SHARED, KEPT = 0, 1, 2


class Scenes(NamedTuple):
    """Running means over frames, to which a frame adds only in the row of its own scene."""

    frames: jax.Array  # [scenes]: the share of frames
    histograms: jax.Array  # [scenes, coarse colours]: the share of a frame's pixels
    colours: jax.Array  # [scenes, colours]: the same
    shades: jax.Array  # [scenes, shades]: the same, of the shared colours alone
    places: jax.Array  # [scenes, places]: the same, without the colours and shades that are dropped

    @classmethod
    def empty(cls) -> Self:
        """The counts before any frame."""
        widths = (_COARSE_COLOURS, _COLOURS, _SHADES, _PLACES)
        return cls(jnp.zeros(_SCENES), *(jnp.zeros((_SCENES, width)) for width in widths))


class Verdicts(NamedTuple):
    """Which pixels belong to the task."""

    colours: jax.Array  # [colours] int8: DROPPED, SHARED or KEPT
    shades: jax.Array  # [shades] bool: a shared colour is kept only in these shades
    places: jax.Array  # [places] bool: and only in these places


def colour_index(image: jax.Array, bits: int) -> jax.Array:
    """uint8 pixels [..., 3] -> [...], below 8 ** `bits`, from the top bits of each channel."""
    chex.assert_type(image, jnp.uint8)
    chex.assert_axis_dimension(image, -1, 3)
    red, green, blue = (image[..., i].astype(jnp.int32) >> (8 - bits) for i in range(3))
    return (red << 2 * bits) | (green << bits) | blue


def count(scenes: Scenes, verdicts: Verdicts, frames: jax.Array, rate: Array) -> Scenes:
    """One step of online k-means, in which uint8 `frames` [N, H, W, 3] get the weight `rate`."""
    number, height, width, _ = frames.shape
    colour, coarse = (colour_index(frames, bits) for bits in (_COLOUR_BITS, _COARSE_BITS))
    histograms = jnp.zeros((number, _COARSE_COLOURS))
    histograms = histograms.at[np.arange(number)[:, None, None], coarse].add(1 / (height * width))
    scene = _nearest_scene(scenes, histograms)

    verdict, shade = verdicts.colours[colour], _shade_index(frames)
    may_be_kept = verdict + verdicts.shades[shade] >= KEPT

    old = jax.tree.map(lambda x: (1 - rate) * x, scenes)
    per_frame = rate / number
    per_pixel = per_frame / (height * width)
    row = scene[:, None, None]
    return Scenes(
        old.frames.at[scene].add(per_frame),
        old.histograms.at[scene].add(per_frame * histograms),
        old.colours.at[row, colour].add(per_pixel),
        old.shades.at[row, shade].add(per_pixel * (verdict == SHARED)),
        old.places.at[row, _place_index(frames)].add(per_pixel * may_be_kept),
    )


def judge(scenes: Scenes) -> Verdicts:
    """Keeps the colours that are mostly common to all scenes.

    A background may have much of a colour that the task has too, such as the grey of a floor. Such
    a colour is kept only in the shades, and then in the places, in which it is common.
    """
    common, mean = _common_share(scenes.colours, scenes.frames)
    shared = ((1 - common) * mean > _WIDESPREAD) & (common > _PARTLY) & (common < _ALWAYS)
    colours = jnp.where(shared, SHARED, jnp.where(common > _MOSTLY, KEPT, DROPPED))
    shades = _common_share(scenes.shades, scenes.frames)[0] > _PARTLY
    return Verdicts(colours.astype(jnp.int8), shades, _common_places(scenes))


def kept(verdicts: Verdicts, images: jax.Array) -> jax.Array:
    """uint8 images [..., H, W, 3] -> [..., H, W] bool: the pixels that belong to the task."""
    colour = verdicts.colours.at[colour_index(images, _COLOUR_BITS)].get(mode="promise_in_bounds")
    place = verdicts.places.at[_place_index(images)].get(mode="promise_in_bounds")
    shade = verdicts.shades.at[_shade_index(images)].get(mode="promise_in_bounds")
    return colour + (shade & place) >= KEPT


def by_colour(table: jax.Array) -> jax.Array:
    """A table of coarser colours -> [colours]: each colour's entry in it."""
    side = round(len(table) ** (1 / 3))
    finer = 2**_COLOUR_BITS // side
    return jnp.broadcast_to(table.reshape((side, 1) * 3), (side, finer) * 3).ravel()


def _nearest_scene(scenes: Scenes, histograms: jax.Array) -> jax.Array:
    """[N]. A scene that is dying out draws frames from further away, which revives it."""
    centres = _per_frame(scenes.histograms, scenes.frames)
    distance = jnp.square(histograms[:, None] - centres).sum(-1)
    nearest = jnp.argmin(distance * jnp.minimum(scenes.frames / _RARE_SCENE, 1), -1)
    return jnp.where(scenes.frames.any(), nearest, jnp.arange(len(histograms)) % _SCENES)


def _common_places(scenes: Scenes) -> jax.Array:
    """[places] bool: those that are mostly common, and all places of a steady coarse colour."""
    areas = scenes.places.reshape(_SCENES, _COARSE_COLOURS, -1).sum(-1)
    mean = areas.sum(0)
    variance = scenes.frames @ jnp.square(_per_frame(areas, scenes.frames) - mean)
    steady = variance < jnp.square(_STEADY * mean)
    common = _common_share(scenes.places, scenes.frames)[0] > _MOSTLY
    return common | steady.repeat(_PLACE_CELLS**2)


def _common_share(counts: jax.Array, frames: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Counts [scenes, C] -> each one's least rate over its mean rate [C], and that mean [C]."""
    counted = (frames >= _RARE_SCENE)[:, None]
    least = jnp.min(_per_frame(counts, frames), 0, where=counted, initial=1.0)
    mean = counts.sum(0)
    return jnp.where(mean > 0, least / jnp.maximum(mean, 1e-12), 0.0), mean


def _per_frame(counts: jax.Array, frames: jax.Array) -> jax.Array:
    """Counts [scenes, C] -> their rates in the frames of each scene."""
    return counts * (1 / jnp.maximum(frames, 1e-12))[:, None]


def _shade_index(images: jax.Array) -> jax.Array:
    return colour_index(images << (8 - _SHADE_BITS), _SHADE_BITS)


def _place_index(images: jax.Array) -> jax.Array:
    rows, columns = (np.arange(side) * _PLACE_CELLS // side for side in images.shape[-3:-1])
    cell = rows[:, None] * _PLACE_CELLS + columns
    return colour_index(images, _COARSE_BITS) * _PLACE_CELLS**2 + cell.astype(np.int32)
