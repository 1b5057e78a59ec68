"""metrics.jsonl and TensorBoard's event files, with the same scalars in both."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from ..common.animations import encode_gif
from ..common.console import warn
from ..common.files import writing
from .run_folder import RunFolder

_FLUSH_SECONDS = 10


class Logs:
    """Continues the logs from a checkpoint, dropping what was logged after it.

    Once they are open, a failure to write gives a warning and no error, so that it costs no save.
    """

    def __init__(
        self, folder: RunFolder, logged_bytes: int, env_steps: int, clock: str = "env_steps"
    ) -> None:
        """`clock` names the steps, for a study that counts others."""
        self._clock, self._folder = clock, folder
        self._failed: set[Path] = set()
        with writing(folder.path):
            self._lines = folder.metrics.open("ab", buffering=0)
            self._length = self._lines.truncate(min(logged_bytes, self._lines.tell()))
            # SummaryWriter's thread would die unseen on a full disk, and leave its queue to block.
            # The suffix keeps a quick restart from overwriting the last file.
            self._board = EventsWriter(str(folder.path / "events"), f".{time.time_ns()}")
        self._flushed_at = time.monotonic()
        # At this marker TensorBoard forgets the steps that were logged after the checkpoint.
        self._write(env_steps + 1, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, env_steps: int, values: Mapping[str, float]) -> dict[str, float]:
        """Logs one row, and returns it. Values that are not finite are left out."""
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        row = {self._clock: env_steps, **finite}
        line = json.dumps(row).encode() + b"\n"
        with self._attempt(self._folder.metrics):
            if self._lines.write(line) < len(line):
                self._lines.truncate(self._length)
                raise OSError("there is no room for a whole line")
            self._length += len(line)
        entries = [Summary.Value(tag=name, simple_value=value) for name, value in finite.items()]
        self._write(env_steps, summary=Summary(value=entries))
        return row

    def image(self, env_steps: int, name: str, image: np.ndarray) -> None:
        """Logs an image [H, W, 3] uint8."""
        self._write(env_steps, summary=summary.image(name, image, dataformats="HWC"))

    def video(self, env_steps: int, name: str, frames: np.ndarray) -> None:
        """Logs frames [T, H, W, 3] uint8 as a GIF. TensorBoard's own `add_video` needs ffmpeg."""
        gif = encode_gif(frames)
        _, height, width, channels = frames.shape
        image = Summary.Image(
            height=height, width=width, colorspace=channels, encoded_image_string=gif
        )
        self._write(env_steps, summary=Summary(value=[Summary.Value(tag=name, image=image)]))

    def flush(self) -> int:
        """Returns the length of metrics.jsonl in bytes."""
        self._flushed_at = time.monotonic()
        with self._attempt(self._folder.path):
            os.fsync(self._lines.fileno())
            self._board.flush()
        return self._length

    def close(self) -> None:
        with self._attempt(self._folder.path), self._lines:
            self._board.close()

    @contextlib.contextmanager
    def _attempt(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if path not in self._failed:
                warn(f"The logs will have gaps, since {path} cannot be written: {error}")
            self._failed.add(path)

    def _write(self, env_steps: int, **contents: Any) -> None:
        with self._attempt(self._folder.path):
            self._board.write_event(Event(wall_time=time.time(), step=env_steps, **contents))
        if time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self.flush()
