"""A .tflite file as one piece of bytes, also where its tensors' `external_buffer` lies in other files.

The weights are moved into the model. So its hash covers them, and TensorFlow Lite Micro, which reads no
other file, can run it. The `tflite` package does not know these tables yet, hence the field numbers.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from flatbuffers import Builder
from flatbuffers.number_types import Uint32Flags, Uint64Flags
from flatbuffers.table import Table

from harness.compiler.limits import MAX_MODEL_BYTES
from harness.errors import InputError, as_input_error
from harness.userfiles import read_bytes

_VERSION, _SUBGRAPHS, _BUFFERS, _GROUPS, _EXTERNAL_BUFFERS = 0, 2, 4, 8, 9  # of Model
_TENSORS = 0  # of SubGraph
_BUFFER, _EXTERNAL_BUFFER = 2, 10  # of Tensor
_DATA, _BUFFER_OFFSET, _BUFFER_SIZE = 0, 1, 2  # of Buffer
_ID, _GROUP, _OFFSET, _LENGTH, _PACKING = range(5)  # of ExternalBuffer
_NAME = 0  # of ExternalBufferGroup
_ALIGNMENT = 16
_MAX_TABLES, _LONGEST_NAME = 50_000, 200


def read_model(path: Path) -> bytes:
    data = read_bytes(path, MAX_MODEL_BYTES)
    try:
        if data[4:8] != b"TFL3":
            return data
        model = Table(data, struct.unpack_from("<I", data)[0])
        if not _offset(model, _EXTERNAL_BUFFERS):
            return data
    except (struct.error, TypeError):
        return data  # the reader says what is wrong
    try:
        return _self_contained(model, path.parent)
    except (struct.error, TypeError, ValueError, LookupError):
        raise InputError(f"{path}: the model's table of external buffers is truncated or corrupt") from None
    except InputError as error:
        raise InputError(f"{path}: its external weights cannot be read: {error}") from None


def _self_contained(model: Table, folder: Path) -> bytes:
    """The old file with a new root before it. Tables point only forwards, so the old ones stay valid."""
    buffers, external = list(_tables(model, _BUFFERS)), _external_weights(model, folder)
    indices = {number: len(buffers) + index for index, number in enumerate(external)}
    old = bytearray(model.Bytes)
    tensors = (tensor for graph in _tables(model, _SUBGRAPHS) for tensor in _tables(graph, _TENSORS))
    for count, tensor in enumerate(tensors):
        _limit(count, _MAX_TABLES, "tensors")
        if number := _number(tensor, _EXTERNAL_BUFFER):
            _redirect(old, tensor, indices[number])

    builder = Builder()
    builder.Prep(_ALIGNMENT, len(old))
    start = builder.CreateByteVector(old) - 4  # the builder counts from the end
    entries = [
        _new_buffer(builder, trailing) if trailing else start - buffer.Pos
        for buffer, trailing in zip(buffers, _trailing_weights(model, buffers), strict=True)
    ] + [_new_buffer(builder, weights) for weights in external.values()]
    builder.StartVector(4, len(entries), 4)
    for entry in reversed(entries):
        builder.PrependUOffsetTRelative(entry)
    vector = builder.EndVector()
    builder.StartObject(_GROUPS)
    builder.PrependUint32Slot(_VERSION, _number(model, _VERSION), 0)
    for field in range(_VERSION + 1, _GROUPS):
        if offset := _offset(model, field):
            target = vector if field == _BUFFERS else start - model.Indirect(model.Pos + offset)
            builder.PrependUOffsetTRelativeSlot(field, target, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytes(builder.Output())


def _external_weights(model: Table, folder: Path) -> dict[int, bytes]:
    """By the id that tensors know them by."""
    groups, weights, total = list(_tables(model, _GROUPS)), {}, 0
    for buffer in _tables(model, _EXTERNAL_BUFFERS):
        if (packing := _text(buffer, _PACKING)) not in ("", "unpacked"):
            raise InputError(f"they are packed as {packing!r}; export them unpacked")
        offset, length = (_number(buffer, field, Uint64Flags) for field in (_OFFSET, _LENGTH))
        _limit(total := total + length, MAX_MODEL_BYTES, "bytes")
        name = _text(groups[_number(buffer, _GROUP)], _NAME)
        weights[_number(buffer, _ID)] = _part_of_file(folder, name, offset, length)
    return weights


def _part_of_file(folder: Path, name: str, offset: int, length: int) -> bytes:
    """A group's name is its file's. A model from elsewhere must not put just any file into a package."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{name!r} is outside the model's folder")
    if not (folder / name).is_file():
        raise InputError(f"there is no file {name!r} beside the model")
    with as_input_error(f"{name!r}"), (folder / name).open("rb") as file:
        if (size := file.seek(0, os.SEEK_END)) < offset + length:
            raise InputError(f"{name!r} has {size:,} bytes, where the model needs {offset + length:,}")
        file.seek(offset)
        return file.read(length)


def _trailing_weights(model: Table, buffers: list[Table]) -> Iterator[bytes]:
    """Of each buffer that is found by its distance from the file's start, which is about to change."""
    total = 0
    for buffer in buffers:
        offset, size = (_number(buffer, field, Uint64Flags) for field in (_BUFFER_OFFSET, _BUFFER_SIZE))
        _limit(total := total + size, MAX_MODEL_BYTES, "bytes")
        yield model.Bytes[offset : offset + size] if offset > 1 else b""


def _redirect(file: bytearray, tensor: Table, index: int) -> None:
    """Give the tensor a layout in which its `external_buffer` is its `buffer`, and put `index` there."""
    offsets = [_offset(tensor, _EXTERNAL_BUFFER if n == _BUFFER else n) for n in range(_EXTERNAL_BUFFER)]
    layout = tensor.Pos - struct.unpack_from("<i", tensor.Bytes, tensor.Pos)[0]
    (size,) = struct.unpack_from("<H", tensor.Bytes, layout + 2)
    file += bytes(len(file) % 2)
    struct.pack_into("<i", file, tensor.Pos, tensor.Pos - len(file))
    struct.pack_into("<I", file, tensor.Pos + offsets[_BUFFER], index)
    file += struct.pack(f"<{2 + len(offsets)}H", 4 + 2 * len(offsets), size, *offsets)


def _new_buffer(builder: Builder, weights: bytes) -> int:
    builder.Prep(_ALIGNMENT, len(weights))
    vector = builder.CreateByteVector(weights)
    builder.StartObject(_DATA + 1)
    builder.PrependUOffsetTRelativeSlot(_DATA, vector, 0)
    return int(builder.EndObject())


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"the model has more than {limit:,} {what}")


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _number(table: Table, field: int, kind: type = Uint32Flags) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, kind))


def _text(table: Table, field: int) -> str:
    offset = _offset(table, field)
    return os.fsdecode(table.String(table.Pos + offset)[:_LONGEST_NAME]) if offset else ""


def _tables(table: Table, field: int) -> Iterator[Table]:
    if offset := _offset(table, field):
        _limit(table.VectorLen(offset), _MAX_TABLES, "tables of one kind")
        for index in range(table.VectorLen(offset)):
            yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))
