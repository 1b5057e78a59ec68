"""The frames of LeRobot's video files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, optional


def frame_shape(feature: Mapping[str, Any]) -> tuple[int, ...]:
    """That of a decoded frame, from a camera's entry in info.json."""
    shape = feature["shape"]
    height, width = shape[1:] if shape[0] <= 4 < shape[-1] else shape[:2]
    return height, width, 3


def frames_at(file: Path, times: np.ndarray, fps: float) -> np.ndarray:
    """The frame at each of those seconds."""
    av, frames = optional("av", f"Reading {file}", "lerobot"), {}
    wanted = sorted(set(times.tolist()), reverse=True)
    try:
        with av.open(str(file)) as video:
            stream = video.streams.video[0]
            margin = 0.5 / max(fps, float(stream.average_rate or 0))
            video.seek(int(max(wanted[-1] - margin, 0) / stream.time_base), stream=stream)
            for frame in video.decode(stream):
                while wanted and wanted[-1] < frame.time + margin:
                    frames[wanted.pop()] = frame.to_ndarray(format="rgb24")
                if not wanted:
                    break
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"Cannot read the video {file}: {error}") from error
    if wanted:
        raise InputError(
            f"{file} has {len(frames)} frames from {times.min():g} s on, not {len(times)}."
        )
    return np.stack([frames[x] for x in times.tolist()])
