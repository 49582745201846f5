"""From the bytes of a .tflite file, which may be anything, to a graph."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler import limits
from harness.compiler.graph import Graph, Operator, Tensor
from harness.errors import InputError
from harness.package.limits import MAX_RANK

SCHEMA_VERSION = 3
MAX_NAME_CHARACTERS = 160

_BUILTIN_CODE_SLOT = 10
_READABLE_TYPES = {"int8", "uint8", "int16", "int32", "int64", "float16", "float32"}
_WINDOW = ("Padding", "StrideH", "StrideW", "FusedActivationFunction")
_DILATED_WINDOW = (*_WINDOW, "DilationHFactor", "DilationWFactor")
_OPTION_FIELDS = {
    "Conv2DOptions": _DILATED_WINDOW,
    "DepthwiseConv2DOptions": _DILATED_WINDOW,
    "Pool2DOptions": (*_WINDOW, "FilterHeight", "FilterWidth"),
    "FullyConnectedOptions": ("FusedActivationFunction", "WeightsFormat"),
    "AddOptions": ("FusedActivationFunction",),
    "SubOptions": ("FusedActivationFunction",),
    "MulOptions": ("FusedActivationFunction",),
    "ConcatenationOptions": ("FusedActivationFunction", "Axis"),
    "SoftmaxOptions": ("Beta",),
    "LeakyReluOptions": ("Alpha",),
    "TransposeConvOptions": _WINDOW,
    "PackOptions": ("Axis",),
    "UnpackOptions": ("Axis",),
    "GatherOptions": ("Axis", "BatchDims"),
    "MirrorPadOptions": ("Mode",),
    "DepthToSpaceOptions": ("BlockSize",),
    "SpaceToDepthOptions": ("BlockSize",),
    "ResizeNearestNeighborOptions": ("AlignCorners", "HalfPixelCenters"),
    "ResizeBilinearOptions": ("AlignCorners", "HalfPixelCenters"),
    "UnidirectionalSequenceLSTMOptions": ("FusedActivationFunction", "CellClip", "TimeMajor"),
    "CallOnceOptions": ("InitSubgraphIndex",),
    "StridedSliceOptions": (
        "BeginMask",
        "EndMask",
        "EllipsisMask",
        "NewAxisMask",
        "ShrinkAxisMask",
        "Offset",
    ),
}


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS = _names(tflite.BuiltinOperator)
_OPTIONS = _names(tflite.BuiltinOptions)
_TYPES = _names(tflite.TensorType)


def read_graph(data: bytes) -> Graph:
    """The model's main subgraph. Tensors keep their stored shapes, in which a batch of -1 is 1."""
    with checked_model(data) as model:
        return _Reader(data, model).graph()


@contextmanager
def checked_model(data: bytes) -> Iterator[Any]:
    """The file's root table, for a block in which a bad offset is an InputError."""
    if data[4:8] != b"TFL3":
        raise InputError("not a TensorFlow Lite model: it lacks the TFL3 identifier")
    try:
        model = tflite.Model.GetRootAs(data, 0)
        if (version := model.Version()) != SCHEMA_VERSION:
            raise InputError(f"TFLite schema version {version}; only version {SCHEMA_VERSION} is known")
        _require(model.SubgraphsLength() > 0, "it has no subgraph")
        yield model
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        # How the flatbuffers library and NumPy report an offset or length outside the file.
        raise InputError("the model is truncated or corrupt: it points outside the file") from None


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise InputError(f"the model is truncated or corrupt: {cause}")


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are above the limit of {limit:,}")


def _vector(table: Any, field: str, dtype: str) -> NDArray[Any]:
    """A view of the file, so that a long vector costs nothing until it is used."""
    if table is None or getattr(table, f"{field}Length")() == 0:
        return np.zeros(0, dtype)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def variable_of(operator: Any) -> tuple[bytes, bytes]:
    """A VAR_HANDLE's container and name."""
    table = operator.BuiltinOptions()
    if operator.BuiltinOptionsType() != tflite.BuiltinOptions.VarHandleOptions or table is None:
        return b"", b""
    options = tflite.VarHandleOptions()
    options.Init(table.Bytes, table.Pos)
    return options.Container() or b"", options.SharedName() or b""


def _wide_code(code: Any) -> int:
    """The library's accessor hides this field below 127, so a file that sets no other would be all ADDs."""
    table = code._tab
    offset = table.Offset(_BUILTIN_CODE_SLOT)
    return int(struct.unpack_from("<i", table.Bytes, table.Pos + offset)[0]) if offset else 0


