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
from ..errors import InputError
from ..storage import RunFolder, write_config


def finished(folder: RunFolder, data_checksum: int | None) -> dict[str, Any] | None:
    """The result that the same command has written before. Built-in data have no checksum."""
    if not (result := folder.stored_result()):
        return None
    if result.get("data_checksum", data_checksum) != data_checksum:
        raise InputError(
            f"{folder.path} holds results from other data. Choose another --logdir, or delete that "
            "folder."
        )
    say("run folder", f"{folder.path} has its result already. Another --logdir trains again.")
    return result


@contextlib.contextmanager
def studying(folder: RunFolder) -> Iterator[None]:
    """Holds the folder."""
    with folder.claim(), true_float32():
        check_writable(folder.path)
        enable_compilation_cache()
        say("run folder", str(folder.path))
        yield


@contextlib.contextmanager
def finishing(folder: RunFolder, config: Any, result: Any, figures: Figures) -> Iterator[None]:
    """Writes the folder's files, while the study adds its own. result.json says it is whole."""
    with writing(folder.path):
        write_config(folder.config, config, describe_device(), {})
        yield
        save_figures(folder.path, figures)
        write_json(folder.result, result)
