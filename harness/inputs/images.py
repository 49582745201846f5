"""Pictures as 8-bit grey or RGB pixels of the model's size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from harness.errors import InputError
from harness.inputs.encoding import Values, image_shape
from harness.inputs.options import option
from harness.package.model import EdgeTensor

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}
)
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
        with image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Warning) as error:
        raise InputError(f"{path}: not a readable image: {error}") from None


def _target(path: Path, image: Image.Image, edge: EdgeTensor) -> tuple[tuple[int, int], str]:
    """The size and Pillow mode that the model takes. A flat input takes any picture that fills it."""
    shape = image_shape(edge)
    if shape is None and max(edge.shape) == edge.size:
        channels, rest = divmod(edge.size, image.width * image.height)
        shape = (image.height, image.width, channels) if channels in (1, 3) and not rest else None
    if shape is None:
        raise InputError(
            f"{path}: a picture of {image.width}x{image.height} is no input of shape {edge.shape}"
        )
    return (shape[1], shape[0]), "L" if shape[2] == 1 else "RGB"


def check_image(path: Path, edge: EdgeTensor, resize: bool) -> Iterator[str]:
    """Check the picture, and yield a note for each change that reading it will make."""
    with _opened(path) as image:
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            ImageOps.exif_transpose(image, in_place=True)
            yield "images turned upright, as their EXIF orientation says"
        size, mode = _target(path, image, edge)
        if image.mode.startswith(("I", "F")):
            raise InputError(f"{path}: has more than 8 bits to a pixel; save it with 8, or as .npy")
        if image.size != size:
            if not resize:
                raise InputError(
                    f"{path}: is {image.width}x{image.height}, but the model takes {size[0]}x{size[1]}; "
                    f"to scale it, give {option('resize')}"
                )
            yield f"images resized to {size[0]}x{size[1]} (bilinear, not cropped)"
        if image.has_transparency_data and np.asarray(image.convert("RGBA").getchannel("A")).min() < 255:
            yield "transparent parts of images are shown on white"
            if np.asarray(_on_white(image)).min() == 255:
                yield "warning: some images are all white then; save them on the model's own background"
        if getattr(image, "is_animated", False):
            yield "only the first frame of an image is used"
        if image.mode != mode:
            yield f"images of mode {image.mode} converted to {'grey' if mode == 'L' else mode}"


def read_image(path: Path, edge: EdgeTensor) -> Values:
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        size, mode = _target(path, image, edge)
        opaque = _on_white(image) if image.has_transparency_data else image
        return np.asarray(opaque.convert(mode).resize(size, Image.Resampling.BILINEAR))


def _on_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
