"""What there is to draw: MuJoCo lists it once, and MJX then moves it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from ....records import Array
from .shapes import CAPSULE

_GEOM, _SITE = mujoco.mjtObj.mjOBJ_GEOM, mujoco.mjtObj.mjOBJ_SITE
_SKY_SIDE = 100  # texels of a face, which then have about the size of a pixel
_FOLLOWS_BODY = mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM


class Solids(NamedTuple):
    """G shapes, in the world's frame."""

    position: Array  # [G, 3]
    axes: Array  # [G, 3, 3], as columns
    size: Array  # [G, 3]


class Scene(NamedTuple):
    """All that may change from frame to frame."""

    eye: Array  # [3]
    view: Array  # [3, 3]: the camera's right, up and backward, as columns
    solids: Solids
    rgba: Array  # [G, 4]
    lamps: Array  # [L, 3]: the lights' positions, without the headlight
    sky: Array  # [6, S, S, 3] in 0 to 255: OpenGL's cube map, or [1, S, S, 3] for equal faces


class Stage:
    """The parts of a model that MuJoCo would draw. Tendons come last, as two capsules each.

    Attributes:
        kinds, materials: [G], each solid's geom type and its material, or -1.
    """

    def __init__(self, model: Any, data: Any, camera: int) -> None:
        self.model, self.camera = model, camera
        listed = mujoco.MjvScene(model, 1000)
        options = (mujoco.MjvOption(), None, mujoco.MjvCamera(), mujoco.mjtCatBit.mjCAT_ALL)
        mujoco.mjv_updateScene(model, data, *options, listed)
        shown = [x for x in listed.geoms[: listed.ngeom] if x.objtype in (_GEOM, _SITE)]
        self._rows = np.array([x.objid + model.ngeom * (x.objtype == _SITE) for x in shown])
        self._size = np.array([x.size for x in shown])
        strings = [x for x in listed.geoms[: listed.ngeom] if x.objtype not in (_GEOM, _SITE)]
        self._tendons = {x.objid: x for x in strings}
        shown += [x for x in self._tendons.values() for _ in range(2)]
        self._rgba = np.array([x.rgba for x in shown])
        self.kinds = np.array([x.type if x.objtype in (_GEOM, _SITE) else CAPSULE for x in shown])
        materials = np.concatenate([model.geom_matid, model.site_matid])[self._rows]
        self.materials = np.pad(materials, (0, len(shown) - len(materials)), constant_values=-1)
        faces = self.texture("skybox").reshape(6, _SKY_SIDE, -1, _SKY_SIDE, 8, 3)
        self._sky = faces.mean((2, 4), np.float32)

    def texture(self, name: str) -> np.ndarray:
        """[height, width, 3] uint8."""
        texture = self.model.texture(name)
        shape = (texture.height.item(), texture.width.item(), 3)
        return self.model.tex_data[texture.adr.item() :][: np.prod(shape)].reshape(shape)

    def scene(self, data: Any) -> Scene:
        """The scene in one environment's state, from `Physics.measure`."""
        model = self.model
        position = jnp.concatenate([data.geom_xpos, data.site_xpos])[self._rows]
        axes = jnp.concatenate([data.geom_xmat, data.site_xmat])[self._rows]
        parts = [
            Solids(position, axes, self._size),
            *(self._string(data, i) for i in self._tendons),
        ]
        solids = Solids(*(jnp.concatenate(x) for x in zip(*parts, strict=True)))
        # MJX does not move the lights that follow a body.
        following = data.subtree_com[model.light_bodyid] + model.light_poscom0
        lamps = jnp.where((model.light_mode == _FOLLOWS_BODY)[:, None], following, model.light_pos)
        view = data.cam_xmat[self.camera]
        return Scene(data.cam_xpos[self.camera], view, solids, self._rgba, lamps, self._sky)

    def _string(self, data: Any, tendon: int) -> Solids:
        """Two capsules from its ends to a middle that sags, in place of MuJoCo's catenary."""
        ends = data.site_xpos[self.model.wrap_objid[self.model.tendon_adr[tendon] :][:2]]
        slack = self.model.tendon_range[tendon, 1] ** 2 - jnp.square(ends[1] - ends[0]).sum()
        middle = ends.mean(0).at[2].add(-jnp.sqrt(jnp.maximum(slack, 0)) / 2)
        half = jnp.linalg.norm(middle - ends, axis=-1, keepdims=True) / 2
        along = (middle - ends) / (2 * half + 1e-9)
        across = jnp.broadcast_to(jnp.array([0.0, 1.0, 0.0]), along.shape)  # the task is planar
        axes = jnp.stack([jnp.cross(across, along), across, along], -1)
        radii = jnp.full((2, 2), self.model.tendon_width[tendon])
        return Solids((ends + middle) / 2, axes, jnp.hstack([radii, half]))
