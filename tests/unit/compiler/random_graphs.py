"""Seeded random graphs over every operator that the compiler takes."""

import math

from tests.unit.compiler.builder import SAME, VALID, Model
from tests.unit.compiler.staged_models import extreme, index, log_softmax, product, resized

CURVES = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
_LARGEST = 6000


def random_graph(seed: int) -> Model:
    model = Model([1], seed=seed)
    h, w = _pick(model, [(9, 7), (12, 12), (20, 19), (1, 70), (45, 1), (3, 3), (1, 1), (2, 257), (256, 2)])
    model.graph.tensors[model.input].shape = [
        1,
        h,
        w,
        _pick(model, [1, 2, 3, 8] if h * w > 200 else _CHANNELS),
    ]
    x = model.input
    for _ in range(_between(model, 1, 6)):
        x = (_pool if math.prod(model.shape(x)) > _LARGEST else _pick(model, _STEPS))(model, x)
    ending = _between(model, 0, 4)
    if ending < 2:
        x = model.dense(x, _pick(model, _CHANNELS), per_channel=bool(ending))
    if ending in (1, 2) and model.shape(x)[-1] < 256:  # the runtime aborts on 512 near-equal classes
        model.softmax(x)
    return model


def random_branching_graph(seed: int) -> Model:
    """With many channels, steps on the CPU, and several inputs and outputs."""
    model = Model([1], seed=seed)
    h, w = _pick(model, [(5, 4), (6, 6), (1, 14), (19, 1), (1, 1)])
    model.graph.tensors[model.input].shape = [1, h, w, _pick(model, [3, 24, 35, 48, 70, 132])]
    tensors = [model.input]
    for _ in range(_between(model, 2, 6)):
        x = _pick(model, tensors[-2:])
        steps = [_pool] if math.prod(model.shape(x)) > _LARGEST else _pick(model, [_STEPS, _WIDE_STEPS])
        tensors.append(_pick(model, steps)(model, x))
    outputs = [tensors[-1], *(_pick(model, tensors[1:]) for _ in range(_between(model, 0, 2)))]
    if _between(model, 0, 3) == 0:
        outputs.append(index(model, _pick(model, tensors), _between(model, 1, 3)))
    model.graph.outputs = list(dict.fromkeys(outputs))
    return model


def _pick(model, choices):
    return choices[model.rng.integers(len(choices))]


def _between(model, low, high):
    return int(model.rng.integers(low, high + 1))


def _window(model, x, kernels, dilations):
    """Kernel, stride and dilation per axis, and a padding with which they fit."""
    axes = []
    for size in model.shape(x)[1:3]:
        kernel, stride = _pick(model, kernels), _pick(model, [1, 1, 1, 2, 2, 3, 4, 5])
        axes.append((kernel, stride, _pick(model, dilations)) if size > 1 else (1, 1, 1))
    if min((k - 1) * d for k, _, d in axes) >= 16:  # only one side may reach beyond the NPU's kernel
        axes[_between(model, 0, 1)] = (3, 1, 1)
    kernel, stride, dilation = zip(*axes, strict=True)
    fits = all((k - 1) * d < size for (k, _, d), size in zip(axes, model.shape(x)[1:3], strict=True))
    return kernel, stride, _pick(model, [SAME, VALID]) if fits else SAME, dilation


def _convolution(model, x):
    kernel, stride, padding, dilation = _window(model, x, [1, 1, 2, 3, 3, 3, 5, 7, 18], [1, 1, 1, 1, 2, 3, 9])
    more = {"dilation": dilation, "act": _between(model, 0, 3), "per_channel": bool(_between(model, 0, 3))}
    more["lowest"] = _pick(model, [-127] * 7 + [-128])
    if model.shape(x)[3] > 40:
        return model.conv(x, 8)
    if _between(model, 0, 1):
        return model.depthwise(x, kernel, stride, padding, _pick(model, [1, 1, 1, 2]), **more)
    return model.conv(
        x, _pick(model, _CHANNELS), kernel, stride, padding, bias=bool(_between(model, 0, 3)), **more
    )


def _plain_depthwise(model, x):
    return model.depthwise(x, (3, _between(model, 1, 3)), (_between(model, 1, 2),) * 2)


def _pool(model, x):
    kind = _pick(model, ["MAX", "AVERAGE"])
    kernel, stride, padding, _ = _window(model, x, [1, 2, 2, 3, 4, 17, 35], [1])
    if _between(model, 0, 5) == 0:
        kernel, padding = model.shape(x)[1:3], VALID
    if kind == "AVERAGE" and padding == SAME:
        kernel = [min(size, 16) for size in kernel]
    return model.pool(kind, x, kernel, stride, padding, _between(model, 0, 1))


def _reduce(model, x):
    axes = _pick(model, [[1, 2], [1], [2], [-1], [1, 3]])
    return model.reduce(_pick(model, ["MEAN", "MEAN", "SUM", "REDUCE_MAX"]), x, axes)


