"""Screenshots: taking, cutting, scaling and encoding."""

from __future__ import annotations

import io
import time

from PIL import Image, ImageGrab

from .answers import Fields, invalid

_STILL, _GLANCE, _MAX_PIXELS = 0.25, 0.05, 1 << 26


def grab(settle: float = 0) -> Image.Image:
    """Once it has been still for a moment, or after `settle` seconds."""
    began = changed = time.monotonic()
    picture = ImageGrab.grab(xdisplay=":0")
    pixels = picture.tobytes() if settle else b""
    while (now := time.monotonic()) < began + settle and now < changed + _STILL:
        time.sleep(_GLANCE)
        picture = ImageGrab.grab(xdisplay=":0")
        if pixels != (pixels := picture.tobytes()):
            changed = time.monotonic()
    return picture


def cut(picture: Image.Image, region: list[int], scale: float) -> Image.Image:
    """The region is x, y, width and height, in a screenshot of that scale."""
    x, y, width, height = region
    across, down = (max(round(each * scale), 1) for each in picture.size)
    if min(x, y) < 0 or x + width > across or y + height > down:
        hint = f"Keep it between (0, 0) and ({across}, {down})."
        where = f"from ({x}, {y}) to ({x + width}, {y + height})"
        raise invalid(f"the region {where} is off the screen, which is {across}x{down}", hint)
    left, top, right, bottom = (round(each / scale) for each in (x, y, x + width, y + height))
    return picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def encode(picture: Image.Image, format: str, quality: int, scale: float) -> Fields:
    width, height = (max(round(each * scale), 1) for each in picture.size)
    if width * height > _MAX_PIXELS:
        raise invalid(f"a picture of {width}x{height} is too large", "Give a smaller scale.")
    if (width, height) != picture.size:
        picture = picture.resize((width, height), Image.Resampling.BICUBIC)
    options = {"compress_level": 1} if format == "png" else {"quality": quality}
    picture.convert("RGB").save(file := io.BytesIO(), format, **options)
    return {"data": file.getvalue(), "width": width, "height": height}


def encode_again(png: bytes, format: str, quality: int, scale: float) -> Fields:
    picture = Image.open(io.BytesIO(png))
    if (format, scale) == ("png", 1):
        return {"data": png, "width": picture.width, "height": picture.height}
    return encode(picture, format, quality, scale)
