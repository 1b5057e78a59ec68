"""Starting dm_control and its cameras without a screen."""

import ctypes.util
import functools
import logging
import multiprocessing
import os
import sys
from types import ModuleType
from typing import Any

from ...errors import InputError

_GL_PACKAGES = {"egl": "libegl1 libegl-mesa0 libgl1-mesa-dri", "osmesa": "libosmesa6"}


def import_suite(draws: bool = True) -> ModuleType:
    """dm_control picks its GL backend on import, so that is chosen first.

    A caller that never `draws` needs none. The main process may draw later, so it takes EGL if
    there is one.
    """
    if not draws and (multiprocessing.parent_process() or not _has_egl()):
        os.environ.setdefault("MUJOCO_GL", "off")
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
    # Mesa's software renderer is faster without threads on so small an image.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        from dm_control import suite
    except ModuleNotFoundError as error:
        raise InputError(
            f"The Control Suite cannot be imported: {error}. From Python 3.13 on, it takes one "
            "more command: pip install --no-deps dm-control"
        ) from error
    except Exception as error:  # a missing library surfaces as any of several types
        raise _gl_error(error) from error
    logging.getLogger("absl").addFilter(_is_of_use)
    return suite


@functools.cache
def render_without_screen() -> None:
    """A user's MuJoCo task would open a window. Where there is no EGL, it must still import."""
    has_screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_screen and _has_egl():
        os.environ.setdefault("MUJOCO_GL", "egl")


def draw_with(physics: Any, contexts: Any) -> None:
    """Gives `physics` those rendering contexts, in place of the ones that it would make."""
    kind = type(physics)
    physics.__class__ = type(kind.__name__, (kind,), {"contexts": contexts})


def simplify_rendering(model: Any, size: int) -> None:
    """Applies `env.fast_render` to a MuJoCo model. Call it before the first frame is rendered."""
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    model.light_castshadow[:] = 0
    model.mat_reflectance[:] = 0
    quality = model.vis.quality
    quality.shadowsize = 0
    quality.numslices, quality.numstacks, quality.numquads = 10, 4, 4


def check_camera(physics: Any, index: int) -> None:
    """Refuses a camera that the task lacks."""
    if index >= (count := physics.model.ncam):
        raise InputError(f"env.camera is {index}, but this task has cameras 0 to {count - 1}.")


def open_camera(physics: Any, index: int, size: int, fast: bool) -> Any:
    """Index -1 gives a camera that can be moved."""
    from dm_control.mujoco import Camera, MovableCamera

    if fast:
        simplify_rendering(physics.model, size)
    try:
        camera = (
            Camera(physics, size, size, index) if index >= 0 else MovableCamera(physics, size, size)
        )
        camera.render()
    except Exception as error:
        raise _gl_error(error) from error
    return camera


def renderer_name(physics: Any) -> str:
    """OpenGL's name for what draws the frames: a GPU, or llvmpipe for the CPU."""
    from OpenGL import GL

    with physics.contexts.gl.make_current() as context:
        return context.call(GL.glGetString, GL.GL_RENDERER).decode()


@functools.cache
def _has_egl() -> bool:
    """Only Linux can lack a way to render."""
    return sys.platform != "linux" or bool(ctypes.util.find_library("EGL"))


def _is_of_use(record: logging.LogRecord) -> bool:
    """Users can act neither on the suite's own models nor on RoboDesk's hand reaching too far."""
    return not any(x in record.getMessage() for x in ("deprecated", "Failed to converge"))


def _gl_error(error: Exception) -> InputError:
    backend = os.environ.get("MUJOCO_GL", "glfw")
    packages = _GL_PACKAGES.get(backend)
    advice = (
        f"Install its OpenGL libraries; on Debian or Ubuntu: sudo apt-get install {packages}"
        if packages
        else "Unset MUJOCO_GL, or set it to egl or osmesa to render without a screen."
    )
    return InputError(
        f"dm_control cannot render with MUJOCO_GL={backend} ({type(error).__name__}: {error}).\n"
        + advice
    )
