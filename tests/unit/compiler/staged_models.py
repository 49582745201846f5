"""Models that need a staged plan."""

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from tests.unit.compiler.builder import RELU6, Model

PROBABILITY = 1 / 256, -128


def extreme(model, kind, x, y):
    return model.operator(kind, [x, y], np.broadcast_shapes(model.shape(x), model.shape(y)))


def product(model, x, y, act=0):
    shape, scale = np.broadcast_shapes(model.shape(x), model.shape(y)), 1
    for operand in (x, y):
        scale *= model.quantization(operand)[0]
    quantization = model.any_quantization(scale * 100)
    return model.operator("MUL", [x, y], shape, quantization, table="Mul", fusedActivationFunction=act)


def resized(model, x, h, w, **options):
    batch, _, _, channels = model.shape(x)
    operands = [x, model.constant([h, w])]
    return model.operator(
        "RESIZE_BILINEAR", operands, (batch, h, w, channels), table="ResizeBilinear", **options
    )


def index(model, x, axis, kind="MAX", dtype="int32"):
    shape, table = np.delete(model.shape(x), axis), f"Arg{kind.title()}"
    own = {"dtype": dtype, "table": table, "outputType": getattr(schema.TensorType, dtype.upper())}
    return model.operator(f"ARG_{kind}", [x, model.constant([axis])], shape, **own)


def log_softmax(model, x):
    return model.unary("LOG_SOFTMAX", x, (1 / 16, 127))


def lstm(model, x, units, cell_scale=2**-11, clip=10.0, time_major=False):
    def matrix(columns, gain):
        scale = gain * model.rng.uniform(0.5, 2) / columns**0.5
        return model.constant(model.rng.integers(-127, 128, (units, columns)), "int8", (scale, 0))

    (*leading, features), result = model.shape(x), (1 / 130, 3)
    inputs = [matrix(features, 0.0005 / model.quantization(x)[0]) for _ in range(4)]
    recurrent = [matrix(units, 0.02) for _ in range(4)]
    scales = [model.quantization(x)[0] * model.quantization(each)[0] for each in inputs]
    biases = [
        model.constant(model.rng.uniform(-1, 2, units) / scale, "int32", (scale, 0)) for scale in scales
    ]
    state = model.tensor((1, units), "int8", result), model.tensor((1, units), "int16", (cell_scale, 0))
    for tensor in state:
        model.graph.tensors[tensor].isVariable = True
    return model.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *inputs, *recurrent, *[-1] * 3, *biases, -1, -1, *state, *[-1] * 4],
        (*leading, units),
        result,
        table="UnidirectionalSequenceLSTM",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
        cellClip=clip,
        timeMajor=time_major,
    )


def recurrent(seed=0):
    """Two LSTMs, with cells of a coarse and a fine scale, between NPU jobs."""
    model = Model((1, 9, 7), seed=seed)
    first = lstm(model, model.dense(model.input, 33, flatten=False), 11, clip=1.5)
    model.graph.outputs = [first, model.dense(lstm(model, first, 5, 2**-14, 0.0), 4)]
    return model


def every_step(seed=0, size=14):
    """Two inputs, three outputs, and each kind of step on the CPU, between four NPU jobs."""
    model = Model((1, size, size, 3), seed=seed)
    gains = model.another_input((1, 12))
    x = model.unary("HARD_SWISH", model.conv(model.input, 8, (3, 3)), model.any_quantization(0.03))
    gate = model.unary("LOGISTIC", model.dense(gains, 8), PROBABILITY)
    x = resized(model, product(model, x, gate, RELU6), size + 3, 2 * size, halfPixelCenters=True)
    x = model.conv(x, 5)
    mirrored = model.slice(x, (0, 0, 2 * size - 1, 0), (1, size + 3, 1, 5), (1, 1, -1, 1))
    x = extreme(
        model, "MAXIMUM", model.slice(x, (0, 0, 0, 0), (1, size + 3, 2 * size - 2, 5), (1,) * 4), mirrored
    )
    x = extreme(model, "MINIMUM", x, model.constant([0, 20, 40, 60, 80], "int8", model.quantization(x)))
    scores = model.dense(model.transpose(model.softmax(x), (0, 2, 3, 1)), 6, flatten=False)
    model.graph.outputs = [log_softmax(model, scores), index(model, x, 3), index(model, scores, 1, "MIN")]
    return model


def streaming(dtype="int8", seed=0):
    """A convolution over the last four inputs, three of which are in a variable."""
    model = Model((1, 1, 1, 8), seed=seed)
    main, quantization, shape = model.graph, model.quantization(model.input), (1, 3, 1, 8)

    def handle():
        return model.operator("VAR_HANDLE", [], (), dtype="resource", table="VarHandle", sharedName="past")

    def without_result(kind, inputs, **options):
        model.operator(kind, inputs, (), dtype="int32", **options)
        model.graph.operators[-1].outputs = []

    start = model.graph = schema.SubGraphT()
    start.tensors, start.operators, start.inputs = [], [], []
    values = model.rng.integers(-100, 100, shape) / (1 if dtype == "int8" else 40)
    without_result("ASSIGN_VARIABLE", [handle(), model.constant(values, dtype, quantization)])
    start.outputs, model.graph = [], main
    model.root.subgraphs.append(start)

    without_result("CALL_ONCE", [], table="CallOnce", initSubgraphIndex=1)
    variable = handle()
    past = model.operator("READ_VARIABLE", [variable], shape, quantization, dtype)
    if dtype == "float32":
        past = model.unary("QUANTIZE", past, quantization)
    window = model.concatenate([past, model.input], 1)
    kept = model.slice(window, (0, 1, 0, 0), (1, 4, 1, 8), (1,) * 4)
    if dtype == "float32":
        kept = model.unary("DEQUANTIZE", model.unary("QUANTIZE", kept, (0.11, 5)), dtype="float32")
    without_result("ASSIGN_VARIABLE", [variable, kept])
    model.unary("TANH", model.dense(window, 6), (1 / 128, 0))
    return model