def _activation(model, x):
    kind = _pick(model, ["RELU", "RELU6", "QUANTIZE"] * 2 + ["LEAKY_RELU", "LOGISTIC", "TANH"])
    if kind == "LEAKY_RELU":
        return model.operator(
            kind, [x], model.shape(x), model.any_quantization(), table="LeakyRelu", alpha=0.3
        )
    if kind in CURVES:
        return model.unary(kind, x, CURVES[kind])
    return model.unary(
        kind, x, model.any_quantization() if kind != "RELU6" and _between(model, 0, 2) else None
    )


def _residual(model, x):
    other = _pick(model, [_activation, lambda m, t: m.depthwise(t), lambda m, t: t])(model, x)
    return model.binary(_pick(model, ["ADD", "ADD", "SUB"]), x, other, _between(model, 0, 1))


def _with_constant(model, x):
    kind, shape = _pick(model, ["ADD", "SUB", "MUL"]), model.shape(x)
    constant = model.random_constant(_pick(model, [shape[3:], (1,), shape[3:] if kind == "MUL" else shape]))
    return model.binary(kind, *_pick(model, [(x, constant), (constant, x)]))


def _pad(model, x):
    pads = [
        [_between(model, 0, reach), _between(model, 0, reach)] for reach in (0, 3, 3, _between(model, 0, 1))
    ]
    return model.pad(x, pads)


def _transpose(model, x):
    return model.transpose(
        x, _pick(model, [[0, 2, 1, 3], [0, 2, 1, 3], [0, 3, 1, 2], [0, 2, 3, 1], [0, 1, 3, 2]])
    )


def _reshape(model, x):
    _, h, w, c = model.shape(x)
    return model.reshape(x, _pick(model, [(1, h * w, 1, c), (1, 1, h * w, c), (1, w, h, c), (1, h, c, w)]))


def _slice(model, x):
    shape = model.shape(x)
    begins = [_between(model, 0, size // 3) for size in shape]
    ends = [size - _between(model, 0, size // 3) for size in shape]
    return model.slice(x, begins, ends, [_pick(model, [1, 1, 1, 2]) for _ in shape])


def _concatenate(model, x):
    return model.concatenate([x, model.unary("RELU", x)], _between(model, 1, 3))


def _large_depthwise(model, x):
    kernel, stride, padding, dilation = _window(model, x, [3, 5, 5, 7, 18], [1, 1, 1, 2])
    more = {"dilation": dilation, "lowest": _pick(model, [-127] * 7 + [-128])}
    return model.depthwise(x, kernel, stride, padding, _pick(model, [1, 1, 1, 2]), **more)


def _padded_sum(model, x):
    pads = [_pick(model, [0, 0, 3, 16]), _pick(model, [4, 8, 13, 140])]
    padded = model.pad(x, [[0, 0], [0, _between(model, 0, 1)], [0, 0], pads])
    return model.binary("ADD", padded, model.conv(padded, model.shape(padded)[3]))


def _with_another(model, x):
    shape = [_pick(model, [size, size, 1]) for size in model.shape(x)][_between(model, 0, 3) :]
    other, kind = model.another_input(shape, quantization=model.quantization(x)), _between(model, 0, 3)
    pair = _pick(model, [(x, other), (other, x)])
    if kind < 2:
        return extreme(model, ["MAXIMUM", "MINIMUM"][kind], *pair)
    return product(model, *pair) if kind == 2 else model.binary("ADD", *pair)


def _on_cpu(model, x):
    _, h, w, channels = model.shape(x)
    kind = _between(model, 0, 3 if channels < 256 else 1)
    if kind == 0:
        return resized(model, x, 2 * h, 2 * w, halfPixelCenters=bool(_between(model, 0, 1)))
    if kind == 1:
        return model.unary("HARD_SWISH", x, model.any_quantization(0.2))
    return model.softmax(x) if kind == 2 else log_softmax(model, x)


def _with_fixed_values(model, x):
    quantization, (*leading, _) = model.quantization(x), model.shape(x)
    if _between(model, 0, 1):
        fixed = model.constant(model.rng.integers(-128, 128, (*leading, 3)), "int8", quantization)
        return model.concatenate([x, fixed], 3)
    pads = [[0, 0], [1, 0], [1, 2], [0, _pick(model, [0, 5])]]
    operands = [x, model.constant(pads), model.constant([_between(model, -128, 127)], "int8", quantization)]
    return model.operator(
        "PADV2", operands, [size + sum(pad) for size, pad in zip(model.shape(x), pads, strict=True)]
    )


_WIDE_STEPS = [*[_large_depthwise, _with_another] * 2, _padded_sum, _on_cpu, _with_fixed_values]
_CHANNELS = [1, 3, 4, 8, 10, 16, 30, 33]
_STEPS = [
    *[_convolution] * 4,
    *[_pool, _pad] * 2,
    *[_plain_depthwise, _reduce, _activation, _residual, _with_constant],
    *[_transpose, _reshape, _slice, _concatenate],
]
