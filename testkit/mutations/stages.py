"""The faults, by stage. Each takes a `Trial`, and wraps one function of the harness for one run."""

import errno
import itertools
from dataclasses import replace
from functools import partial

from harness.cli import frame
from harness.compiler import pipeline
from harness.history.store import History
from harness.link.protocol import FrameKind
from harness.link.session import Session
from harness.link.wire import Wire
from harness.results.cases import CaseLog
from harness.results.records import Verdict
from harness.toolchain import firmware
from harness.workloads.models import check, packages, passes, plan, run
from testkit.mutations import sources

_FIELDS = (
    *("input0_zero", "output_zero", "act_min", "act_max"),
    *("pad_top", "pad_left", "stride_w", "tile_w", "k_slice"),
)


def _flipped(data, random, start=0, size=None):
    at = start + random.randrange(size or len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


def _compiled(change, trial):
    # A faulty package must not be cached under the sound compiler's key.
    trial.wrap(packages, "cache_folder", lambda real, name: trial.folder)
    trial.wrap(pipeline, "link", lambda real, *given: change(real(*given), trial))


def _constant(region, linked, trial):
    trial.struck()
    return replace(linked, **{region: _flipped(getattr(linked, region), trial.random)})


def _field(names, step, linked, trial):
    layers, trial.same_counters, trial.same_times = list(linked.descriptors), False, False
    index, name = trial.random.randrange(len(layers)), trial.random.choice(names)
    value = getattr(layers[index], name)
    new = value + step if value <= 0 else value - step
    layers[index] = replace(layers[index], **{name: new})
    trial.struck(f"{name} of layer {index} is {new}, not {value}")
    return replace(linked, descriptors=tuple(layers))


def _slip(where, trial):
    def recipe(real, spec, files, flags, *rest):
        if not (slipped := sources.with_slip(dict(files), where, trial.same_random())):
            return real(spec, files, flags, *rest)
        trial.struck(slipped[1])
        trial.same_times = "cycles" in slipped[1]  # then it is the measuring that changed
        return real(spec, slipped[0], [*flags, "-w"], *rest)

    trial.wrap(firmware, "_recipe", recipe)


def _image_bit(symbol, trial):
    def build(real, *given):
        image = real(*given)
        span = next(span for name, span in image.symbols.items() if name.endswith(symbol))
        (base, data), *others = image.segments
        trial.struck()
        spoilt = _flipped(data, trial.same_random(), span.address - base, span.size)
        return replace(image, segments=((base, spoilt), *others))

    trial.wrap(plan, "build_module", build)


def _symbol(trial):
    def build(real, *given):
        image = real(*given)
        names = [name for name in image.symbols if name.endswith(("_weights", "_params"))]
        name = trial.same_random().choice([*names, "hil_input", "hil_plan"])
        trial.struck(f"{name} is 64 bytes off")
        span = image.symbols[name]
        return replace(image, symbols=image.symbols | {name: span._replace(address=span.address + 64)})

    trial.wrap(plan, "build_module", build)


def _on_the_wire(method, trial):
    calls, due = itertools.count(), trial.random.randrange(4, 24)

    def spoil(data):
        if not data or next(calls) != due:
            return data
        at = trial.random.randrange(len(data))
        trial.struck()
        return trial.random.choice([_flipped(data, trial.random), data[:at] + data[at + 1 :], data * 2])

    if method == "write":
        trial.wrap(Wire, "write", lambda real, wire, data: real(wire, spoil(data)))
    else:
        trial.wrap(Wire, "read", lambda real, *given: spoil(real(*given)))


def _in_a_call(fault, trial):
    """Where the frames' own checksums cannot see it."""
    replies, due = [], trial.random.randrange(3, trial.inputs)

    def request(real, session, kind, arguments=b"", writes=(), seconds=0):
        if kind != FrameKind.CALL or len(replies) != due:
            reply = real(session, kind, arguments, writes, seconds)
            replies.extend([reply] * (kind == FrameKind.CALL))
            return reply
        trial.struck()
        if fault in ("input bit", "lost input"):
            writes = [(at, _flipped(data, trial.random)) for at, data in writes if fault == "input bit"]
        replies.append(reply := real(session, kind, arguments, writes, seconds))
        if fault == "reply bit":
            return replace(reply, data=_flipped(reply.data, trial.random))
        return replies[-2] if fault == "stale reply" else reply

    trial.wrap(Session, "request", request)


def _golden(part, trial):
    """The board is sound, so a run that stays green has not compared this value."""
    calls, due = itertools.count(), trial.random.randrange(trial.inputs)

    def specified(real, *given):
        right = real(*given)
        if next(calls) != due:
            return right
        trial.struck(changed=True)
        if part == "output":
            return right._replace(output=_flipped(right.output, trial.random))
        values = list(getattr(right, part))
        at = trial.random.randrange(len(values))
        if part == "digests":
            values[at] ^= 1
        else:
            name = trial.random.choice(values[at]._fields)
            values[at] = values[at]._replace(**{name: getattr(values[at], name) + 1})
        return right._replace(**{part: values})

    trial.wrap(check.PlanGolden, "specified", specified)


def _golden_batch(change, trial):
    trial.struck(changed=True)
    trial.wrap(check.PlanGolden, "infer", lambda real, *given: change(real(*given)))


def _blind(owner, name, trial):
    """One comparison finds nothing, on a board where every result is wrong."""
    trial.wrap(owner, name, lambda *_: [])
    trial.wrap(plan, "build_module", lambda real, *given: _without_weights(real(*given)))
    trial.struck(changed=True)


def _without_weights(image):
    span = next(span for name, span in image.symbols.items() if name.endswith("_weights"))
    (base, data), *others = image.segments
    zeroed = data[: span.address - base] + bytes(span.size) + data[span.end - base :]
    return replace(image, segments=((base, zeroed), *others))


def _recorded(times, trial):
    calls, due = itertools.count(), trial.random.randrange(trial.inputs)

    def record(real, *given):
        for _ in range(times if next(calls) == due else 1):
            real(*given)

    trial.struck()
    trial.wrap(run.ModelStream, "_record", record)


def _spool(trial):
    """The temporary file that holds the cases goes bad in one case's output."""
    due = trial.random.randrange(trial.inputs)

    def append(real, log, case):
        start = log._spool.seek(0, 2)
        real(log, case)
        if len(log) == due + 1:
            log._spool.seek(start)
            at = log._spool.read().index(case.digests[0].to_bytes(4, "little"))
            log._spool.seek(start + at)
            log._spool.write(bytes([~case.digests[0] & 0xFF]))
            trial.struck()

    trial.wrap(CaseLog, "append", append)


def _called_a_pass(trial):
    def conclude(real, case, waived):
        real(case, waived)
        case.verdict = Verdict.PASS

    trial.wrap(check, "conclude", conclude)
    _golden("output", trial)


def _unwritable(owner, name, trial):
    def fail(*_):
        trial.struck(changed=True)
        raise OSError(errno.ENOSPC, "No space left on device")

    trial.wrap(owner, name, fail)


def _npu(*kinds, seeds):
    return {kind: (seeds, lambda trial, kind=kind: trial.order_npu_fault(kind)) for kind in kinds}


# For each kind of fault: how many seeds it gets, and what puts it in.
STAGES = {
    "compiler": {
        "a weight bit": (30, partial(_compiled, partial(_constant, "weights"))),
        "a parameter bit": (10, partial(_compiled, partial(_constant, "params"))),
        "a descriptor's field": (10, partial(_compiled, partial(_field, _FIELDS, 1))),
        "a line of the generated C": (12, partial(_slip, sources.GENERATED)),
    },
    "linker": {
        "a tensor's place": (3, partial(_compiled, partial(_field, ("input0_base", "output_base"), 64))),
        "a constant's place": (2, partial(_compiled, partial(_field, ("weight_base", "param_base"), 64))),
        **{
            f"a bit of the image's {name}": (2, partial(_image_bit, name))
            for name in ("weights", "params", "templates", "relocations")
        },
        "a symbol's address": (3, _symbol),
    },
    "firmware": {
        "a line of the module": (14, partial(_slip, sources.FIRMWARE)),
        "a line of the runner": (2, partial(_slip, sources.RUNNER)),
    },
    "link": {
        "bytes to the board": (3, partial(_on_the_wire, "write")),
        "bytes from the board": (3, partial(_on_the_wire, "read")),
        "a bit of an input": (2, partial(_in_a_call, "input bit")),
        "a lost input": (1, partial(_in_a_call, "lost input")),
        "a bit of a reply": (20, partial(_in_a_call, "reply bit")),
        "the reply before": (1, partial(_in_a_call, "stale reply")),
    },
    "NPU": {
        **_npu("an output bit", "an unwritten position", "a counter", seeds=3),
        **_npu("a write past its output", "a write before its output", seeds=5),
        **_npu(
            *(f"a write to its {part}" for part in ("input", "weights", "parameters", "descriptor")), seeds=2
        ),
    },
    "comparison": {
        **{f"the golden {part}": (3, partial(_golden, part)) for part in ("output", "digests", "counters")},
        "golden values out of order": (1, partial(_golden_batch, lambda batch: batch[::-1])),
        "golden values missing": (1, partial(_golden_batch, lambda batch: batch[:-1])),
        "layers not compared": (1, partial(_blind, passes._Pass, "_wrong_layers")),
        "the timed job not compared": (1, partial(_blind, passes.TimedPass, "compare")),
    },
    "report": {
        "a lost case": (2, partial(_recorded, 0)),
        "a case twice": (2, partial(_recorded, 2)),
        "a damaged file of cases": (2, _spool),
        "a failure called a pass": (1, _called_a_pass),
        "no room for the history": (1, partial(_unwritable, History, "record")),
        "no room for the JSON": (1, partial(_unwritable, frame, "write_report")),
    },
}
