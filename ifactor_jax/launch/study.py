"""The folder of a study, which is short, trains no agent, and starts again if it is stopped."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..common.console import say
from ..common.figures import Figures, save_figures
from ..common.files import check_writable, write_json, writing
from ..devices.arithmetic import true_float32
from ..devices.compilation_cache import enable_compilation_cache
from ..devices.machine import describe_device
from ..storage import RunFolder, write_config


@contextlib.contextmanager
def studying(folder: RunFolder) -> Iterator[None]:
    """Holds the folder, and leaves what an earlier run wrote there as it is."""
    with folder.claim(), true_float32():
        check_writable(folder.path)
        enable_compilation_cache()
        say("run folder", str(folder.path))
        yield


@contextlib.contextmanager
def finishing(folder: RunFolder, config: Any, result: Any, figures: Figures) -> Iterator[None]:
    """Replaces the folder's files, while the study adds its own. result.json says it is whole."""
    with writing(folder.path):
        folder.result.unlink(missing_ok=True)
        write_config(folder.config, config, describe_device(), {})
        yield
        save_figures(folder.path, figures)
        write_json(folder.result, result)
