"""Images for the layers that keep channels apart: pools and depthwise convolutions."""

import numpy as np

from harness.compiler.layers.copies import copied_image, image_of
from harness.compiler.layers.primitives import safe_channels, select_channels
from harness.compiler.program import Program
from harness.compiler.views import PADDING, Raster, View
from harness.npu.descriptor import LANES


def lanes_of(program: Program, view: View, *, keep_border: bool) -> Raster:
    """These layers turn every byte of a pixel into output, so each must be defined and few may be idle."""
    image = image_of(program, view)
    if image.is_padded and not keep_border:
        image = copied_image(program, view)
    channels = len(image.channels)
    wasteful = image.pitch > 2 * channels + LANES
    if wasteful or image.end > image.buffer.size or PADDING in image.channels:
        return _repacked(program, image, safe_channels(program, channels, image.h * image.w))
    stored = safe_channels(program, image.pitch, image.h * image.w)
    return image if stored == image.pitch else _repacked(program, image, max(stored, channels))


def _repacked(program: Program, image: Raster, pitch: int) -> Raster:
    program.note("its input is copied on the NPU to set the spacing of its pixels")
    channels = len(image.channels)
    sources = np.pad(image.channels, (0, pitch - channels), constant_values=PADDING)
    repacked = image_of(program, select_channels(program, image, sources))
    return repacked._replace(
        channels=repacked.channels[:channels], row_pads=image.row_pads, column_pads=image.column_pads
    )
