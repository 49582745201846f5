"""A plan that passes its input straight to its softmax, and logits at that step's edges."""

import hashlib
from dataclasses import replace

import numpy as np

from harness.boards.spec import CacheKind
from harness.compiler.plan import render_plan
from harness.inputs.sets import Sample
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import ALIGNMENT, Opcode
from harness.package.model import EdgeTensor, Package, Softmax

CLASSES = 12
# For logits of scale 3/32: those within 248 steps of the largest count, so every term of the
# exponential is used and the cut-off is reached.
_STEP = Softmax(input_multiplier=3 << 29, input_left_shift=23, diff_min=-248, rows=1, classes=CLASSES)


def softmax_package(cache: CacheKind) -> Package:
    copy = LayerSpec(Opcode.CLAMP, cin=CLASSES).descriptor({"input0": 0, "output": ALIGNMENT})
    package = Package(
        workload="softmax",
        prefix="softmax",
        model_sha256=hashlib.sha256(repr(_STEP).encode()).hexdigest(),
        descriptors=(replace(copy, opcode=Opcode.CLAMP),),
        layer_names=("logits",),
        weights=b"",
        params=b"",
        arena_bytes=2 * ALIGNMENT,
        inputs=(EdgeTensor(shape=(CLASSES,), offset=0, scale=3 / 32, zero_point=0),),
        outputs=(EdgeTensor(shape=(CLASSES,), offset=ALIGNMENT, scale=1 / 256, zero_point=-128),),
        softmax=_STEP,
        header="",
        source="",
        manifest={},
    )
    header, source = render_plan(package, cache)
    return replace(package, header=header, source=source)


def edge_logits() -> list[Sample]:
    index = np.arange(CLASSES)
    rows = {f"all({value})": np.full(CLASSES, value) for value in (-128, 0, 127)}
    rows |= {f"one-far-ahead({place})": np.where(index == place, 127, -128) for place in (0, CLASSES - 1)}
    rows |= {f"{count}-tied-ahead": np.where(index < count, 127, -128) for count in (2, 3, 4, 8, CLASSES - 1)}
    rows |= {f"steps-of({step})": 127 - step * index for step in (1, 2, 5, 11, 23)}
    rows |= {f"ahead-by({lead})": np.where(index, -128, lead - 128) for lead in (1, 64, 80, 90)}
    rows["around-the-cut-off"] = np.where(index, 127 + _STEP.diff_min + index - 6, 127)
    return [Sample(f"softmax-{name}", logits.astype(np.int8), None) for name, logits in rows.items()]
