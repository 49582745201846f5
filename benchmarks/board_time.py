"""The board's time for one KWS input, with every check on, on a core that waits for its memory."""

from benchmarks._boards import KWS, scratch, timed_run
from benchmarks.row import Row
from testkit.benches import SLOW_CORE, one_inference, session_on, virtual_target

FEW, MANY = 8, 136
TARGET_MS = 100


def measure() -> list[Row]:
    with scratch() as folder, session_on(folder, virtual_target(SLOW_CORE, {"paced": True})) as session:
        spec = session.board.spec
        timed_run(session, KWS, 1)
        # The difference leaves out what a run does once.
        (_, few), (result, many) = (timed_run(session, KWS, count) for count in (FEW, MANY))
        call = one_inference(session, KWS).call_cycles
        deployed = one_inference(session, KWS, "tight").windows
    paced, core = 1000 * (many - few) / (MANY - FEW), 1000 * call / spec.core_hz
    npu = 1000 * result.cases.measured["active_cycles"].median / spec.npu_hz
    prepare, whole = (
        1000 * deployed[key] / spec.core_hz for key in ("input_copy_cycles", "inference_cycles")
    )
    peer = f"the NPU: {npu:.1f} ms"
    return [
        Row(
            "A KWS input behind wait states, paced, with the wire",
            f"{paced:.1f} ms",
            peer,
            f"{paced / npu:.1f} times",
            f"under {TARGET_MS} ms",
            paced < TARGET_MS,
        ),
        Row("The core's part of that, in modelled cycles", f"{core:.1f} ms", peer, f"{core / npu:.1f} times"),
        Row(
            "The whole inference of the deployed plan",
            f"{whole:.1f} ms, {prepare:.1f} in `prepare`",
            peer,
            f"{whole / npu:.2f} times",
        ),
    ]
