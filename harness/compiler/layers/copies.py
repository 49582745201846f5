"""Laying a view out in memory, for the consumer that cannot read it where it lies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from harness.compiler.layers.primitives import (
    add_convolution,
    has_distinct_channels,
    run_descriptor,
    selection,
)
from harness.compiler.layers.strides import strided
from harness.compiler.layers.widening import widened
from harness.compiler.program import Operand, Program, Target
from harness.compiler.views import PADDING, Buffer, Index, Raster, View, as_image
from harness.npu.descriptor import MAX_DIMENSION, MAX_KERNEL, Opcode
from harness.package.cpu_steps import CpuOp, CpuStep
from harness.package.limits import MAX_DESCRIPTORS

# In a staged plan, the CPU makes a copy that would take more descriptors than this.
_MOST_BLOCKS = 64
_FEW_BLOCKS = 8


class Strips(NamedTuple):
    """`rows` runs of `length` bytes, `step` apart in the source and end to end in the copy."""

    source: int  # or PADDING
    rows: int
    length: int
    step: int


def dense(program: Program, view: View) -> View:
    return view if view.is_dense else copy(program, view)


def image_of(program: Program, view: View) -> Raster:
    """The view as an image with no channel twice, copied only if it is not one."""
    image = as_image(view)
    if image is None or not has_distinct_channels(image):
        (top, bottom), (left, right) = pads = view.margins(0), view.margins(1)
        core = view.at(view.index[top : view.shape[0] - bottom, left : view.shape[1] - right])
        image = as_image(copy(program, core).padded(*pads))
    assert image is not None
    return image


def copied_image(program: Program, view: View) -> Raster:
    """A copy of the view in which its padding is stored like any other element."""
    return image_of(program, copy(program, view))


def copy(program: Program, view: View) -> View:
    program.note("a tensor is copied to bring its elements into order")
    first, *others = islice(_blocks(view.index), _FEW_BLOCKS + 1)
    if len(others) == _FEW_BLOCKS and (wider := _with_channels_stored(program, view)):
        return dense(program, wider)
    if first.rows > 1 and (interleaved := _interleave(program, view, first)):
        return dense(program, interleaved)
    return stack(program, [view])[0]


def stack(program: Program, views: Sequence[View]) -> list[View]:
    """Copies of the views, one after the other in one new buffer."""
    buffer = Buffer(sum(view.index.size for view in views))
    program.spend(buffer.size)
    copies, offset = [], 0
    for view in views:
        copied = View.of(buffer, view.shape, view.quantization)
        copies.append(copied.at(copied.index + np.int32(offset)))
        copy_into(program, view, buffer, offset)
        offset += view.index.size
    return copies


def copy_into(program: Program, view: View, buffer: Buffer, offset: int) -> None:
    blocks = list(islice(_blocks(view.index), MAX_DESCRIPTORS + 1))
    if program.staged and len(blocks) > _MOST_BLOCKS and (layout := strided([view.index])):
        program.note("the CPU makes a copy, which would take the NPU many descriptors")
        step = CpuStep(op=CpuOp.COPY, shape=layout.shape, sources=layout.sources, output_offset=offset)
        operand = Operand(view.buffer, view.quantization)
        program.add_step(step, (operand,), operand._replace(buffer=buffer), b"")
        return
    program.check_room(layers=len(blocks))
    for block in blocks:
        _copy_block(program, view, block, buffer, offset)
        offset += block.rows * block.length


def _with_channels_stored(program: Program, view: View) -> View | None:
    """For a view with channels of padding, which would take two descriptors for each pixel."""
    index = view.index.reshape(-1, view.shape[-1])
    is_real = index != PADDING
    rows, channels = is_real.any(axis=1), is_real.any(axis=0)
    if channels.all() or len(channels) > MAX_DIMENSION or not is_real[rows][:, channels].all():
        return None
    core = view.at(index[rows][:, None])
    if (pixels := as_image(core)) is None or pixels.end > view.buffer.size:
        packed = copy(program, core.at(core.index[..., channels]))
        places = np.full_like(core.index, PADDING)
        places[..., channels] = packed.index
        pixels = as_image(packed.at(places))
    assert pixels
    stored, index = widened(program, pixels), np.full_like(index, PADDING)
    index[rows] = stored.index[:, 0]
    return stored.at(index.reshape(view.shape))


def _blocks(index: Index) -> Iterator[Strips]:
    flat = index.reshape(-1)
    padding = flat == PADDING
    continues = np.where(padding[:-1], padding[1:], np.diff(flat) == 1)
    firsts = np.concatenate([[0], np.flatnonzero(~continues) + 1])
    sources, lengths = flat[firsts], np.diff(firsts, append=flat.size)
    # The step to the next run where one descriptor can take both, else 0.
    steps = np.diff(sources, append=PADDING)
    alike = (np.diff(lengths, append=0) == 0) & (sources != PADDING) & (lengths <= MAX_DIMENSION)
    steps[~alike | (steps < lengths)] = 0
    changes = np.flatnonzero(np.diff(steps)) + 1
    run = 0
    while run < len(sources):
        last = int(changes[np.searchsorted(changes, run, "right")]) if steps[run] else run
        yield Strips(int(sources[run]), last - run + 1, int(lengths[run]), int(steps[run] or lengths[run]))
        run = last + 1


def _copy_block(program: Program, view: View, block: Strips, buffer: Buffer, offset: int) -> None:
    zero = view.quantization.zero_point
    bounds = (zero, zero) if block.source == PADDING else (-128, 127)
    descriptor = replace(
        run_descriptor(Opcode.CLAMP, (block.rows, 1, block.length), *bounds),
        input0_base=max(block.source, 0),
        input0_row_bytes=block.step,
        output_base=offset,
        input0_zero=zero,
        output_zero=zero,
    )
    program.add(descriptor, (Operand(view.buffer, view.quantization),), Operand(buffer, view.quantization))


def _interleave(program: Program, view: View, first: Strips) -> View | None:
    """A few planes into pixels, as from NCHW to NHWC: one convolution, not a descriptor per pixel."""
    channels = first.rows * first.length
    if first.rows > MAX_KERNEL or channels > MAX_DIMENSION or view.index.size % channels:
        return None
    planes = as_image(view.reshaped(-1, first.rows, first.length).transposed(1, 0, 2))
    if planes is None or planes.is_padded or planes.w <= MAX_KERNEL or planes.pitch != first.length:
        return None
    kernel = selection(program, np.arange(channels, dtype=np.int32), (planes.h, 1), planes.pitch)
    return add_convolution(program, planes, kernel, (1, 1), Target(view.quantization)).reshaped(*view.shape)
