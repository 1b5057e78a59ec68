"""GIFs of frames, alone or side by side with captions."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _GAP, _CAPTION = 128, 8, 22


def encode_gif(frames: np.ndarray, milliseconds: int = 40) -> bytes:
    """uint8 frames [T, H, W, 3] as a looping GIF."""
    first, *rest = (Image.fromarray(frame) for frame in frames)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return file.getvalue()


def side_by_side(videos: Mapping[str, np.ndarray]) -> np.ndarray:
    """Videos [T, H, W, 3] of one length, enlarged, each under its name."""
    height, width = next(iter(videos.values())).shape[1:3]
    size, font, sheets = (_SIDE * width // height, _SIDE), ImageFont.load_default(14), []
    pitch = size[0] + _GAP
    for frames in zip(*videos.values(), strict=True):
        sheet = Image.new("RGB", (len(videos) * pitch + _GAP, _CAPTION + _SIDE + _GAP), "gainsboro")
        for place, (name, frame) in enumerate(zip(videos, frames, strict=True)):
            left = _GAP + place * pitch
            picture = Image.fromarray(frame).resize(size, Image.Resampling.NEAREST)
            sheet.paste(picture, (left, _CAPTION))
            ImageDraw.Draw(sheet).text((left, 3), name, "black", font)
        sheets.append(np.asarray(sheet))
    return np.stack(sheets)
