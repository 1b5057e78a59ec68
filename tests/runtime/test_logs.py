import numpy as np
import pytest
from PIL import Image

from ifactor_jax.runtime.logs import Logs
from ifactor_jax.runtime.run_folder import RunFolder


def test_logging_goes_on_without_a_video_encoder(tmp_path, monkeypatch):
    Image.init()
    monkeypatch.delitem(Image.SAVE_ALL, "GIF")
    folder = RunFolder(tmp_path)
    logs = Logs(folder, 0, 0)
    with pytest.warns(UserWarning, match="without videos.*GIF"):
        logs.video(1, "video", np.zeros((2, 4, 4, 3), np.uint8))
    logs.scalars(1, {"loss": 2.5, "broken": float("nan")})
    logs.close()
    assert folder.metrics.read_text() == '{"env_steps": 1, "loss": 2.5}\n'
