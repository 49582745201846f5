"""How close a run comes to the limits of its UART."""

import contextlib
import random
from collections.abc import Callable

from benchmarks._boards import KWS, VWW, scratch, timed_run
from benchmarks.row import Row
from harness.link.protocol import BITS_PER_BYTE
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from testkit.benches import one_inference, session_on
from testkit.data import public_data
from testkit.faults.proxies import TO_BOARD, TO_HOST
from testkit.faults.rig import Rig

PACED_INPUTS = 60
UNPACED_INPUTS = 1000
CORRUPT_SHARE = 1e-4
MLPERF_RUNNER_SHARE = 0.413  # hex text in 31-byte pieces, each answered; computed from its source


def measure() -> list[Row]:
    with scratch() as folder, session_on(folder) as session:
        rows = [_payload_share(session), _unpaced(session)]
        compute_seconds = _compute_seconds(session, VWW)
    with scratch() as folder, contextlib.closing(Rig(folder, paced=True)) as rig, rig.session() as session:
        timed_run(session, VWW, 1)
        clean, clean_seconds = timed_run(session, VWW, PACED_INPUTS)
        limit = _payload_seconds(session, clean) + PACED_INPUTS * compute_seconds
        rig.line.filters |= {TO_BOARD: _corrupting(1), TO_HOST: _corrupting(2)}
        noisy, noisy_seconds = timed_run(session, VWW, PACED_INPUTS)
    assert noisy.link
    over, kept = clean_seconds / limit - 1, clean_seconds / noisy_seconds
    return [
        *rows,
        Row(
            f"{PACED_INPUTS} VWW inputs, paced at 921,600 baud",
            f"{clean_seconds:.1f} s",
            f"payload and compute: {limit:.1f} s",
            f"{over:+.1%}",
            "within 5 %",
            over <= 0.05,
        ),
        Row(
            "The same with one byte in 10,000 corrupt",
            f"{noisy_seconds:.1f} s, {noisy.link.retries} resends",
            f"clean: {clean_seconds:.1f} s",
            f"{kept:.0%} of the speed",
            "70 %",
            kept >= 0.7,
        ),
    ]


def _payload_share(session: BoardSession) -> Row:
    link = timed_run(session, VWW, public_data("inputs/photos96"))[0].link
    assert link
    share = link.payload_bytes / link.wire_bytes
    peer = f"MLPerf Tiny's runner: {MLPERF_RUNNER_SHARE:.0%} (computed)"
    ratio = f"{share / MLPERF_RUNNER_SHARE:.1f} times"
    return Row(
        "Payload share of the wire, 12 VWW photographs", f"{share:.1%}", peer, ratio, "97 %", share >= 0.97
    )


def _unpaced(session: BoardSession) -> Row:
    compute_seconds = _compute_seconds(session, KWS)
    result, seconds = timed_run(session, KWS, UNPACED_INPUTS)
    modelled = _payload_seconds(session, result) + UNPACED_INPUTS * compute_seconds
    return Row(
        f"{UNPACED_INPUTS} KWS inputs, unpaced",
        f"{seconds:.1f} s",
        f"the modelled board: {modelled:.1f} s",
        f"{modelled / seconds:.2f} times faster",
        "faster",
        seconds < modelled,
    )


def _payload_seconds(session: BoardSession, result: WorkloadResult) -> float:
    assert result.link
    return result.link.payload_bytes * BITS_PER_BYTE / session.board.spec.baud


def _compute_seconds(session: BoardSession, model) -> float:
    """The board's time for one input, in modelled cycles: the plan, poison and digests."""
    return one_inference(session, model).call_cycles / session.board.spec.core_hz


def _corrupting(seed: int) -> Callable[[bytes], bytes]:
    rng = random.Random(seed)
    until_next = int(rng.expovariate(CORRUPT_SHARE))

    def corrupt(data: bytes) -> bytes:
        nonlocal until_next
        damaged = bytearray(data)
        while until_next < len(damaged):
            damaged[until_next] ^= rng.randrange(1, 256)
            until_next += 1 + int(rng.expovariate(CORRUPT_SHARE))
        until_next -= len(damaged)
        return bytes(damaged)

    return corrupt
