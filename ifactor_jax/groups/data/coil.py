"""The Columbia Object Image Libraries, COIL-20 and COIL-100, as they are distributed."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.distance import pdist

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

Views = dict[int, Any]  # one object's, by their numbers: arrays, or files


def load_views(path: Path, count: int, objects: Sequence[int] = ()) -> np.ndarray:
    """[count, 72, 32, 32, 3] uint8, of those objects, which are numbered from 1.

    By default they are three of COIL-20, or else those whose views differ most.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. {WHERE}")
    found = _arrays(path) if path.suffix.lower() == ".npz" else _files(path)

    def read(number: int, every: int = 1) -> np.ndarray:
        unit = 5 if max(found[number]) >= _VIEWS else 1  # COIL-100 names its views in degrees
        views = range(0, _VIEWS * unit, every * unit)
        if missing := set(views) - set(found[number]):
            raise InputError(f"{path} lacks the picture obj{number}__{min(missing)}.")
        return np.array([_shrunk(found[number][view]) for view in views])

    def variety(number: int) -> float:
        """The distance between the two most alike of 8 views."""
        return pdist(read(number, _VIEWS // 8).reshape(8, -1)).min()

    if not objects:
        known = len(found) == 20 and set(_COIL_20) <= set(found)
        objects = _COIL_20 if known else sorted(found, key=variety, reverse=True)
    if len(set(objects[:count]) & set(found)) < count:
        raise InputError(
            f"This world needs {count} different objects, not {list(objects[:count])}. "
            f"{path} has {len(found)}, numbered from {min(found)} to {max(found)}."
        )
    return np.array([read(number) for number in objects[:count]])


def _arrays(path: Path) -> dict[int, Views]:
    images = open_npz(path).get("images")
    if not images or len(images.shape) < 4 or images.shape[1] != _VIEWS or images.dtype != "uint8":
        raise InputError(f"{path} must hold `images`, uint8 of shape [objects, {_VIEWS}, H, W].")
    return {number: dict(enumerate(views)) for number, views in enumerate(images.read(), 1)}


def _files(path: Path) -> dict[int, Views]:
    files: Any = path.rglob("*")
    if not path.is_dir():
        try:
            archive = zipfile.ZipFile(path)  # it closes with the last of its paths
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is no folder, zip or .npz file, or is damaged.") from error
        files = (zipfile.Path(archive, name) for name in archive.namelist())
    found: dict[int, Views] = {}
    for file in sorted(files, key=str):
        if match := _NAME.fullmatch(file.name):
            found.setdefault(int(match[1]), {}).setdefault(int(match[2]), file)
    if not found:
        raise InputError(f"{path} holds no picture with a name like obj1__0.png. {WHERE}")
    return found


def _shrunk(view: Any) -> np.ndarray:
    try:
        is_array = isinstance(view, np.ndarray)
        picture = Image.fromarray(view) if is_array else Image.open(io.BytesIO(view.read_bytes()))
        return np.asarray(picture.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BOX))
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{view} is damaged, or no picture.") from error
