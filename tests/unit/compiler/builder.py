"""Small TFLite models, written straight to flatbuffers."""

from pathlib import Path

import flatbuffers
import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)


class Model:
    """Tensors are their indices. Each method adds an operator and gives its result."""

    def __init__(self, shape, *, seed=0, dtype="int8", quantization=None):
        self.rng = np.random.default_rng(seed)
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.root = schema.ModelT()
        self.root.version, self.root.subgraphs = 3, [self.graph]
        self.root.buffers, self.root.operatorCodes = [schema.BufferT()], []
        self.input = self.tensor(shape, dtype, quantization or self.any_quantization())
        self.graph.inputs = [self.input]

    def another_input(self, shape, dtype="int8", quantization=None):
        self.graph.inputs.append(self.tensor(shape, dtype, quantization or self.any_quantization()))
        return self.graph.inputs[-1]

    def any_quantization(self, scale=0.05):
        return scale * self.rng.uniform(0.7, 1.4), int(
            self.rng.choice([-128, *self.rng.integers(-40, 40, 3)])
        )

    def shape(self, tensor):
        return tuple(self.graph.tensors[tensor].shape)

    def quantization(self, tensor):
        own = self.graph.tensors[tensor].quantization
        return own.scale[0], own.zeroPoint[0]

    def tensor(self, shape, dtype="int8", quantization=None, *, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", [int(size) for size in shape]
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if quantization and dtype != "float32":
            own = tensor.quantization = schema.QuantizationParametersT()
            own.scale = np.atleast_1d(quantization[0]).astype(np.float32).tolist()
            own.zeroPoint, own.quantizedDimension = [quantization[1]] * len(own.scale), axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values, dtype="int32", quantization=None, *, axis=0):
        values = np.asarray(values, dtype)
        index = self.tensor(values.shape, dtype, quantization, axis=axis)
        self.graph.tensors[index].buffer = len(self.root.buffers)
        self.root.buffers.append(schema.BufferT())
        self.root.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def random_constant(self, shape, scale=0.02):
        return self.constant(self.rng.integers(-128, 128, shape), "int8", self.any_quantization(scale))

    def operator(self, kind, inputs, shape, quantization=None, dtype="int8", table=None, **options):
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs = len(self.root.operatorCodes), list(inputs)
        if dtype == "int8":
            quantization = quantization or self.quantization(inputs[0])
        operator.outputs = self.graph.outputs = [self.tensor(shape, dtype, quantization)]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            assert set(options) <= set(vars(operator.builtinOptions))
            vars(operator.builtinOptions).update(options)
        self.root.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def _weighted(self, x, shape, axis, *, per_channel=True, bias=True, lowest=-127):
        """Scales are chosen so that outputs spread over the int8 range and few saturate."""
        channels, scale = shape[axis], self.quantization(x)[0]
        fan_in = np.prod(shape) / channels
        scales = self.rng.uniform(0.6, 1.2, channels if per_channel else 1) * 0.05 / scale / 150 / fan_in**0.5
        values = self.rng.integers(-127, 128, shape)
        values.flat[0] = lowest
        weights = self.constant(values, "int8", (scales, 0), axis=axis)
        biases = self.rng.integers(-2000, 2000, channels)
        return [x, weights, self.constant(biases, "int32", (scales * scale, 0)) if bias else -1]

    def _window(self, x, kernel, stride, padding, dilation=(1, 1)):
        batch, *sizes, _ = self.shape(x)
        reach = [1 if padding == SAME else (k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        counts = [(size - r) // s + 1 for size, r, s in zip(sizes, reach, stride, strict=True)]
        return (batch, *counts), {"padding": padding, "strideH": stride[0], "strideW": stride[1]}

    def conv(self, x, channels, kernel=(1, 1), stride=(1, 1), padding=SAME, **more):
        shape = channels, *kernel, self.shape(x)[3] // more.pop("groups", 1)
        return self._convolution("CONV_2D", "Conv2D", x, shape, 0, stride, padding, {}, **more)

    def depthwise(self, x, kernel=(3, 3), stride=(1, 1), padding=SAME, multiplier=1, **more):
        shape, own = (1, *kernel, self.shape(x)[3] * multiplier), {"depthMultiplier": multiplier}
        return self._convolution(
            "DEPTHWISE_CONV_2D", "DepthwiseConv2D", x, shape, 3, stride, padding, own, **more
        )

    def _convolution(
        self, kind, table, x, shape, axis, stride, padding, own, dilation=(1, 1), act=NONE, **more
    ):
        leading, options = self._window(x, shape[1:3], stride, padding, dilation)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], **own}
        inputs, output = self._weighted(x, shape, axis, **more), (*leading, shape[axis])
        return self.operator(
            kind, inputs, output, self.any_quantization(), table=table, fusedActivationFunction=act, **options
        )

    def transpose_conv(self, x, channels, kernel, stride, padding=SAME, act=NONE, **more):
        batch, *sizes, cin = self.shape(x)
        grown = [0 if padding == SAME else max(k - s, 0) for k, s in zip(kernel, stride, strict=True)]
        shape = batch, *(np.multiply(sizes, stride) + grown), channels
        _, weights, bias = self._weighted(x, (channels, *kernel, cin), 0, **more)
        inputs = [self.constant(shape), weights, x, *[bias] * (bias != -1)]
        options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        options |= {"table": "TransposeConv", "fusedActivationFunction": act}
        return self.operator("TRANSPOSE_CONV", inputs, shape, self.any_quantization(), **options)

    def dense(self, x, units, *, flatten=True, **more):
        shape = self.shape(x)
        leading, k = ((1,), int(np.prod(shape))) if flatten else (shape[:-1], shape[-1])
        inputs = self._weighted(x, (units, k), 0, **more)
        return self.operator(
            "FULLY_CONNECTED", inputs, (*leading, units), self.any_quantization(), table="FullyConnected"
        )

    def pool(self, kind, x, kernel, stride, padding=VALID, act=NONE):
        leading, options = self._window(x, kernel, stride, padding)
        options |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "fusedActivationFunction": act}
        return self.operator(f"{kind}_POOL_2D", [x], (*leading, self.shape(x)[3]), table="Pool2D", **options)

    def reduce(self, kind, x, axes, *, keep=True):
        shape = np.zeros(self.shape(x)).sum(tuple(axes), keepdims=keep).shape
        scale, zero_point = self.quantization(x)
        own = {"MEAN": (scale * 0.7, zero_point // 2), "SUM": (scale * 9, 0)}.get(kind)
        return self.operator(kind, [x, self.constant(axes)], shape, own, table="Reducer", keepDims=keep)

    def binary(self, kind, x, y, act=NONE):
        shape = np.broadcast_shapes(self.shape(x), self.shape(y))
        quantization = self.any_quantization(0.1)
        return self.operator(
            kind, [x, y], shape, quantization, table=kind.title(), fusedActivationFunction=act
        )

    def unary(self, kind, x, quantization=None, dtype="int8"):
        return self.operator(kind, [x], self.shape(x), quantization, dtype)

    def softmax(self, x):
        return self.operator("SOFTMAX", [x], self.shape(x), (1 / 256, -128), table="Softmax", beta=1.0)

    def reshape(self, x, shape):
        return self.operator("RESHAPE", [x, self.constant(shape)], shape)

    def transpose(self, x, axes):
        return self.operator("TRANSPOSE", [x, self.constant(axes)], [self.shape(x)[axis] for axis in axes])

    def pad(self, x, pads):
        return self.operator("PAD", [x, self.constant(pads)], np.add(self.shape(x), np.sum(pads, axis=1)))

    def slice(self, x, begins, ends, steps):
        shape = [len(range(*bounds)) for bounds in zip(begins, ends, steps, strict=True)]
        bounds = map(self.constant, (begins, ends, steps))
        return self.operator("STRIDED_SLICE", [x, *bounds], shape, table="StridedSlice")

    def concatenate(self, parts, axis):
        shape = np.concatenate([np.zeros(self.shape(part)) for part in parts], axis).shape
        return self.operator("CONCATENATION", parts, shape, table="Concatenation", axis=axis)

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder: Path, name="model.tflite") -> Path:
        (folder / name).write_bytes(self.to_bytes())
        return folder / name
