"""RoboDesk's task tv_green_hue: hold the green button down, which turns the TV green."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from ...config import EnvConfig
from ...records import EnvSpec
from ..distractors.background import paint
from ..distractors.footage import Video
from ..distractors.walk import Walk
from . import robodesk_noise as noise
from .base import Outcome, Repeating, shapes_of, truth_of
from .rendering import import_suite, open_camera, renderer_name
from .robodesk_scene import COLOURS, TV_SIDE, build_model

_ROBOT, _ARM, _WRIST = 9, 6, 6  # joints in all, those that place the hand, and the next one
_REST = np.array([-0.30, -0.4, 0.28, -2.5, 0.13, 1.87, 0.91, 0.01, 0.01])
_WRIST_RANGE = 2.9671
_SUBSTEPS = 10
_PRESSED = -0.00453
_RENDERED, _CROPPED = 180, 39
_SCREEN = 3 * (3 * TV_SIDE**2)  # bytes before the front face, which is the cube's fourth


class RoboDesk(Repeating):
    """An `Env`. Its five actions move the hand in x, y and z, turn the wrist, and open the grip."""

    def __init__(self, config: EnvConfig, video: Path, truth: bool = False) -> None:
        import_suite()
        from dm_control import mujoco

        self.physics = mujoco.Physics.from_model(mujoco.wrapper.MjModel(build_model()))
        self._planner = self.physics.copy(share_model=True)
        self.config, self._video, self._truth = config, Video(video).frames, truth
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
        self._eye, self._target = Walk(3, generator), Walk(3, generator)  # of the camera
        self._lights = noise.Lights(self._homes, generator)
        self._sensors, self._tv = noise.ButtonSensors(generator), noise.TV(self._video, generator)
        self._picture, self.steps = self._tv.picture(self._sensors.readings[1]), 0

    def observe(self) -> Mapping[str, np.ndarray]:
        self._dress()
        picture, side = Image.fromarray(self._camera.render()[_CROPPED:]), self.config.image_size
        image = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS))
        return {"image": image} | self._factors()

    def to_button(self) -> np.ndarray:
        """[3]: metres from the hand to the green button."""
        data = self.physics.named.data
        return data.xpos["green_button"] - data.site_xpos["end_effector"]

    def env_step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        try:
            self._move(action)
        except PhysicsError:
            return Outcome(is_last=True, diverged=True)
        for distractor in (self._eye, self._target, self._lights, self._tv):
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
        physics, model, positions = self.physics, self.physics.model, self._lights.positions
        physics.data.light_xpos[:] = positions
        physics.data.light_xdir[:] = -positions / np.linalg.norm(positions, axis=-1, keepdims=True)
        model.light_diffuse[:] = self._lights.diffuse[:, None]
        for colour, level in zip(COLOURS, self._sensors.lamps(), strict=True):
            model.geom(f"{colour}_on").rgba[3] = max(level, 0)
            model.geom(f"{colour}_off").rgba[3] = max(-level, 0)
        self._camera.set_pose(*noise.camera_pose(self._eye.position, self._target.position))
        paint(physics, "tv", self._picture, _SCREEN)

    def _factors(self) -> dict[str, np.ndarray]:
        if not self._truth:
            return {}
        return truth_of(
            agent=self.to_button(),
            buttons=self._sensors.readings,
            tv=self._picture.mean((0, 1)) / 255,
            lights=self._lights.diffuse,
            camera=np.hstack([self._eye.position, self._target.position]),
        )
