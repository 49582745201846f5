"""From the stall counters of repeated jobs to a pair of latencies and a tolerance.

A job stalls for (read - 1) x its read bursts + (write - 1) x its write bursts. Refresh and other masters
only ever add to that, so the quickest runs give the latencies, and the slowest the tolerance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.npu.result import Latency

MAX_LATENCY = 10_000
MAX_TOLERANCE = 0.5
# How far above the pair's figure a job's quickest run may lie, for the pair still to explain it.
MAX_MISFIT = 0.05
# Of n runs, the quickest or slowest misses the true edge by more than EDGE_RUNS / n of the spread
# about once in e ** EDGE_RUNS times.
EDGE_RUNS = 10
MARGIN = 1.1
SHORTEST_JOB_BURSTS = 3, 1  # a descriptor and one value


class UnexplainedError(Exception):
    """No latencies and tolerance that a bench file can state describe this memory."""


@dataclass
class Stalls:
    """One job's bursts, and its stall cycles in each run."""

    name: str
    reads: int
    writes: int
    runs: list[int] = field(default_factory=list)

    def at(self, latency: Latency) -> int:
        return (latency.read - 1) * self.reads + (latency.write - 1) * self.writes

    @property
    def spread(self) -> float:
        return spread_of(self.runs)


def spread_of(runs: Sequence[int]) -> float:
    return (max(runs) - min(runs)) / max(min(runs), 1)


def closest_latency(jobs: Sequence[Stalls]) -> Latency:
    """The pair that comes nearest to every job's quickest run without passing any."""
    reads, writes = np.array([[job.reads] for job in jobs]), np.array([[job.writes] for job in jobs])
    least = np.array([[min(job.runs)] for job in jobs])
    read_delay = np.arange(min((least // reads).min() + 1, MAX_LATENCY))
    write_delay = np.minimum(((least - read_delay * reads) // writes).min(axis=0), MAX_LATENCY - 1)
    best = np.log1p(read_delay * reads + write_delay * writes).sum(axis=0).argmax()
    return Latency(int(read_delay[best]) + 1, int(write_delay[best]) + 1)


def runs_needed(jobs: Sequence[Stalls]) -> int:
    """For the quickest run of each job to lie within one cycle a burst of the true edge."""
    latency = closest_latency(jobs)
    per_read = min(job.spread * job.at(latency) / job.reads for job in jobs)
    per_write = min(job.spread * job.at(latency) / job.writes for job in jobs)
    return math.ceil(EDGE_RUNS * max(per_read, per_write))


def with_margin(noise: float, runs: int) -> float:
    return noise * (MARGIN + EDGE_RUNS / runs)


def fit(jobs: Sequence[Stalls]) -> tuple[Latency, float]:
    """The latencies, and the share by which a job's stall cycles may exceed what they give."""
    latency, runs = closest_latency(jobs), min(len(job.runs) for job in jobs)
    for job in jobs:
        if min(job.runs) > job.at(latency) * (1 + MAX_MISFIT + job.spread * EDGE_RUNS / runs):
            raise UnexplainedError(
                f"no pair of latencies explains this memory: the nearest, read {latency.read} and write "
                f"{latency.write}, gives {job.at(latency):,} stall cycles for the job of {job.name}, "
                f"which never had fewer than {min(job.runs):,}"
            )
    noise = max(max(job.runs) / max(job.at(latency), 1) - 1 for job in jobs)
    if noise <= 0:
        return latency, 0
    # Counts are whole, so the noise of the shortest job may be rounded up by half a cycle.
    rounding = 0.5 / Stalls("", *SHORTEST_JOB_BURSTS).at(latency) if max(latency) > 1 else 0
    tolerance = with_margin(noise, runs)
    tolerance += min(rounding, tolerance)
    if tolerance > MAX_TOLERANCE:
        raise UnexplainedError(
            f"no pair of latencies explains this memory: its stalls lie up to {100 * noise:.0f} % above "
            f"those of read {latency.read} and write {latency.write}, which leaves no margin below the "
            f"largest tolerance, {100 * MAX_TOLERANCE:.0f} %"
        )
    return latency, tolerance