class _Reader:
    def __init__(self, data: bytes, model: Any) -> None:
        self._data, self._model = data, model
        self._main = self._model.Subgraphs(0)
        self._tensors: dict[int, Tensor] = {}
        self._operator_count = 0
        self._elements = 0
        self._text_bytes = 0

    def graph(self) -> Graph:
        operators = self._operators()
        inputs, outputs = (
            tuple(map(self._tensor, self._indices(self._main, f))) for f in ("Inputs", "Outputs")
        )
        initializers = {}
        for number in {o.option("InitSubgraphIndex") for o in operators if o.kind == "CALL_ONCE"}:
            _require(0 < number < self._model.SubgraphsLength(), f"there is no subgraph {number}")
            self._main, self._tensors = self._model.Subgraphs(number), {}
            initializers[number] = self._operators()
        return Graph(operators=operators, inputs=inputs, outputs=outputs, initializers=initializers)

    def _operators(self) -> tuple[Operator, ...]:
        count = self._main.OperatorsLength()
        self._operator_count += count
        _limit(self._operator_count, limits.MAX_OPERATORS, "operators")
        return tuple(self._operator(index) for index in range(count))

    def _indices(self, table: Any, field: str) -> list[int]:
        indices = _vector(table, field, "int32")
        _limit(len(indices), limits.MAX_OPERANDS, f"{field.lower()} of one operator or model")
        return list(map(int, indices))

    def _operator(self, index: int) -> Operator:
        table = self._main.Operators(index)
        return Operator(
            index=index,
            kind=self._kind(table.OpcodeIndex()),
            inputs=tuple(None if i == -1 else self._tensor(i) for i in self._indices(table, "Inputs")),
            outputs=tuple(map(self._tensor, self._indices(table, "Outputs"))),
            options=self._options(table),
            variable=self._variable(table),
        )

    def _variable(self, operator: Any) -> tuple[bytes, bytes]:
        container, name = variable_of(operator)
        self._text(container + name)  # for the budget
        return container, name

    def _kind(self, index: int) -> str:
        _require(index < self._model.OperatorCodesLength(), f"there is no operator code {index}")
        code = self._model.OperatorCodes(index)
        number = max(_wide_code(code), code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return f"CUSTOM {self._text(code.CustomCode())}"
        return _OPERATORS.get(number, f"BUILTIN_{number}")

    def _options(self, operator: Any) -> dict[str, float]:
        name, table = _OPTIONS.get(operator.BuiltinOptionsType(), ""), operator.BuiltinOptions()
        if name not in _OPTION_FIELDS or table is None:
            return {}
        options = getattr(tflite, name)()
        options.Init(table.Bytes, table.Pos)
        return {field: getattr(options, field)() for field in _OPTION_FIELDS[name]}

    def _text(self, raw: bytes | None) -> str:
        """A name that is safe to print. Many tables may point at one long string, hence the budget."""
        self._text_bytes += len(raw or b"")
        _limit(self._text_bytes, limits.MAX_MODEL_BYTES, "bytes of names")
        text = (raw or b"")[:MAX_NAME_CHARACTERS].decode(errors="replace")
        return "".join(character if character.isprintable() else "?" for character in text)

    def _tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            _require(0 <= index < self._main.TensorsLength(), f"there is no tensor {index}")
            self._tensors[index] = self._read_tensor(index)
        self._elements += self._tensors[index].size
        _limit(self._elements, limits.MAX_TOTAL_ELEMENTS, "elements read and written by all operators")
        return self._tensors[index]

    def _read_tensor(self, index: int) -> Tensor:
        table = self._main.Tensors(index)
        name = self._text(table.Name()) or f"tensor {index}"
        _limit(table.ShapeLength(), MAX_RANK, f"dimensions of '{name}'")
        shape = tuple(map(int, _vector(table, "Shape", "int32")))
        if shape[:1] == (-1,):
            shape = (1, *shape[1:])
        _require(all(size >= 0 for size in shape), f"'{name}' has the shape {list(shape)}")
        _limit(math.prod(size or 1 for size in shape), limits.MAX_TENSOR_ELEMENTS, f"elements of '{name}'")
        dtype = _TYPES.get(table.Type(), "unknown").lower()
        if table.Sparsity() is not None:
            dtype = f"sparse {dtype}"
        quantization = table.Quantization()
        signature = _vector(table, "ShapeSignature", "int32")[: len(shape)]
        return Tensor(
            index=index,
            name=name,
            dtype=dtype,
            shape=shape,
            dynamic_axes=tuple(map(int, np.flatnonzero(signature < 0))),
            scales=_vector(quantization, "Scale", "float32"),
            zero_points=_vector(quantization, "ZeroPoint", "int64"),
            quantized_dimension=quantization.QuantizedDimension() if quantization else 0,
            data=self._constant(self._buffer(table.Buffer()), name, dtype, shape),
        )

    def _buffer(self, index: int) -> NDArray[np.uint8]:
        if index == 0:  # by convention the empty buffer
            return np.zeros(0, np.uint8)
        _require(index < self._model.BuffersLength(), f"there is no buffer {index}")
        table = self._model.Buffers(index)
        if table.Offset() > 1:  # stored after the flatbuffer
            return np.frombuffer(self._data, np.uint8, table.Size(), table.Offset())
        return _vector(table, "Data", "uint8")

    @staticmethod
    def _constant(
        raw: NDArray[np.uint8], name: str, dtype: str, shape: tuple[int, ...]
    ) -> NDArray[Any] | None:
        if len(raw) == 0 or dtype not in _READABLE_TYPES:
            return None
        element = np.dtype(dtype).newbyteorder("<")
        expected = math.prod(shape) * element.itemsize
        _require(len(raw) >= expected, f"'{name}' holds {len(raw)} bytes where its shape needs {expected}")
        return raw[:expected].view(element).reshape(shape)
