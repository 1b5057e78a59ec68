"""Makes varied colour footage for `--videos`, by moving a camera over photographs.

Each clip pans, zooms and turns over one photograph, under a light that drifts, while pieces of
others float across it.
"""

import importlib.metadata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.files import check_writable, files_of, replacing, writing
from ifactor_jax.envs.distractors.clips import VIDEO_TYPES
from ifactor_jax.errors import InputError, missing_extra, optional

# From scikit-image. No method may be tuned on clips of the second set.
PHOTOGRAPHS = {
    "tuning": "astronaut.png chelsea.png motorcycle_left.png brick.png grass.png coins.png",
    "test": "coffee.png rocket.jpg ihc.png retina.jpg hubble_deep_field.jpg camera.png gravel.png",
}
_SIDE, _FRAMES, _RATE = 128, 150, 30
_LAYERS = 3  # the background, and the pieces before it


def make_footage(folder: Path, source: str = "test", clips: int = 72) -> Path:
    """Writes the clips that `folder` lacks, and returns it. `source` is a set, or "blank"."""
    paths = [folder / f"{source}-{number:03}.mp4" for number in range(clips)]
    if others := [x for x in files_of(folder, *VIDEO_TYPES) if x not in paths]:
        raise InputError(
            f"--videos would also play {others[0]}. Name a folder with no other clips."
        )
    if not (missing := [(number, x) for number, x in enumerate(paths) if not x.exists()]):
        return folder
    check_writable(folder)
    av = optional("av", "Varied footage", "footage")
    pictures = [Image.new("RGB", (1, 1))] * _LAYERS if source == "blank" else _photographs(source)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number, path in missing:
            with replacing(path) as file, av.open(file, "w", "mp4") as video:
                stream = video.add_stream("mpeg4", _RATE, width=_SIDE, height=_SIDE, bit_rate=10**6)
                for frame in _clip(pictures, np.random.default_rng(number)):
                    video.mux(stream.encode(av.VideoFrame.from_image(frame)))
                video.mux(stream.encode())
    return folder


def _photographs(name: str) -> list[Image.Image]:
    try:
        folder = importlib.metadata.distribution("scikit-image").locate_file("skimage/data")
    except importlib.metadata.PackageNotFoundError:
        raise missing_extra("Varied footage", "scikit-image", "footage") from None
    return [Image.open(Path(str(folder), file)) for file in PHOTOGRAPHS[name].split()]


def _clip(pictures: list[Image.Image], random: np.random.Generator) -> Iterator[Image.Image]:
    chosen = random.choice(len(pictures), _LAYERS, replace=False)
    layers = [_views(_tinted(pictures[index], random), random) for index in chosen]
    centres = _SIDE * (0.5 + 0.8 * _drift(random, _LAYERS - 1, 2))
    radii = _SIDE * random.uniform(0.04, 0.25, (_LAYERS - 1, 2))
    lights = 1 + 0.25 * _drift(random, 1) + 0.08 * _drift(random, 3)
    for light, now, frame, *pieces in zip(lights, centres, *layers, strict=True):
        for piece, centre, radius in zip(pieces, now, radii, strict=True):
            mask = Image.new("L", frame.size)
            ImageDraw.Draw(mask).ellipse([*centre - radius, *centre + radius], 255)
            frame.paste(piece, mask=mask)
        yield frame.point(
            (light[:, None] * np.arange(256)).clip(0, 255).astype(int).ravel().tolist()
        )


def _tinted(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """A grey one in two random colours. Half of the others get their channels shuffled."""
    if picture.mode == "L":
        dark, light = (tuple(random.integers(low, low + 128, 3).tolist()) for low in (0, 128))
        return ImageOps.colorize(picture, dark, light)
    bands, order = picture.split(), random.permutation(3) if random.random() < 0.5 else range(3)
    return Image.merge("RGB", [bands[index] for index in order])


def _views(picture: Image.Image, random: np.random.Generator) -> Iterator[Image.Image]:
    """A camera's frames, each of a square that lies inside the picture."""
    picture = ImageOps.cover(picture, (2 * _SIDE, 2 * _SIDE))
    size = np.array(picture.size)
    for across, down, zoom, turn in _drift(random, 4):
        side = 2 * _SIDE * (0.5 + 0.2 * zoom)
        cos, sin = side / _SIDE * np.cos(0.3 * turn), side / _SIDE * np.sin(0.3 * turn)
        x, y = size / 2 + (size - 1.3 * side) / 2 * (across, down)
        half = _SIDE / 2
        matrix = (cos, -sin, x - half * (cos - sin), sin, cos, y - half * (cos + sin))
        yield picture.transform(
            (_SIDE, _SIDE), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
        )


def _drift(random: np.random.Generator, *shape: int) -> np.ndarray:
    """[frames, ...] in [-1, 1]: the mean of two waves, each with a period of 3 to 20 seconds."""
    periods = _RATE * random.uniform(3, 20, (2, *shape))
    turns = np.multiply.outer(np.arange(_FRAMES), 1 / periods) + random.random((2, *shape))
    return np.sin(2 * np.pi * turns).mean(1)


def main(argv: Argv = None) -> None:
    parser = Parser("footage", __doc__)
    parser.usage = "%(prog)s FOLDER [flags]"
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the clips go")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--photographs", choices=PHOTOGRAPHS, help="which set of them [test]")
    kind.add_argument("--blank", action="store_true", help="black clips, as a control")
    parser.add_argument("--clips", type=int, default=72, help="three in ten are held out [72]")
    flags = parser.parse(argv)
    if flags.clips < 1:
        raise InputError(f"--clips must be at least 1, not {flags.clips}.")
    source = "blank" if flags.blank else flags.photographs or "test"
    folder = make_footage(flags.folder.expanduser(), source, flags.clips)
    print(f"The clips are in {folder}")


if __name__ == "__main__":
    run_command(main)
