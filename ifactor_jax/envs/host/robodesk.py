"""RoboDesk's task tv_green_hue: hold the green button down, which turns the TV green."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...config import Config, EnvConfig
from ...records import EnvSpec
from ..distractors.footage import load_frames, prepare_footage, with_footage
from . import robodesk_noise as noise
from .base import MakeEnv, Outcome, repeated, shapes_of, truth_of
from .rendering import import_suite, open_camera, renderer_name
from .robodesk_scene import COLOURS, TV_SIDE, build_model, desk_file

_ROBOT, _ARM, _WRIST = 9, 6, 6  # joints in all, those that place the hand, and the next one
_REST = np.array([-0.30, -0.4, 0.28, -2.5, 0.13, 1.87, 0.91, 0.01, 0.01])
_WRIST_RANGE = 2.9671
_SUBSTEPS = 10
_PRESSED = -0.00453
_RENDERED, _CROPPED = 180, 39
_SCREEN = slice(3 * TV_SIDE, 4 * TV_SIDE)  # the rows of the cube's front face

# An action may aim the hand out of reach, and dm_control's inverse kinematics warns at each.
logging.getLogger("absl").addFilter(lambda record: "Failed to converge" not in str(record.msg))


class RoboDesk:
    """An `Env`. Its five actions move the hand in x, y and z, turn the wrist, and open the grip."""

    def __init__(self, config: EnvConfig, video: Path, truth: bool = False) -> None:
        import_suite()
        from dm_control import mujoco

        self.physics = mujoco.Physics.from_model(mujoco.wrapper.MjModel(build_model()))
        self._planner = self.physics.copy(share_model=True)
        self._config, self._video, self._truth = config, load_frames(video), truth
        self._arm = [self.physics.model.id2name(joint, "joint") for joint in range(_ARM)]
        self._homes = self.physics.model.light_pos.copy()
        self._camera = open_camera(self.physics, -1, _RENDERED, config.fast_render)
        self.renderer = renderer_name(self.physics)
        self.reset(0)
        self.spec = EnvSpec(shapes_of(self.observe()), 5)

    def reset(self, seed: int) -> None:
        generator, physics = np.random.default_rng(seed), self.physics
        with physics.reset_context():
            joints = physics.named.data.qpos
            joints[:_ROBOT] = _REST + 0.15 * generator.uniform(*physics.model.actuator_ctrlrange.T)
            joints["drawer_joint"] -= 0.1 * generator.random()
            joints["slide_joint"] += 0.2 * generator.random()
            joints["flat_block"][:2] += generator.random(2) * (0.3, 0.07)
            joints["ball"][:2] += generator.random(2) * (0.48, 0.08)
            joints["upright_block"][:2] += generator.random(2) * (0.3, 0.05) + (0.05, 0)
        self._shaky, self._lights = (
            noise.ShakyCamera(generator),
            noise.Lights(self._homes, generator),
        )
        self._sensors, self._tv = noise.ButtonSensors(generator), noise.TV(self._video, generator)
        self._picture, self._steps = self._tv.picture(self._sensors.readings[1]), 0

    def step(self, action: np.ndarray) -> Outcome:
        outcome = repeated(lambda: self._step_once(action), self._config, self._steps)
        self._steps += outcome.env_steps
        return outcome

    def observe(self) -> Mapping[str, np.ndarray]:
        self._dress()
        picture, side = Image.fromarray(self._camera.render()[_CROPPED:]), self._config.image_size
        image = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS))
        return {"image": image} | self._factors()

    def to_button(self) -> np.ndarray:
        """[3]: metres from the hand to the green button."""
        data = self.physics.named.data
        return data.xpos["green_button"] - data.site_xpos["end_effector"]

    def _step_once(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        try:
            self._move(action)
        except PhysicsError:
            return Outcome(is_last=True, diverged=True)
        for distractor in (self._shaky, self._lights, self._tv):
            distractor.advance()
        self._sensors.advance(self._buttons())
        self._picture = self._tv.picture(self._sensors.readings[1])
        return Outcome(self._reward())

    def _move(self, action: np.ndarray) -> None:
        from dm_control.utils.inverse_kinematics import qpos_from_site_pose

        physics, data = self.physics, self.physics.data
        target = physics.named.data.site_xpos["end_effector"] + 0.01 * action[:3]
        self._planner.data.qpos[:] = data.qpos
        plan = qpos_from_site_pose(
            self._planner, "end_effector", target, joint_names=self._arm, tol=1e-6, inplace=True
        )
        wrist = data.qpos[_WRIST] + 0.02 * _WRIST_RANGE * action[3]
        data.ctrl[:_ARM] = plan.qpos[:_ARM]
        data.ctrl[_WRIST] = np.clip(wrist, -_WRIST_RANGE, _WRIST_RANGE)
        data.ctrl[_WRIST + 1 :] = 0.02 * (action[4] + 1)
        for _ in range(_SUBSTEPS):
            data.qfrc_applied[:_ROBOT] = data.qfrc_bias[:_ROBOT]  # the arm carries its own weight
            physics.step()

    def _buttons(self) -> np.ndarray:
        return self.physics.named.data.qpos[[f"{colour}_light" for colour in COLOURS]]

    def _reward(self) -> float:
        green = self._picture[..., 1].mean() / 255
        near = np.clip(1 - np.linalg.norm(self.to_button()), 0, 1)
        return float(0.5 * green + 0.25 * near + 0.25 * (self._buttons()[1] < _PRESSED))

    def _dress(self) -> None:
        """Puts the distractors into the scene. None of them touches the physics."""
        import mujoco

        physics, model, positions = self.physics, self.physics.model, self._lights.positions
        physics.data.light_xpos[:] = positions
        physics.data.light_xdir[:] = -positions / np.linalg.norm(positions, axis=-1, keepdims=True)
        model.light_diffuse[:] = self._lights.diffuse[:, None]
        for colour, level in zip(COLOURS, self._sensors.lamps(), strict=True):
            model.geom(f"{colour}_on").rgba[3] = max(level, 0)
            model.geom(f"{colour}_off").rgba[3] = max(-level, 0)
        self._camera.set_pose(*self._shaky.pose())
        tv: Any = model.texture("tv")
        faces = model.tex_data[tv.adr.item() :][: 18 * TV_SIDE**2].reshape(-1, TV_SIDE, 3)
        faces[_SCREEN] = self._picture
        with physics.contexts.gl.make_current() as context:
            context.call(mujoco.mjr_uploadTexture, model.ptr, physics.contexts.mujoco.ptr, tv.id)

    def _factors(self) -> dict[str, np.ndarray]:
        if not self._truth:
            return {}
        return truth_of(
            agent=self.to_button(),
            buttons=self._sensors.readings,
            tv=self._picture.mean((0, 1)) / 255,
            lights=self._lights.diffuse,
            camera=np.hstack([self._shaky.eye.position, self._shaky.target.position]),
        )


def make(config: Config, scoring: bool) -> MakeEnv:
    """The environment of `experiments.robodesk`."""
    desk_file()  # a missing package is named before any video is decoded
    make_env = functools.partial(RoboDesk, config.env, truth=scoring)
    footage = prepare_footage(config.env.videos, noise.VIDEO_SIDE, "RGB", config.env.tape_frames)
    return with_footage(make_env, footage, config, scoring)
