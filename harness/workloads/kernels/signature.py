"""A call's arguments, checked and named, and what the reference expects of it."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from harness.arguments import Argument, Block, InOut, Out, Scratch
from harness.errors import InputError
from harness.userfiles import unknown_name

RETURN = "return"
MAX_NESTING = 16

Array = NDArray[Any]
Oracle = Callable[..., object]


@dataclass(frozen=True)
class Output:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    tolerance: float = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def decode(self, data: bytes) -> Array:
        return np.frombuffer(data[: self.size], self.dtype).reshape(self.shape).copy()


class Signature:
    """Every argument by name, the fields of blocks included."""

    def __init__(self, where: str, arguments: Mapping[str, Argument], returns: DTypeLike | None) -> None:
        self.where = where
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"{where}: the arguments are a dict from names to values, in the function's order"
            )
        self.parameters = list(arguments)
        self.words: dict[str, int] = {}
        self.arrays: dict[str, Array] = {}  # those that go to the board
        self.outputs: dict[str, Output] = {}
        self.blocks: dict[str, list[str]] = {}
        self.sizes: dict[str, int] = {}  # of everything that is passed by address
        self.writable: set[str] = set()
        self._values: dict[str, object] = {}
        for name, value in self._walk(arguments, 0):
            if name in self.words or name in self.sizes or name == RETURN:
                raise InputError(
                    f"{where}: the name `{name}` is taken; each argument and field needs its own"
                )
            self._add(name, value)
        if returns is not None:
            self.outputs[RETURN] = Output((), self._dtype(RETURN, returns))
        if not any(output.size for output in self.outputs.values()):
            raise InputError(
                f"{where}: nothing would be compared; pass an Out or an InOut, or give `returns`"
            )

    def __str__(self) -> str:
        arrays = self.outputs | self.arrays
        shapes = {name: arrays[name].shape for name in self.sizes if name in arrays}
        texts = {name: f"[{'x'.join(map(str, shape))}]" for name, shape in shapes.items()} | self._values
        return ", ".join(f"{name}={text}" for name, text in texts.items())

    def has_float(self, name: str) -> bool:
        return isinstance(self._values.get(name), np.float32)

    def expected(self, reference: Oracle) -> dict[str, Array]:
        """The reference's outputs, from copies of the inputs that it names."""
        answer = reference(**self._wanted_by(reference))
        if not isinstance(answer, Mapping) and len(self.outputs) == 1:
            answer = dict.fromkeys(self.outputs, answer)
        if not isinstance(answer, Mapping) or answer.keys() != self.outputs.keys():
            raise InputError(
                f"{self.where}: the reference must return a dict with the keys {list(self.outputs)}"
            )
        return {name: self._conformed(name, np.asarray(answer[name])) for name in self.outputs}

    def _walk(self, arguments: Mapping[str, Argument], depth: int) -> Iterator[tuple[str, Argument]]:
        if depth > MAX_NESTING:
            raise InputError(f"{self.where}: blocks are nested more than {MAX_NESTING} deep")
        for name, value in arguments.items():
            yield name, value
            if isinstance(value, Block):
                yield from self._walk(value.fields, depth + 1)

    def _add(self, name: str, value: object) -> None:
        if isinstance(value, Block):
            self.blocks[name], self.sizes[name] = list(value.fields), 4 * len(value.fields)
        elif isinstance(value, Scratch):
            (self.sizes[name],) = self._shape(name, [value.size])
            self.writable.add(name)
        elif isinstance(value, Out):
            self._add_output(name, self._shape(name, value.shape), value.dtype, value.tolerance)
        elif isinstance(value, InOut):
            self._add_array(name, value.array)
            self._add_output(name, value.array.shape, value.array.dtype, value.tolerance)
        elif value is None or np.isscalar(value):
            self.words[name], self._values[name] = self._word(name, value), value
        else:
            self._add_array(name, value)

    def _add_array(self, name: str, array: object) -> None:
        if not isinstance(array, np.ndarray):
            raise InputError(f"{self.where}: `{name}` is a {type(array).__name__}; pass a NumPy array")
        self.arrays[name] = array.astype(self._dtype(name, array.dtype), copy=False)
        self.sizes[name] = array.nbytes

    def _add_output(self, name: str, shape: tuple[int, ...], dtype: DTypeLike, tolerance: float) -> None:
        if not 0 <= tolerance < math.inf:
            raise InputError(f"{self.where}: the tolerance of `{name}` must be finite and not negative")
        self.outputs[name] = Output(shape, self._dtype(name, dtype), tolerance)
        self.sizes[name] = self.outputs[name].size
        self.writable.add(name)

    def _word(self, name: str, value: object) -> int:
        if value is None:
            return 0
        if isinstance(value, np.float32):
            return int(value.view(np.uint32))
        if isinstance(value, int | np.integer | np.bool_) and -(1 << 31) <= int(value) < 1 << 32:
            return int(value) % (1 << 32)
        raise InputError(
            f"{self.where}: `{name}` is {value!r:.40}; a scalar is a 32-bit integer or an np.float32"
        )

    def _shape(self, name: str, shape: Any) -> tuple[int, ...]:
        sizes = tuple(shape) if np.iterable(shape) else (shape,)
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
            raise InputError(
                f"{self.where}: the size of `{name}` must be whole and not negative, not {shape}"
            )
        return tuple(map(int, sizes))

    def _dtype(self, name: str, given: DTypeLike) -> np.dtype[Any]:
        try:
            dtype = np.dtype(given)
        except TypeError:
            raise InputError(f"{self.where}: the type of `{name}`, {given!r}, is no NumPy type") from None
        if dtype.kind not in "iuf" or dtype.itemsize > 8:
            raise InputError(f"{self.where}: `{name}` must hold integers or floats, not {dtype}")
        return dtype.newbyteorder("<")

    def _wanted_by(self, reference: Oracle) -> dict[str, object]:
        if not callable(reference):
            raise InputError(f"{self.where}: the reference is a function, such as `lambda x: 2 * x`")
        offered = self._values | {name: array.copy() for name, array in self.arrays.items()}
        parameters = inspect.signature(reference).parameters
        for name, parameter in parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                return offered
            if name not in offered and parameter.default is parameter.empty:
                raise InputError(
                    f"{self.where}: the reference asks for an {unknown_name('input', name, offered)}"
                )
        return {name: value for name, value in offered.items() if name in parameters}

    def _conformed(self, name: str, given: Array) -> Array:
        """A reference's value as an array. Broadcasting, wrapping or cutting it would hide a mistake."""
        output = self.outputs[name]
        flat = min(given.ndim, len(output.shape)) <= 1 and given.size == math.prod(output.shape)
        if given.dtype.kind not in "biuf" or not (flat or given.shape == output.shape):
            raise InputError(
                f"{self.where}: for `{name}`, the reference gives {given.dtype} of shape {given.shape}, "
                f"not numbers of shape {output.shape}"
            )
        with np.errstate(all="ignore"):
            values = given.astype(output.dtype)
        if output.dtype.kind != "f" and (lost := given[values != given]).size:
            raise InputError(
                f"{self.where}: for `{name}`, the reference gives {lost[0]}, "
                f"which {output.dtype} cannot hold; wrap or round it as the kernel should"
            )
        return values.reshape(output.shape)
