"""Distractors for any Gymnasium environment."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...common.console import warn
from ...errors import InputError
from .footage import Video, prepare_footage
from .held_out import IS_HELD_OUT

_SIDE, _FRAMES = 64, 20_000  # of the decoded footage
_KEY = "noise"  # of the sensors, in a Dict


class AddDistractors(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Plays a video behind an environment's images, adds sensors that read only noise, or both.

    Neither changes the dynamics or the reward. Both follow the seed of `reset`, and their true
    values join `info["factors"]`.

    Args:
        video: True for the packaged clips, or a folder of your own. It is drawn into `render()`,
            and into every uint8 RGB image [H, W, 3] of the observation, which may be a Dict.
        background: the pixels that the video replaces: a colour, or a function from an image to a
            mask [H, W]. By default it is the most frequent colour of each image.
        held_out: always play the clips that are kept for evaluation. A run's evaluation and
            analysis play them anyway.
        sensors: how many to add. Each has a variance of 1, and they range from slow to fast. They
            extend a flat Box of floats, and are otherwise the entry "noise" of a Dict.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        *,
        video: bool | str | os.PathLike[str] = False,
        background: Sequence[int] | Callable[[np.ndarray], np.ndarray] | None = None,
        held_out: bool = False,
        sensors: int = 0,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, video=video, background=background, held_out=held_out, sensors=sensors
        )
        gymnasium.Wrapper.__init__(self, env)
        _check_arguments(video, background, held_out, sensors)
        self._background, self._videos = background, list[Video]()  # to train on, and held out
        self._has_drawn = False
        if video:
            if not _has_image(env.observation_space) and env.render_mode != "rgb_array":
                raise InputError(
                    f"There is no image to play a video behind in {env.observation_space}. Observe "
                    'uint8 RGB images, or make the environment with render_mode="rgb_array".'
                )
            folder = "" if video is True else os.fspath(video)
            footage = prepare_footage(folder, _SIDE, "RGB", _FRAMES)
            self._videos = [
                Video(footage.held_out if held_out else footage.training),
                Video(footage.held_out),
            ]
        self._video = self._chosen_video()
        self._persistence = np.linspace(0.99, 0, sensors)
        if sensors:
            self.observation_space = _with_sensors(env.observation_space, sensors)
        self._generator, self._index = np.random.default_rng(), 0
        # Wrappers that are stacked draw apart, and name their factors apart.
        inside = env.has_wrapper_attr("distractor_layers")
        self.distractor_layers: int = 1 + (inside and env.get_wrapper_attr("distractor_layers"))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:  # the environment's own stream of that seed must not be repeated
            self._generator = np.random.default_rng(seed).spawn(self.distractor_layers)[-1]
        self._video, self._index = self._chosen_video(), int(self._generator.integers(2**31))
        self._noise = self._generator.standard_normal(len(self._persistence))
        return self._distracted(observation), self._with_factors(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._index += 1
        fresh = np.sqrt(1 - np.square(self._persistence))
        self._noise = self._generator.normal(self._persistence * self._noise, fresh)
        observation, info = self._distracted(observation), self._with_factors(info)
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        image: Any = self.env.render()
        return self._draw(image) if self.render_mode == "rgb_array" else image

    def _chosen_video(self) -> Video | None:
        return self._videos[IS_HELD_OUT.get()] if self._videos else None

    def _distracted(self, observation: Any) -> Any:
        space = self.env.observation_space
        observation = _map_images(self._draw, space, observation)
        if not len(self._noise):
            return observation
        if _is_flat(space):
            return np.concatenate([observation, self._noise], dtype=space.dtype)
        named = observation if isinstance(space, spaces.Dict) else {"observation": observation}
        return {**named, _KEY: self._noise.astype(np.float32)}

    def _draw(self, image: np.ndarray) -> np.ndarray:
        if self._video is None:
            return image
        rows, columns = (np.arange(side) * _SIDE // side for side in image.shape[:2])
        frame = self._video.frames[self._index % len(self._video.frames)][np.ix_(rows, columns)]
        mask = self._mask(image)
        if mask.shape != image.shape[:2]:
            raise InputError(f"background must give a mask of {image.shape[:2]}, not {mask.shape}.")
        if not (self._has_drawn or mask.any()):
            warn("No pixel of the first image is background, so it shows no video.")
        self._has_drawn = True
        return np.where(mask[..., None], frame, image)

    def _mask(self, image: np.ndarray) -> np.ndarray:
        if callable(self._background):
            return np.asarray(self._background(image), bool)
        weights = np.array([1 << 16, 1 << 8, 1])
        codes = image @ weights
        if self._background is not None:
            return codes == weights @ self._background
        colours, counts = np.unique(codes, return_counts=True)
        return codes == colours[counts.argmax()]

    def _with_factors(self, info: dict[str, Any]) -> dict[str, Any]:
        own = info.get("factors", {})
        factors = dict(own) if isinstance(own, dict) else {"factors": own}
        added = {_KEY: self._noise.copy()} if len(self._noise) else {}
        if self._video is not None:
            added["background"] = self._video.components(self._index % len(self._video.frames))
        for name, value in added.items():
            factors[f"added_{name}_{self.distractor_layers}" if name in factors else name] = value
        return {**info, "factors": factors}


def _check_arguments(video: Any, background: Any, held_out: bool, sensors: Any) -> None:
    if not isinstance(sensors, int | np.integer) or sensors < 0:
        raise InputError(f"sensors must be a whole number of 0 or more, not {sensors!r}.")
    if not isinstance(video, bool | str | os.PathLike):
        raise InputError(f"video must be True, False or a folder, not {video!r}.")
    if not video and not sensors:
        raise InputError("AddDistractors needs video=True, a folder of videos, or sensors=N.")
    if not video and (held_out or background is not None):
        raise InputError("held_out and background have no effect without a video.")
    if not (background is None or callable(background) or _is_colour(np.asarray(background))):
        raise InputError(
            f"background must be an RGB colour or a function, not {background!r}. A colour is "
            "three whole numbers from 0 to 255."
        )


def _is_colour(x: np.ndarray) -> bool:
    return x.shape == (3,) and x.dtype.kind in "iu" and bool(((x >= 0) & (x < 256)).all())


def _is_image(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


def _is_flat(space: Any) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"


def _has_image(space: Any) -> bool:
    is_dict = isinstance(space, spaces.Dict)
    return any(map(_has_image, space.values())) if is_dict else _is_image(space)


def _map_images(function: Callable[[np.ndarray], np.ndarray], space: Any, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _map_images(function, part, value[key]) for key, part in space.items()}
    return function(np.asarray(value)) if _is_image(space) else value


def _with_sensors(space: Any, count: int) -> spaces.Space:
    if _is_flat(space):
        noise = spaces.Box(-np.inf, np.inf, (count,), space.dtype)
        return spaces.flatten_space(spaces.Tuple([space, noise]))
    named = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
    if _KEY in named:
        raise InputError(f"The observation already has an entry {_KEY!r}.")
    return spaces.Dict({**named, _KEY: spaces.Box(-np.inf, np.inf, (count,))})
