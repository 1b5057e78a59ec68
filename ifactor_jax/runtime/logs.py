"""metrics.jsonl and TensorBoard's event files, with the same scalars in both."""

import json
import math
import time
import warnings
from collections.abc import Mapping

import numpy as np
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

from ..animations import encode_gif
from .run_folder import RunFolder


class Logs:
    """Continues the logs from a checkpoint, dropping what was logged after it."""

    def __init__(
        self, folder: RunFolder, logged_bytes: int, env_steps: int, clock: str = "env_steps"
    ) -> None:
        """`clock` names the steps, for a study that counts others."""
        self._clock = clock
        self._lines = folder.metrics.open("ab")
        self._lines.truncate(min(logged_bytes, self._lines.tell()))
        self._path = folder.metrics
        self._board = SummaryWriter(
            str(folder.path),
            purge_step=env_steps + 1,
            flush_secs=10,
            max_queue=10_000,  # a full queue would hold training back
            filename_suffix=f".{time.time_ns()}",  # a quick restart must not overwrite the last
        )

    def scalars(self, env_steps: int, values: Mapping[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._lines.write(json.dumps({self._clock: env_steps} | finite).encode() + b"\n")
        self._lines.flush()
        for name, value in finite.items():
            self._board.add_scalar(name, value, env_steps)

    def image(self, env_steps: int, name: str, image: np.ndarray) -> None:
        self._board.add_image(name, image, env_steps, dataformats="HWC")

    def video(self, env_steps: int, name: str, frames: np.ndarray) -> None:
        """TensorBoard plays a GIF given as an image. Its own `add_video` would need ffmpeg."""
        try:
            gif = encode_gif(frames)
        except (OSError, KeyError, ValueError) as error:
            warnings.warn(f"Training goes on without videos: {error!r}", stacklevel=1)
            return
        _, height, width, channels = frames.shape
        image = Summary.Image(
            height=height, width=width, colorspace=channels, encoded_image_string=gif
        )
        summary = Summary(value=[Summary.Value(tag=name, image=image)])
        self._board.file_writer.add_summary(summary, env_steps)

    def flush(self) -> int:
        """Returns the length of metrics.jsonl in bytes."""
        self._board.flush()
        return self._path.stat().st_size

    def close(self) -> None:
        self._lines.close()
        self._board.close()
