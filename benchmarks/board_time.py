"""The board's time for one KWS input, with every check on, on a core that waits for its memory."""

import contextlib
import time
from collections.abc import Callable, Iterator

from benchmarks._boards import KWS, scratch, timed_run
from benchmarks.row import Row
from harness.link.protocol import BITS_PER_BYTE
from harness.workloads.models.memory_watch import INTERVAL
from testkit.benches import SLOW_CORE, one_inference, session_on, virtual_target

INPUTS = 4 * INTERVAL
TARGET_MS = 100


def measure() -> list[Row]:
    answered: list[float] = []

    @contextlib.contextmanager
    def note_answers(title: str, steps: int) -> Iterator[Callable[[], None]]:
        yield lambda: answered.append(time.monotonic())

    target = virtual_target(SLOW_CORE, {"paced": True})
    with scratch() as folder, session_on(folder, target, progress=note_answers) as session:
        spec = session.board.spec
        result, _ = timed_run(session, KWS, INPUTS)
        call = one_inference(session, KWS).call_cycles
        deployed = one_inference(session, KWS, "tight").windows
    # Each such stretch holds one check of the whole memory. A busy host can only make it longer.
    stretches = (last - first for first, last in zip(answered, answered[INTERVAL:], strict=False))
    paced, core = 1000 * min(stretches) / INTERVAL, 1000 * call / spec.core_hz
    assert result.link
    wire = 1000 * result.link.wire_bytes / INPUTS * BITS_PER_BYTE / spec.baud
    npu = 1000 * result.cases.measured["active_cycles"].median / spec.npu_hz
    whole = 1000 * deployed["inference_cycles"] / spec.core_hz
    tested_prepare = result.cases.measured["input_copy_cycles"].median
    peer, limit = f"the NPU: {npu:.1f} ms", f"under {TARGET_MS} ms"
    return [
        Row(
            "A KWS input, paced",
            f"{paced:.1f} ms",
            peer,
            f"{paced / npu:.1f} times",
            limit,
            paced < TARGET_MS,
        ),
        Row(
            "The same in modelled time",
            f"{core + wire:.1f} ms: the core {core:.1f}, the wire {wire:.1f}",
            peer,
            f"{(core + wire) / npu:.1f} times",
            limit,
            core + wire < TARGET_MS,
        ),
        Row("The whole inference, `--arena tight`", f"{whole:.1f} ms", peer, f"{whole / npu:.2f} times"),
        Row(
            "`prepare`, default plan",
            f"{tested_prepare:,} cycles",
            f"`--arena tight`, which clears its arena: {deployed['input_copy_cycles']:,}",
            f"{tested_prepare / deployed['input_copy_cycles']:.0%}",
        ),
    ]
