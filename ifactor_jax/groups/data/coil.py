"""The Columbia Object Image Libraries, COIL-20 and COIL-100, as they are distributed."""

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...data.arrays import open_npz
from ...errors import InputError

WHERE = (
    "The COIL images (Nene, Nayar and Murase, 1996) are for research use, and do not come with "
    "this package. Download the processed COIL-20, or COIL-100, from "
    "https://cave.cs.columbia.edu/repository/COIL-20 and give the zip or its folder "
    "as --coil=PATH."
)

_NAME = re.compile(r"obj(\d+)__(\d+)\.(png|ppm|pgm|jpe?g)", re.IGNORECASE)
_SIDE, _VIEWS = 32, 72
_COIL_20 = (1, 4, 5)  # the duck, the cat and a box

Reader = Callable[[int], np.ndarray]  # a view's number -> [32, 32, 3] uint8


def load_views(path: Path, count: int, objects: Sequence[int] = ()) -> np.ndarray:
    """[count, 72, 32, 32, 3] uint8, of those objects, which are numbered from 1.

    By default they are three of COIL-20, or else those whose views differ most.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. {WHERE}")
    with contextlib.ExitStack() as stack:
        readers = _array(path) if path.suffix.lower() == ".npz" else _pictures(path, stack)
        if not objects:
            known = len(readers) == 20 and set(_COIL_20) <= set(readers)
            objects = _COIL_20 if known else sorted(readers, key=lambda x: -_variety(readers[x]))
        if len(set(objects[:count])) < count or not set(objects[:count]) <= set(readers):
            raise InputError(
                f"This world needs {count} different objects, not {list(objects[:count])}. "
                f"{path} has {len(readers)}, numbered from {min(readers)} to {max(readers)}."
            )
        return np.array([[readers[x](view) for view in range(_VIEWS)] for x in objects[:count]])


def _variety(read: Reader) -> float:
    """The distance between the two most alike of some views."""
    views = np.array([read(view) for view in range(0, _VIEWS, 9)], float)
    return min(np.square(views - np.roll(views, x, 0)).sum((1, 2, 3)).min() for x in range(1, 5))


def _array(path: Path) -> dict[int, Reader]:
    header = open_npz(path).get("images")
    if not header or len(header.shape) < 4 or header.shape[1] != _VIEWS or header.dtype != "uint8":
        raise InputError(f"{path} must hold `images`, uint8 of shape [objects, {_VIEWS}, H, W].")
    stored = header.read()

    def reader(views: np.ndarray) -> Reader:
        return lambda view: _shrunk(Image.fromarray(views[view]))

    return {number: reader(views) for number, views in enumerate(stored, 1)}


def _pictures(path: Path, stack: contextlib.ExitStack) -> dict[int, Reader]:
    files: Any = path.rglob("*")
    if not path.is_dir():
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is no folder, zip or .npz file, or is damaged.") from error
        files = (zipfile.Path(archive, name) for name in archive.namelist())
    found: dict[int, dict[int, Any]] = {}
    for file in sorted(files, key=str):
        if match := _NAME.fullmatch(file.name):
            found.setdefault(int(match[1]), {}).setdefault(int(match[2]), file)
    if not found:
        raise InputError(f"{path} holds no picture with a name like obj1__0.png. {WHERE}")

    def reader(number: int, files: dict[int, Any]) -> Reader:
        step = 5 if max(files) >= _VIEWS else 1  # COIL-100 names its views in degrees

        def read(view: int) -> np.ndarray:
            if (file := files.get(view * step)) is None:
                raise InputError(f"{path} lacks the picture obj{number}__{view * step}.")
            try:
                return _shrunk(Image.open(io.BytesIO(file.read_bytes())))
            except (OSError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{file} is damaged, or no picture.") from error

        return read

    return {number: reader(number, files) for number, files in found.items()}


def _shrunk(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BOX))
