"""From the stall counters of repeated jobs to a memory's latencies and gaps, and a tolerance.

A job stalls for (read - 1) x its read bursts + (write - 1) x its write bursts, and for a gap after each
beat but a burst's last. Refresh and other masters only ever add to that, so the quickest runs give the
timing, and the slowest the tolerance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from harness.npu.result import Latency

MAX_LATENCY = 10_000
MAX_TOLERANCE = 0.5
# How far above the timing's prediction a job's quickest run may lie, for the timing still to explain it.
MAX_MISFIT = 0.05
# Of n runs, the quickest or slowest misses the true edge by more than EDGE_RUNS / n of the spread
# about once in e ** EDGE_RUNS times.
EDGE_RUNS = 10
MARGIN = 1.1


class Bursts(NamedTuple):
    reads: int
    writes: int
    read_gaps: int = 0
    write_gaps: int = 0


SHORTEST_JOB = Bursts(3, 1, 14)  # a descriptor and one value


class UnexplainedError(Exception):
    """No latencies and tolerance that a bench file can state describe this memory."""


@dataclass
class Stalls:
    """One job's bursts, and its stall cycles in each run."""

    name: str
    bursts: Bursts
    runs: list[int] = field(default_factory=list)
    elsewhere: int = 0  # stall cycles in another memory, whose timing is known; `bursts` leaves those out

    def at(self, latency: Latency) -> int:
        delays = latency.read - 1, latency.write - 1, latency.read_gap, latency.write_gap
        return self.elsewhere + sum(delay * count for delay, count in zip(delays, self.bursts, strict=True))

    @property
    def spread(self) -> float:
        return spread_of(self.runs)


def spread_of(runs: Sequence[int]) -> float:
    return (max(runs) - min(runs)) / max(min(runs), 1)


def closest_latency(jobs: Sequence[Stalls]) -> Latency:
    """The timing that comes nearest to every job's quickest run without passing any."""
    bursts = np.array([job.bursts for job in jobs])
    least = np.array([max(min(job.runs) - job.elsewhere, 0) for job in jobs])
    weights = 1 / np.maximum(least, 1)
    estimates = np.linalg.lstsq(bursts * weights[:, None], least * weights, rcond=None)[0][2:]
    near = [{0, *np.clip(round(gap) + np.arange(-2, 3), 0, MAX_LATENCY).tolist()} for gap in estimates]
    candidates = [
        _with_gaps(bursts, least, gaps)
        for gaps in product(*map(sorted, near))
        if (bursts[:, 2:] @ gaps <= least).all()
    ]
    return max(candidates, key=lambda latency: sum(math.log1p(job.at(latency)) for job in jobs))


def _with_gaps(bursts: NDArray[np.int64], least: NDArray[np.int64], gaps: tuple[int, ...]) -> Latency:
    reads, writes, in_gaps = bursts[:, :1], bursts[:, 1:2], (bursts[:, 2:] @ gaps)[:, None]
    left = least[:, None] - in_gaps
    read_delay = np.arange(min((left // reads).min() + 1, MAX_LATENCY))
    write_delay = np.zeros_like(read_delay)
    if writes.any():  # a flash has none
        write_delay = np.minimum(((left - read_delay * reads) // writes).min(axis=0), MAX_LATENCY - 1)
    best = np.log1p(read_delay * reads + write_delay * writes + in_gaps).sum(axis=0).argmax()
    return Latency(int(read_delay[best]) + 1, int(write_delay[best]) + 1, *gaps)


def runs_needed(jobs: Sequence[Stalls]) -> int:
    """For the quickest run of each job to lie within one cycle a burst of the true edge."""
    latency = closest_latency(jobs)
    per_read = min(job.spread * job.at(latency) / job.bursts.reads for job in jobs)
    per_write = min(job.spread * job.at(latency) / (job.bursts.writes or math.inf) for job in jobs)
    return math.ceil(EDGE_RUNS * max(per_read, per_write))


def as_setting(latency: Latency) -> str:
    return flow_style(as_keys(latency))


def as_keys(latency: Latency, *, writable: bool = True) -> dict[str, Any]:
    """As a bench file has it, which may leave out a gap of 0."""
    return {key: n for key, n in latency._asdict().items() if n and (writable or key.startswith("read"))}


def flow_style(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, default_flow_style=True, sort_keys=False, width=math.inf).strip()


def with_margin(noise: float, runs: int) -> float:
    return noise * (MARGIN + EDGE_RUNS / runs)


def fit(jobs: Sequence[Stalls]) -> tuple[Latency, float]:
    """The latencies, and the share by which a job's stall cycles may exceed what they give."""
    latency, runs = closest_latency(jobs), min(len(job.runs) for job in jobs)
    for job in jobs:
        if min(job.runs) > job.at(latency) * (1 + MAX_MISFIT + job.spread * EDGE_RUNS / runs):
            raise UnexplainedError(
                f"no latencies and gaps explain this memory: the nearest, {as_setting(latency)}, "
                f"gives {job.at(latency):,} stall cycles for the job of {job.name}, "
                f"which never had fewer than {min(job.runs):,}"
            )
    noise = max(max(job.runs) / max(job.at(latency), 1) - 1 for job in jobs)
    if noise <= 0:
        return latency, 0
    # Counts are whole, so the noise of the shortest job may be rounded up by half a cycle.
    shortest = Stalls("", SHORTEST_JOB).at(latency) or latency.write_gap
    rounding = 0.5 / shortest if shortest else 0
    tolerance = with_margin(noise, runs)
    tolerance += min(rounding, tolerance)
    if tolerance > MAX_TOLERANCE:
        raise UnexplainedError(
            f"no latencies and gaps explain this memory: its stalls lie up to {100 * noise:.0f} % above "
            f"those of {as_setting(latency)}, which leaves no margin below the "
            f"largest tolerance, {100 * MAX_TOLERANCE:.0f} %"
        )
    return latency, tolerance
