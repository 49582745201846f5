"""Running the jobs that were measured on the RTL."""

import json
from typing import Any

from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, unpack_descriptors
from harness.npu.result import JobResult, Latency
from harness.sim.memory import SparseMemory
from testkit.data import measurements, measurements_file

LATENCIES = {"ideal": Latency(1, 1), "slow": Latency(12, 6)}
RESULT_FIELDS = (
    "result_code",
    "completed_descriptors",
    "fault_code",
    "fault_descriptor",
    "fault_address",
    "fault_info",
)


lines = measurements


def models() -> dict[str, Any]:
    return json.loads(measurements_file("models.json").read_text())


def decoded(records: list[list[int]]) -> list[Descriptor]:
    return [Descriptor.from_words(words) for words in records]


def memory_of(job: dict[str, Any]) -> SparseMemory:
    memory = SparseMemory()
    for region in job["memory"]:
        memory.write(region["address"], bytes.fromhex(region["hex"]))
    return memory


def descriptors_of(job: dict[str, Any]) -> list[Descriptor]:
    return unpack_descriptors(memory_of(job).read(job["job_base"], job["job_count"] * DESCRIPTOR_BYTES))


def run(npu: Any, job: dict[str, Any]) -> tuple[JobResult, list[dict[str, Any]]]:
    """The result, and memory afterwards in the form of the job's `expect`."""
    memory = memory_of(job)
    result = npu.run(memory, job["job_base"], job["job_count"])
    return result, [
        {"address": region["address"], "hex": memory.read(region["address"], len(region["hex"]) // 2).hex()}
        for region in job["expect"]
    ]


def assert_as_measured(npu: Any, job: dict[str, Any]) -> JobResult:
    result, found = run(npu, job)
    assert {key: getattr(result, key) for key in RESULT_FIELDS} == {key: job[key] for key in RESULT_FIELDS}
    assert found == job["expect"], job["name"]
    return result
